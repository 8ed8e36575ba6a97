"""`hubbub analyze` on recordings as they really come."""

import tracemalloc

import av
import numpy as np
import pytest

import hubbub
from devstack.audio import DEMO_KINDS, RATE, frame_of, noise, seconds, tone, write_audio, write_video
from hubbub_core.audio.samples import to_floats


@pytest.fixture(scope="module")
def reference(demo):
    return hubbub.analyze(demo)


@pytest.fixture
def scream(tmp_path, demo):
    return write_audio(tmp_path / "scream.wav", seconds(demo, 10, 25))


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        *(("a.wav", f"pcm_{kind}le", "mono") for kind in ("s16", "s24", "s32", "f32", "f64")),
        ("a.wav", "pcm_s16le", "stereo"),
        ("a.wav", "pcm_s24le", "7.1"),
        ("a.flac", "flac", "5.1"),
        ("a.m4a", "alac", "stereo"),
        ("a.mkv", "flac", "mono"),
        ("a.aiff", "pcm_s16be", "mono"),
    ],
)
def test_lossless_forms_give_identical_alarms(tmp_path, demo, reference, name, codec, layout):
    assert hubbub.analyze(write_audio(tmp_path / name, demo, codec, layout=layout)) == reference


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 22_050, "mono"),
        ("a.wav", "pcm_mulaw", 8_000, "mono"),
        ("a.wav", "pcm_alaw", 8_000, "mono"),
        ("a.wav", "pcm_s24le", 96_000, "stereo"),
        ("a.mp3", "mp3", 44_100, "stereo"),
        ("a.ogg", "libopus", 48_000, "mono"),
        ("a.m4a", "aac", 16_000, "7.1"),
        ("a.mp4", "aac", 32_000, "mono"),
        ("a.mkv", "libopus", 48_000, "stereo"),
    ],
)
def test_other_forms_give_the_same_incidents_and_no_warning(tmp_path, demo, reference, name, codec, rate, layout):
    path = write_audio(tmp_path / name, demo, codec, rate, layout, video=name.endswith(("mp4", "mkv")))
    alarms = hubbub.analyze(path)
    assert [alarm.kind for alarm in alarms] == DEMO_KINDS
    assert [alarm.start_s for alarm in alarms] == pytest.approx([alarm.start_s for alarm in reference], abs=0.5)


@pytest.mark.parametrize("gains", [[0, 1], [1, -1]], ids=["one dead channel", "anti-phase"])
@pytest.mark.filterwarnings("ignore:.*channel 1. all or part of it is flat")
def test_a_miswired_stereo_microphone_is_still_heard(tmp_path, demo, gains):
    path = write_audio(tmp_path / "a.wav", demo, layout="stereo", gains=gains)
    assert [alarm.kind for alarm in hubbub.analyze(path)] == DEMO_KINDS


