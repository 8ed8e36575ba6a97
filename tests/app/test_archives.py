"""`hubbub analyze` on the folders that recorders export."""

import csv
import dataclasses
import json
import os
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hubbub
from devstack.audio import RATE, frame_of, noise, seconds, write_audio
from hubbub.offline.archive.names import compile_pattern, read_names
from hubbub.offline.archive.plan import ArchiveOptions, make_plan
from hubbub_core.audio.samples import to_floats
from hubbub_ingest.decoding.files import read_whole

MADRID = ("--time-zone", "Europe/Madrid")


@pytest.fixture(autouse=True)
def _in_an_empty_folder_in_utc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="module")
def scream(demo):
    """14 s, with a scream from 8 to 11 s."""
    return seconds(demo, 10, 24)


def save(name, samples, codec="pcm_s16le", **tags):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if not tags:
        return write_audio(Path(name), samples, codec)
    with av.open(name, "w", options={"write_bext": "1"} if "time_reference" in tags else {}) as container:
        container.metadata.update(tags)
        track = container.add_stream(codec, RATE, layout="mono")
        frame = frame_of(to_floats(samples)[None], RATE)
        frame.pts = 0
        container.mux([*track.encode(frame), *track.encode(None)])
    return Path(name)


def test_a_folder_is_searched_at_any_depth_and_what_is_no_recording_is_counted(scream, hubbub_cli):
    for name in ("export/10/a.wav", "export/9/b.WAV", "export/9/c.wav"):
        save(name, scream)
    Path("export/9/c.wav").rename("export/9/c.bin")
    for name in ("Thumbs.db", "._a.wav", "notes.txt", "player.cfg", "list.m3u8"):
        Path("export", name).write_text("#EXTM3U\n9/b.WAV\n")
    Path("export/9/loop").symlink_to("..")
    Path("export/latest.wav").symlink_to("10/a.wav")
    os.mkfifo("export/pipe.wav")
    for _ in range(2):  # the second time, its own clips and CSV lie in the folder
        outcome = hubbub_cli("analyze", "export", "--json", "--clips", "export/clips", "--csv", "export/alarms.csv")
        assert [it["file"] for it in outcome.objects] == ["export/9/b.WAV", "export/9/c.bin", "export/10/a.wav"]
    assert outcome.status == 0
    assert outcome.err == "hubbub: skipped 5 files that are no recordings (.cfg, .csv, .db, .m3u8, .txt)\n"


def test_a_damaged_recording_in_a_folder_is_a_failure_and_costs_no_other(scream, hubbub_cli):
    save("export/good.wav", scream)
    Path("export/bad.mp4").write_text("hello")
    outcome = hubbub_cli("analyze", "export", "--json")
    assert (outcome.status, outcome.kinds, "bad.mp4: not an audio file" in outcome.err) == (1, ["scream"], True)
    with pytest.warns(hubbub.AudioWarning, match="bad.mp4"):
        assert [it.file for it in hubbub.analyze("export")] == ["export/good.wav"]
    with pytest.raises(hubbub.HubbubError, match="not an audio file"):
        hubbub.analyze(Path("export").glob("*.mp4"))


