"""Takes clip orders from their topic, and gives the clip writer their audio. No alarm waits for it."""

import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from itertools import islice

from kafka import OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hubbub_alerting.clips.writer import ClipWriter
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.clips.cutting import clip_range
from hubbub_core.clips.kafka_media import KafkaMedia, MediaRequest
from hubbub_core.clips.outbox import ClipOutbox
from hubbub_core.clips.store import ClipStore
from hubbub_core.contracts.events import ClipDue
from hubbub_core.contracts.notices import LIVE_SOURCE, Notice
from hubbub_core.contracts.streams import camera_of
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.lag_monitor import declare_topics
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.reader import Committed, Reader
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, decode, split_name
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service

_MOST_AT_ONCE = 20  # their audio is in memory together
_GATHER_S_PER_MESSAGE, _LONGEST_GATHER_S = 0.005, 15


class ClipOrders:
    def __init__(
        self, cluster: Cluster, service: Service, policy: CameraPolicy, store: ClipStore, outbox: ClipOutbox
    ) -> None:
        self._cluster, self._service, self._outbox = cluster, service, outbox
        self._publisher, self._media = Publisher(cluster, service), KafkaMedia(cluster)
        self._writer = ClipWriter(policy, store, outbox, service, self._tell)
        self._orders: deque[ConsumerRecord] = deque()
        self._done: dict[TopicPartition, OffsetAndMetadata] = {}
        self._gather_until_s: dict[TopicPartition, float] = {}
        metrics.CLIPS_WAITING.set_function(lambda: len(self._orders) + self._writer.waiting)

    def run(self) -> None:
        cluster, service = self._cluster, self._service
        declare_topics(cluster, service)
        reader = Reader(cluster, service, "clips", cluster.topics.names(Topic.CLIP_ORDERS), self._begin)
        with closing(reader), closing(self._publisher):
            while not service.stopping.is_set():
                self._orders += reader.poll(0.001 if self._next_place() else 0.5, most=10_000)
                if place := self._next_place():
                    self._cut(place)
                self._writer.tend()
                # Not before they are stored: if this replica and its disk are gone for good, another cuts them again.
                if not self._writer.waiting and reader.commit(self._done):
                    self._done.clear()

    def _begin(self, committed: Committed) -> dict[TopicPartition, int]:
        self._orders.clear()
        self._done.clear()
        return {partition: mark.offset if mark else 0 for partition, mark in committed.items()}

    def _next_place(self) -> TopicPartition | None:
        places = (TopicPartition(it.topic, it.partition) for it in self._orders)
        return next((it for it in places if time.monotonic() >= self._gather_until_s.get(it, 0)), None)

    def _cut(self, place: TopicPartition) -> None:
        """The oldest orders of one partition, which share one pass over its audio."""
        lane, wanted = self._cluster.topics.identify(place.topic)[1], []
        records = list(islice((it for it in self._orders if (it.topic, it.partition) == place), _MOST_AT_ONCE))
        for record in records:
            try:
                message = decode(record.value, Topic.CLIP_ORDERS, lane)
            except BadMessageError as error:
                self._publisher.deliver([self._publisher.dead_letter(record, error)])
                continue
            due = message.event
            assert isinstance(due, ClipDue)
            if not self._outbox.knows(due.alarm.id, split_name(due.camera, lane)[0]):
                wanted.append((due, MediaRequest(due.camera, *clip_range(due)), message.audio_offset or 0))
        if wanted:
            arguments = [it[1] for it in wanted], lane, place.partition, min(it[2] for it in wanted)
            count = self._service.retry("kafka", lambda: self._media.answer(*arguments), OSError)
            if len(records) < _MOST_AT_ONCE:  # the longer a pass is, the more orders the next one should serve
                self._gather_until_s[place] = time.monotonic() + min(count * _GATHER_S_PER_MESSAGE, _LONGEST_GATHER_S)
        for due, request, _ in wanted:
            replay_id, camera = split_name(camera_of(due.camera), lane)
            self._writer.write(replace(due, alarm=replace(due.alarm, camera=camera)), request.media, replay_id)
            if not self._writer.is_holding_in_memory:
                self._outbox.leave_receipt(due.alarm.id, replay_id)
        for record in records:
            self._orders.remove(record)
        self._done[place] = OffsetAndMetadata(records[-1].offset + 1)

    def _tell(self, notice: Notice) -> None:
        lane = Lane.LIVE if notice.source == LIVE_SOURCE else Lane.REPLAY
        self._publisher.deliver([self._publisher.notice(lane, notice)])
