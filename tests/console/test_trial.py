"""The trial report, and what Fleet says of microphones."""

import csv
import io
import time
from datetime import UTC, datetime

import pytest
from ruamel.yaml import YAML
from scipy.stats import chi2

from hubbub_console.trial.counts import greatest_mean, least_mean
from hubbub_core.contracts import notices
from hubbub_core.contracts.events import StateChanged
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import CameraState, Tag
from hubbub_core.settings.schema import Settings

HOUR_S, NOW = 3_600, time.time()


def ago(hours):
    return datetime.fromtimestamp(NOW - hours * HOUR_S, UTC)


def listened(console, camera, from_h, to_h, near_misses=(), candidate=None):
    """Times are in hours ago. `candidate` are those of its alarms."""
    data = notices.ListenedData(
        **{"camera": camera, "train": console.parts.cameras.listed[camera].train, "model_version": "v1"},
        **{"start": ago(from_h), "end": ago(to_h), "thresholds": {"bang": 0.9, "scream": 0.9}},
        near_misses=[{"kind": "bang", "score": it, "time": ago(to_h + n / 99)} for n, it in enumerate(near_misses, 1)],
        candidate_version=None if candidate is None else "v2",
        candidate_alarms=[{"kind": "bang", "score": 1, "time": ago(it)} for it in candidate or ()],
    )
    console.tell(notices.ListenedNotice(**notices.live_head(camera), data=data))


def alarm(console, camera, hours_ago, verdict, score=0.99, **options):
    [raised] = console.notices(camera, "bang", time.time() - NOW + hours_ago * HOUR_S, **options)
    console.tell(raised.model_copy(update={"data": raised.data.model_copy(update={"score": score})}))
    if verdict:
        console.operator.act("resolve", alarm=raised.subject, verdict=verdict).raise_for_status()
    return raised.subject


def test_false_alarms_are_divided_by_the_hours_listened_however_these_were_told(console):
    for stretch in ((6, 4), (10, 8), (8, 6), (7, 5), (6, 4)):
        listened(console, "a", *stretch)
    listened(console, "d", 10, 8)
    for hours_ago, verdict in enumerate(("false", "false", "false", "real", None), 5):
        alarm(console, "a", hours_ago, verdict)
    alarm(console, "a", 4.5, "false", tags=[Tag.TEST])
    assert len(console.parts.database.read("SELECT * FROM listened")) == 2
    rows = csv.DictReader(io.StringIO(console.operator.get("/api/v1/report.csv").content.decode("utf-8-sig")))
    found = {(it["of"], it["train"], it["camera"], it["kind"]): list(map(float, [*it.values()][4:])) for it in rows}
    assert found["fleet", "", "", ""][:6] == [8, 5, 1, 3, 1, 0.375]
    assert found["train", "9713", "", "bang"][:6] == found["camera", "9713", "a", ""][:6] == [6, 5, 1, 3, 1, 0.5]
    assert found["camera", "", "d", "scream"] == pytest.approx([2, 0, 0, 0, 0, 0, 0, 1.84], abs=0.02)
    part = console.operator.api("report", since=ago(6.5).isoformat(), camera="a")["rows"][0]
    assert (part["hours"], part["false"]) == (2.5, 2)
    assert len(console.operator.api("alarms", camera="a", verdict="false")) == 3


@pytest.mark.parametrize("count", [2, 10, 300])
def test_the_interval_is_poisson_s(count):
    exact = chi2.ppf(0.025, 2 * count) / 2, chi2.ppf(0.975, 2 * count + 2) / 2
    assert (least_mean(count), greatest_mean(count)) == pytest.approx(exact, abs=0.03)


def test_a_noisy_camera_gets_its_own_threshold_and_the_real_alarm_that_this_loses_is_shown(console):
    for camera in "abcd":
        listened(console, camera, 9, 1, near_misses=[0.6, 0.8])
    for number in range(12):
        alarm(console, "a", 2 + number / 2, "false", 0.94 + number / 1_000)
    lost, _ = alarm(console, "a", 1.2, "real", 0.93), alarm(console, "a", 1.4, "real", 0.99)
    alarm(console, "b", 1.6, "real", 0.91)
    alarm(console, "c", 1.8, "false", 0.92)
    report = console.operator.api("report", budget=2)
    curve = {it["threshold"]: it["alarms"] for it in report["curves"] if it["kind"] == "bang"}
    assert (curve[0.5005], curve[0.7315], curve[0.9], curve[0.9995]) == (24, 20, 16, 0)
    assert (report["proposal"]["false_a_shift"], report["proposal"]["false_a_shift_then"]) == (13, 1)
    assert [it["id"] for it in report["lost"]] == [lost]
    [camera] = YAML(typ="safe").load(report["settings"])["cameras"]
    assert Settings(cameras=[camera | {"url": "mic:"}]).cameras[0].thresholds == {"bang": 0.9535}
    assert camera["id"] == "a"
    generous = console.operator.api("report", budget=100)["proposal"]
    assert all(it["proposed"] <= it["threshold"] for it in generous["changes"])
    assert generous["false_a_shift_then"] > 13
    page = console.admin.get("/learning?budget=2&microphones=").text
    assert all(it in page for it in ("0.9535", f"/alarms/{lost}", "<polyline"))


def test_a_candidate_is_compared_only_where_it_ran(console):
    listened(console, "a", 10, 6)
    listened(console, "a", 6, 1, candidate=[5, 3, 1.5])
    for hours_ago, verdict in ((8, "real"), (5, "real"), (3, "false"), (2.5, "false"), (2, "false")):
        alarm(console, "a", hours_ago, verdict)
    lost = alarm(console, "a", 4, "real")
    [found] = console.operator.api("report")["comparisons"]
    wanted = {"hours": 5, "real": 2, "false": 3, "candidate_real": 1, "candidate_false": 1, "candidate_only": 1}
    assert found.items() >= (wanted | {"lost": [lost]}).items()
    assert f"/alarms/{lost}" in console.admin.get("/learning").text


def test_fleet_says_what_to_change_and_what_the_model_cannot_raise(console):
    watched = console.builder.watched([StateChanged(it, CameraState.LISTENING) for it in "abcde"], notices.now())
    partial = [it.model_copy(update={"cannot_raise": [Kind.GLASS]}) for it in watched.data]
    level = notices.Level(camera="a", dbfs=-72, last_audio=notices.now(), problems=["too quiet"])
    console.tell(
        watched.model_copy(update={"data": partial}), notices.LevelsNotice(**notices.live_head(""), data=[level])
    )
    for page in ("/fleet", "/fleet?q=quiet", "/camera?id=a"):
        assert all(it in console.admin.get(page).text for it in ("volume up", "can never raise: glass"))