def test_csv_has_the_fields_of_the_json_and_runs_no_formula(scream, hubbub_cli):
    name = '=cmd|"é",\n20270104_080000.wav'
    [alarm] = hubbub_cli("analyze", save(name, scream), "--json", "--csv", "out/a.csv").objects
    with Path("out/a.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert row == {key: "" if it is None else str(it) for key, it in alarm.items()} | {"file": f"'{name}"}
    hubbub.write_csv(hubbub.analyze(name), "b.csv")
    printed = hubbub_cli("analyze", name, "--csv").out.encode()
    assert Path("out/a.csv").read_bytes() == Path("b.csv").read_bytes() == printed


def test_csv_never_overwrites_a_recording(scream, hubbub_cli):
    outcome = hubbub_cli("analyze", "--csv", save("a.wav", scream), save("b.wav", scream))
    assert (outcome.status, len(read_whole(Path("a.wav")))) == (1, len(scream))


@pytest.mark.parametrize(
    ("name", "pattern", "start"),
    [
        ("cam1_20270104_081530.mp4", None, "2027-01-04 08:15:30"),
        ("192.0.2.10_01_20270104081530123.mp4", None, "2027-01-04 08:15:30.123000"),
        ("NVR_ch2_main_20270104081530_20270104082000.dav", None, "2027-01-04 08:15:30"),
        ("Rec 2027-01-04 at 8.15.30 PM.m4a", None, "2027-01-04 20:15:30"),
        ("2027-01-04 08h15m30s.wav", None, "2027-01-04 08:15:30"),
        ("2027-01-04_08-15.wav", None, "2027-01-04 08:15:00"),
        ("20270104T081530Z-a.wav", None, "2027-01-04 08:15:30+00:00"),
        ("2027-01-04T08-15-30-0500.wav", None, "2027-01-04 08:15:30-05:00"),
        ("20270104_081530-0100.wav", None, "2027-01-04 08:15:30"),
        ("2027/01/04/cam1/08.15.30-08.20.00[R].dav", None, "2027-01-04 08:15:30"),
        ("2027-01-04/081530.wav", None, "2027-01-04 08:15:30"),
        ("2027-01-04/000001.wav", None, None),
        ("export_20270105_120000/cam1.wav", None, None),
        ("20270104_0001.wav", None, None),
        ("20270231_081530.wav", None, None),
        ("04-01-2027_081530.wav", None, None),
        ("04-01-2027_081530.wav", "%d-%m-%Y_%H%M%S", "2027-01-04 08:15:30"),
        ("x/2027-01-04/08/door/15.30.mp4", "%F/%H/{camera}/%M.%S", "2027-01-04 08:15:30"),
        ("a (1)_270104-0815-0820.wav", "* (1)_%y%m%d-%H%M-%H%M.wav", "2027-01-04 08:15:00"),
        ("door-1799050530.ts", "{camera}-%s", "2027-01-04 08:15:30+00:00"),
    ],
)
def test_a_name_tells_the_start_only_if_it_can_be_read_in_one_way(name, pattern, start):
    [facts] = read_names([Path(name)], pattern and compile_pattern(pattern))
    assert (facts.start and str(facts.start)) == start


BWF = {"origination_date": "2027-07-04", "origination_time": "08-15-30"}
IN_UTC = {"creation_time": "2027-07-04T06:15:30Z"}


@pytest.mark.parametrize(
    ("name", "tags", "flags", "began", "warning"),
    [
        ("a.mp4", IN_UTC, (), "06:15:38.000+00:00", ""),
        ("a.mkv", IN_UTC, MADRID, "08:15:38.000+02:00", ""),
        ("a.flac", {"date": "2027-07-04T08:15:30+02:00"}, (), "08:15:38.000+02:00", ""),
        ("a.flac", {"date": "2027-07-04 06:15:30 UTC"}, MADRID, "08:15:38.000+02:00", ""),
        ("20270704_081516.mp4", IN_UTC, MADRID, "08:15:24.000+02:00", ""),  # it was tagged at its end
        ("a.flac", {"date": "2027-07-04"}, (), None, ""),
        ("a.mp4", {"creation_time": "2000-01-01T00:00:09Z"}, (), None, ""),
        ("a.wav", BWF | {"time_reference": str(int(29_730.25 * RATE))}, MADRID, "08:15:38.250+02:00", ""),
        ("a.wav", BWF | {"time_reference": "0"}, ("--time-zone", "UTC-3"), "08:15:38.000-03:00", ""),
        ("20270704_081530.wav", {}, MADRID, "08:15:38.000+02:00", ""),
        ("20270704_081530.mp4", IN_UTC, (), "08:15:38.000+02:00", ""),
        ("20270704_081530.mp4", IN_UTC, MADRID, "08:15:38.000+02:00", ""),
        ("20270704_090000.mp4", IN_UTC, MADRID, "09:00:08.000+02:00", "its tag at 2027-07-04 08:15:30+02:00"),
        ("20270704_090000.mp4", IN_UTC, (*MADRID, "--start-from", "tag"), "08:15:38.000+02:00", ""),
        ("0407_27_0900.mp4", IN_UTC, ("--name-pattern", "%d%m_%y_%H%M"), "09:00:08.000+00:00", ""),
    ],
)
def test_alarms_get_wall_clock_times(scream, hubbub_cli, name, tags, flags, began, warning):
    codec = "pcm_s16le" if name.endswith("wav") else "flac"
    outcome = hubbub_cli("analyze", save(name, scream, codec, **tags), "--json", *flags)
    assert [it["start_time"] for it in outcome.objects] == [began and f"2027-07-04T{began}"]
    assert warning in outcome.err if warning else not outcome.err


def test_the_api_gives_times_with_their_zone_and_an_alarm_still_goes_into_json(scream):
    [alarm] = hubbub.analyze(save("20270328_015955.wav", scream), time_zone="Europe/Madrid")
    assert (str(alarm.start_time), str(alarm.end_time)) == ("2027-03-28 03:00:03+02:00", "2027-03-28 03:00:06+02:00")
    assert json.loads(json.dumps(dataclasses.asdict(alarm)))["start_s"] == 8


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--time-zone", "Barcelona"), "'Barcelona' is not a time zone"),
        (("--time-zone", "../x"), "is not a time zone"),
        (("--name-pattern", "%H%M%S"), "needs a date and a time"),
        (("--name-pattern", "%Y%m%d%Q"), "has %Q"),
        (("--name-pattern", "%Y%m%d_%H%M"), "matches no file, such as a.wav"),
        (("--csv", "--json"), "needs the name of a file"),
    ],
)
def test_a_wrong_option_gets_one_line(hubbub_cli, flags, says):
    outcome = hubbub_cli("analyze", save("a.wav", noise(1)), *flags)
    assert (outcome.status, says in outcome.err, len(outcome.err.splitlines())) == (1, True, 1)


