"""Takes the cameras' events, and gets them to Kafka in order however long that takes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from hubbub_core import metrics
from hubbub_core.events import AudioChunk, VideoChunk
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.topics import Topic
from hubbub_core.kafka.upkeep import Upkeep, declare_topics
from hubbub_core.kafka.wire import Message, encode
from hubbub_core.service import Service
from hubbub_ingest.joiner import BlockJoiner
from hubbub_ingest.spool import Parcel, Spool
from hubbub_ingest.stage import IngestEvent

_GATHER_S = 0.1  # all cameras finish a block at about the same moment, and one request carries them all
_TEND_EVERY_S = 0.5


class Uplink:
    def __init__(self, cluster: Cluster, service: Service, spool_path: Path, spool_s: float) -> None:
        self._cluster, self._service = cluster, service
        self._spool = Spool(spool_path, spool_s)
        self._joiners: defaultdict[str, BlockJoiner] = defaultdict(BlockJoiner)
        self._finishing, self._sent_all = threading.Event(), threading.Event()

    def start(self) -> None:
        metrics.SPOOLED.set_function(lambda: self._spool.behind_s)
        self._service.start("uplink", self._send)
        self._service.start("spool", self._tend)

    def put(self, events: Iterable[IngestEvent]) -> None:
        """Never waits for Kafka or the disk. One camera's events must come from one thread."""
        self._spool.put([_parcel(whole) for event in events for whole in self._joiners[event.camera].process([event])])

    def put_video(self, chunk: VideoChunk) -> None:
        self._spool.put([_parcel(chunk)])

    def finish(self) -> None:
        """Nothing more will be put. What Kafka does not take in the next moments waits on disk."""
        self._finishing.set()

    def _send(self) -> None:
        cluster = self._cluster
        try:
            declare_topics(cluster, self._service)
            self._service.start("upkeep", Upkeep(cluster, self._service).run)
            with closing(Publisher(cluster, self._service)) as publisher:
                while True:
                    self._service.beat()
                    is_last = self._finishing.is_set()
                    parcels, number = self._spool.peek()
                    if parcels:
                        publisher.deliver([self._addressed(parcel) for parcel in parcels])
                        self._spool.remove(number)
                        self._service.keep_waiting()
                    elif is_last:
                        return
                    else:
                        self._spool.wait(_TEND_EVERY_S)
                        time.sleep(_GATHER_S)
        finally:
            self._sent_all.set()

    def _addressed(self, parcel: Parcel) -> Outgoing:
        topic = self._cluster.topics.name(Topic(parcel.topic))
        return Outgoing(topic, parcel.camera.encode(), parcel.value, self._cluster.partition_of(parcel.camera))

    def _tend(self) -> None:
        with closing(self._spool):
            while not (self._finishing.is_set() and self._sent_all.is_set()):
                self._service.beat()
                self._spool.tend()
                time.sleep(_TEND_EVERY_S)


def _parcel(event: IngestEvent | VideoChunk) -> Parcel:
    topic = Topic.VIDEO if isinstance(event, VideoChunk) else Topic.AUDIO
    return Parcel(topic, event.camera, isinstance(event, AudioChunk | VideoChunk), encode(Message(event)))
