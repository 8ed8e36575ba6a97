"""Whatever breaks, the same audio ends in the same alarms."""

import threading
import time
from contextlib import closing
from datetime import datetime

import msgspec
import pytest
from kafka import OffsetAndMetadata, TopicPartition

from hubbub_core.audio import BLOCK_SAMPLES, to_samples, to_seconds
from hubbub_core.events import AudioChunk, AudioEvent, Scored
from hubbub_core.kafka.publisher import Outgoing
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, decode, encode
from hubbub_core.service import Service
from hubbub_ingest.uplink import Uplink
from tests.support.audio import seconds
from tests.support.deployment import SERVICES, WebhookReceiver
from tests.support.feed import Feed, deliver, undisturbed
from tests.support.process import http_get, wait_until

WORKERS = ("vad", "ser", "alerting")


@pytest.fixture(scope="module")
def deployment(deploy):
    with deploy().start(*WORKERS) as deployment:
        yield deployment


@pytest.fixture
def feed(request, demo, deployment):
    """Four cameras of this test's own, two in each partition."""
    names = [f"{request.node.name[-40:]}-{number}" for number in range(40)]
    by_partition = [[name for name in names if deployment.cluster.partition_of(name) == it] for it in (0, 1)]
    return Feed(demo, by_partition[0][:2] + by_partition[1][:2])


def decoded(deployment, topic):
    for record in deployment.records(topic):
        try:
            yield decode(record.value, topic, Lane.LIVE).event
        except BadMessageError:
            continue


def wait_for_each(deployment, feed, type_end, count=1, **data):
    return [it for camera in feed.cameras for it in deployment.wait_for(type_end, count, camera=camera, **data)]


def assert_as_if_undisturbed(deployment, feed, model):
    ids, scores = undisturbed(model, feed.events)
    assert len(ids) == 3 * len(feed.cameras)
    for type_end in ("clip_stored", "ended", "raised"):
        assert {alarm["id"] for alarm in wait_for_each(deployment, feed, type_end, 3)} == ids

    # Repeats aside, each block was scored, in order, and to the last bit as if nothing had happened.
    def first_scores():
        first = {}
        for event in decoded(deployment, Topic.SCORES):
            if isinstance(event, Scored) and event.camera in feed.cameras:
                first.setdefault((event.camera, event.start_sample), event)
        return len(first) == len(scores) and list(first.values())

    found = wait_until(first_scores, "the last scores", every_s=0.5)
    assert sorted(found, key=lambda it: it.camera) == sorted(scores, key=lambda it: it.camera)
    assert not [gap for camera in feed.cameras for gap in deployment.events("gap", camera=camera)]


def wait_until_committed(deployment, service):
    def is_done():
        admin, group = deployment.cluster.admin(), deployment.cluster.topics.group(service)
        consumer = deployment.cluster.consumer()
        try:
            marks = admin.list_group_offsets({group: None})[group]
            return marks and all(marks[it].offset == end for it, end in consumer.end_offsets(list(marks)).items())
        finally:
            admin.close()
            consumer.close()

    wait_until(is_done, f"{service} to commit", every_s=0.3)


def trickle(deployment, feed, from_s, until_s, step_s=1, pause_s=0.1):
    for time_s in range(from_s, until_s + 1, step_s):
        feed.send(deployment.cluster, time_s)
        time.sleep(pause_s)


@pytest.mark.parametrize("service", WORKERS)
def test_kill_9_in_mid_incident_changes_no_alarm_for(deployment, feed, model, service):
    feed.send(deployment.cluster, 19.5)
    wait_for_each(deployment, feed, "raised", kind="scream")
    wait_until_committed(deployment, service)  # so that its successor has only the commit to go by
    with deployment[service].away():
        feed.send(deployment.cluster, 30)
    wait_for_each(deployment, feed, "ended", kind="scream")
    trickle(deployment, feed, 31, 37, pause_s=0)
    with deployment[service].away():  # with work in its hands
        feed.send(deployment.cluster)
    assert_as_if_undisturbed(deployment, feed, model)


