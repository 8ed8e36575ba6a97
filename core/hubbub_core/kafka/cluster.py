"""Clients of one Kafka cluster, with the settings and time-outs that all services share."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import structlog
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient
from kafka.partitioner import murmur2

from hubbub_core.kafka.declaring import TopicDeclarer
from hubbub_core.kafka.topics import Topics
from hubbub_core.settings.servers import KafkaSettings

TIMEOUT_MS = 5_000
KAFKA_ERRORS = (KafkaError, OSError)
# A group's coordinator is missing for a moment on a new cluster, and whenever it moves to another broker.
COORDINATOR_ERRORS = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
)
COORDINATOR_GRACE_S = 10
# A frozen broker keeps its connections open, so only a time-out moves a client on to the partition's new leader.
_FROZEN_BROKER_MS = 10_000
_REFUSAL_LASTS_S = 10
_MOST_BROKERS_TRIED = 3  # in one call; the next goes on with the others

log = structlog.get_logger()


class _LastRefusal(logging.Filter):
    """The client only ever raises a time-out. Why it could not connect shows in its log alone."""

    def __init__(self) -> None:
        super().__init__()
        self.reason = "no answer"
        logging.getLogger("kafka.net.manager").setLevel(logging.WARNING)
        logging.getLogger("kafka.net.manager").addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if (message := record.getMessage()).startswith("Bootstrap connection") and "Timeout" not in message:
            self.reason = message.partition("failed: ")[2].rpartition(" (backoff")[0]
            # For a refused login, the broker's answer races its hanging up, and the client sees either.
            if "SaslAuthenticationFailed" in self.reason:
                self.reason = "the broker refused the login: a wrong password or username"
            elif "disconnected" in self.reason:
                self.reason = "the broker hung up, as it does for a wrong password, SASL mechanism or TLS setting"
        return False


_REFUSALS = _LastRefusal()


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.topics = Topics(settings)
        self.ssl_context = settings.ssl_context() if settings.uses_tls else None
        protocol = ("SASL_" if settings.username else "") + ("SSL" if self.ssl_context else "PLAINTEXT")
        self.options: dict[str, Any] = {
            "client_id": "hubbub",
            "security_protocol": protocol,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": settings.sasl_mechanism.upper() if settings.username else None,
            "sasl_plain_username": settings.username,
            "sasl_plain_password": settings.revealed_password(),
            "bootstrap_timeout_ms": TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1_000,  # a train that leaves a tunnel must be heard again soon
            "metadata_max_age_ms": TIMEOUT_MS,
        }
        self.loss_count = 0  # how often topics were found to have been deleted, or lost with a broker's disk
        self.topic_ids: dict[str, str] = {}
        self._brokers = settings.brokers.split(",")
        self._answering = 0  # the one to ask first
        self._trouble = ("", -math.inf)
        self._warned: set[tuple[str, str]] = set()

    def partition_of(self, key: str) -> int:
        """As Kafka's Java client chooses it."""
        return _hash(key) % self.settings.partitions

    def admin(self) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, request_timeout_ms=TIMEOUT_MS)

    def consumer(self, **options: Any) -> KafkaConsumer:
        return self._connect(
            KafkaConsumer,
            enable_auto_commit=False,
            auto_offset_reset="earliest",  # what has expired is a gap, and the rest must not be skipped too
            request_timeout_ms=_FROZEN_BROKER_MS,
            metrics_enabled=False,
            **options,
        )

    def producer(self, **options: Any) -> KafkaProducer:
        return self._connect(KafkaProducer, metrics_enabled=False, **options)

    def declare_topics(self) -> None:
        """Creates those that are missing, and mends the configuration of the others."""
        with closing(self.admin()) as admin:
            ids = TopicDeclarer(admin, self.settings, self._warn_once).declare()
        known, self.topic_ids = self.topic_ids, ids
        if renewed := sorted(name for name in known if known[name] != ids[name]):
            self.loss_count += 1
            log.error("Kafka has lost topics, and they were made again", topics=renewed)

    @contextmanager
    def naming_rights(self, *, on_topics: str, on_group: str = "") -> Iterator[None]:
        """Kafka says only that it refuses. This says which right the user needs, such as "read hubbub.audio"."""
        try:
            yield
        except KafkaError as error:
            if "AuthorizationFailed" not in str(error):  # the producer wraps some refusals in a plain KafkaError
                raise
            right = on_group if isinstance(error, errors.GroupAuthorizationFailedError) else on_topics
            self.note_trouble(reason := f"Kafka's user lacks the right to {right}", _REFUSAL_LASTS_S)
            raise KafkaError(reason) from None

    def note_trouble(self, reason: str, for_s: float) -> None:
        self._trouble = (reason, time.monotonic() + for_s)

    @property
    def trouble(self) -> str | None:
        """What keeps some thread from its work. The service is not ready, even if the others are answered."""
        reason, until_s = self._trouble
        return reason if time.monotonic() < until_s else None

    def _connect[Client](self, new_client: Callable[..., Client], **options: Any) -> Client:
        """Given several brokers, the library would pick one at random each time, and wait in vain for a frozen one."""
        opened: list[KafkaNetClient] = []

        def open_network(**config: Any) -> KafkaNetClient:
            opened.append(network := KafkaNetClient(**config))
            network.cluster.config["allow_auto_create_topics"] = False  # the library drops the option of that name
            return network

        for _ in self._brokers[:_MOST_BROKERS_TRIED]:
            broker = self._brokers[number := self._answering]
            try:
                return new_client(**self.options, **options, bootstrap_servers=broker, kafka_client=open_network)
            except KafkaTimeoutError:
                opened.pop().close()  # or each failed try would leave a thread and its sockets behind
                self._answering = (number + 1) % len(self._brokers)
        raise KafkaError(f"cannot connect: {_REFUSALS.reason}")

    def _warn_once(self, event: str, reason: str, topics: list[str]) -> None:
        if (event, reason) not in self._warned:
            self._warned.add((event, reason))
            log.warning(event, reason=reason, topics=topics)


