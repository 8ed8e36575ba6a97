"""The delivery queue: the events that each output is still owed, kept across restarts."""

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec
import structlog

from hubbub_core.contracts.notices import AlarmNotice, HealthNotice, ListenedNotice
from hubbub_core.delivery.output import DeliveryError, Output, Receiver, States
from hubbub_core.kafka.topics import topic_of
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile

MOST_OWED = 100_000  # to one output
GIVE_UP_AFTER_S = 72 * 3_600
_URGENT_TYPES = ("hubbub.alarm.raised", "hubbub.call.", "hubbub.incident.opened")
_SAVE_WITHIN_S = 0.25  # an event is saved before it is sent, unless the disk is slower than this
_SLOW_S = 5
_PAUSE_AFTER_REFUSAL_S = 0.1  # so that the retries to a dead receiver cannot take a whole core

log = structlog.get_logger()


class _Head(msgspec.Struct):
    id: str
    type: str
    subject: str


@dataclass(slots=True, eq=False)
class Delivery:
    """One event for one output. The caller of `add` may read it, to learn how it has gone."""

    number: int
    id: str
    subject: str
    is_urgent: bool
    body: bytes
    made_unix_s: float
    failures: int = 0
    refusal: str | None = None  # of the last try
    is_over: bool = False  # it was taken or withdrawn; with a refusal, it was given up


class DeliveryQueue:
    """Each output has threads of its own, so it delays neither another output nor the caller."""

    def __init__(self, outputs: Iterable[Output], state: StateFile, service: Service) -> None:
        self._state, self._service = state, service
        self._queues = {output.name: _OutputQueue(output, state, service) for output in outputs}
        service.start("deliveries", self._report_slow_outputs)

    def set_receivers(self, receivers: Iterable[Receiver]) -> None:
        """One that has changed keeps what it is owed. What a removed one is owed is given up."""
        old, queues = (
            self._queues,
            {name: it for name, it in self._queues.items() if not isinstance(it.output, Receiver)},
        )
        for receiver in receivers:
            queues[receiver.name] = old.get(receiver.name) or _OutputQueue(receiver, self._state, self._service)
            queues[receiver.name].change_output(receiver)
        self._queues = queues
        for name in old.keys() - queues.keys():
            old[name].close()

    def outputs_for(self, events: str, data: dict[str, Any] | None = None) -> list[str]:
        """With an event's `data`, only those whose filters let it through."""
        outputs = (it.output for it in self._queues.values() if events in it.output.events)
        return [it.name for it in outputs if data is None or it.wants(data)]

    def tell(self, notice: AlarmNotice | HealthNotice | ListenedNotice) -> None:
        """To each output that wants it."""
        body = notice.as_bytes()
        for name in self.outputs_for(topic_of(notice), vars(notice.data)):
            self.add(name, body, time.time())

    def show_states(self, states: Callable[[], States]) -> None:
        """They are not queued, because only the newest matter. They are made only if an output keeps them."""
        for queue in self._queues.values():
            if "fleet" in queue.output.events:
                queue.output.show_states(states)

    def add(self, output: str, body: bytes, made_unix_s: float, *, save: bool = True) -> Delivery | None:
        """It never waits. An event that is still owed is not added twice. None if there is no such output.

        A caller that keeps the event itself, and adds it again after a restart, does not `save` it.
        """
        return queue.add(body, made_unix_s, save) if (queue := self._queues.get(output)) else None

    def withdraw(self, output: str, delivery: Delivery) -> None:
        """It is not tried again."""
        if queue := self._queues.get(output):
            queue.finish(delivery, None)

    def find(self, output: str, event_id: str) -> Delivery | None:
        """None unless it is still owed."""
        return queue.owed.get(event_id) if (queue := self._queues.get(output)) else None

    def flush(self, timeout_s: float) -> None:
        """Waits until all that is owed has been tried once."""
        deadline_s = time.monotonic() + timeout_s
        while any(queue.is_busy for queue in self._queues.values()) and time.monotonic() < deadline_s:
            time.sleep(0.02)

    def _report_slow_outputs(self) -> None:
        while not self._service.stopping.wait(1):
            self._service.beat()
            for queue in self._queues.values():
                if any(time.monotonic() - since_s > _SLOW_S for since_s in list(queue.sending.values())):
                    self._service.report_down(queue.output.label, f"it has not taken an event for over {_SLOW_S} s")