def test_a_replica_of_each_service_shares_the_load_and_leaves_without_a_trace(deployment, feed, model):
    feed.send(deployment.cluster, 19.5)
    wait_for_each(deployment, feed, "raised")
    twins = [deployment.add(service, f"{service}-2") for service in WORKERS]
    trickle(deployment, feed, 20, 30, pause_s=0.3)
    for replica in twins:
        replica.wait_until_ready()
    wait_until(lambda: all("hubbub_lag_messages{" in http_get(it.port, "/metrics")[1] for it in twins), "the lag")
    feed.send(deployment.cluster, 37.5)
    wait_for_each(deployment, feed, "raised", kind="glass")
    for service, topic in zip(WORKERS, (Topic.WINDOWS, Topic.SCORES, Topic.ALARMS), strict=True):
        sent = deployment[f"{service}-2"].metric("hubbub_messages_total", topic=deployment.cluster.topics.name(topic))
        assert sent > 0
    leaving = threading.Thread(target=trickle, args=(deployment, feed, 38, 60))
    leaving.start()
    assert [replica.stop() for replica in twins] == [0, 0, 0]
    leaving.join()
    feed.send(deployment.cluster)
    assert_as_if_undisturbed(deployment, feed, model)


def test_alerting_goes_by_its_table_when_its_group_s_offsets_have_run_ahead(deployment, feed, model):
    feed.send(deployment.cluster, 19.5)
    wait_for_each(deployment, feed, "raised")
    assert deployment["alerting"].stop() == 0
    feed.send(deployment.cluster)
    wait_until_committed(deployment, "vad")
    wait_until_committed(deployment, "ser")
    ends = {TopicPartition(it.topic, it.partition): it.offset + 1 for it in deployment.records(Topic.SCORES)}
    with closing(deployment.cluster.consumer(group_id=deployment.cluster.topics.group("alerting"))) as consumer:
        consumer.commit({partition: OffsetAndMetadata(end) for partition, end in ends.items()})
    deployment["alerting"].start()
    assert_as_if_undisturbed(deployment, feed, model)
    wait_until_committed(deployment, "alerting")


def test_an_old_dossier_that_a_woken_replica_saved_is_brought_up_to_date(deployment, feed, model):
    feed.send(deployment.cluster, 10)
    wait_for_each(deployment, feed, "state")
    for service in WORKERS:
        wait_until_committed(deployment, service)
    old = {it.key: it for it in deployment.records(Topic.ALERTING_STATE) if it.key.decode()[5:] in feed.cameras}
    assert len(old) == len(feed.cameras)
    feed.send(deployment.cluster, 19.5)
    wait_for_each(deployment, feed, "raised")
    assert deployment["alerting"].stop() == 0
    deliver(deployment.cluster, lambda _: [Outgoing(it.topic, it.key, it.value, it.partition) for it in old.values()])
    feed.send(deployment.cluster)
    deployment["alerting"].start()
    assert_as_if_undisturbed(deployment, feed, model)


@pytest.mark.parametrize("fault", ["away", "hung"])
def test_ser_reports_and_skips_no_window_while_triton_is(servers, deployment, feed, model, fault):
    feed.send(deployment.cluster, 18.5)
    ser = deployment["ser"]
    with getattr(servers.triton, fault)():
        feed.send(deployment.cluster)
        wait_until(lambda: "triton" in http_get(ser.port, "/readyz")[1], ser.log)
        assert ser.metric("hubbub_dependency_up", dependency="triton") == 0
        assert http_get(ser.port, "/livez")[0] == 200
    assert_as_if_undisturbed(deployment, feed, model)
    assert ser.is_ready()


