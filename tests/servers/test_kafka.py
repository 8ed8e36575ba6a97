"""Kafka as other people run it: with few rights for us, with a policy, or with its disk replaced."""

import asyncio
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.structs import BrokerMetadata
from kafka.admin import ConfigResource
from kafka.errors import CoordinatorNotAvailableError, KafkaError
from structlog.testing import capture_logs

from devstack.audio import seconds
from devstack.deployment import Deployment
from devstack.feed import Feed, undisturbed
from devstack.process import TOOLS, free_port, http_get, installed, wait_until
from devstack.servers.kafka import Kafka
from hubbub_alerting.kafka.aiokafka_patch import patch_aiokafka
from hubbub_core.errors import SettingsError
from hubbub_core.kafka import cluster as cluster_module
from hubbub_core.kafka import lag_monitor
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.publisher import Outgoing, Publisher
from hubbub_core.kafka.reader import Reader
from hubbub_core.kafka.topics import Topic
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import KafkaSettings
from tests.support.faults import WORKERS

EVERYDAY_RIGHTS = {"on_topics": ["READ", "WRITE", "DESCRIBE"], "on_groups": ["READ"]}


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    folder, policy = tmp_path_factory.mktemp("kafka"), Path(__file__).with_name("ShortSegmentsRefused.java")
    subprocess.run([installed("javac"), "-proc:none", "-cp", f"{TOOLS}/kafka/*", "-d", folder, policy], check=True)
    policies = {f"{verb}.policy.class.name": policy.stem for verb in ("create.topic", "alter.config")}
    with Kafka(folder, properties=policies).start() as kafka:
        yield kafka


def cluster_of(settings, **more):
    return Cluster(KafkaSettings(**{"partitions": 2} | settings | more))


def made_by_an_administrator(kafka, prefix, config):
    """All the topics, with the right partitions but not our configuration."""
    cluster = cluster_of(kafka.settings, prefix=prefix)
    topics = {
        it: {"num_partitions": cluster.topics.partitions(it), "configs": config} for it in cluster.topics.all_names()
    }
    with closing(cluster.admin()) as admin:
        admin.create_topics(topics, wait_for_metadata=True)
    return cluster


def logged_in(kafka, prefix, **rights):
    settings = kafka.add_user(prefix, **rights)
    cluster = cluster_of(settings)
    Service("test", timeout_s=30).retry("kafka", cluster.admin, KafkaError).close()  # a new login takes a moment
    return cluster, settings


def config_of(cluster, topic):
    with closing(cluster.admin()) as admin:
        found = admin.describe_configs([ConfigResource("topic", name := cluster.topics.name(topic))])["topic"][name]
    return {key: it["value"] for key, it in found.items()}


def audio_warnings(logs):
    return [it for it in logs if it["event"].startswith("audio") and it["log_level"] == "warning"]


def test_a_scram_user_who_may_only_read_write_and_describe_gets_alarms_and_a_warning(kafka, servers, demo, tmp_path):
    made_by_an_administrator(kafka, "few", {})
    _, login = logged_in(kafka, "few", **EVERYDAY_RIGHTS)
    settings = servers.settings() | {"kafka": login | {"partitions": 2}}
    with Deployment(tmp_path, **settings).start(*WORKERS) as deployment:
        Feed(seconds(demo, 0, 35), ["a"]).send(deployment.cluster)
        assert deployment.wait_for("clip_stored")[0]["kind"] == "scream"
        for service in WORKERS:
            assert deployment[service].log().count("audio may be kept for longer than 30 minutes") == 1
            assert "lacks the right to describe configs" in deployment[service].log()


def test_a_retention_that_we_may_see_and_not_mend_is_named(kafka):
    made_by_an_administrator(kafka, "seen", {"retention.ms": "86400000"})
    cluster, _ = logged_in(kafka, "seen", on_topics=["DESCRIBE", "DESCRIBE_CONFIGS"])
    with capture_logs() as logs:
        cluster.declare_topics()
    [warning] = audio_warnings(logs)
    assert "retention.ms is 86400000, not 1800000" in warning["reason"]
    assert "lacks the right to alter configs" in warning["reason"]
    assert "seen.audio" in warning["topics"]


