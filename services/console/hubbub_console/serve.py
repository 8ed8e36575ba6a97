"""`hubbub serve console`: the console, fed by Kafka."""

import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord
from pydantic import ValidationError

from hubbub_console.console import Console, check_settings
from hubbub_console.language.translation import Text
from hubbub_console.store.outbox import PIPELINE
from hubbub_console.web.server import start_web
from hubbub_console.workers.background import start_workers
from hubbub_core.clips.bucket import ClipBucket
from hubbub_core.clips.kafka_media import KafkaMedia
from hubbub_core.contracts.actions import parse_action
from hubbub_core.contracts.notices import parse_notice, why_invalid
from hubbub_core.delivery.output import DeliveryError, Output
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.delivery.receivers import FROM_CONSOLE, receivers_of
from hubbub_core.kafka.cluster import KAFKA_ERRORS, TIMEOUT_MS, Cluster, partitions_of
from hubbub_core.kafka.lag_monitor import declare_topics
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.topics import Topic
from hubbub_core.positions.tracker import PositionTracker
from hubbub_core.runtime.service import Abandoned, Service
from hubbub_core.runtime.state_file import StateFile
from hubbub_core.settings.reading.reloading import Reloader
from hubbub_core.settings.schema import Settings

_CHECK_EVERY_S = 2
_TOPICS = {"incident": Topic.INCIDENTS, "action": Topic.ACTIONS}  # by the second word of an event's type
_READ = (Topic.ALARMS, Topic.SHADOW_ALARMS, Topic.HEALTH, Topic.LISTENED, Topic.PULSE, Topic.ACTIONS)


def start(settings: Settings, service: Service) -> Reloader:
    cluster = Cluster(settings.kafka)
    clips = ClipBucket(settings.s3, settings.kafka.prefix, settings.clips.keep_hours) if settings.needs_s3 else None
    state = StateFile(settings.console.database.parent, "console", service)
    deliveries = DeliveryQueue(
        [*receivers_of(settings, "console", FROM_CONSOLE), _OwnTopics(cluster, service)], state, service
    )
    console = Console(settings, clips, deliveries, KafkaMedia(cluster), PositionTracker())
    console.positions.change_settings(settings)
    console.positions.start(service)
    console.words_heard_s = time.monotonic() if settings.words.enabled else None
    start_workers(console, service)
    start_web(console, service)
    service.start("reader", _Reader(cluster, service, console).run)

    def change_settings(new: Settings) -> None:
        check_settings(new)
        deliveries.set_receivers(receivers_of(new, "console", FROM_CONSOLE))
        console.change_settings(new)

    return Reloader(change_settings, console.audit_settings)


class _OwnTopics(Output):
    name, label, events, keeps_order = PIPELINE, "the console's topics", ("actions", "incidents", "fleet"), True

    def __init__(self, cluster: Cluster, service: Service) -> None:
        self._publisher = Publisher(cluster, service)

    def send(self, event_id: str, body: bytes) -> None:
        event = json.loads(body)
        topic = _TOPICS.get(event["type"].split(".")[1], Topic.FLEET)
        with suppress(Abandoned):  # the service is stopping, and the event must stay owed
            return self._publisher.deliver([self._publisher.event(topic, event["subject"], body)])
        raise DeliveryError("Kafka is away")


class _Reader:
    """Its position is saved with what it has read, in one transaction. So it is in no consumer group."""

    def __init__(self, cluster: Cluster, service: Service, console: Console) -> None:
        self._cluster, self._service, self._console = cluster, service, console
        self._publisher = Publisher(cluster, service)
        self._actions_topic, self._pulse_topic = (cluster.topics.name(it) for it in (Topic.ACTIONS, Topic.PULSE))

    def run(self) -> None:
        service, console = self._service, self._console
        console.trouble = Text("The console has not reached Kafka yet, so it shows no new alarm.")
        with closing(self._publisher):
            while not service.stopping.is_set():
                declare_topics(self._cluster, service)
                try:
                    with closing(self._cluster.consumer(fetch_max_wait_ms=250)) as consumer:
                        self._read(consumer)
                except KAFKA_ERRORS as error:
                    service.report_down("kafka", error)
                    console.trouble = Text("The console has lost Kafka, so it shows no new alarm.")
                except sqlite3.OperationalError as error:
                    service.report_down("database", error)
                    console.report_storing_failed(error)
                    service.stopping.wait(_CHECK_EVERY_S)

    def _read(self, consumer: KafkaConsumer) -> None:
        partitions = [it for topic in _READ for it in partitions_of(consumer, self._cluster.topics.name(topic))]
        consumer.assign(partitions)
        with (database := self._console.database).transaction():
            for topic in self._cluster.topic_ids:  # version 2 of the database saved no ids
                database.write("UPDATE OR REPLACE positions SET topic = ? WHERE topic = ?", self._log_of(topic), topic)
        saved = {(row[0], row[1]): row[2] for row in database.read("SELECT * FROM positions")}
        for partition, end in consumer.end_offsets(partitions, TIMEOUT_MS).items():
            place = (self._log_of(partition.topic), partition.partition)
            start = end if partition.topic == self._pulse_topic else saved.get(place, 0)
            consumer.seek(partition, start if start <= end else 0)  # past the end, the topic has been made anew

        actions, check_due_s = list[ConsumerRecord](), 0.0
        events = [it for it in partitions if it.topic != self._pulse_topic]
        while not self._service.stopping.is_set():
            self._service.beat()
            records = [record for batch in consumer.poll(250).values() for record in batch]
            self._store(record for record in records if record.topic != self._actions_topic)
            actions += [record for record in records if record.topic == self._actions_topic]
            if actions or time.monotonic() >= check_due_s:
                check_due_s, ends = time.monotonic() + _CHECK_EVERY_S, consumer.end_offsets(events, TIMEOUT_MS)
                self._service.report_up("kafka")
                behind = {it.topic for it in events if (consumer.position(it, TIMEOUT_MS) or 0) < ends[it]}
                if behind <= {self._actions_topic}:  # an action waits for the alarm that it is about
                    self._store(actions)
                    actions.clear()
                if not behind:
                    self._console.trouble = None
                    self._service.report_up("database")

    def _store(self, records: Iterable[ConsumerRecord]) -> None:
        console, dead_letters = self._console, list[Outgoing]()
        if not (records := list(records)):
            return
        with console.database.transaction():
            for record in records:
                try:
                    with console.database.undone_if_it_fails():
                        self._take(record)
                except sqlite3.OperationalError:
                    raise
                except Exception as error:  # it would fail again, and keep every later alarm from the operators
                    reason = why_invalid(error) if isinstance(error, ValidationError) else f"cannot be filed: {error!r}"
                    dead_letters.append(self._publisher.dead_letter(record, reason))
                if record.topic != self._pulse_topic:
                    position = (self._log_of(record.topic), record.partition, record.offset + 1)
                    console.database.write("REPLACE INTO positions VALUES (?, ?, ?)", *position)
        self._publisher.deliver(dead_letters)

    def _log_of(self, topic: str) -> str:
        """A topic that is made again counts from 0, so an old position would skip its first alarms."""
        return f"{topic} {self._cluster.topic_ids[topic]}"

    def _take(self, record: ConsumerRecord) -> None:
        if record.topic != self._actions_topic:
            self._console.receive(parse_notice(record.value), record.timestamp / 1_000)
        elif action := parse_action(record.value, record.timestamp):
            self._console.actions.obey(action)
