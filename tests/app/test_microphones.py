"""Each channel and each track of a recording is heard, and one microphone alarms once."""

import json
import re
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import hubbub
from devstack.audio import RATE, frame_of, noise, seconds
from hubbub.offline.recording import Analysis
from hubbub_core.audio.samples import to_floats
from hubbub_ingest.decoding.files import read_whole


@pytest.fixture(scope="module")
def coaches(demo):
    """Three microphones of 14 s: a scream at 8 s, glass at 6 s, and a shot at 10 s."""
    return [seconds(demo, start_s, start_s + 14) for start_s in (10, 30, 44)]


def write_tracks(path, tracks, codec, options=None):
    """Each track is (channel, sample), or mono."""
    with av.open(path, "w", options=options) as container:
        tracks = [np.atleast_2d(to_floats(it)) for it in tracks]
        streams = [container.add_stream(codec, RATE, layout=["mono", "stereo"][len(it) - 1]) for it in tracks]
        for start in range(0, max(it.shape[1] for it in tracks), 1_024):
            for stream, track in zip(streams, tracks, strict=True):
                if start < track.shape[1]:
                    frame = frame_of(track[:, start : start + 1_024], RATE, stream.codec_context.layout.name)
                    frame.pts = start
                    container.mux(stream.encode(frame))
        container.mux([packet for stream in streams for packet in stream.encode(None)])
    return path


def places(alarms):
    return [(it.kind, it.track, it.channel) for it in alarms]


def test_each_of_eight_channels_gives_the_alarms_that_it_gives_alone(tmp_path, coaches):
    channels = [noise(14, -25, seed) for seed in range(8)]
    channels[1], channels[3], channels[7] = coaches
    soundfile.write(tmp_path / "a.wav", np.stack(channels, axis=1), RATE)
    alone = [replace(it, channel=n) for n in (4, 2, 8) for it in hubbub.analyze(channels[n - 1])]
    assert places(alone) == [("glass", 1, 4), ("scream", 1, 2), ("bang", 1, 8)]
    assert hubbub.analyze(tmp_path / "a.wav") == hubbub.analyze(np.stack(channels)) == alone


SECOND_CHANNELS = {
    "the same": lambda first: first,
    "out of phase": lambda first: -first,
    "quieter, with hiss": lambda first: first // 2 + noise(14, -60),
    "a hand apart": lambda first: np.roll(first, 5) + noise(14, -60),
}


@pytest.mark.parametrize("second", SECOND_CHANNELS)
@pytest.mark.parametrize("codec", ["flac", "aac"])
def test_stereo_of_one_microphone_alarms_once_with_one_clip(tmp_path, coaches, hubbub_cli, second, codec):
    path = write_tracks(tmp_path / "a.mkv", [np.stack([coaches[1], SECOND_CHANNELS[second](coaches[1])])], codec)
    outcome = hubbub_cli("analyze", path, "--json", "--clips", tmp_path / "clips")
    assert (outcome.kinds, outcome.err, len(list((tmp_path / "clips").iterdir()))) == (["glass"], "", 1)


def test_copies_of_a_channel_cost_no_analysis(coaches, monkeypatch):
    made, start = [], Analysis.__init__
    monkeypatch.setattr(Analysis, "__init__", lambda *it, **more: made.append(start(*it, **more)))
    assert places(hubbub.analyze(np.stack([coaches[0], -coaches[0], coaches[0] + 1]))) == [("scream", 1, 1)]
    assert len(made) == 1


def test_the_same_kind_at_the_same_time_in_two_coaches_is_two_alarms_although_they_share_a_hum(coaches):
    hum = (300 * np.sin(np.arange(14 * RATE) * 2 * np.pi * 50 / RATE)).astype(np.int16)
    alarms = hubbub.analyze(np.stack([coaches[0] + hum, np.roll(coaches[0], 1_500) + hum]))
    assert sorted(places(alarms)) == [("scream", 1, 1), ("scream", 1, 2)]


