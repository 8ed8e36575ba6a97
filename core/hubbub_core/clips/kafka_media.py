"""Reads a camera's audio and video back from Kafka, which keeps them for half an hour."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from hubbub_core.audio.samples import to_seconds
from hubbub_core.clips.cutting import KEY_FRAME_WITHIN_S, Media, is_needed
from hubbub_core.contracts.streams import camera_of, spooled_name
from hubbub_core.kafka.cluster import Cluster, offset_at, read_to_end
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, decode

_CLOCK_MARGIN_S = 5  # by which a train's clock may be ahead of the broker's


@dataclass(slots=True, eq=False)
class MediaRequest:
    """It is answered from all of the camera's streams, and is complete once `stream` has passed its end."""

    stream: str
    start_sample: int
    end_sample: int
    media: list[Media] = field(default_factory=list)


class KafkaMedia:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._idle = cluster, list[KafkaConsumer]()

    def read(self, camera: str, start_sample: int, end_sample: int) -> list[Media]:
        request = MediaRequest(spooled_name(camera), start_sample, end_sample)  # so it reads all that has come since
        self.answer([request], Lane.LIVE, self._cluster.partition_of(camera))
        return request.media

    def answer(self, requests: Sequence[MediaRequest], lane: Lane, partition: int, offset: int | None = None) -> int:
        """In one pass, from that offset of the audio topic. Returns how many messages that took. Raises OSError."""
        audio = TopicPartition(self._cluster.topics.name(Topic.AUDIO, lane), partition)
        video = TopicPartition(self._cluster.topics.name(Topic.VIDEO), partition)
        try:
            with self._borrow_consumer() as consumer:
                if offset is None:
                    since_s = min(time.time(), *(to_seconds(it.start_sample) for it in requests)) - _CLOCK_MARGIN_S
                    offset = offset_at(consumer, audio, int(1_000 * since_s))
                # Ingest sends both in the order of capture, so they reach Kafka together, even from its spool.
                arrived_ms, count = self._scan(consumer, audio, offset, requests)
                if count and lane is Lane.LIVE:
                    offset = offset_at(consumer, video, arrived_ms - 1_000 * KEY_FRAME_WITHIN_S)
                    self._scan(consumer, video, offset, requests)
                return count
        except KafkaError as error:
            raise OSError(f"Kafka: {error}") from None

    @contextmanager
    def _borrow_consumer(self) -> Iterator[KafkaConsumer]:
        """Connecting costs as much as reading a clip, so one consumer is kept. One that has failed is not."""
        with ExitStack() as unless_kept:
            try:
                consumer = self._idle.pop()
            except IndexError:
                # A fetch at the end of a partition waits this long, and the next request waits behind it.
                consumer = self._cluster.consumer(fetch_max_wait_ms=50)
            unless_kept.callback(consumer.close)
            yield consumer
            if not self._idle:
                unless_kept.pop_all()
                self._idle.append(consumer)

    def _scan(
        self, consumer: KafkaConsumer, place: TopicPartition, start: int, wanted: Sequence[MediaRequest]
    ) -> tuple[int, int]:
        """Returns when the first message had reached Kafka, in Unix ms, and how many it read."""
        first_ms, count, unanswered = 0, 0, list(wanted)
        keys = {name.encode() for it in wanted for name in (camera_of(it.stream), spooled_name(camera_of(it.stream)))}
        with closing(read_to_end(consumer, {place: start})) as records:
            for record in records:
                first_ms, count = first_ms or record.timestamp, count + 1
                if record.key in keys:
                    unanswered = [it for it in unanswered if not self._take(record, it)]
                if not unanswered:
                    break
        return first_ms, count

    def _take(self, record: ConsumerRecord, request: MediaRequest) -> bool:
        """Returns whether that completes the request."""
        if camera_of(record.key.decode()) == camera_of(request.stream):
            with suppress(BadMessageError):  # vad has already set it aside
                if isinstance(it := decode(record.value, *self._cluster.topics.identify(record.topic)).event, Media):
                    request.media += [it] if is_needed(it, request.start_sample, request.end_sample) else []
                    return it.camera == request.stream and it.end_sample >= request.end_sample
        return False
