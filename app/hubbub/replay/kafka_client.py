"""Kafka for a command that a person waits for: it fails, where a service would wait."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from kafka import KafkaConsumer
from kafka.errors import KafkaError

from hubbub_core.errors import HubbubError
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.runtime.logs import configure_logging
from hubbub_core.settings.reading.loading import load_settings


@contextmanager
def kafka_client(config: Path | None) -> Iterator[tuple[Cluster, KafkaConsumer]]:
    configure_logging(least="warning")
    cluster = Cluster(load_settings(config, needs_passwords=False).kafka)
    try:
        with closing(cluster.consumer(fetch_max_wait_ms=100)) as consumer:
            yield cluster, consumer
    except KafkaError as error:
        raise HubbubError(f"Kafka at {cluster.settings.brokers}: {error}") from None
