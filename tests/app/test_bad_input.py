"""Damaged and outsized input ends in a result or in one line, and never in a traceback or a hang."""

import contextlib
import errno
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hubbub
from devstack.audio import noise, seconds, write_audio
from hubbub.replay.capture_file import CaptureWriter, read_capture
from hubbub_alerting.monitors import Monitors
from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.state import SavedCamera
from hubbub_core.contracts.events import AudioChunk, AudioStopped, Gap, Said, Scored, Tick
from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import HubbubError, SettingsError
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, decode, encode
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.settings.schema import MOST_CAMERAS, Settings
from hubbub_vad.stage import VadStage

# Most of a format's structure is at its start.
places = st.one_of(st.integers(0, 120), st.integers(0, 2**20))
damages = st.lists(st.tuples(places, st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=4)


def damaged(content, damage):
    content = bytearray(content)
    for place, length, replacement in damage:
        content[place % len(content) : place % len(content) + length] = replacement
    return bytes(content)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.mark.filterwarnings("ignore::hubbub.AudioWarning")
@pytest.mark.parametrize(
    ("suffix", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("m4a", "aac"), ("mkv", "libopus")]
)
def test_a_damaged_audio_file_is_analysed_or_refused_by_name(folder, demo, suffix, codec):
    path = write_audio(folder / f"a.{suffix}", seconds(demo, 17, 19), codec)
    whole = path.read_bytes()

    @settings(max_examples=int(os.environ.get("HUBBUB_TEST_FUZZ", 100)))
    @given(damages)
    def check(damage):
        path.write_bytes(damaged(whole, damage))
        try:
            alarms, refusal = hubbub.analyze(path), str(path)
        except HubbubError as error:
            alarms, refusal = [], str(error)
        assert refusal.startswith(str(path))
        assert all(0 <= it.start_s <= it.raised_s for it in alarms)

    check()


def test_a_damaged_recording_plays_or_is_refused_by_name(folder):
    with contextlib.closing(CaptureWriter(path := folder / "a.hubbub")) as capture:
        capture.write([AudioChunk("a", 0, noise(0.01)), Gap("a", 160, 320), AudioStopped("a", 320)] * 9)
    whole = path.read_bytes()

    @settings(max_examples=3 * int(os.environ.get("HUBBUB_TEST_FUZZ", 100)))
    @given(st.lists(st.tuples(places, st.just(1), st.binary(min_size=1, max_size=1)), min_size=1, max_size=60))
    def check(damage):
        path.write_bytes(damaged(whole, damage))
        try:
            refusal = VadStage(denoise=False).process(read_capture(path)) and ""
        except HubbubError as error:
            refusal = str(error)
        assert not refusal or refusal.startswith(str(path))

    check()


@settings(max_examples=600)
@given(which=st.integers(0, 2), damage=damages)
def test_a_damaged_score_is_refused_or_leaves_a_state_that_can_be_saved(model, which, damage):
    scores = dict.fromkeys((rule.score for rule in model.profile.rules.values()), 1.0)
    events = [Scored("a", 0, 8_000, 9.0, scores), Said("a", 0, 8_000, Kind.KEYWORD, 0.9, "help"), Tick(20)]
    monitors = Monitors(CameraPolicy(Settings(words={"enabled": True}), model.profile))
    try:
        event = decode(damaged(encode(Message(events[which], 5)), damage), Topic.SCORES, Lane.REPLAY).event
    except BadMessageError:
        return
    for name in monitors.concerned_by(events[0]) + monitors.concerned_by(event):
        state = monitors[name].state
        assert all(json.loads(it.as_bytes()) for it in monitors.take(name, event).notices)
        assert SavedCamera.from_bytes(state.as_bytes()) == state


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("cameras: " + "[" * 5_000 + "]" * 5_000, "nested too deeply"),
        (
            "kafka:\n  brokers:\n" + "".join(f"    - {line[4:].lstrip(': ')}\n" for line in ALIAS_BOMB.splitlines()),
            "brokers",
        ),
        (
            "words:\n  abuse_languages:\n"
            + "".join(f"    - {line[4:].lstrip(': ')}\n" for line in ALIAS_BOMB.splitlines()),
            "abuse_languages",
        ),
        ("cameras: &a [*a]", "cameras"),
        ("? [a, {b: c}]\n: d", "no name|not valid YAML"),
        ("clips: {folder: ~nobody-by-that-name/clips}", "clips.folder"),
        ("#" * 2**24 + "\n", "16 MB at most"),
    ],
    ids=["deep", "aliases", "aliases in words", "endless", "odd key", "unknown home", "large"],
)
def test_outlandish_settings_are_refused_by_name(tmp_path, text, says):
    (tmp_path / "hubbub.yaml").write_text(text)
    with pytest.raises(SettingsError, match=says):
        load_settings(tmp_path / "hubbub.yaml")


def test_more_cameras_than_the_limit_are_refused(monkeypatch):
    monkeypatch.setenv("HUBBUB_CAMERAS", json.dumps([{}] * (MOST_CAMERAS + 1)))
    with pytest.raises(SettingsError, match=f"{MOST_CAMERAS:,} at most"):
        load_settings()


def test_a_full_disk_leaves_no_half_written_file_and_keeps_the_old_report(tmp_path, monkeypatch, hubbub_cli):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    (report := tmp_path / "a.html").write_text("old")
    outcome = hubbub_cli("demo", "--clips", tmp_path, "--report", report)
    assert (outcome.status, outcome.err.splitlines()[-1]) == (1, f"hubbub: {report}: No space left on device")
    assert (list(tmp_path.iterdir()), report.read_text()) == ([report], "old")