def test_bad_messages_become_dead_letters_and_their_partitions_move_on(deployment, feed, model):
    cluster, camera = deployment.cluster, feed.cameras[0]
    good = encode(Message(feed.events[0]))
    from_the_future = AudioChunk(camera, to_samples(time.time() + 10**6), feed.events[0].samples)
    bad = {
        (Topic.AUDIO, b"\xff\x00garbage"): "garbled",
        (Topic.AUDIO, b""): "garbled",
        (Topic.AUDIO, good[:-9]): "garbled",
        (Topic.AUDIO, encode(Message(from_the_future))): "in the future",
        (Topic.WINDOWS, good): "does not belong",
        (Topic.WINDOWS, msgspec.msgpack.encode([2, "anything"])): "unknown schema version 2",
        (Topic.SCORES, msgspec.msgpack.encode([7])): "unknown schema version 7",
        (Topic.SCORES, encode(Message(Scored("stranger", 0, BLOCK_SAMPLES, 0, {"joy": 1})))): "cannot be judged",
        (Topic.CLIP_ORDERS, b"{}"): "garbled",
    }
    feed.send(cluster, 18.5)
    partition = cluster.partition_of(camera)
    deliver(cluster, lambda _: [Outgoing(cluster.topics.name(topic), b"k", value, partition) for topic, value in bad])
    feed.send(cluster)
    assert_as_if_undisturbed(deployment, feed, model)
    letters = [(dict(record.headers), record.value) for record in deployment.records(Topic.DEAD_LETTERS)]
    reasons = {(headers["topic"].decode(), value): headers["reason"].decode() for headers, value in letters}
    assert len(reasons) == len(bad)
    for (topic, value), reason in bad.items():
        assert reason in reasons[cluster.topics.name(topic), value]


def test_alarms_wait_for_neither_minio_nor_a_receiver_and_clips_and_webhooks_follow(servers, deploy, demo, model):
    feed = Feed(demo, ["a", "b"])
    ids, _ = undisturbed(model, feed.events)
    with (
        WebhookReceiver("sound").start() as sound,
        WebhookReceiver("frozen").start() as frozen,
        WebhookReceiver("away") as away,
        WebhookReceiver("choosy").start() as choosy,
        deploy(webhooks=[it.settings for it in (frozen, away, choosy, sound)]).start(*WORKERS) as deployment,
    ):
        frozen.is_frozen = True
        choosy.answer = lambda event: 500 if event["data"]["kind"] == "scream" else 200
        with servers.minio.away():
            feed.send(deployment.cluster)
            wait_until(lambda: sound.subjects("raised") == ids, deployment.logs)
            wait_until(lambda: len(choosy.subjects("ended")) == 4, "the alarms after those that are refused")
            wait_until(lambda: len(list(deployment.config.parent.rglob("*.clip"))) == 6, "the outbox")
            assert not deployment.events("clip_stored")
            deployment["alerting"].kill()
            expire_audio(deployment)  # so that only the outbox has the clips

        frozen.is_frozen, choosy.answer = False, lambda event: 200
        away.start()
        deployment["alerting"].start()
        assert_as_if_undisturbed(deployment, feed, model)
        for receiver in (sound, frozen, away, choosy):
            wait_until(lambda it=receiver: it.subjects("raised") == it.subjects("clip_stored") == ids, deployment.logs)
            for alarm in ids:
                types = [event["type"] for event in receiver.taken if event["subject"] == alarm]
                assert [it.rpartition(".")[2] for it in dict.fromkeys(types)] == ["raised", "ended", "clip_stored"]
        assert not deployment.events("lost")
        assert "hunter2" not in deployment.logs()


def expire_audio(deployment):
    ends = {(record.topic, record.partition): record.offset + 1 for record in deployment.records(Topic.AUDIO)}
    admin = deployment.cluster.admin()
    admin.delete_records({TopicPartition(*place): end for place, end in ends.items()})
    admin.close()


def test_audio_that_expired_unheard_is_a_gap_and_a_clip_that_cannot_be_cut_is_reported(deployment, demo):
    feed = Feed(demo, ["expiring"])
    feed.send(deployment.cluster, 19.5)
    deployment.wait_for("raised", camera="expiring")
    assert deployment["vad"].stop() == 0
    feed.send(deployment.cluster, 40)
    expire_audio(deployment)
    feed.send(deployment.cluster)
    deployment["vad"].start()
    [gap] = deployment.wait_for("gap", camera="expiring")
    assert (gap["start"][14:], gap["end"][14:]) == ("00:19.500+00:00", "00:40.000+00:00")
    assert deployment.wait_for("lost", camera="expiring")[0]["kind"] == "scream"
    assert deployment.wait_for("clip_stored", camera="expiring")[0]["kind"] == "bang"


