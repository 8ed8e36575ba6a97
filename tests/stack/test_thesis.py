"""The whole thesis profile, through Kafka and Triton."""

import json
from dataclasses import replace

import numpy as np
import pytest

from devstack.audio import noise, seconds, write_audio
from devstack.feed import Feed, deliver, undisturbed
from devstack.process import http_get, wait_until
from devstack.servers.pipeline import Triton
from hubbub.models import Model
from hubbub_core.contracts.events import Block, Scored, Window
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import Message, decode
from hubbub_core.runtime.service import Service
from hubbub_core.settings.servers import TritonSettings
from hubbub_ingest.decoding.files import read_whole
from hubbub_ser.stage import SerStage
from hubbub_ser.triton_backend import TritonBackend


@pytest.fixture(scope="module")
def deployment(deploy):
    with deploy(profile="thesis") as deployment:
        yield deployment.start("vad", "ser", "alerting")


@pytest.fixture(scope="module")
def ride(shared):
    """Two unseen actors: calm, then angry twice, then nobody, then afraid. Each has a window to itself."""
    names = ["02-01-01-01-23", "05-02-01-01-23", "05-02-02-01-23", None, "02-01-02-01-24", "06-02-01-01-24", None]
    ride = noise(5 * len(names), -80)
    for window, name in zip(np.split(ride, len(names)), names, strict=True):
        if name:
            voice = seconds(read_whole(shared / "corpus" / "ravdess" / f"03-01-{name}.opus"), 0, 5)
            window[: len(voice)] = voice
    return ride


def test_live_audio_gives_the_alarms_of_one_process_although_vad_dies_in_mid_window(deployment, servers, ride):
    feed = Feed(ride, ["front", "rear"])
    alarm_ids, scores = undisturbed(model := Model.load("thesis"), feed.events)
    version = model.profile.model_version
    feed.send(deployment.cluster, until_s=12)
    wait_until(lambda: len(deployment.records(Topic.SCORES)) >= 4, deployment.logs)
    deployment["vad"].kill()
    deployment.add("vad")
    feed.send(deployment.cluster)

    deployment.wait_for("clip_stored", len(alarm_ids))
    raised = deployment.events("raised")
    assert {it["subject"] for it in raised} == alarm_ids != set()
    assert {it["data"]["kind"] for it in raised} == {"disruptive"}

    def served():
        events = (decode(it.value, Topic.SCORES, Lane.LIVE).event for it in deployment.records(Topic.SCORES))
        return {(it.camera, it.start_sample): it for it in events if isinstance(it, Scored)}

    wait_until(lambda: len(served()) == len(scores), deployment.logs)
    assert served() == {(it.camera, it.start_sample): replace(it, model_version=version) for it in scores}
    assert 0 < sum(bool(it.scores) for it in scores) < len(scores)
    [statistics] = json.loads(http_get(servers.triton.http_port, "/v2/models/hubbub_thesis/stats")[1])["model_stats"]
    assert 0 < statistics["execution_count"] < sum(bool(it.scores) for it in scores) <= statistics["inference_count"]


def test_a_replay_gives_the_alarms_that_analyze_does(deployment, ride, hubbub_cli, tmp_path):
    file = write_audio(tmp_path / "ride.wav", ride)
    analysed = hubbub_cli("analyze", "--json", "--profile", "thesis", file)
    (tmp_path / "expected").write_text(analysed.out)
    outcome = hubbub_cli("replay", "--config", deployment.config, file, "--expect", tmp_path / "expected")
    assert analysed.objects
    assert (outcome.status, outcome.out) == (0, f"{len(analysed.objects)} alarm(s), as expected\n")


def test_audio_from_a_vad_with_another_profile_is_a_dead_letter_and_not_silently_unscored(deployment):
    block = Block("elsewhere", 0, 8_000, 0, np.full(64, 1e-6, np.float32), noise(0.5))
    deliver(deployment.cluster, lambda publisher: [publisher.message(Topic.WINDOWS, Lane.LIVE, Message(block))])
    [letter] = wait_until(lambda: deployment.records(Topic.DEAD_LETTERS), deployment.logs)
    assert "another profile" in repr(letter)


@pytest.mark.slow
def test_triton_serves_a_folder_just_as_train_left_it(shared, ride, hubbub_cli, tmp_path):
    (tmp_path / "clips").mkdir()
    for clip in (shared / "corpus" / "ravdess").glob("03-01-0[25]-01-*-[02]3.opus"):
        (tmp_path / "clips" / clip.name).symlink_to(clip)
    flags = ["--recipe", "thesis", "--cells", "1.1,5.1", "--epochs", 1, "--out", tmp_path / "mine"]
    assert hubbub_cli("train", tmp_path / "clips", *flags).status == 0
    model, windows = Model.load(tmp_path / "mine"), [Window("a", 0, 80_000, 0, seconds(ride, 5, 10))]
    with Triton(tmp_path, repository=tmp_path / "mine").launch() as triton:
        triton.wait_until_ready()
        backend = TritonBackend(TritonSettings(**triton.settings), model.profile, Service("test", timeout_s=0))
        served = SerStage(model.profile, backend).process(windows)
    assert served == SerStage(model.profile, model.backend).process(windows)
    assert served[0].scores
