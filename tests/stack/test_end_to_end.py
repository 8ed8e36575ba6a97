"""From a camera to the Control Centre, with every part real."""

import hashlib
import io
import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import av
import jsonschema
import pytest
from cloudevents.core.formats.json import JSONFormat
from standardwebhooks import Webhook

import hubbub
from devstack.audio import DEMO_KINDS, seconds
from devstack.cameras import PASSWORD, RtspServer, shade_at
from devstack.certificates import Certificates
from devstack.deployment import SERVICES, Deployment, WebhookReceiver
from devstack.feed import Feed, undisturbed
from devstack.process import http_get, wait_until
from devstack.servers.pipeline import running_servers
from hubbub_core.kafka.topics import Topic

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def ride(deploy, demo, tmp_path_factory):
    """One scream before three cameras: with video, with sound only, and with clips switched off."""
    with RtspServer(tmp_path_factory.mktemp("rtsp")).start() as rtsp, WebhookReceiver("centre").start() as receiver:
        rumble, main_stream = seconds(demo, 66, 72), rtsp.url("Streaming/Channels/101")
        camera = rtsp.publish("Streaming/Channels/101", rumble)
        sub_stream = rtsp.publish("Streaming/Channels/102", None)
        cameras = [
            {"id": "front", "url": main_stream, "train": "9713", "coach": "03", "video": True},
            {"id": "rear", "url": main_stream},
            {"id": "private", "url": main_stream, "clips": False, "video": True},
        ]
        with deploy(cameras=cameras, webhooks=[receiver.settings]).start(*SERVICES) as deployment:
            deployment.wait_for("state", 3, state="listening")
            camera.play(seconds(demo, 6, 27))
            deployment.wait_for("clip_stored", 2)
            wait_until(lambda: len(receiver.subjects("clip_stored")) == 2, "the webhooks")
            deployment.receiver, deployment.pictures_sent = receiver, list(sub_stream.pictures_sent)
            yield deployment


