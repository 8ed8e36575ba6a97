"""The Faust app: scores in, notices and clip orders out, and each camera's state in a table."""

import asyncio
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any

import faust
from faust.types import Message as FaustMessage
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hubbub_alerting.kafka.aiokafka_patch import patch_aiokafka
from hubbub_alerting.kafka.faust_patch import hand_over_directly
from hubbub_alerting.kafka.partition import Partition
from hubbub_alerting.monitors import report
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.contracts.events import Tick
from hubbub_core.contracts.notices import PULSE_EVERY_S
from hubbub_core.errors import HubbubError
from hubbub_core.kafka.cluster import KAFKA_ERRORS, Cluster, read_to_end
from hubbub_core.kafka.lag_monitor import LagMonitor, Work, declare_topics
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.reader import HEARTBEAT_S, SESSION_TIMEOUT_S
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import Message
from hubbub_core.runtime.service import Abandoned, Service

_STOP_LIMIT_S = 5
_REQUEST_TIMEOUT_S = 10  # how long a broker that has frozen can hold the alarms up
_METADATA_AGE_MS = 5_000  # how soon the broker that takes its place is found
_CATCH_UP_MESSAGES = 2_000
_FLUSH_WITHIN_S = 0.1


class Agent:
    def __init__(self, cluster: Cluster, service: Service, policy: CameraPolicy) -> None:
        self._cluster, self._service, self._policy = cluster, service, policy
        self._publisher, self._topics = Publisher(cluster, service), cluster.topics.names(Topic.SCORES)
        self._owned: list[tuple[str, int]] = []
        self._partitions: dict[tuple[str, int], Partition] = {}
        self._generation: int | None = None  # of the group, when the partitions were read from the table
        self._out: list[Outgoing] = []
        self._flush_due_s = 0.0
        self.knows_mutes = threading.Event()

    def run(self) -> None:
        declare_topics(self._cluster, self._service)
        self.knows_mutes.wait(_REQUEST_TIMEOUT_S)  # no longer: to page for a muted camera is the smaller harm
        with tempfile.TemporaryDirectory() as unused_folder:
            loop = asyncio.new_event_loop()
            asyncio.set_event_loop(loop)
            loop.run_until_complete(self._run(_app(self._cluster, unused_folder)))

    async def _run(self, app: Any) -> None:
        service, self._app = self._service, app
        self._table = app.Table("cameras", partitions=app.conf.topic_partitions, value_type=bytes, key_type=str)
        scores = app.topic(*self._topics, key_type=bytes, value_type=bytes, allow_empty=True)
        app.agent(scores, name="scores")(self._read_scores)
        work = Work(app.conf.id, self._topics, lambda: self._owned)
        service.start("lag", LagMonitor(self._cluster, service, work).run)
        tasks = starting, _ = asyncio.ensure_future(app.start()), asyncio.ensure_future(self._keep_ticking())
        while not service.stopping.is_set():
            await asyncio.sleep(0.5)
            service.beat()
            if failure := app.crash_reason or next((it.exception() for it in tasks if it.done()), None):
                raise HubbubError(f"Faust has failed: {failure!r}")
            is_settled = starting.done() and not app.rebalancing
            self._owned = [it for it in app.assignor.assigned_actives() if is_settled and it[0] in self._topics]
            if is_settled:
                service.report_up("table")
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _STOP_LIMIT_S)

    async def _keep_ticking(self) -> None:
        """Time reaches the monitors through the scores topic, so that a replay finds it in the same place."""
        publisher = Publisher(self._cluster, self._service)
        while True:
            await asyncio.sleep(PULSE_EVERY_S)
            tick = Message(Tick(0 if self._service.is_down("kafka") else PULSE_EVERY_S))
            lanes = ((self._cluster.topics.identify(topic)[1], number) for topic, number in self._owned)
            out = [publisher.message(Topic.SCORES, lane, tick, number) for lane, number in lanes]
            monitors = [it for place in self._owned for it in self._partition(place).monitors.values()]
            # While it has no partition or makes no progress, it watches nothing and does not say that it does.
            if (watched := report(monitors, self._policy, self._service)).data and not self._service.stall:
                out.append(publisher.notice(Lane.LIVE, watched))
            await _in_thread(partial(publisher.deliver, out))

    def _partition(self, place: tuple[str, int]) -> Partition:
        if self._generation != self._app.consumer_generation_id:  # another replica may have moved on meanwhile
            self._generation, self._partitions = self._app.consumer_generation_id, {}
        if place not in self._partitions:
            self._partitions[place] = Partition(self._cluster, self._policy, *place, self._table.data)
        return self._partitions[place]

    async def _read_scores(self, stream: Any) -> None:
        """Faust's offsets only show the lag. It can skip messages in a rebalance, so the rows say where to go on."""
        try:
            hand_over_directly(self._app, stream.channel)
            async for event in stream.events():
                message, partition = event.message, self._partition(event.message.tp)
                partition.check_for_new_log(message.offset, message.timestamp)
                while partition.next_offset < message.offset:
                    await self._catch_up(partition, message)
                if partition.next_offset == message.offset:
                    self._out += partition.take(message, message.timestamp, self._publisher)
                if stream.channel.empty() or time.monotonic() >= self._flush_due_s:
                    await self._flush()
        except Exception as error:  # left to itself, Faust would start the agent again and again, and look healthy
            await self._app.crash(error)

    async def _catch_up(self, partition: Partition, before: FaustMessage) -> None:
        def fetch() -> list[ConsumerRecord]:
            with closing(self._cluster.consumer(fetch_max_wait_ms=50)) as consumer:
                records = read_to_end(consumer, {TopicPartition(*before.tp): partition.next_offset})
                with closing(records):  # before the consumer
                    return list(islice(takewhile(lambda it: it.offset < before.offset, records), _CATCH_UP_MESSAGES))

        records = await _in_thread(partial(self._service.retry, "kafka", fetch, KAFKA_ERRORS))
        for record in records:
            self._out += partition.take(record, record.timestamp / 1_000, self._publisher)
            # Faust commits nothing past a message that was never acknowledged.
            self._app.consumer.ack(FaustMessage(*before.tp, record.offset, 0, 0, None, None, None, None))
        if not records:  # they have expired
            partition.next_offset = before.offset
        await self._flush()

    async def _flush(self) -> None:
        """Rows are saved only once Kafka has all that they led to, so a crash repeats and never skips."""
        out, self._out, self._flush_due_s = self._out, [], time.monotonic() + _FLUSH_WITHIN_S
        rows = [(number, *row) for (_, number), it in self._partitions.items() for row in it.take_rows().items()]
        if out:
            await _in_thread(partial(self._publisher.deliver, out))
        for number, key, row in rows:
            self._table.send_changelog(number, key, row, value_serializer="raw")
            if row is None:
                self._table.data.pop(key, None)
            else:
                self._table.data[key] = row