@pytest.mark.parametrize(
    ("series", "pattern"),
    [
        (["c1_20270104_080000 c1_20270104_080100", "c2_20270104_080000 c2_20270104_080100"], None),
        (["7_20270104_080000_20270104_080100 7_20270104_080100_20270104_080200", "8_20270104_080200"], None),
        (["2027-01-04/23/a_20270104_235900 2027-01-05/00/a_20270105_000000"], None),
        (["2027-01-04/a/235900 2027-01-05/a/000000", "2027-01-05/b/000000"], None),
        (["a_20270104_080000_0007 a_20270104_080100_0008"], None),
        (["cam1_9 cam1_10", "cam1_12", "cam2_1 cam2_2"], None),
        (["0001_ch1 0002_ch1", "0001_ch2 0002_ch2"], None),
        (["cam1", "cam2", "ride"], None),
        (["2027-01-04_08/20270104_085900 2027-01-04_09/20270104_090000"], None),
        (["t1/a_20270104_0800 t1/a_20270104_0801", "t2/a_20270104_0800"], "{camera}_%Y%m%d_%H%M"),
        (["2027-01-04/08/a/59.00 2027-01-04/09/a/00.00", "2027-01-04/09/b/00.00"], "%F/%H/{camera}/%M.%S"),
        (["a_20270104_080000_f3x a_20270104_080100_b7y", "b_20270104_080000_c1z"], "{camera}_%Y%m%d_%H%M%S"),
    ],
)
def test_the_segments_of_each_camera_are_found_and_put_in_order(series, pattern):
    expected = [[f"x/{name}.wav" for name in it.split()] for it in series]
    for name in (name for names in expected for name in names):
        save(name, noise(0.01))
    plan = make_plan(["x"], ArchiveOptions(join=True, name_pattern=pattern))
    assert sorted([it.name for it in names] for names in plan.series) == sorted(expected)


@pytest.mark.parametrize(
    ("second_from_s", "codec"),
    [(9, "pcm_s16le"), (4, "pcm_s16le"), (7.4, "aac"), (8.5, "pcm_s16le")],
    ids=["exact", "overlap", "lossy overlap", "overlap within the rounding"],
)
def test_a_scream_across_two_segments_is_one_alarm(scream, hubbub_cli, second_from_s, codec):
    suffix = "m4a" if codec == "aac" else "wav"
    save(f"x/cam1_20270104_080000.{suffix}", seconds(scream, 0, 9), codec)
    save(f"x/cam1_20270104_0800{int(second_from_s):02}.{suffix}", seconds(scream, second_from_s, 14), codec)
    save(f"x/cam2_20270104_080009.{suffix}", noise(3), codec)
    outcome = hubbub_cli("analyze", "x", "--join", "--json")
    [alarm] = outcome.objects
    assert (alarm["file"], alarm["start_s"], alarm["end_s"]) == (f"x/cam1_20270104_080000.{suffix}", 8, 11)
    assert (alarm["end_time"], outcome.err) == ("2027-01-04T08:00:11.000+00:00", "")


@pytest.mark.parametrize(("second", "ends_s"), [("080014", [16]), ("080100", [9])])
def test_a_short_gap_is_bridged_and_told_and_a_long_one_is_not_joined(scream, hubbub_cli, second, ends_s):
    save("x/20270104_080000.wav", seconds(scream, 0, 9))
    save(f"x/20270104_{second}.wav", seconds(scream, 9, 14))
    outcome = hubbub_cli("analyze", "x", "--join", "--json")
    assert [it["end_s"] for it in outcome.objects] == ends_s
    assert ("5.0 s before it were not recorded" in outcome.err) == (second == "080014")