def test_a_channel_that_stops_being_a_copy_is_heard_from_then_on_and_repeats_nothing(demo):
    first, second = seconds(demo, 10, 46), np.concatenate([seconds(demo, 10, 32), seconds(demo, 46, 60)])
    alarms = hubbub.analyze(np.stack([first, second]))
    assert places(alarms) == [("scream", 1, 1), ("glass", 1, 1), ("bang", 1, 2)]
    assert alarms[2].start_s == 30


def test_dead_channels_are_named_in_one_warning(coaches):
    with pytest.warns(hubbub.AudioWarning, match="^channels 1, 3: all or part of it is flat") as caught:
        alarms = hubbub.analyze(np.stack([0 * coaches[0], coaches[0], 0 * coaches[0]]))
    assert (places(alarms), len(caught)) == ([("scream", 1, 2)], 1)


@settings(max_examples=4)
@given(st.integers(500, 60_000))
def test_a_detector_hears_each_channel_however_the_stream_is_cut(coaches, step):
    stream, detector = np.stack([*coaches[:2], coaches[0] // 2], axis=1), hubbub.Detector()
    told = [it for start in range(0, len(stream), step) for it in detector.feed(stream[start : start + step])]
    told += detector.finish()
    assert sorted(places(told)) == [("glass", 1, 2)] * 2 + [("scream", 1, 1)] * 2


def test_a_stream_may_change_its_number_of_channels(coaches):
    detector = hubbub.Detector()
    told = [*detector.feed(coaches[0]), *detector.feed(np.stack(coaches[1:])), *detector.finish()]
    assert sorted((it.start_s, it.channel) for it in told if it.end_s) == [(8, 1), (20, 1), (24, 2)]


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.mp4", "aac"), ("a.ts", "aac")])
def test_every_track_is_heard(tmp_path, coaches, name, codec):
    path = write_tracks(tmp_path / name, [coaches[0], np.stack(coaches[1:])], codec)
    assert places(hubbub.analyze(path)) == [("glass", 2, 1), ("scream", 1, 1), ("bang", 2, 2)]


@pytest.mark.filterwarnings("ignore::hubbub.AudioWarning")
@pytest.mark.parametrize(("name", "first_s"), [("a.mkv", 0), ("a.mkv", 2), ("a.ts", 2)])
def test_a_track_is_heard_once_when_the_first_ends_early(tmp_path, coaches, name, first_s):
    path = write_tracks(tmp_path / name, [seconds(coaches[0], 0, first_s), coaches[2]], "aac")
    assert [(it.kind, it.track, round(it.start_s)) for it in hubbub.analyze(path)] == [("bang", 2, 10)]


def test_a_stream_that_moves_to_another_track_is_heard_once(tmp_path, coaches):
    first = write_tracks(tmp_path / "1.ts", [noise(2)], "aac").read_bytes()
    second = write_tracks(tmp_path / "2.ts", [coaches[0]], "aac", {"mpegts_start_pid": "512"}).read_bytes()
    (tmp_path / "a.ts").write_bytes(first + second)
    assert places(hubbub.analyze(tmp_path / "a.ts")) == [("scream", 1, 1)]


def test_clips_scores_and_the_report_tell_microphones_apart(tmp_path, coaches, hubbub_cli):
    path = write_tracks(tmp_path / "a.mkv", [coaches[0], np.stack(coaches[1:])], "flac")
    outcome = hubbub_cli("analyze", path, "--scores", "--clips", tmp_path / "clips", "--report", tmp_path / "a.html")
    assert {(it["track"], it["channel"]) for it in map(json.loads, outcome.out.splitlines())} == {
        (1, 1),
        (2, 1),
        (2, 2),
    }
    [clip] = (tmp_path / "clips").glob("a-track2-channel2-10s-bang-*.wav")
    assert np.array_equal(read_whole(clip), coaches[2])
    page = (tmp_path / "a.html").read_text()
    assert re.findall(r"<h2>.*a.mkv, (.*)</h2>", page) == [f"track {t}, channel {c}" for t, c in ("11", "21", "22")]
    assert page.count("<audio") == 3