async def _in_thread[Result](work: Callable[[], Result]) -> Result:
    try:
        return await asyncio.to_thread(work)
    except Abandoned:
        return await asyncio.Future[Result]()  # never: nothing after this message may be done before it


def _app(cluster: Cluster, folder: str) -> faust.App:
    patch_aiokafka()
    settings, credentials = cluster.settings, None
    if settings.username:
        credentials = faust.SASLCredentials(
            username=settings.username,
            password=settings.revealed_password(),
            ssl_context=cluster.ssl_context,
            mechanism=settings.sasl_mechanism.upper(),
        )
    return faust.App(
        cluster.topics.group("alerting"),
        broker=[f"kafka://{broker}" for broker in settings.brokers.split(",")],
        broker_credentials=credentials or cluster.ssl_context,
        broker_session_timeout=SESSION_TIMEOUT_S,
        broker_heartbeat_interval=HEARTBEAT_S,
        broker_request_timeout=_REQUEST_TIMEOUT_S,
        producer_request_timeout=_REQUEST_TIMEOUT_S,
        consumer_metadata_max_age_ms=_METADATA_AGE_MS,
        producer_metadata_max_age_ms=_METADATA_AGE_MS,
        broker_commit_interval=1,
        consumer_auto_offset_reset="earliest",
        producer_linger=0.05,
        producer_max_batch_size=2**18,
        key_serializer="raw",
        value_serializer="raw",
        store="memory://",
        table_standby_replicas=0,
        stream_recovery_delay=0.1,
        topic_partitions=settings.partitions,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=folder,
    )
