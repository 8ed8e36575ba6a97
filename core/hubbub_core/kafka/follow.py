"""Every replica reads the whole actions topic, so none is in a group for it."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from pydantic import ValidationError

from hubbub_core.contracts.actions import ActionNotice, parse_action
from hubbub_core.kafka.cluster import KAFKA_ERRORS, TIMEOUT_MS, Cluster, offset_at, partitions_of
from hubbub_core.kafka.topics import Topic
from hubbub_core.runtime.service import Service


def follow_actions(
    cluster: Cluster,
    service: Service,
    past_s: float,
    take: Callable[[ActionNotice], None],
    has_caught_up: threading.Event | None = None,
) -> None:
    """From `past_s` ago until the service stops. After an outage `take` may be given an action again."""
    while not service.stopping.wait(0.5):
        service.beat()
        # Alarms do not depend on this topic, and the service's other threads report it if Kafka is away.
        with suppress(*KAFKA_ERRORS), closing(cluster.consumer()) as consumer:
            consumer.assign(partitions := partitions_of(consumer, cluster.topics.name(Topic.ACTIONS)))
            for partition in partitions:
                consumer.seek(partition, offset_at(consumer, partition, int(1_000 * (time.time() - past_s))))
            ends, loss_count = consumer.end_offsets(partitions, TIMEOUT_MS), cluster.loss_count
            while not service.stopping.is_set() and loss_count == cluster.loss_count:
                service.beat()
                if has_caught_up and all((consumer.position(it, TIMEOUT_MS) or 0) >= ends[it] for it in partitions):
                    has_caught_up.set()
                    has_caught_up = None
                for record in (record for batch in consumer.poll(500).values() for record in batch):
                    with suppress(ValidationError):  # the console sets it aside
                        if notice := parse_action(record.value, record.timestamp):
                            take(notice)
