"""Delivers the live events to one receiver.

Each receiver has a thread and a consumer group of its own. So Kafka is its durable queue, and a dead one delays
no other.
"""

import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field

from kafka import OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from pydantic import ValidationError

from hubbub_alerting.webhook_post import Receiver, RefusedError
from hubbub_core import metrics
from hubbub_core.kafka.cluster import Cluster, offset_at
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.reader import Committed, Reader
from hubbub_core.kafka.topics import Topic
from hubbub_core.kafka.upkeep import declare_topics
from hubbub_core.notices import LIVE_SOURCE, parse_notice
from hubbub_core.server_settings import WebhookSettings
from hubbub_core.service import Service

_RETRY_S = (1, 2, 4, 8, 15, 30)
_GIVE_UP_AFTER_S = 72 * 3_600
_MOST_IN_MEMORY = 10_000
_NEW_RECEIVER_HISTORY_S = 60  # it must miss nothing while it starts, and must not be paged for last week


@dataclass(slots=True)
class _Thread:
    """The events of one alarm or one camera. They keep their order, and hold up no other's."""

    events: deque[tuple[str, ConsumerRecord]] = field(default_factory=deque)  # with their ids
    failures: int = 0
    due_s: float = 0


class WebhookWorker:
    def __init__(self, cluster: Cluster, service: Service, settings: WebhookSettings) -> None:
        self._cluster, self._service, self._receiver = cluster, service, Receiver(settings)
        self._dependency = f"webhook {settings.name}"
        self._topics = [cluster.topics.name(it) for it in (Topic.ALARMS, Topic.HEALTH)][: 1 + settings.health]
        self._publisher = Publisher(cluster, service)
        self._started_unix_s = time.time()
        self._threads: dict[str, _Thread] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}

    def run(self) -> None:
        declare_topics(self._cluster, self._service)
        self._reader = Reader(self._cluster, self._service, f"webhook.{self._receiver.name}", self._topics, self._begin)
        with closing(self._reader), closing(self._publisher):
            was_busy = False
            while not self._service.stopping.is_set():
                for record in self._reader.poll(0.001 if was_busy else 0.5):
                    self._queue(record)
                was_busy = self._try_one()
                self._commit()

    def _begin(self, committed: Committed) -> dict[TopicPartition, int]:
        since_ms = int(1_000 * (self._started_unix_s - _NEW_RECEIVER_HISTORY_S))
        self._threads, self._committed = {}, {}
        self._positions = {
            partition: mark.offset if mark else offset_at(self._reader.consumer, partition, since_ms)
            for partition, mark in committed.items()
        }
        return self._positions

    def _queue(self, record: ConsumerRecord) -> None:
        self._positions[TopicPartition(record.topic, record.partition)] = record.offset + 1
        try:
            notice = parse_notice(record.value)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            return self._set_aside(record, f"not an event of this release: {first['loc']}: {first['msg'][:200]}")
        if notice.source == LIVE_SOURCE:
            self._threads.setdefault(notice.subject, _Thread()).events.append((str(notice.id), record))
        return None

    def _try_one(self) -> bool:
        """A new alarm goes before one that has already been refused."""
        due = [(subject, it) for subject, it in self._threads.items() if it.due_s <= time.monotonic()]
        if not due:
            return False
        subject, thread = min(due, key=lambda it: (it[1].failures > 0, it[1].due_s))
        event_id, record = thread.events[0]
        try:
            self._receiver.post(event_id, record.value)
            self._service.report_up(self._dependency)
        except RefusedError as error:
            self._service.report_down(self._dependency, error)
            thread.due_s = time.monotonic() + _RETRY_S[min(thread.failures, len(_RETRY_S) - 1)]
            thread.failures += 1
            if time.time() - record.timestamp / 1_000 < _GIVE_UP_AFTER_S:
                return True
            self._set_aside(record, f"{self._dependency} refused it for three days: {error}")
        thread.events.popleft()
        thread.failures, thread.due_s = 0, 0
        if not thread.events:
            del self._threads[subject]
        return True

    def _set_aside(self, record: ConsumerRecord, reason: str) -> None:
        self._publisher.deliver([self._publisher.dead_letter(record, reason)])

    def _commit(self) -> None:
        """Up to the oldest event that is still owed."""
        offsets, owed = dict(self._positions), [record for it in self._threads.values() for _, record in it.events]
        for record in owed:
            partition = TopicPartition(record.topic, record.partition)
            offsets[partition] = min(offsets[partition], record.offset)
        metrics.WEBHOOKS_WAITING.labels(self._receiver.name).set(len(owed))
        self._reader.hold_back(len(owed) >= _MOST_IN_MEMORY)
        if offsets != self._committed and self._reader.commit({p: OffsetAndMetadata(it) for p, it in offsets.items()}):
            self._committed = offsets