def test_audio_that_has_outlived_its_half_hour_is_noticed_by_its_age(kafka):
    cluster = made_by_an_administrator(kafka, "old", {})
    with closing(cluster.producer()) as producer:
        producer.send("old.audio", b"", partition=1, timestamp_ms=int(1_000 * (time.time() - 7_200))).get(30)
    service, work = Service("test"), lag_monitor.Work("old.vad", ["old.audio"], list)
    with capture_logs() as logs:
        service.start("lag", lag_monitor.LagMonitor(logged_in(kafka, "old", **EVERYDAY_RIGHTS)[0], service, work).run)
        try:
            assert wait_until(lambda: [it["oldest_minutes"] for it in logs if "oldest_minutes" in it], logs) == [120]
        finally:
            service.stop()
            service.join()


def test_a_missing_right_to_create_or_write_is_named(kafka):
    with pytest.raises(KafkaError, match=r"lacks the right to create none\.\S+ or, if that exists, to describe it"):
        logged_in(kafka, "none", **EVERYDAY_RIGHTS)[0].declare_topics()
    made_by_an_administrator(kafka, "mute", {})
    cluster, _ = logged_in(kafka, "mute", on_topics=["READ"], on_groups=["READ"])
    with closing(Publisher(cluster, Service("test", timeout_s=0))) as publisher, pytest.raises(KafkaError) as refusal:
        publisher.deliver([Outgoing("mute.audio", b"", b"", 0)])
    assert "lacks the right to write to mute.audio" in str(refusal.value)


@pytest.mark.parametrize(
    ("prefix", "rights", "named"),
    [
        ("blind", {"on_topics": ["WRITE"], "on_groups": ["READ"]}, "read blind.audio"),
        ("alone", {"on_topics": ["READ", "WRITE"]}, "read as the group alone.vad"),
    ],
)
def test_a_service_that_may_not_read_is_not_ready_and_says_why(kafka, tmp_path, prefix, rights, named):
    made_by_an_administrator(kafka, prefix, {})
    with Deployment(tmp_path, kafka=logged_in(kafka, prefix, **rights)[1] | {"partitions": 2}) as deployment:
        vad = deployment.add("vad")
        wait_until(
            lambda: f"\nKafka's user lacks the right to {named}" in "\n" + http_get(vad.port, "/readyz")[1], vad.log, 60
        )
        for _ in range(20):  # the lag monitor is answered meanwhile, and must not call that ready
            time.sleep(0.2)
            assert not vad.is_ready()


def test_brokers_that_refuse_short_segments_get_the_shortest_that_they_take(kafka):
    created = cluster_of(kafka.settings, prefix="managed-new")
    for cluster in (created, made_by_an_administrator(kafka, "managed-old", {})):
        with capture_logs() as logs:
            cluster.declare_topics()
        expected = {"retention.ms": "1800000", "segment.ms": "3600000"}
        wait_until(lambda it=cluster, wanted=expected: wanted.items() <= config_of(it, Topic.AUDIO).items(), logs, 20)
        assert "segment.ms is 3600000, not 60000" in audio_warnings(logs)[0]["reason"]


def test_a_topic_that_a_stranger_made_by_asking_is_mended_and_one_made_on_purpose_is_left(kafka):
    cluster = cluster_of(kafka.settings, prefix="asked")
    with closing(cluster.admin()) as admin:
        admin.create_topics(["asked.scores"], wait_for_metadata=True)
        cluster.declare_topics()
        wait_until(lambda: len(admin.describe_topics(["asked.scores"])[0]["partitions"]) == 2, "a second partition")
    wait_until(lambda: config_of(cluster, Topic.SCORES), "its configuration")
    with pytest.raises(SettingsError, match="is 3, but"):
        cluster_of(kafka.settings, prefix="asked", partitions=3).declare_topics()


