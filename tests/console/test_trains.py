"""Trains that go and come back, and microphones that break. The test passes the time itself."""

import json
import math
import re
import time

import pytest

from devstack.console import RunningConsole
from hubbub_console.fleet import events
from hubbub_console.store import cameras
from hubbub_console.workers import background
from hubbub_core.contracts import notices
from hubbub_core.contracts.fleet import FleetNotice
from hubbub_core.contracts.vocabulary import Tag

TRAINS = [f"T{number}" for number in range(1, 13)]
CAMERAS = [
    {"id": f"{train}-{coach}", "train": train, "coach": str(coach), "labels": {"line": "L1", "vms": f"{train}{coach}"}}
    for train in TRAINS
    for coach in (1, 2, 10)
]


class Fleet:
    def __init__(self, folder):
        self._folder, self.states = folder, {it["id"]: "listening" for it in CAMERAS}
        self.start()
        self.admin, self.operator = self.console.admin, self.console.operator

    def start(self):
        self.console, self.notices = RunningConsole(self._folder, CAMERAS), []
        add = self.console.parts.outbox.add
        self.console.parts.outbox.add = lambda it, receivers: (self.notices.append(it), add(it, receivers))

    def restart(self):
        self.console.close()
        self.start()
        self.admin.base_url = self.operator.base_url = self.console.url

    def set(self, state, *names):
        """Of cameras, or of whole trains."""
        self.states |= {it["id"]: state for it in CAMERAS if {it["id"], it["train"]} & set(names)}

    def after(self, duration_s):
        """What receivers are told meanwhile."""
        self.console.report_states(self.states)
        self.notices.clear()
        for _ in range(duration_s // 2):
            self.console.parts.fleet_events.check(2)
        told = [it for it in self.notices if isinstance(it, FleetNotice)]
        return [(it.subject, it.data.state if "train" in it.type else it.type.rpartition(".")[2]) for it in told]

    def train(self, name):
        return next(it for it in self.admin.api("trains") if it["id"] == name)

    def history(self, name):
        return [(it["actor"], it["what"]) for it in reversed(self.admin.api("trains/history", train=name))]

    def deaf_count(self):
        return int((re.findall(r'count high">(\d+) deaf', self.admin.get("/").text) or [0])[0])


@pytest.fixture
def starting(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "_CHECK_FLEET_EVERY_S", math.inf)
    yield (fleet := Fleet(tmp_path))
    fleet.console.close()


@pytest.fixture
def fleet(starting):
    assert starting.after(4) == []
    return starting


def test_a_tunnel_is_one_event_after_the_grace_and_a_short_one_is_none(fleet):
    fleet.set("stalled", "T1-1")
    fleet.after(6)
    fleet.set("unreachable", "T1", "T2")
    assert (fleet.after(50), fleet.deaf_count(), fleet.train("T1")["state"]) == ([], 0, "out of reach")
    fleet.set("listening", "T2")
    assert fleet.after(200) == [("T1", "out of reach")]
    [told] = fleet.notices
    assert (told.data.labels, round((told.time - told.data.since).total_seconds())) == ({"line": "L1"}, 60)
    assert fleet.admin.get(told.data.page).status_code == 200
    fleet.set("listening", "T1-2")
    assert fleet.after(30) == [("T1", "listening")]
    fleet.set("listening", "T1")
    assert fleet.after(100) == []
    assert fleet.history("T1") == [("Hubbub", "out of reach"), ("Hubbub", "heard again")]


def test_a_dead_microphone_stands_out_and_is_told_once_however_often_its_train_is_in_a_tunnel(fleet):
    told = []
    for _ in range(4):
        fleet.set("unreachable", "T1")
        told += fleet.after(20)
        fleet.set("listening", "T1-1", "T1-10")
        told += fleet.after(40)
    assert (told, fleet.deaf_count()) == ([("T1-2", "failed")], 1)
    coaches = [(it["name"], it["state"]) for it in fleet.train("T1")["coaches"]]
    assert coaches == [("1", "listening"), ("2", "faulty"), ("10", "listening")]
    assert re.findall(r'id="camera-([\w-]+)"', fleet.admin.get("/fleet").text) == ["T1-2"]
    fleet.set("listening", "T1")
    assert fleet.after(20) == [("T1-2", "recovered")]


def test_a_camera_that_gives_a_moment_of_sound_after_each_reconnection_still_fails_and_only_once(fleet):
    told = []
    for state, duration_s in [("stalled", 20), ("listening", 2)] * 8:
        fleet.set(state, "T1-1")
        told += fleet.after(duration_s)
    assert told == [("T1-1", "failed")]


def test_a_wrong_password_does_not_keep_its_train_in_reach_and_is_not_hidden_by_its_absence(fleet):
    fleet.set("unreachable", "T1")
    fleet.set("wrong password", "T1-1")
    assert (fleet.after(80), fleet.deaf_count()) == ([("T1", "out of reach"), ("T1-1", "failed")], 1)


def test_the_night_is_one_event_for_each_train_and_no_deaf_camera(fleet):
    fleet.set("unreachable", *TRAINS)
    assert (sorted(fleet.after(200)), fleet.deaf_count()) == (sorted((it, "out of reach") for it in TRAINS), 0)
    assert all(it in fleet.admin.get("/").text for it in ("12 trains are out of reach", "No train is heard"))
    assert "none heard" in fleet.admin.get("/alarms").text
    fleet.restart()
    assert fleet.after(200) == []
    fleet.set("listening", *TRAINS)
    assert fleet.after(20) == [("fleet", "summary")]
    assert fleet.notices[-1].data.out_of_reach == []


@pytest.mark.parametrize(
    ("state", "detail"),
    [
        ("unreachable", "12 of 12 trains are out of reach, and 0 of 36 cameras have failed"),
        ("wrong password", "0 of 12 trains are out of reach, and 36 of 36 cameras have failed"),
    ],
)
def test_a_start_at_which_nothing_is_heard_is_one_summary(starting, state, detail):
    starting.set(state, *TRAINS)
    assert (starting.after(200), starting.notices[-1].data.detail) == ([("fleet", "summary")], detail)


def test_audio_that_ingest_has_and_alerting_has_not_is_a_fault_and_no_tunnel(fleet):
    levels = [notices.Level(camera=name, dbfs=-40, last_audio=notices.now()) for name in fleet.states]
    fleet.set("unheard", *TRAINS)
    fleet.console.tell(notices.LevelsNotice(**notices.live_head("ingest"), data=levels))
    assert (fleet.after(70), fleet.deaf_count(), fleet.train("T1")["state"]) == ([("fleet", "summary")], 36, "deaf")


def test_a_silent_alerting_is_one_summary_and_blames_no_camera_of_a_train_that_is_away(fleet, monkeypatch):
    fleet.set("unreachable", "T1")
    fleet.after(70)
    with monkeypatch.context() as patch:
        patch.setattr(cameras, "SILENT_AFTER_S", 0)
        assert (fleet.after(70), fleet.deaf_count()) == ([("fleet", "summary")], 36)
    fleet.after(30)
    assert not [it for it in fleet.admin.api("cameras") if it["failed"]]


def test_a_train_that_is_marked_on_its_way_to_the_depot_is_out_of_service_until_it_has_gone_and_is_heard_again(fleet):
    fleet.admin.submit("/act", verb="out_of_service", train="T1", note="Wheels")
    fleet.set("flat", "T1-1")
    assert (fleet.after(100), fleet.deaf_count()) == ([("T1", "out of service")], 0)
    alarm = fleet.console.alarm("T1-2")
    assert [it["id"] for it in fleet.admin.api("live")["incidents"]] == [alarm]
    fleet.set("unreachable", "T1")
    assert fleet.after(100) == []
    fleet.restart()
    assert (fleet.after(100), fleet.train("T1")["state"]) == ([], "out of service")
    fleet.set("listening", "T1")
    assert fleet.after(10) == [("T1", "listening")]
    assert fleet.history("T1") == [("admin", "out_of_service"), ("Hubbub", "in_service"), ("Hubbub", "heard again")]
    assert [it["detail"] for it in fleet.admin.api("audit", train="T1", action="out_of_service")] == ["Wheels"]


def test_the_mark_on_a_train_that_is_heard_outlasts_a_restart_and_ends_after_any_real_absence(fleet):
    def after_a_short_absence():
        fleet.set("unreachable", "T1")
        fleet.after(4)
        fleet.set("listening", "T1")
        return fleet.after(10)

    fleet.operator.act("out_of_service", train="T1")
    fleet.after(4)
    fleet.restart()
    assert after_a_short_absence() == []
    assert after_a_short_absence() == [("T1", "listening")]


def test_the_mark_lapses_on_a_train_that_goes_on_running_and_an_operator_can_take_it_away(fleet, monkeypatch):
    fleet.set("unreachable", "T2")
    for train in ("T1", "T2"):
        fleet.operator.act("out_of_service", train=train)
    fleet.after(2)
    monkeypatch.setattr(events, "MARK_LAPSES_AFTER_S", 0)
    assert fleet.after(2) == [("T1", "listening")]
    fleet.operator.act("in_service", train="T2")
    assert fleet.after(2) == [("T2", "out of reach")]


def test_a_train_s_mute_is_told_and_audited_outlasts_a_restart_and_live_counts_what_it_has_kept_back(fleet):
    assert fleet.operator.act("mute_train", train="T99", minutes=15).status_code == 404
    assert fleet.admin.as_program("guest", "viewer").act("mute_train", train="T1", minutes=15).status_code == 403
    fleet.operator.act("mute_train", train="T1", minutes=15)
    assert (fleet.after(2), bool(fleet.notices[-1].data.muted_until)) == ([("T1", "listening")], True)
    fleet.restart()
    policy = fleet.console.builder._policy
    assert [policy.is_muted(it, time.time()) for it in ("T1-1", "T1-10", "T2-1", "T1")] == [True, True, False, False]
    fleet.console.alarm("T1-1", tags=[Tag.MUTED])
    assert "It has had 1 alarm meanwhile" in fleet.admin.get("/").text
    assert "train muted until" in fleet.admin.get("/camera?id=T1-1").text
    fleet.operator.act("unmute_train", train="T1")
    assert (fleet.after(2), fleet.notices[-1].data.muted_until) == ([("T1", "listening")], None)
    assert fleet.notices[-1].data.muted_alarms == 1
    assert "Train T1 had 1 alarm while it was muted" in fleet.admin.get("/").text
    assert fleet.history("T1") == [("desk 1", "mute_train"), ("desk 1", "unmute_train")]


def test_a_failed_camera_that_leaves_the_list_is_told_of_and_a_removed_train_loses_its_state(fleet):
    fleet.set("flat", "T1-1")
    fleet.after(70)
    parts = fleet.console.parts
    assert json.loads(parts.fleet_events.states()["trains", "T1"].body)["failed_cameras"] == ["T1-1"]
    kept = [it for it in parts.settings.cameras if it.id != "T1-1" and it.train != "T2"]
    parts.change_settings(parts.settings.model_copy(update={"cameras": kept}))
    fleet.set("unreachable", "T1-1", "T2")
    assert (fleet.after(100), fleet.deaf_count()) == ([("T1-1", "removed")], 0)
    assert parts.fleet_events.states()["trains", "T2"].body == b""


def test_a_train_s_name_stays_text_on_its_pages(open_console):
    console = open_console(cameras=[{"id": "a", "train": "<i>&?/1", "coach": "<i>"}])
    console.operator.act("mute_train", train="<i>&?/1", minutes=1)
    page = re.search(r'href="(/train[^"]+)"', console.admin.get("/").text)[1]
    for path in ("/", "/fleet", page, "/camera?id=a"):
        assert "<i>" not in console.admin.get(path).raise_for_status().text
