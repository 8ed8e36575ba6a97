"""One event is one incident, and each call says how it has gone."""

import random
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from devstack.console import FROM_SCRIPT
from devstack.process import wait_until
from hubbub_console.incidents.events import IncidentEvents
from hubbub_console.incidents.grouping import incidents_joined
from hubbub_console.store.database import Database
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Tag

FADING_FROM_COACH_4 = {"1": 12, "2": 20, "3": 29, "4": 40, "5": 31, "6": 22}


def heard(coach, kind="scream", start_s=0, level_dbfs=30, lasts_s=3, train="9713"):
    def at(seconds):
        return datetime.fromtimestamp(1e9 + seconds, UTC)

    times = {"start": at(start_s), "raised": at(start_s + 1), "end": at(start_s + lasts_s)}
    place = {"camera": f"{train}-{coach}", "train": train, "coach": str(coach)}
    rest = {"test": False, "pages": True, "status": "new", "matched": None, "urgency": 0, "score": 1}
    return SimpleNamespace(kind=Kind(kind), level_dbfs=level_dbfs, **times, **place, **rest)


def grouped(alarms):
    """The coaches of each incident."""
    for number, alarm in enumerate(alarms):
        joined, alarm.incident = incidents_joined(alarm, alarms[:number]), number
        for other in alarms[:number]:
            other.incident = number if other.incident in joined else other.incident
    names = {alarm.incident for alarm in alarms}
    return sorted("".join(sorted(it.coach for it in alarms if it.incident == name)) for name in names)


@pytest.mark.parametrize(
    ("alarms", "expected"),
    [
        ([heard(coach, level_dbfs=db) for coach, db in FADING_FROM_COACH_4.items()], ["123456"]),
        ([heard(coach, level_dbfs=None) for coach in "ABCD"], ["ABCD"]),
        ([heard(3, level_dbfs=40), heard(4, "distress", 1, 25), heard(1, level_dbfs=15)], ["134"]),
        ([heard(51234), heard("M2")], ["51234M2"]),
        ([heard(2, "aggression", lasts_s=180), heard(3, "aggression", 70, 18)], ["23"]),
        ([heard(2, "aggression", lasts_s=180), heard(2, "scream", 70)], ["22"]),
        ([heard(2, "aggression", lasts_s=180), heard(3, "aggression", 70, 31)], ["2", "3"]),
        ([heard(2, "aggression"), heard(3, "aggression", 0, 20, 60), heard(2, "aggression", 40)], ["223"]),
        ([heard(1), heard(6)], ["1", "6"]),
        ([heard(1), heard(3)], ["1", "3"]),
        ([heard(1), heard(2, start_s=4)], ["1", "2"]),
        ([heard(1), heard(2, "glass")], ["1", "2"]),
        ([heard(1), heard(1, train="9714")], ["1", "1"]),
        ([heard(1, "quiet_car"), heard(2, "quiet_car")], ["1", "2"]),
    ],
)
def test_alarms_are_one_incident_only_if_they_can_be_one_sound_in_whatever_order_they_come(alarms, expected):
    chance = random.Random(0)
    for _ in range(1 if alarms[-1].start > alarms[0].start else 30):
        assert grouped(alarms) == expected
        chance.shuffle(alarms)


def test_two_screams_that_each_fade_towards_the_middle_stay_two():
    alarms = [heard(coach, level_dbfs=db) for coach, db in enumerate([42, 31, 20, 19, 30, 41], 1)]
    assert [it[0] + it[-1] for it in grouped(alarms)] in (["14", "56"], ["13", "46"])


def scream_on_all(console, order="162534"):
    told = [console.notices(coach, level_dbfs=FADING_FROM_COACH_4[coach]) for coach in order]
    with console.parts.database.transaction():  # as one batch from Kafka
        console.tell(*(it for [it] in told))
    return {coach: it.subject for coach, [it] in zip(order, told, strict=True)}


def test_one_scream_on_six_microphones_is_one_card_one_event_one_escalation_and_one_call(train, centre):
    alarms = scream_on_all(train)
    [incident] = train.operator.api("live")["incidents"]
    assert (incident["coach"], len(incident["alarms"])) == ("4", 6)
    [opened] = wait_until(lambda: centre.of("incident"), "the incident")
    assert (opened["type"], opened["data"]["coach"], opened["subject"]) == (
        "hubbub.incident.opened",
        "4",
        incident["id"],
    )
    assert (set(opened["data"]["alarms"]), opened["data"]["late"]) == (set(alarms.values()), False)

    train.parts.database.write("UPDATE alarms SET received_at = received_at - 3601")
    wait_until(lambda: centre.of("changed"), "the escalation")
    for alarm in alarms.values():
        train.operator.act("notify_crew", alarm=alarm).raise_for_status()
    for alarm in alarms.values():
        train.operator.act("resolve", alarm=alarm, verdict="real")
    [closed] = wait_until(lambda: centre.of("closed"), "the end")
    assert (closed["data"]["verdict"], closed["data"]["revision"]) == ("real", len(centre.of("incident")))
    calls = [(it["type"], it["data"]["coach"], it["data"]["incident"]) for it in centre.of("call")]
    assert calls == [(f"hubbub.call.{whom}", "4", incident["id"]) for whom in ("escalation", "crew")]
    assert len(centre.of("opened")) == 1


