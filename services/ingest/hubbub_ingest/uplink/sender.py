"""Takes the cameras' events, and gets them to Kafka however long that takes.

After a tunnel the present goes first. The backlog follows under `spooled_name`, as fast as the link has room.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from hubbub_core.contracts.events import AudioChunk, Gap, StateChanged, VideoChunk
from hubbub_core.contracts.notices import LATE_AFTER_S
from hubbub_core.contracts.streams import camera_of, spooled_name
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.lag_monitor import LagMonitor, declare_topics
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, decode, encode
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service
from hubbub_ingest.stage import IngestEvent
from hubbub_ingest.uplink.joiner import BlockJoiner
from hubbub_ingest.uplink.spool import Spool, Spooled

_GATHER_S = 0.02  # for pictures, which come one camera at a time. The audio of all cameras comes at once
_TEND_EVERY_S = 0.5
_PAST_BATCH_S = 0.25  # how long a batch of the past may keep the present waiting
_PAST_BATCH_BYTES = range(2**13, 2**19)
_PAST_MESSAGES_PER_S = 200  # or one for each camera. With more, the present would queue behind them in vad and ser


class Uplink:
    def __init__(self, cluster: Cluster, service: Service, spool_path: Path, spool_s: float) -> None:
        self._cluster, self._service = cluster, service
        self._spool = Spool(spool_path, spool_s)
        self._joiners: defaultdict[str, BlockJoiner] = defaultdict(BlockJoiner)
        self._states: dict[str, StateChanged] = {}
        self._states_lock = threading.Lock()
        self._past_bytes, self._past_due_s = float(_PAST_BATCH_BYTES.start), 0.0
        self._finishing, self._sent_all = threading.Event(), threading.Event()

    def start(self) -> None:
        metrics.SPOOLED.set_function(lambda: self._spool.behind_s)
        self._service.start("uplink", self._send)
        self._service.start("spool", self._tend)

    def put(self, events: Iterable[IngestEvent | VideoChunk]) -> None:
        """Never waits for Kafka or the disk. One camera's audio must come from one thread."""
        whole: list[IngestEvent | VideoChunk] = []
        for event in events:
            whole += [event] if isinstance(event, VideoChunk) else self._joiners[event.camera].process([event])
        # All are encoded before the sender wakes, or the two threads would fight over the interpreter.
        messages = [_spooled(event) for event in whole]
        with self._states_lock:
            self._states.update((it.camera, it) for it in whole if isinstance(it, StateChanged))
            self._spool.put(messages)

    def finish(self) -> None:
        """Nothing more will be put. What Kafka does not take in the next moments waits on disk."""
        self._finishing.set()

    def _send(self) -> None:
        cluster = self._cluster
        try:
            declare_topics(cluster, self._service)
            self._service.start("lag", LagMonitor(cluster, self._service).run)
            with closing(Publisher(cluster, self._service, on_slow_link=True)) as publisher:
                while True:
                    self._service.beat()
                    is_last = self._finishing.is_set()
                    self._defer_backlog(publisher)
                    if (batch := self._spool.peek()).messages:
                        publisher.deliver([self._addressed(message) for message in batch.messages])
                        self._spool.remove(batch)
                        self._service.keep_waiting()
                    elif is_last:
                        return
                    elif not self._send_some_past(publisher):
                        self._spool.wait(0 if self._past_due_s > time.monotonic() else _TEND_EVERY_S)
                        time.sleep(_GATHER_S)
        finally:
            self._sent_all.set()

    def _defer_backlog(self, publisher: Publisher) -> None:
        if (last_audio := self._spool.defer_backlog(LATE_AFTER_S)) is not None:
            ends = ((it.camera, event.end_sample) for it in last_audio if isinstance(event := _event(it), AudioChunk))
            publisher.deliver([self._addressed(_spooled(Gap(it, end, end, is_spooled=True))) for it, end in ends])
            with self._states_lock:  # a camera's last state may be in the backlog, and must not wait with it
                self._spool.put(map(_spooled, self._states.values()))

    def _send_some_past(self, publisher: Publisher) -> bool:
        started_s = time.monotonic()
        if started_s < self._past_due_s or not (batch := self._spool.peek_past(int(self._past_bytes))):
            return False
        renamed = (replace(event, camera=spooled_name(it.camera)) for it in batch.messages if (event := _event(it)))
        publisher.deliver([self._addressed(_spooled(event)) for event in renamed])
        self._spool.remove(batch)
        self._past_due_s = started_s + len(batch.messages) / max(_PAST_MESSAGES_PER_S, len(self._joiners))
        fitting_bytes = self._past_bytes * min(_PAST_BATCH_S / (time.monotonic() - started_s), 2)
        self._past_bytes = min(max(fitting_bytes, _PAST_BATCH_BYTES.start), _PAST_BATCH_BYTES.stop)
        return True

    def _addressed(self, message: Spooled) -> Outgoing:
        topic = self._cluster.topics.name(Topic(message.topic))
        partition = self._cluster.partition_of(camera_of(message.camera))
        return Outgoing(topic, message.camera.encode(), message.value, partition)

    def _tend(self) -> None:
        with closing(self._spool):
            while not (self._finishing.is_set() and self._sent_all.is_set()):
                self._service.beat()
                self._spool.tend()
                time.sleep(_TEND_EVERY_S)


def _spooled(event: IngestEvent | VideoChunk) -> Spooled:
    topic = Topic.VIDEO if isinstance(event, VideoChunk) else Topic.AUDIO
    return Spooled(topic, event.camera, isinstance(event, AudioChunk | VideoChunk), encode(Message(event)))


def _event(message: Spooled) -> IngestEvent | VideoChunk | None:
    """None if it is damaged."""
    with suppress(BadMessageError):
        event = decode(message.value, Topic(message.topic), Lane.REPLAY).event
        if isinstance(event, IngestEvent | VideoChunk):
            return event
    return None
