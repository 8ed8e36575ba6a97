"""Whichever server is away, and whatever is garbled, the same audio ends in the same alarms."""

import time
from dataclasses import replace

import msgspec
import pytest
from kafka import TopicPartition

from devstack.audio import seconds
from devstack.deployment import SERVICES, WebhookReceiver
from devstack.feed import Feed, deliver, undisturbed
from devstack.process import http_get, wait_until
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_samples, to_seconds
from hubbub_core.contracts.events import AudioChunk, Scored
from hubbub_core.contracts.streams import camera_of
from hubbub_core.kafka.publisher import Outgoing
from hubbub_core.kafka.topics import Topic
from hubbub_core.kafka.wire import Message, encode
from hubbub_core.runtime.service import Service
from hubbub_ingest.uplink.sender import Uplink
from tests.support.faults import WORKERS, assert_as_if_undisturbed, assert_the_same_alarms, decoded


@pytest.mark.parametrize("fault", ["away", "hung"])
def test_ser_reports_and_skips_no_window_while_triton_is(servers, deployment, feed, model, fault):
    feed.send(deployment.cluster, 18.5)
    ser = deployment["ser"]
    with getattr(servers.triton, fault)():
        feed.send(deployment.cluster)
        wait_until(lambda: "triton" in http_get(ser.port, "/readyz")[1], ser.log)
        assert ser.metric("hubbub_dependency_up", dependency="triton") == 0
        assert http_get(ser.port, "/livez")[0] == 200
    # Triton's Python backend, which stands in for its ONNX one here, may abort when it wakes from a freeze.
    last = feed.cameras[-1]
    wait_until(lambda: deployment.events("ended", camera=last, kind="bang") or not servers.triton.is_running, ser.log)
    if not servers.triton.is_running:
        servers.triton.start()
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
        (Topic.WINDOWS, msgspec.msgpack.encode([3, "anything"])): "unknown schema version 3",
        (Topic.SCORES, msgspec.msgpack.encode([7])): "unknown schema version 7",
        (Topic.SCORES, encode(Message(Scored("stranger", 0, BLOCK_SAMPLES, 0, {"joy": 2})))): "not from 0 to 1",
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


@pytest.mark.slow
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

        def scored_blocks(name):
            scores = (it for it in decoded(deployment, Topic.SCORES) if isinstance(it, Scored))
            return {it.start_sample for it in scores if camera_of(it.camera) == name}

        try:
            play_until(5)
            deployment.wait_for("state", 3, state="listening")
            with servers.kafka.away():
                camera.play(seconds(demo, 0, 40))
                play_until(time.time() - to_seconds(start_sample) + 60)
                assert deployment["ingest"].metric("hubbub_spool_seconds") > 50
                assert sum(it.stat().st_size for it in (deployment.config.parent / "spool").iterdir()) > 50 * 8_000
                assert [http_get(deployment[it].port, "/livez")[0] for it in SERVICES] == [200] * 4
                assert [http_get(deployment[it].port, "/readyz")[0] for it in SERVICES] == [503] * 4
            play_until(time.time() - to_seconds(start_sample) + 8)
            # The backlog is analysed apart from the present, so the scores differ where the two meet.
            ids, scores = undisturbed(model, feeds[15 * 60].events)
            assert_the_same_alarms(deployment, feeds[15 * 60], ids)
            wait_until(lambda: scored_blocks("fixed") == {it.start_sample for it in scores}, "every block", every_s=1)
        finally:
            service.stop()
            for uplink in uplinks.values():
                uplink.finish()
            service.join()

        deployment.wait_for("clip_stored", 2, camera="live")
        sent = (it for it in decoded(deployment, Topic.AUDIO) if isinstance(it, AudioChunk))
        by_start = {it.start_sample: replace(it, camera="live") for it in sent if camera_of(it.camera) == "live"}
        heard = [by_start[it] for it in sorted(by_start)]
        alarms = deployment.wait_for("raised", camera="live")
        assert {alarm["id"] for alarm in alarms} == undisturbed(model, heard)[0]
        assert all(alarm["late"] for alarm in alarms + deployment.wait_for("raised", camera="fixed"))
        assert [gap["data"]["camera"] for gap in deployment.events("gap")] == ["overflowing"]
        assert all(replica.is_running for replica in deployment.replicas.values())
        wait_until(lambda: deployment["ingest"].metric("hubbub_spool_seconds") < 5, "the spool to drain")