def test_kill_9_of_ingest_ends_the_alarm_reports_the_camera_deaf_and_records_the_gap(deploy, rtsp, demo, rumble):
    camera = rtsp.publish("a", rumble)
    with deploy(cameras=[{"id": "a", "url": rtsp.url("a")}]).start(*SERVICES) as deployment:
        deployment.wait_for("state", state="listening")
        camera.play(seconds(demo, 12, 27))
        [raised] = deployment.wait_for("raised")
        with deployment["ingest"].away():
            assert deployment.wait_for("state", state="unheard")[0]["deaf"]
            assert deployment.wait_for("ended")[0]["id"] == deployment.wait_for("clip_stored")[0]["id"] == raised["id"]
            wait_until(lambda: deployment["alerting"].metric("hubbub_camera_deaf", camera="a") == 1, "the gauge")
        [gap] = deployment.wait_for("gap")
        assert (datetime.fromisoformat(gap["end"]) - datetime.fromisoformat(gap["start"])).total_seconds() > 15
        deployment.wait_for("state", 2, state="listening")
        assert deployment.events("state")[-1]["data"]["state"] == "listening"


def test_with_kafka_away_for_a_minute_ingest_spools_and_the_alarms_come_late(
    servers, deploy, rtsp, demo, rumble, model, tmp_path
):
    """One camera is live behind the real ingest. Two have fixed timestamps, and one of those a spool of 20 s."""
    camera = rtsp.publish("a", rumble)
    with deploy(cameras=[{"id": "live", "url": rtsp.url("a")}]).start(*SERVICES) as deployment:
        start_sample = to_samples(int(time.time()))
        feeds = {15 * 60: Feed(demo, ["fixed"], start_sample), 20: Feed(demo, ["overflowing"], start_sample)}
        service = Service("feeder")
        uplinks = {it: Uplink(deployment.cluster, service, tmp_path / f"{it}.sqlite", it) for it in feeds}
        for uplink in uplinks.values():
            uplink.start()

        def play_until(end_s):
            while (time_s := time.time() - to_seconds(start_sample)) < end_s:
                for spool_s, uplink in uplinks.items():
                    uplink.put(feeds[spool_s].take(time_s))
                time.sleep(0.25)

        try:
            play_until(5)
            deployment.wait_for("state", 3, state="listening")
            with servers.kafka.away():
                camera.play(seconds(demo, 0, 40))
                play_until(time.time() - to_seconds(start_sample) + 60)
                assert deployment["ingest"].metric("hubbub_spool_seconds") > 50
                assert sum(it.stat().st_size for it in (deployment.config.parent / "spool").iterdir()) > 50 * 32_000
                assert [http_get(deployment[it].port, "/livez")[0] for it in SERVICES] == [200] * 4
                assert [http_get(deployment[it].port, "/readyz")[0] for it in SERVICES] == [503] * 4
            play_until(time.time() - to_seconds(start_sample) + 8)
            assert_as_if_undisturbed(deployment, feeds[15 * 60], model)
        finally:
            service.stop()
            for uplink in uplinks.values():
                uplink.finish()
            service.join()

        deployment.wait_for("clip_stored", 2, camera="live")
        heard = [it for it in decoded(deployment, Topic.AUDIO) if isinstance(it, AudioEvent) and it.camera == "live"]
        alarms = deployment.wait_for("raised", camera="live")
        assert {alarm["id"] for alarm in alarms} == undisturbed(model, heard)[0]
        assert all(alarm["late"] for alarm in alarms + deployment.wait_for("raised", camera="fixed"))
        assert [gap["data"]["camera"] for gap in deployment.events("gap")] == ["overflowing"]
        assert all(replica.is_running for replica in deployment.replicas.values())
        wait_until(lambda: deployment["ingest"].metric("hubbub_spool_seconds") < 5, "the spool to drain")
