"""Moves the live events from their topics into the delivery queue, with a consumer group for each receiver."""

import threading
import time
from collections import deque
from contextlib import closing
from functools import partial

from kafka import OffsetAndMetadata, TopicPartition
from pydantic import ValidationError

from hubbub_core.contracts.notices import LIVE_SOURCE, parse_notice, why_invalid
from hubbub_core.delivery.queue import Delivery, DeliveryQueue
from hubbub_core.delivery.receivers import FROM_ALERTING
from hubbub_core.kafka.cluster import Cluster, offset_at
from hubbub_core.kafka.lag_monitor import declare_topics
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.reader import Committed, Reader
from hubbub_core.kafka.topics import Topic, topic_of
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile

_NEW_RECEIVER_HISTORY_S = 60  # it must miss nothing while it starts, and must not be paged for last week


def _queue_events(cluster: Cluster, service: Service, queue: DeliveryQueue, state: StateFile, name: str) -> None:
    """Returns when the receiver is removed, or takes other topics.

    It commits only what has been delivered, so another replica takes over if this one and its disk are gone.
    """
    since_ms = int(1_000 * (time.time() - _NEW_RECEIVER_HISTORY_S))
    read: deque[tuple[Delivery | None, TopicPartition, int]] = deque()  # each with the offset after its event
    done: dict[TopicPartition, OffsetAndMetadata] = {}
    queued_until_ms = state.get_all(prefix := f"queued/{name}/")  # before this replica was restarted

    def wanted_topics() -> list[str]:
        return [cluster.topics.name(Topic(it)) for it in FROM_ALERTING if name in queue.outputs_for(it)]

    def begin(committed: Committed) -> dict[TopicPartition, int]:
        starts = {
            it: mark.offset if mark else offset_at(reader.consumer, it, since_ms) for it, mark in committed.items()
        }
        read.clear()
        done.clear()
        done.update({it: OffsetAndMetadata(offset) for it, offset in starts.items()})
        return starts

    declare_topics(cluster, service)
    if not (topics := wanted_topics()):
        return
    reader = Reader(cluster, service, f"webhook.{name}", topics, begin)
    with closing(reader), closing(Publisher(cluster, service)) as publisher:
        while not service.stopping.is_set() and topics == wanted_topics():
            for record in reader.poll():
                delivery = None
                try:
                    notice = parse_notice(record.value)
                    if record.timestamp < int(queued_until_ms.get(record.topic, 0)):
                        delivery = queue.find(name, notice.id)  # it is still owed, or it has been delivered
                    elif notice.source == LIVE_SOURCE and name in queue.outputs_for(
                        topic_of(notice), vars(notice.data)
                    ):
                        delivery = queue.add(name, record.value, record.timestamp / 1_000)
                        state.put(prefix + record.topic, str(record.timestamp).encode())
                except ValidationError as error:
                    publisher.deliver([publisher.dead_letter(record, why_invalid(error))])
                read.append((delivery, TopicPartition(record.topic, record.partition), record.offset + 1))
            while read and (not read[0][0] or read[0][0].is_over):
                _, partition, offset = read.popleft()
                done[partition] = OffsetAndMetadata(offset)
            if reader.commit(done):
                done.clear()


def keep_queueing(cluster: Cluster, service: Service, queue: DeliveryQueue, state: StateFile) -> None:
    """Keeps a thread for each receiver that the queue has at the moment."""
    threads: dict[str, threading.Thread] = {}
    while not service.stopping.is_set():
        service.beat()
        for name in {name for events in FROM_ALERTING for name in queue.outputs_for(events)}:
            if not (name in threads and threads[name].is_alive()):
                loop = partial(_queue_events, cluster, service, queue, state, name)
                threads[name] = service.start(f"receiver {name}", loop, may_end=True)
        service.stopping.wait(0.5)
