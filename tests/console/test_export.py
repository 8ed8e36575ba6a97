"""The judged clips, as `hubbub adapt` and `hubbub evaluate` read them."""

import time
import zipfile

import numpy as np
import pytest

from devstack.audio import noise, seconds, write_audio
from hubbub_core.contracts.vocabulary import Tag
from hubbub_ingest.decoding.files import read_whole
from hubbub_training.data.manifest import read_manifest
from tests.console.test_trial import listened


@pytest.fixture
def export(console, demo, tmp_path, monkeypatch):
    """Each alarm is its kind, the second of the demo at which it begins, and its verdict."""

    def make(*alarms):
        now = round(time.time())
        for kind, at_s, verdict in alarms:
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda: now)
                told = console.notices("a", kind, 99 - at_s, sound=seconds(demo, at_s - 10, at_s + 13))
            console.tell(*told)
            if verdict:
                console.operator.act("resolve", alarm=told[0].subject, verdict=verdict, note="It was Maria Puig")
        (tmp_path / "export.zip").write_bytes(console.admin.submit("/api/v1/export").content)
        zipfile.ZipFile(tmp_path / "export.zip").extractall(tmp_path / "export")
        assert b"Puig" not in (tmp_path / "export.zip").read_bytes()
        return read_manifest(tmp_path / "export" / "manifest.csv")

    return make


def test_overlapping_clips_become_one_file_in_which_each_incident_stands_once(export, console, demo):
    console.operator.act("resolve", alarm=console.alarm("e", tags=[Tag.TEST], sound=noise(12)), verdict="real")
    rows = export(("scream", 18, "real"), ("aggression", 19, "false"), ("glass", 30, "false"), ("bang", 42, "real"))
    assert [(it.label, it.start_s, it.end_s) for it in rows] == [
        ("scream", 10, 13),
        ("background", 22, 25),
        ("bang", 34, 37),
    ]
    [path] = {it.path for it in rows}
    assert np.array_equal(read_whole(path), seconds(demo, 8, 55))
    assert [entry["what"] for entry in console.admin.api("audit")].count("clip exported") == 4


def test_an_unjudged_alarm_is_cut_out(export, demo, tmp_path):
    [row] = export(("scream", 18, None), ("aggression", 27, "false"), ("glass", 54, "false"), ("bang", 54.5, None))
    assert (row.label, row.start_s) == ("background", 4)
    assert np.array_equal(read_whole(row.path), seconds(demo, 23, 40))
    assert "no verdict" in (tmp_path / "export" / "left-out.csv").read_text()


def test_evaluate_divides_by_the_hours_listened(export, console, hubbub_cli, tmp_path):
    export(("disruptive", 18, "real"), ("bang", 54, "false"))
    figures = hubbub_cli("evaluate", tmp_path / "export.zip", "--json").objects[0]["normal"]
    assert (figures["recall"], figures["false_alarms"], figures["false_alarms_per_hour"]) == (1, 1, None)
    listened(console, "a", 4, 0)
    export()
    figures = hubbub_cli("evaluate", tmp_path / "export", "--json").objects[0]["normal"]
    assert figures["false_alarms_per_hour"] == pytest.approx(0.25, abs=0.01)


def test_an_earlier_export_with_rows_beyond_a_clip_s_sound_is_still_evaluated(hubbub_cli, tmp_path, demo):
    write_audio(tmp_path / "a.wav", seconds(demo, 8, 24))
    (tmp_path / "manifest.csv").write_text(
        "path,label,start_s,end_s,alarm\na.wav,scream,10,17,1\na.wav,bang,16.2,17,1\na.wav,glass,17,17,1\n"
    )
    assert hubbub_cli("evaluate", tmp_path, "--json").objects[0]["normal"]["recall"] == 1
