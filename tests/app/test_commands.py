import base64
import io
import os
import re
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

from devstack.audio import DEMO_KINDS, noise, seconds, write_audio
from hubbub.cli.commands.demo import RECORDING
from hubbub_core.contracts.vocabulary import DISRUPTIVE_EMOTIONS, EMOTIONS, SOUNDS
from hubbub_ingest.decoding.files import read_whole


def test_the_demo_finds_the_three_incidents_in_its_script(hubbub_cli):
    alarms = hubbub_cli("demo", "--json").objects
    assert [(alarm["kind"], alarm["start_s"]) for alarm in alarms] == [("scream", 18), ("glass", 36), ("bang", 54)]
    assert all(alarm["start_s"] < alarm["raised_s"] <= min(alarm["start_s"] + 2, alarm["end_s"]) for alarm in alarms)


def test_the_table_lists_each_alarm_and_says_when_there_is_none(hubbub_cli, tmp_path):
    assert re.search(r"demo.ogg +glass +\S+ +0:36.0.*3 alarms in 1 file", hubbub_cli("demo").out, re.DOTALL)
    assert hubbub_cli("analyze", write_audio(tmp_path / "a.wav", noise(3))).out == "no alarms in 1 file\n"


def test_scores_hold_every_emotion_and_sound_and_the_disruptive_sum(hubbub_cli):
    windows = hubbub_cli("demo", "--scores").objects
    assert 20 < len(windows) < 100  # of 144 blocks: the gate drops the rest
    for window in windows:
        assert window["end_s"] - window["start_s"] == 0.5
        assert sum(window[name] for name in (*EMOTIONS, *SOUNDS)) == pytest.approx(1, abs=0.002)
        assert window["disruptive"] == pytest.approx(sum(window[name] for name in DISRUPTIVE_EMOTIONS), abs=0.001)


def test_kinds_can_be_switched_off(hubbub_cli):
    assert hubbub_cli("demo", "--json", "--kinds", "bang,Glass").kinds == ["glass", "bang"]


def test_each_sensitivity_alarms_on_less_than_the_one_below(model):
    for rule in model.profile.rules.values():
        assert rule.raise_at["low"] >= rule.raise_at["normal"] > rule.raise_at["high"] > rule.release_below


def test_clips_are_saved_only_when_asked_for_and_are_the_recording_itself(hubbub_cli, tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    hubbub_cli("demo")
    assert not list(tmp_path.iterdir())
    scream = hubbub_cli("demo", "--json", "--clips", "evidence").objects[0]
    paths = sorted((tmp_path / "evidence").iterdir())
    assert [path.name.split("-")[2] for path in paths] == DEMO_KINDS
    assert np.array_equal(read_whole(paths[0]), seconds(demo, scream["start_s"] - 10, scream["end_s"] + 10))


def test_the_report_is_one_page_with_a_playable_clip_for_each_alarm(hubbub_cli, tmp_path):
    hostile = shutil.copy(RECORDING, tmp_path / "<script>alert(1).ogg")
    tiny = write_audio(tmp_path / "tiny.wav", noise(0.01))
    hubbub_cli("analyze", hostile, tiny, tmp_path / "absent.wav", "--report", tmp_path / "out" / "report.html")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1).ogg" in page
    assert "absent.wav: no such file" in page
    assert set(re.findall(r'(?:src|href)="(#|\w+)', page)) == {"data", "#"}
    assert page.count("<img") == 2 + 3
    clips = [base64.b64decode(text) for text in re.findall(r'audio/mpeg;base64,([^"]+)', page)]
    assert [20 < av.open(io.BytesIO(clip)).duration / 1e6 < 26 for clip in clips] == [True] * 3


def test_a_report_never_overwrites_a_recording(hubbub_cli, tmp_path):
    path = write_audio(tmp_path / "a.wav", noise(1))
    outcome = hubbub_cli("analyze", "--report", path, RECORDING)
    assert (outcome.status, len(read_whole(path))) == (1, 16_000)
    assert "must end in .html" in outcome.err


URL = "rtsp://admin:hunter2@127.0.0.1:9/live"


@pytest.mark.parametrize(
    "arguments",
    [
        [URL],
        ["analyze", URL],
        ["run", URL],
        ["evaluate", URL],
        ["demo", URL],
        ["probe", URL, URL],
        ["probe", URL.replace("rtsp", "http")],
        ["probe", URL.removeprefix("rtsp://")],
        ["probe", "rtsp://admin:my", "hunter2@127.0.0.1:9/live"],
    ],
)
def test_a_misplaced_url_is_refused_without_its_password(hubbub_cli, arguments):
    outcome = hubbub_cli(*arguments)
    assert outcome.status != 0
    assert "hunter2" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["demo", "--profile", "nonsense"], "nonsense: neither a profile (default, thesis)"),
        (["run", "absent.yaml"], "absent.yaml: No such file"),
        (["run", "empty.yaml"], "empty.yaml: cameras: there is no enabled camera"),
        (["demo", "--clips", "empty.yaml"], "empty.yaml: cannot make the clips folder"),
    ],
)
def test_a_mistake_gets_one_line(hubbub_cli, tmp_path, monkeypatch, arguments, says):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.yaml").touch()
    outcome = hubbub_cli(*arguments)
    assert outcome.status == 1
    assert outcome.err.splitlines()[-1].startswith(f"hubbub: {says}")


def test_help_loads_nothing_heavy():
    run = subprocess.run([sys.executable, "-Ximporttime", "-m", "hubbub", "--help"], capture_output=True, text=True)
    assert "analyze" in run.stdout
    assert not re.search("numpy|pydantic|onnxruntime", run.stderr)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_many_files_on_every_core_give_what_one_core_gives_in_the_same_order(
    tmp_path, demo, hubbub_cli, monkeypatch, start
):
    monkeypatch.setattr("hubbub.offline.parallel.START_METHOD", start)
    paths = [write_audio(tmp_path / f"{n}.wav", demo[: len(demo) // (1 + n % 3)]) for n in range(6)]
    paths.insert(2, tmp_path / "absent.wav")
    outcomes = []
    for cores in (1, 3):
        monkeypatch.setattr(os, "process_cpu_count", lambda cores=cores: cores)
        outcomes += [[hubbub_cli("analyze", *paths, flag) for flag in ("--json", "--scores")]]
    assert outcomes[0] == outcomes[1]
    assert (outcomes[0][0].status, outcomes[0][0].kinds.count("scream")) == (1, 6)
