"""The Kafka driver of vad, ser and words: reads one topic, runs a stage, and writes the next.

The stage's state is never saved. Each commit notes how far back that state reaches, and whoever takes the
partition next reads from there with its output muted.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hubbub_core.audio.samples import to_samples
from hubbub_core.contracts.events import AudioChunk, Block, StateChanged, Window
from hubbub_core.contracts.stage import Stage
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.lag_monitor import LagMonitor, Work, declare_topics
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.reader import Committed, Reader
from hubbub_core.kafka.rewind import Rewind
from hubbub_core.kafka.topics import MEDIA_RETENTION_S, Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, WireEvent, decode
from hubbub_core.runtime.service import Service

_COMMIT_EVERY_S = 1


@dataclass(slots=True)
class _Partition:
    rewind: Rewind
    position: int  # the next offset to read
    muted_until: int  # what lies before this has been sent on

    def mark(self) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.position, str(self.rewind.offset(self.position)))


class Relay:
    def __init__(
        self,
        cluster: Cluster,
        service: Service,
        *,
        source: Topic,
        sink: Callable[[WireEvent, Lane], Topic],
        new_stage: Callable[[Lane], Stage[Any, WireEvent]],
        hears: type[AudioChunk | Block | Window] | tuple[()] = (),
        memory_s: float = 0,
        most_at_once: int = 500,
    ) -> None:
        """The stage remembers `memory_s` of the audio that it `hears`."""
        self._most_at_once = most_at_once
        self._cluster, self._service, self._source, self._sink = cluster, service, source, sink
        self._hears, self._new_stage, self._memory_samples = hears, new_stage, to_samples(memory_s)
        self._publisher = Publisher(cluster, service)
        self._stages: dict[Lane, Stage[Any, WireEvent]] = {}
        self._partitions: dict[TopicPartition, _Partition] = {}

    def run(self) -> None:
        cluster, service = self._cluster, self._service
        declare_topics(cluster, service)
        reader = Reader(cluster, service, service.name, cluster.topics.names(self._source), self._begin)
        service.start("lag", LagMonitor(cluster, service, Work(reader.group, reader.topics, lambda: reader.owned)).run)
        commit_due_s = 0.0
        try:
            while not service.stopping.is_set():
                records = reader.poll(most=self._most_at_once)
                for lane in Lane:  # live first
                    topic = cluster.topics.name(self._source, lane)
                    self._publisher.deliver(self._work(lane, [it for it in records if it.topic == topic]))
                if time.monotonic() >= commit_due_s:
                    commit_due_s = time.monotonic() + _COMMIT_EVERY_S
                    self._commit(reader)
                    self._forget_old_cameras()
            self._commit(reader)
        finally:
            reader.close()
            self._publisher.close()

    def _begin(self, committed: Committed) -> dict[TopicPartition, int]:
        self._stages = {lane: self._new_stage(lane) for lane in Lane}
        self._partitions = {}
        for partition, mark in committed.items():
            done = mark.offset if mark else 0
            start = min(int(mark.metadata), done) if mark and (mark.metadata or "").isdecimal() else done
            self._partitions[partition] = _Partition(Rewind(self._memory_samples), start, done)
        return {partition: it.position for partition, it in self._partitions.items()}

    def _work(self, lane: Lane, records: list[ConsumerRecord]) -> list[Outgoing]:
        out: list[Outgoing] = []
        inputs: list[tuple[Message, int | None]] = []  # with the partition to answer on, or None if muted
        for record in records:
            place = TopicPartition(record.topic, record.partition)
            partition = self._partitions[place]
            if record.offset < partition.position:  # Kafka has lost its log, and counts anew
                partition = self._partitions[place] = _Partition(Rewind(self._memory_samples), 0, 0)
            partition.position = record.offset + 1
            is_muted = record.offset < partition.muted_until
            try:
                message = self._decode(record, lane)
            except BadMessageError as error:
                out += [] if is_muted else [self._publisher.dead_letter(record, error)]
                continue
            event = message.event
            end_sample = event.end_sample if isinstance(event, self._hears) else None
            oldest = partition.rewind.note(event.camera, end_sample, record.offset, record.timestamp)
            message = Message(event, oldest, message.packed) if self._source is Topic.AUDIO else message
            inputs.append((message, None if is_muted else record.partition))
        if not inputs:
            return out

        sounds = [message.event for message, _ in inputs if not isinstance(message.event, StateChanged)]
        results = iter(self._stages[lane].process_each(sounds))
        for message, number in inputs:
            events = [message.event] if isinstance(message.event, StateChanged) else next(results)
            if number is not None:
                answers = map(message.leading_to, events)
                out += [self._publisher.message(self._sink(it.event, lane), lane, it, number) for it in answers]
        return out

    def _decode(self, record: ConsumerRecord, lane: Lane) -> Message:
        message = decode(record.value, self._source, lane)
        if isinstance(message.event, Block | Window) and not isinstance(message.event, self._hears):
            raise BadMessageError("vad cut this audio for another profile; give all the services the same one")
        return message

    def _commit(self, reader: Reader) -> None:
        moved = {place: it for place, it in self._partitions.items() if it.position > it.muted_until}
        if reader.commit({place: it.mark() for place, it in moved.items()}):
            for partition in moved.values():
                partition.muted_until = partition.position

    def _forget_old_cameras(self) -> None:
        for place, partition in self._partitions.items():
            for camera in partition.rewind.forget(MEDIA_RETENTION_S):  # no longer in memory than in its topic
                self._stages[self._cluster.topics.identify(place.topic)[1]].forget(camera)