@lru_cache(2**17)
def _hash(key: str) -> int:
    return int(murmur2(key.encode()) & 0x7FFF_FFFF)


def partitions_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    if not (numbers := consumer.partitions_for_topic(topic)):
        raise KafkaError(f"there is no topic {topic}. Check kafka.prefix, and that the services have started")
    return [TopicPartition(topic, number) for number in sorted(numbers)]


def read_to_end(consumer: KafkaConsumer, starts: dict[TopicPartition, int]) -> Generator[ConsumerRecord]:
    """What the partitions hold now, from those offsets on. The consumer must be in no group."""
    consumer.assign(list(starts))
    firsts, ends = consumer.beginning_offsets(list(starts), TIMEOUT_MS), consumer.end_offsets(list(starts), TIMEOUT_MS)
    try:
        for partition, start in starts.items():
            consumer.seek(partition, max(start, firsts[partition]))
        while unread := [it for it in starts if (consumer.position(it, TIMEOUT_MS) or 0) < ends[it]]:
            if not (batches := consumer.poll(TIMEOUT_MS)):
                raise KafkaTimeoutError(f"{unread[0].topic} does not answer")
            yield from (record for it, batch in batches.items() for record in batch if record.offset < ends[it])
    finally:
        consumer.unsubscribe()


def offset_at(consumer: KafkaConsumer, partition: TopicPartition, unix_ms: int) -> int:
    """Of the first message that arrived then or later, or else of the next one to arrive."""
    end = consumer.end_offsets([partition], TIMEOUT_MS)[partition]
    found = consumer.offsets_for_times({partition: max(unix_ms, 0)}, TIMEOUT_MS)[partition]
    return int(found.offset if found else end)