HARMLESS = {
    "silence": lambda demo: np.zeros(30 * RATE, np.int16),
    "dc": lambda demo: np.full(30 * RATE + 77, 20_000, np.int16),
    "dc that steps": lambda demo: noise(40) + np.repeat(np.int16([0, 16_000]), [20 * RATE + 999, 20 * RATE - 999]),
    "square wave": lambda demo: np.sign(tone(30, 440, -6)) * np.int16(32_767),
    "test tone": lambda demo: tone(30, 1_000, -4),
    "clipped tone": lambda demo: tone(30, 220, 12),
    "clipped noise": lambda demo: noise(30, 6),
    "clipped talk": lambda demo: (to_floats(seconds(demo, 0, 17)) * 100).clip(-1, 1),
    "noise after silence": lambda demo: np.concatenate([np.zeros(20 * RATE, np.int16), noise(20, -15)]),
    "only nan": lambda demo: np.full(5 * RATE, np.nan, np.float32),
    "some nan": lambda demo: np.where(np.arange(17 * RATE) % 9_973, to_floats(seconds(demo, 0, 17)), np.nan),
    "some inf": lambda demo: np.where(np.arange(17 * RATE) % 9_973, to_floats(seconds(demo, 0, 17)), np.inf),
    "a tenth of a second": lambda demo: noise(0.1, -3),
    "one sample": lambda demo: np.int16([30_000]),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_degenerate_audio_neither_crashes_nor_alarms(tmp_path, demo, hubbub_cli, name):
    outcome = hubbub_cli("analyze", write_audio(tmp_path / "a.wav", HARMLESS[name](demo), "pcm_f32le"), "--json")
    assert (outcome.status, outcome.out) == (0, "")


@pytest.mark.parametrize(("name", "says"), [("silence", "flat"), ("clipped noise", "clipped"), ("some nan", "NaN")])
def test_a_recording_that_could_hide_an_incident_is_warned_of(tmp_path, demo, hubbub_cli, name, says):
    assert says in hubbub_cli("analyze", write_audio(tmp_path / "a.wav", HARMLESS[name](demo), "pcm_f32le")).err


def test_nan_samples_and_dc_hide_no_incident(tmp_path, demo, hubbub_cli):
    samples = to_floats(demo) + np.float32(0.2)
    samples[5 * RATE : 5 * RATE + 100] = np.nan
    assert hubbub_cli("analyze", write_audio(tmp_path / "a.wav", samples, "pcm_f32le"), "--json").kinds == DEMO_KINDS


def test_an_incident_at_the_very_start_of_a_recording_is_caught(demo):
    assert [alarm.kind for alarm in hubbub.analyze(seconds(demo, 18, 20.3))] == ["scream"]


@pytest.mark.parametrize(("start_s", "end_s", "kind"), [(10, 18.8, "scream"), (28, 36.7, "glass"), (40, 54.95, "bang")])
def test_the_last_part_of_a_block_can_raise_an_alarm(demo, start_s, end_s, kind):
    [alarm] = hubbub.analyze(seconds(demo, start_s, end_s))
    assert (alarm.kind, alarm.raised_s) == (kind, pytest.approx(end_s - start_s))


def video_only(path):
    with av.open(path, "w") as container:
        write_video(container, 2)


def without_index(path):
    path.write_bytes(write_audio(path, noise(10), "aac").read_bytes()[:9_000])


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.wav", lambda path: None, "no such file"),
        ("a.wav", lambda path: path.touch(), "empty"),
        ("a.wav", lambda path: path.mkdir(), "folder"),
        ("a.wav", lambda path: path.write_text("hello"), "not an audio file"),
        ("a.txt", lambda path: path.write_text("hello\n" * 999), "not an audio file"),
        ("a.mp3", lambda path: path.write_text("<html>404</html>" * 99), "not an audio file"),
        ("a.wav", lambda path: path.write_bytes(write_audio(path, noise(1)).read_bytes()[:78]), "empty"),
        ("a.wav", lambda path: write_audio(path, noise(1), rate=1_000), "1000 Hz"),
        ("a.mp4", video_only, "no audio track"),
        ("a.m4a", without_index, "truncated"),
    ],
)
def test_a_bad_file_gets_one_line_and_the_others_are_analysed(tmp_path, scream, hubbub_cli, name, make, cause):
    make(tmp_path / name)
    outcome = hubbub_cli("analyze", tmp_path / name, scream, "--json")
    [line] = outcome.err.splitlines()
    assert line.startswith(f"hubbub: {tmp_path / name}: ")
    assert cause in line.split(name)[1]
    assert (outcome.status, outcome.kinds) == (1, ["scream"])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.flac", "flac"),
        ("a.mp3", "mp3"),
        ("a.ogg", "libopus"),
        ("a.mkv", "flac"),
        ("a.m4a", "aac"),
    ],
)
@pytest.mark.parametrize("kept", [0.4, 0.95])
def test_a_truncated_file_is_analysed_as_far_as_it_goes(tmp_path, demo, hubbub_cli, name, codec, kept):
    path = write_audio(tmp_path / name, demo, codec, options={"movflags": "faststart"} if codec == "aac" else None)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    outcome = hubbub_cli("analyze", path, "--json")
    assert (outcome.status, outcome.kinds) == (0, ["scream"] if kept < 0.5 else DEMO_KINDS)
    assert "truncated" in outcome.err.split(name)[1]


def test_damage_in_the_middle_of_a_file_does_not_cost_the_rest(tmp_path, demo, hubbub_cli):
    content = bytearray(write_audio(tmp_path / "a.flac", demo, "flac").read_bytes())
    content[len(content) // 10 : len(content) // 10 + 20_000] = bytes(20_000)
    (tmp_path / "a.flac").write_bytes(content)
    outcome = hubbub_cli("analyze", tmp_path / "a.flac", "--json")
    assert outcome.kinds == DEMO_KINDS
    assert "warning" in outcome.err


def test_times_stay_true_after_audio_that_a_recorder_dropped(tmp_path, demo, hubbub_cli):
    with av.open(tmp_path / "a.mkv", "w") as container:
        track = container.add_stream("pcm_s16le", RATE, layout="mono")
        for second in [*range(25), *range(31, 72)]:
            frame = frame_of(to_floats(seconds(demo, second, second + 1))[None], RATE)
            frame.pts = second * RATE
            container.mux(track.encode(frame))
    outcome = hubbub_cli("analyze", tmp_path / "a.mkv", "--json")
    assert [alarm["start_s"] for alarm in outcome.objects] == [18, 36, 54]
    assert "6.0 s of its audio is missing" in outcome.err


@pytest.mark.parametrize("name", ["concat:a.wav", "12:30 coach é %d.wav", "no suffix"])
def test_any_name_is_just_a_name(scream, hubbub_cli, monkeypatch, name):
    monkeypatch.chdir(scream.parent)
    scream.rename(name)
    assert [alarm["file"] for alarm in hubbub_cli("analyze", name, "--json").objects] == [name]


@pytest.mark.slow
def test_a_long_file_needs_no_more_memory_than_a_short_one(tmp_path, demo, hubbub_cli):
    peaks = []
    for repeats in (2, 2, 30):  # the first run also imports
        path = write_audio(tmp_path / "a.wav", np.tile(demo, repeats))
        tracemalloc.start()
        assert len(hubbub_cli("analyze", path, "--json", "--clips", tmp_path / "clips").objects) == 3 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2_000_000


def test_a_tag_that_is_not_utf8_does_no_harm(scream, hubbub_cli):
    scream.write_bytes(scream.read_bytes().replace(b"Lavf", "Café".encode("latin-1"), 1))
    assert hubbub_cli("analyze", scream, "--json").kinds == ["scream"]