def test_no_client_creates_a_topic_by_asking_about_it(kafka):
    cluster = cluster_of(kafka.settings)
    with closing(cluster.consumer()) as consumer, closing(cluster.producer(max_block_ms=500)) as producer:
        consumer.subscribe(["absent.read"])
        consumer.poll(500)
        with pytest.raises(KafkaError):
            producer.send("absent.written", b"").get(1)
    with closing(cluster.admin()) as admin:
        assert not [name for name in admin.list_topics() if name.startswith("absent")]


def test_a_coordinator_that_is_missing_for_a_moment_is_no_outage(kafka, monkeypatch):
    def no_coordinator(*_):
        raise CoordinatorNotAvailableError

    service = Service("test")
    with closing(Reader(cluster_of(kafka.settings), service, "test", ["any"], lambda _: {})) as reader:
        monkeypatch.setattr(reader.consumer, "poll", no_coordinator)
        reader.poll(0)
        assert not service.is_waiting
        monkeypatch.setattr("hubbub_core.kafka.reader.COORDINATOR_GRACE_S", 0)
        reader.poll(0)
        assert service.is_waiting


def test_failing_to_connect_leaves_no_thread_behind(monkeypatch):
    monkeypatch.setattr(cluster_module, "TIMEOUT_MS", 50)
    cluster, before = cluster_of({"brokers": f"127.0.0.1:{free_port()}"}), set(threading.enumerate())
    for connect in (cluster.admin, cluster.consumer, cluster.producer):
        with pytest.raises(KafkaError, match="cannot connect"):
            connect()
    assert set(threading.enumerate()) <= before


@pytest.mark.slow
def test_alarms_resume_after_kafka_has_lost_its_disk_under_running_services(kafka, servers, demo, model, tmp_path):
    settings = servers.settings() | {"kafka": kafka.settings | {"prefix": "wiped", "partitions": 2}}

    def filed():
        with closing(sqlite3.connect(tmp_path / "console.sqlite")) as database:
            return database.execute("SELECT count(*) FROM alarms").fetchone()[0]

    with Deployment(tmp_path, **settings, console={"port": free_port()}).start(*WORKERS, "console") as deployment:
        before = Feed(seconds(demo, 0, 35), ["a", "b", "c"])
        before.send(deployment.cluster)
        deployment.wait_for("clip_stored", 3)
        wait_until(lambda: filed() == 3, "the console to file the alarms")
        deployment["console"].kill()  # it comes back when the new log is as long as the old one
        with kafka.away():
            kafka.wipe()
        after = Feed(seconds(demo, 0, 35), before.cameras, before.events[-1].end_sample)
        after.send(deployment.cluster)
        assert {it["id"] for it in deployment.wait_for("clip_stored", 3)} == undisturbed(model, after.events)[0]
        assert "partitions added" not in "".join(deployment[it].log() for it in WORKERS)
        assert all(deployment[it].is_running for it in WORKERS)
        deployment["console"].launch()
        wait_until(lambda: filed() == 6, "the console to file the new alarms")


def test_alerting_connects_to_a_sound_broker_while_a_frozen_one_keeps_it_waiting(kafka):
    async def connect(frozen):
        client = AIOKafkaClient(bootstrap_servers=kafka.settings["brokers"], request_timeout_ms=20_000)
        await client.bootstrap()
        client.cluster._brokers[2] = BrokerMetadata(2, *frozen.getsockname(), None)
        waiting = asyncio.ensure_future(client.ready(2))
        await asyncio.sleep(0)
        try:
            return await client.ready(1, group=ConnectionGroup.COORDINATION), waiting.done()
        finally:
            waiting.cancel()
            await client.close()

    patch_aiokafka()
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        assert asyncio.run(connect(frozen)) == (True, False)
