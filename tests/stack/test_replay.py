"""`hubbub record` and `hubbub replay`, against running services."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from kafka.admin import ConfigResource

from devstack.audio import DEMO_KINDS, noise, seconds, write_audio
from devstack.deployment import WebhookReceiver
from devstack.feed import NEW_YEAR_SAMPLE, Feed, undisturbed
from devstack.process import free_port, wait_until
from hubbub.cli.commands.demo import RECORDING
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.streams import name_for_test
from hubbub_core.errors import SettingsError
from hubbub_core.kafka.topics import Lane, Topic

EXPECTED = Path(__file__).with_name("demo.expected.jsonl")


@pytest.fixture(scope="module")
def deployment(deploy):
    with (
        WebhookReceiver("centre", events=["alarms", "health"]).start() as receiver,
        deploy(webhooks=[receiver.settings]) as deployment,
    ):
        deployment.receiver = receiver
        yield deployment.start("vad", "ser", "alerting")


@pytest.fixture
def command(deployment, hubbub_cli):
    return lambda name, *arguments: hubbub_cli(name, "--config", deployment.config, *arguments)


def test_the_demo_gives_the_alarms_that_it_always_has_and_pages_nobody(command, deployment):
    for _ in range(2):
        outcome = command("replay", RECORDING, "--expect", EXPECTED)
        assert (outcome.status, outcome.out) == (0, "3 alarm(s), as expected\n")
    stored = wait_until(lambda: len(it := deployment.events("clip_stored", Lane.REPLAY)) == 6 and it, "the clips")
    assert len({event["source"] for event in stored}) == 2
    assert all(event["source"].startswith("/hubbub/replay/") for event in stored)
    assert len({event["data"]["clip"] for event in stored}) == 6
    assert deployment.records(Topic.ALARMS) == deployment.records(Topic.HEALTH) == deployment.receiver.requests == []


@pytest.mark.slow
def test_a_recording_gives_the_same_alarms_through_analyze_and_through_kafka(command, hubbub_cli, shared, tmp_path):
    build = [sys.executable, "-B", shared / "acceptance" / "build_scenes.py", shared / "corpus", tmp_path / "scenes"]
    subprocess.run([*build, "--scenes", "4"], check=True)
    files = sorted(path for path in (tmp_path / "scenes").iterdir() if path.suffix != ".json")
    analysed, replayed = hubbub_cli("analyze", "--json", *files), command("replay", "--json", *files)
    assert len(analysed.objects) > 5
    for ours, theirs in zip(replayed.objects, analysed.objects, strict=True):
        assert ours.pop("camera") == Path(theirs.pop("file")).name
        # Only a file has these.
        assert [theirs.pop(it) for it in ("track", "channel")] == [1, 1]
        assert [theirs.pop(f"{it}_time") for it in ("start", "end", "raised")] == [None] * 3
        assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=0.001)


def test_what_analyze_printed_serves_as_the_expectation_at_any_speed(command, hubbub_cli, demo, tmp_path):
    files = [write_audio(tmp_path / f"{start}.flac", seconds(demo, start, start + 12), "flac") for start in (10, 45)]
    (tmp_path / "expected").write_text(hubbub_cli("analyze", "--json", *files).out)
    outcome = command("replay", *files, "--speed", "20", "--expect", tmp_path / "expected")
    assert (outcome.status, outcome.out) == (0, "2 alarm(s), as expected\n")


def test_changed_alarms_fail_with_a_readable_difference(command, tmp_path):
    scream, glass, bang = map(json.loads, EXPECTED.read_text().splitlines())
    other = [scream | {"end_s": 25}, glass | {"kind": "distress"}, bang]
    (tmp_path / "expected").write_text(json.dumps(other, indent=2))
    outcome = command("replay", RECORDING, "--expect", tmp_path / "expected")
    assert outcome.status == 1
    assert outcome.out.splitlines()[:-1] == [
        "changed  demo.ogg: scream raised at 0:19.0: end -4.000 s",
        "missing  demo.ogg: distress raised at 0:37.0",
        "new      demo.ogg: glass raised at 0:37.0",
    ]


def test_silence_replays_to_no_alarms(command, tmp_path):
    assert command("replay", write_audio(tmp_path / "a.wav", noise(0.1))).out == "No alarms.\n"


def test_recorded_live_audio_replays_to_the_very_same_alarms(command, deployment, demo, model, tmp_path):
    assert "holds no audio" in command("record", tmp_path / "ride").err
    feed = Feed(demo, ["front", "coach 3/é", "rear"])
    feed.send(deployment.cluster)
    Feed(seconds(demo, 12, 22), [name_for_test("rear", "1")]).send(deployment.cluster)  # which is left out
    assert command("record", tmp_path / "ride").status == 0
    assert (tmp_path / "ride").stat().st_mode & 0o077 == 0
    assert "never overwrites" in command("record", tmp_path / "ride").err
    alarms = command("replay", tmp_path / "ride", "--json").objects
    assert {alarm["id"] for alarm in alarms} == undisturbed(model, feed.events)[0]
    assert alarms[0]["raised_s"] == to_seconds(NEW_YEAR_SAMPLE) + 19

    assert "no audio of nobody" in command("record", tmp_path / "one", "--camera", "rear", "--camera", "nobody").err
    outcome = command("replay", tmp_path / "one", "--json")
    assert (outcome.kinds, {alarm["camera"] for alarm in outcome.objects}) == (DEMO_KINDS, {"rear"})
    wait_until(lambda: any(it["type"] == "hubbub.camera.state" for it in deployment.receiver.taken), "a state")


def test_record_can_take_only_what_is_still_to_come(command, deployment, demo, tmp_path):
    record = [sys.executable, "-m", "hubbub", "record", "--config", deployment.config, tmp_path / "ride"]
    with subprocess.Popen([*record, "--next", "600"]) as recorder:
        wait_until((tmp_path / "ride").exists, "the recording")
        Feed(demo, ["later"]).send(deployment.cluster)
        wait_until(lambda: (tmp_path / "ride").stat().st_size > demo.nbytes, "the audio")
        deployment.wait_for("clip_stored", 3, camera="later")
        recorder.terminate()
    assert recorder.returncode == 0
    assert {alarm["camera"] for alarm in command("replay", tmp_path / "ride", "--json").objects} == {"later"}


def test_a_wrong_broker_or_prefix_is_one_line(command, monkeypatch):
    monkeypatch.setenv("HUBBUB_KAFKA__PREFIX", "misspelt")
    [line] = command("replay", RECORDING).err.splitlines()
    assert "no topic misspelt.replay" in line
    monkeypatch.setenv("HUBBUB_KAFKA__BROKERS", f"127.0.0.1:{free_port()}")
    [line] = command("replay", RECORDING).err.splitlines()
    assert "cannot connect" in line


def test_each_topic_that_can_hold_sound_keeps_half_an_hour_even_if_someone_else_made_it(deploy):
    cluster = deploy().cluster
    admin = cluster.admin()
    admin.create_topics({cluster.topics.name(Topic.AUDIO): {"num_partitions": 2}}, wait_for_metadata=True)
    cluster.declare_topics()
    names = [
        it
        for topic in (Topic.AUDIO, Topic.VIDEO, Topic.WINDOWS, Topic.DEAD_LETTERS)
        for it in cluster.topics.names(topic)
    ]

    def retentions():
        found = admin.describe_configs([ConfigResource("topic", name) for name in names])["topic"].values()
        return {tuple(config.get(key, {}).get("value") for key in ("retention.ms", "segment.ms")) for config in found}

    wait_until(lambda: retentions() == {("1800000", "60000")}, retentions, timeout_s=20)
    admin.close()
    with pytest.raises(SettingsError, match=r"kafka\.partitions is 3, but .* has 2"):
        deploy(kafka=cluster.settings.model_dump(exclude_defaults=True) | {"partitions": 3}).cluster.declare_topics()
