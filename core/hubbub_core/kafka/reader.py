"""One member of a consumer group."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hubbub_core.kafka.cluster import COORDINATOR_ERRORS, COORDINATOR_GRACE_S, KAFKA_ERRORS, TIMEOUT_MS, Cluster
from hubbub_core.runtime.service import Service

SESSION_TIMEOUT_S = 6  # how long a killed replica's cameras wait for another; the least that brokers allow
HEARTBEAT_S = 1

Committed = Mapping[TopicPartition, OffsetAndMetadata | None]


class Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    _loss_count: int
    _was_rebalanced: bool

    def __init__(
        self,
        cluster: Cluster,
        service: Service,
        name: str,
        topics: Collection[str],
        begin: Callable[[Committed], Mapping[TopicPartition, int]],
    ) -> None:
        """After each rebalance `begin` drops its unfinished work, and says where to read each partition from."""
        self.group, self.topics = cluster.topics.group(name), topics
        self.owned: Collection[TopicPartition] = ()
        self._cluster, self._service, self._begin = cluster, service, begin
        self._answered_s = time.monotonic()
        self._join()

    def poll(self, wait_s: float = 0.5, most: int | None = None) -> list[ConsumerRecord]:
        self._service.beat()
        if self._loss_count != self._cluster.loss_count:  # the client may wait for ever in a group that is gone
            self.close()
            self._join()
        rights = {"on_topics": f"read {', '.join(self.topics)}", "on_group": f"read as the group {self.group}"}
        try:
            with self._cluster.naming_rights(**rights):
                batches = self.consumer.poll(wait_s * 1_000, most)
                if not self._was_rebalanced:
                    self._answered_s = time.monotonic()
                    return [record for batch in batches.values() for record in batch]
                self._restart()
        except KAFKA_ERRORS as error:
            if not isinstance(error, COORDINATOR_ERRORS) or time.monotonic() - self._answered_s > COORDINATOR_GRACE_S:
                self._service.report_down("kafka", error)
            self._was_rebalanced = True  # the client may have moved past records that we never saw
            time.sleep(wait_s)
        return []

    def commit(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> bool:
        """False if it failed, which only means that more is repeated after a crash."""
        with suppress(*KAFKA_ERRORS):
            if offsets and not self._was_rebalanced:
                self.consumer.commit(dict(offsets), timeout_ms=1_000)
            return not self._was_rebalanced
        return False

    def close(self) -> None:
        with suppress(*KAFKA_ERRORS):
            self.consumer.close(autocommit=False, timeout_ms=1_000)

    # The client calls these on its network thread, where nothing may block.
    def on_partitions_revoked(self, revoked: object) -> None:
        self._was_rebalanced = True

    def on_partitions_assigned(self, assigned: object) -> None:
        self._was_rebalanced = True

    def _join(self) -> None:
        self._loss_count, self._was_rebalanced = self._cluster.loss_count, False
        self.consumer: KafkaConsumer = self._service.retry(
            "kafka",
            lambda: self._cluster.consumer(
                group_id=self.group,
                session_timeout_ms=SESSION_TIMEOUT_S * 1_000,
                heartbeat_interval_ms=HEARTBEAT_S * 1_000,
            ),
            KAFKA_ERRORS,
        )
        self.consumer.subscribe(list(self.topics), listener=self)

    def _restart(self) -> None:
        self._was_rebalanced = False
        self.owned = sorted(self.consumer.assignment())
        committed = {it: self.consumer.committed(it, metadata=True, timeout_ms=TIMEOUT_MS) for it in self.owned}
        for partition, offset in self._begin(committed).items():
            with suppress(ValueError):  # it has been taken away again, and the next poll starts over
                self.consumer.seek(partition, offset)