class _OutputQueue:
    """The events of one subject form a line, and only the first of a line is tried. New alarms go before all else."""

    def __init__(self, output: Output, state: StateFile, service: Service) -> None:
        self.output, self._state, self._service = output, state, service
        self.changed = threading.Condition(state.lock)
        self.owed: dict[str, Delivery] = {}  # by id, oldest first
        self.sending: dict[Delivery, float] = {}  # since when
        self._lines: dict[str, deque[Delivery]] = {}
        self._due: list[tuple[bool, bool, int, Delivery]] = []  # a heap, in the order in which they go
        self._later: list[tuple[float, int, Delivery]] = []  # a heap, by when they are due
        self._is_closed = False
        self._prefix = f"owed/{output.name}/"
        saved = [msgspec.msgpack.decode(it, type=Delivery) for it in state.get_all(self._prefix).values()]
        self._numbers = count(max((it.number for it in saved), default=0) + 1)
        with self.changed:
            for delivery in sorted(saved, key=lambda it: it.number):
                self._join_line(delivery)
        metrics.WEBHOOKS_WAITING.labels(output.name or output.label).set_function(lambda: len(self.owed))
        output.connect()
        for _ in range(output.senders):
            threading.Thread(target=self._keep_sending, name=output.label, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        with self.changed:
            return bool(self._due or self.sending)

    def add(self, body: bytes, made_unix_s: float, save: bool) -> Delivery:
        head = msgspec.json.decode(body, type=_Head)
        is_urgent = head.type.startswith(_URGENT_TYPES)
        with self.changed:
            if not (delivery := self.owed.get(head.id)):
                delivery = Delivery(next(self._numbers), head.id, head.subject, is_urgent, body, made_unix_s)
                if save:
                    self._state.put(self._prefix + head.id, msgspec.msgpack.encode(delivery))
                self._join_line(delivery)
            if len(self.owed) > MOST_OWED:  # from the longest line, so that one camera cannot push out the alarms
                self.finish(max(self._lines.values(), key=len)[0], f"over {MOST_OWED:,} events are owed to it")
            return delivery

    def change_output(self, new: Receiver) -> None:
        if isinstance(old := self.output, Receiver) and old.settings != new.settings:
            new.connect()
            with self.changed:
                self.output = new
                while self._later:  # the change may have mended what was wrong
                    self._make_due(heapq.heappop(self._later)[-1])
            old.disconnect()

    def close(self) -> None:
        with self.changed:
            self._is_closed = True
            for delivery in list(self.owed.values()):
                self.finish(delivery, "it is no longer in the settings")
            self.changed.notify_all()
        self.output.disconnect()
        self._service.report_up(self.output.label)

    def finish(self, delivery: Delivery, refusal: str | None) -> None:
        with self.changed:
            if delivery.is_over:
                return
            delivery.refusal, delivery.is_over = refusal, True
            del self.owed[delivery.id]
            self._state.put(self._prefix + delivery.id, None)
            line = self._lines[self._line_of(delivery)]
            was_first = line[0] is delivery
            line.remove(delivery)
            if not line:
                del self._lines[self._line_of(delivery)]
            elif was_first:
                self._make_due(line[0])
        if refusal:
            metrics.EVENTS_LOST.labels(self.output.label).inc()
            log.error("event given up", output=self.output.label, id=delivery.id, reason=refusal)

    def _line_of(self, delivery: Delivery) -> str:
        return "" if self.output.keeps_order else delivery.subject

    def _join_line(self, delivery: Delivery) -> None:
        self.owed[delivery.id] = delivery
        (line := self._lines.setdefault(self._line_of(delivery), deque())).append(delivery)
        if len(line) == 1:
            self._make_due(delivery)

    def _make_due(self, delivery: Delivery) -> None:
        heapq.heappush(self._due, (not delivery.is_urgent, delivery.failures > 0, delivery.number, delivery))
        self.changed.notify()

    def _take_next(self) -> Delivery | None:
        """None once the state file is closed: what is still owed is then left to the next start."""
        with self.changed:
            while not (self._state.is_closed or self._is_closed):
                while self._later and self._later[0][0] <= time.monotonic():
                    self._make_due(heapq.heappop(self._later)[-1])
                # Three quarters of the senders are kept free for new alarms.
                if self._due and (self._due[0][:2] == (False, False) or 4 * len(self.sending) < self.output.senders):
                    if not (delivery := heapq.heappop(self._due)[-1]).is_over:
                        self.sending[delivery] = time.monotonic()
                        self.changed.notify()
                        return delivery
                else:
                    self.changed.wait(self._later[0][0] - time.monotonic() if self._later else None)
        return None

    def _keep_sending(self) -> None:
        while delivery := self._take_next():
            self._state.wait_until_saved(min(delivery.made_unix_s - time.time(), 0) + _SAVE_WITHIN_S)
            try:
                self.output.send(delivery.id, delivery.body)
            except Exception as error:
                self._put_off(delivery, str(error) if isinstance(error, DeliveryError) else type(error).__name__)
                time.sleep(_PAUSE_AFTER_REFUSAL_S * (delivery.failures > 1))
            else:
                self._service.report_up(self.output.label)
                self.finish(delivery, None)
            with self.changed:
                self.sending.pop(delivery, None)

    def _put_off(self, delivery: Delivery, refusal: str) -> None:
        self._service.report_down(self.output.label, refusal)
        if time.time() - delivery.made_unix_s > GIVE_UP_AFTER_S:
            return self.finish(delivery, refusal)
        with self.changed:
            due_s = time.monotonic() + min(2 ** min(delivery.failures, 10), self.output.longest_retry_s)
            delivery.failures, delivery.refusal = delivery.failures + 1, refusal
            heapq.heappush(self._later, (due_s, delivery.number, delivery))
            return self.changed.notify()