def test_audio_is_not_left_out_because_a_start_time_claims_an_overlap(scream):
    save("x/20270104_080000.wav", noise(20))
    save("x/20270104_080005.wav", scream)
    with pytest.warns(hubbub.AudioWarning, match="not joined: it begins 15 s before"):
        assert [(it.file, it.start_s) for it in hubbub.analyze("x", join=True)] == [("x/20270104_080005.wav", 8)]


def test_segments_are_joined_across_a_small_correction_of_the_recorder_s_clock(scream):
    save("x/20270104_080000.wav", seconds(scream, 0, 9))
    save("x/20270104_080005.wav", seconds(scream, 9, 14))
    assert [(it.start_s, it.end_s) for it in hubbub.analyze("x", join=True)] == [(8, 11)]


def test_segments_that_are_all_tagged_with_the_time_of_the_export_can_be_joined_by_their_counter(scream, hubbub_cli):
    for name, start_s, end_s in (("x/a1.mkv", 0, 9), ("x/a2.mkv", 9, 14)):
        save(name, seconds(scream, start_s, end_s), "flac", **IN_UTC)
    assert "give --start-from name" in hubbub_cli("analyze", "x", "--join").err
    assert [(it.end_s, it.start_time) for it in hubbub.analyze("x", join=True, start_from="name")] == [(11, None)]


@settings(max_examples=5)
@given(st.sets(st.integers(1, 14 * RATE - 1), min_size=1, max_size=5))
def test_however_a_recording_is_cut_its_joined_segments_give_its_alarm(tmp_path_factory, scream, cuts):
    folder, edges = tmp_path_factory.mktemp("cut"), [0, *sorted(cuts), len(scream)]
    for number, (first, end) in enumerate(pairwise(edges)):
        save(folder / f"ride_{number}.wav", scream[first:end])
    [whole], [joined] = hubbub.analyze(scream), hubbub.analyze(folder, join=True)
    offset_s = edges[int(Path(joined.file).stem[5:])] / RATE
    assert (joined.start_s + offset_s, joined.end_s + offset_s) == pytest.approx((whole.start_s, whole.end_s))
    assert joined.peak_score == whole.peak_score


def test_named_files_that_tell_no_order_are_joined_as_given_with_one_clip_and_one_section(scream, hubbub_cli):
    files = (
        save("first.wav", seconds(scream, 0, 3)),
        save("b.wav", seconds(scream, 3, 9)),
        save("a.wav", scream[9 * RATE :]),
    )
    outcome = hubbub_cli("analyze", *files, "--join", "--clips", "clips", "--report", "a.html")
    assert outcome.out.endswith("1 alarm in 3 files, joined into 1 recording\n")
    [clip] = Path("clips").glob("b-5s-scream-*.wav")
    assert np.array_equal(read_whole(clip), scream)
    page = Path("a.html").read_text()
    assert (page.count("<section>"), page.count("<audio"), "3 files are joined" in page) == (1, 1, True)


def test_segments_are_ordered_by_their_tags_and_a_bad_one_costs_no_other(scream, hubbub_cli):
    for name, start_s, end_s in (("x/a3.mkv", 0, 9), ("x/a1.mkv", 9, 14)):
        began = datetime(2027, 1, 4, 8, tzinfo=UTC) + timedelta(seconds=start_s)
        save(name, seconds(scream, start_s, end_s), "flac", creation_time=began.isoformat())
    Path("x/a2.mkv").touch()
    outcome = hubbub_cli("analyze", "x", "--join", "--json")
    assert (outcome.status, [(it["file"], it["end_s"]) for it in outcome.objects]) == (1, [("x/a3.mkv", 11)])


@pytest.mark.parametrize("join", [False, True])
def test_the_hour_that_comes_twice_is_settled_by_the_neighbouring_segments(scream, join):
    save("x/20271031_025957.wav", seconds(scream, 0, 3))
    save("x/20271031_020000.wav", seconds(scream, 3, 14))
    [alarm] = hubbub.analyze("x", time_zone="Europe/Madrid", join=join)
    assert str(alarm.start_time) == "2027-10-31 02:00:05+01:00"


@pytest.mark.parametrize(("name", "says"), [("20271031_023000.wav", "came twice"), ("20270328_023000.wav", "skipped")])
def test_a_local_time_that_is_doubtful_is_warned_of(hubbub_cli, name, says):
    assert says in hubbub_cli("analyze", save(name, noise(1)), *MADRID).err