def unix_s(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_scream_is_three_cloudevents_that_follow_the_asyncapi_document(ride):
    records = [record for record in ride.records(Topic.ALARMS) if b'"front"' in record.value]
    events = [json.loads(record.value) for record in records]
    assert [it["type"].removeprefix("hubbub.alarm.") for it in events] == ["raised", "ended", "clip_stored"]
    assert len({it["id"] for it in events}) == 3
    document = json.loads((ROOT / "docs" / "asyncapi.json").read_text())
    for record in records + ride.records(Topic.HEALTH):
        event = JSONFormat().read(None, record.value)
        assert (event.get_source(), record.headers) == (
            "/hubbub/live",
            [("content-type", b"application/cloudevents+json")],
        )
        schema = document["components"]["messages"][event.get_type()]["payload"]
        jsonschema.validate(json.loads(record.value), document | schema)
    expected = {"kind": "scream", "severity": "critical", "train": "9713", "coach": "03", "late": False, "test": False}
    assert all(expected.items() <= it["data"].items() and it["subject"] == events[0]["data"]["id"] for it in events)


def test_the_raised_event_s_curve_ends_at_its_score_above_the_threshold(ride):
    [raised] = ride.wait_for("raised", camera="front")
    [curve] = [curve for curve in raised["curves"] if curve["kind"] == "scream"]
    *before, (at_s, score) = curve["points"]
    assert (at_s, score) == (0, pytest.approx(raised["score"], abs=0.001))
    assert max(earlier for _, earlier in before) < curve["threshold"] <= score


def test_each_webhook_is_the_topic_s_event_with_a_signature_that_the_reference_library_accepts(ride):
    assert {body for _, body in ride.receiver.requests} == {record.value for record in ride.records(Topic.ALARMS)}
    for headers, body in ride.receiver.requests:
        assert Webhook(ride.receiver.secret).verify(body, headers)["id"] == headers["webhook-id"]


@pytest.mark.parametrize(("camera", "media_type"), [("front", "video/mp4"), ("rear", "audio/wav")])
def test_the_clip_matches_its_checksum_and_plays_the_scream(ride, tmp_path, camera, media_type):
    [stored] = ride.wait_for("clip_stored", camera=camera)
    content, headers = ride.fetch_clip(stored["clip"])
    assert hashlib.sha256(content).hexdigest() == stored["clip_sha256"] == headers["x-amz-meta-sha256"]
    assert headers["content-type"] == stored["clip_type"] == media_type
    assert "expiry-date" in headers["x-amz-expiration"]
    (tmp_path / "clip").write_bytes(content)
    [alarm] = hubbub.analyze(tmp_path / "clip")
    assert (alarm.kind, alarm.start_s) == ("scream", pytest.approx(10, abs=0.5))


def test_the_video_is_the_sub_stream_s_own_pictures_in_step_with_the_sound(ride):
    [stored] = ride.wait_for("clip_stored", camera="front")
    with av.open(io.BytesIO(ride.fetch_clip(stored["clip"])[0])) as clip:
        packets = list(clip.demux(video=0))
        frames = [frame for packet in packets for frame in packet.decode()]
    assert all(any(sent.endswith(bytes(it)[-8:]) for sent in ride.pictures_sent) for it in packets if it.size)
    assert frames[0].time < 0.5
    assert frames[-1].time > 20
    for frame in frames:
        shade, due = frame.to_ndarray(format="rgb24").mean(), shade_at(unix_s(stored["clip_start"]) + frame.time)
        assert abs((shade - due + 120) % 240 - 120) <= 5


def test_a_camera_without_clips_alarms_and_sends_no_video(ride):
    assert ride.events("raised", camera="private")
    assert not ride.events("clip_stored", camera="private")
    assert {record.key for record in ride.records(Topic.VIDEO)} == {b"front"}


def test_the_example_consumer_prints_the_alarms(ride):
    example = ROOT / "docs" / "consumer.py"
    assert len([line for line in example.read_text().splitlines() if line]) <= 10
    command = [sys.executable, "-u", example, ride.settings.kafka.brokers, ride.cluster.topics.name(Topic.ALARMS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        try:
            lines = [consumer.stdout.readline() for _ in range(3)]
        finally:
            consumer.kill()
    assert all("scream" in line for line in lines)
    assert any("9713" in line for line in lines)


def test_the_metrics_tell_the_age_of_audio_the_lag_the_delay_and_the_alarms(ride):
    assert 0 < abs(ride["ingest"].metric("hubbub_last_audio_age_seconds", camera="front")) < 60
    assert ride["alerting"].metric("hubbub_alarms_total", kind="scream") == 3
    assert ride["alerting"].metric("hubbub_alarm_delay_seconds_count") == 3
    assert ride["alerting"].metric("hubbub_camera_deaf") == 0
    for service in ("vad", "ser", "alerting"):
        assert "hubbub_lag_messages{" in http_get(ride[service].port, "/metrics")[1]
        assert http_get(ride[service].port, "/livez") == (200, "ok\n")


def test_sigterm_stops_each_service_cleanly_and_the_logs_are_json_without_secrets(ride):
    assert ride["ingest"].stop() == 0
    ride.wait_for("state", 3, deaf=True, detail="ingest has stopped")
    assert [ride[service].stop() for service in ("vad", "ser", "alerting")] == [0, 0, 0]
    for service in SERVICES:
        lines = [json.loads(line) for line in ride[service].log().splitlines()]
        assert (lines[-1]["event"], lines[-1]["unfinished"], lines[-1]["service"]) == ("stopped", [], service)
        assert not [line for line in lines if line["level"] in ("error", "critical")]
        for secret in (PASSWORD, "p%40ss", "hunter2", ride.receiver.secret):
            assert secret not in ride[service].log()


def test_services_that_start_before_their_servers_wait_and_then_work_over_tls_and_sasl(tmp_path, demo, model):
    (tmp_path / "tls").mkdir()
    certificates = Certificates(tmp_path / "tls")
    with running_servers(tmp_path, certificates) as servers, WebhookReceiver("a", certificates).start() as receiver:
        settings = servers.settings() | {"kafka": servers.kafka.secure_settings | {"partitions": 2}}
        with Deployment(tmp_path, **settings, webhooks=[receiver.settings]) as deployment:
            with servers.kafka.away(), servers.triton.away(), servers.minio.away():
                for replica in [deployment.add(service) for service in ("alerting", "ser", "vad")]:
                    wait_until(lambda it=replica: '"waiting"' in it.log(), replica.log)
                    assert [http_get(replica.port, path)[0] for path in ("/livez", "/readyz")] == [200, 503]
            stranger = deployment.add("vad", "stranger", HUBBUB_KAFKA__PASSWORD="not-the-password")
            deployment["vad"].wait_until_ready()
            feed = Feed(demo, ["a"])
            feed.send(deployment.cluster)
            stored = deployment.wait_for("clip_stored", 3)
            assert [alarm["kind"] for alarm in stored] == DEMO_KINDS
            assert deployment.fetch_clip(stored[0]["clip"])[0].startswith(b"RIFF")
            wait_until(lambda: receiver.subjects("raised") == undisturbed(model, feed.events)[0], "the webhooks")
            wait_until(lambda: "wrong password" in stranger.log(), stranger.log)
            assert "not-the-password" not in stranger.log()