def test_two_incidents_that_turn_out_to_be_one_are_merged_and_muted_ones_are_never_published(train, centre):
    train.alarm("other", tags=[Tag.MUTED])
    first, second = train.alarm("2", level_dbfs=30), train.alarm("4", level_dbfs=30)
    wait_until(lambda: len(centre.of("opened")) == 2, "both")
    train.alarm("3", ago_s=1.5, level_dbfs=40)
    [closed] = wait_until(lambda: centre.of("closed"), "the merge")
    assert (closed["subject"], closed["data"]["status"], closed["data"]["merged_into"]) == (second, "merged", first)
    assert wait_until(lambda: centre.of("changed"), "the change")[0]["data"]["coach"] == "3"
    assert train.operator.api(f"incidents/{second}")["id"] == first
    assert len(centre.of("opened")) == 2


def test_a_shot_after_an_answered_escalation_is_escalated_again_but_one_more_echo_is_not(train, centre):
    first = train.alarm("1", "aggression")
    train.operator.act("escalate", alarm=first)
    train.operator.act("acknowledge", alarm=first)
    train.operator.act("escalate", alarm=(echo := train.alarm("2", "aggression")))
    train.operator.act("acknowledge", alarm=echo)
    assert len(train.operator.api(f"incidents/{first}")["calls"]) == 1
    train.operator.act("escalate", alarm=train.alarm("1", "bang"))
    assert len(train.operator.api(f"incidents/{first}")["calls"]) == 2


def states(console, alarm):
    return [(it["state"], it["detail"]) for it in console.operator.api(f"alarms/{alarm}")["calls"]]


def test_a_refused_call_is_shown_as_waiting_and_is_withdrawn_when_the_alarm_is_resolved(train, centre):
    centre.answer = lambda event: 503 if "call" in event["type"] else 204
    train.operator.act("notify_crew", alarm=(alarm := train.alarm("1")))
    wait_until(lambda: states(train, alarm) == [("waiting", "it answered 503")], "the refusal")
    train.alarm("other")
    wait_until(lambda: centre.of("opened"), "another event for the same receiver")
    for page in ("/", f"/alarms/{alarm}"):
        assert "Crew not told yet" in train.admin.get(page).text
    assert "delivered" not in train.admin.history(alarm)

    train.admin.submit_and_confirm("/act", verdict="real", alarm=alarm)
    assert states(train, alarm) == [("withdrawn", "it answered 503")]
    wait_until(lambda: centre.of("closed"), "the event that waited behind the call")
    assert not centre.of("call")


def test_a_call_that_is_followed_at_once_by_the_verdict_still_gets_its_try(train, centre):
    alarm = train.alarm("1")
    train.operator.act("notify_crew", alarm=alarm)
    train.operator.act("resolve", alarm=alarm, verdict="real")
    wait_until(lambda: states(train, alarm) == [("told", "")], "the call")


def test_the_crew_is_called_once_more_only_for_a_new_note_or_when_asked_to(train, centre):
    alarm = train.alarm("1")
    for fields in ({"note": "Go"}, {"note": "Go"}, {}, {"note": "He has a knife"}, {"again": True}):
        train.operator.act("notify_crew", alarm=alarm, **fields)
    wait_until(lambda: states(train, alarm) == [("told", "")] * 3, "the calls")
    assert [it["data"]["note"] for it in centre.of("call")] == ["Go", "He has a knife", ""]


def test_an_escalation_with_no_receiver_says_that_it_called_nobody(console):
    console.operator.act("escalate", alarm=(alarm := console.alarm()))
    assert console.admin.history(alarm) == ["escalate", "nobody called"]
    assert "The escalation called nobody" in console.admin.get("/").text


def test_an_answer_to_a_question_does_not_count_once_the_facts_have_changed(console):
    console.operator.act("acknowledge", alarm=(alarm := console.alarm()))
    form = {"csrf": console.admin.csrf(), "verdict": "false", "alarm": alarm}
    question = console.admin.post("/act", data=form, headers=FROM_SCRIPT).json()
    assert question["detail"] == "desk 1 has already acknowledged this alarm. Resolve it in their place?"
    console.operator.act("resolve", alarm=alarm, verdict="real")
    assert console.admin.submit("/act", **form, confirm=question["confirm"]).status_code == 428
    assert console.admin.api(f"alarms/{alarm}")["alarm"]["verdict"] == "real"


def test_an_incident_that_is_deleted_as_its_change_falls_due_is_passed_over(tmp_path):
    class DeletedMeanwhile(Database):
        def read(self, query, *values):
            rows = super().read(query, *values)
            if query.startswith("SELECT id FROM incidents"):
                self.write("DELETE FROM incidents")
            return rows

    database, published = DeletedMeanwhile(tmp_path / "console.sqlite"), []
    database.write("INSERT INTO incidents VALUES ('gone', NULL, 0, NULL)")
    IncidentEvents(database, None, None, None, SimpleNamespace(add=published.append)).publish_due()
    assert published == database.read("SELECT * FROM incidents") == []
