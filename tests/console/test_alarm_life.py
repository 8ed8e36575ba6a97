"""From an alarm's arrival to its verdict."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from standardwebhooks import Webhook

from devstack.audio import noise
from devstack.console import Client, RunningConsole
from devstack.deployment import WebhookReceiver
from devstack.process import wait_until
from hubbub_console.incidents.incidents import MOST_INCIDENTS
from hubbub_console.store import cameras
from hubbub_core.contracts import notices
from hubbub_core.contracts.events import AudioChunk, Gap, StateChanged
from hubbub_core.contracts.vocabulary import CameraState, Tag
from hubbub_ingest.levels import LevelMeters


def live(console):
    return [[alarm["id"] for alarm in incident["alarms"]] for incident in console.admin.api("live")["incidents"]]


def test_one_coach_at_one_moment_is_one_incident_and_the_most_urgent_comes_first(console):
    taken = console.alarm("a", "bang", ago_s=300)
    console.operator.act("acknowledge", alarm=taken)
    quarrel, shot = console.alarm("a", "aggression", ago_s=25), console.alarm("b", "bang", ago_s=20)
    next_coach, test_alarm = console.alarm("c", "scream", ago_s=20), console.alarm("a", ago_s=20, tags=[Tag.TEST])
    nowhere = [console.alarm("d", "glass", ago_s=2), console.alarm("e", "glass", ago_s=1)]
    quiet = [console.alarm("a", "glass", ago_s=21, tags=[Tag.SHADOW]), console.alarm("b", ago_s=21, tags=[Tag.MUTED])]
    assert live(console) == [[next_coach], [shot, quarrel], nowhere[1:], nowhere[:1], [test_alarm], [taken]]
    assert set(quiet) < {alarm["id"] for alarm in console.admin.api("alarms")}


def test_a_heap_of_old_alarms_hides_no_new_one_and_the_history_pages_through_all(console):
    old = [console.alarm("a", "bang", ago_s=60 * number) for number in range(MOST_INCIDENTS + 5, 0, -1)]
    fresh = console.alarm("d", "glass")
    assert [fresh] in live(console)
    assert "And 6 more open alarms" in console.admin.get("/").text
    first = console.admin.api("alarms")
    assert [it["id"] for it in first + console.admin.api("alarms", after=first[-1]["id"])] == [fresh, *old[::-1]]


def test_an_alarm_s_events_give_the_same_alarm_in_any_order_and_any_number_of_times(console):
    outcomes = set()
    for number, order in enumerate(itertools.permutations(range(3))):
        events = console.notices(ago_s=60 * number, sound=noise(1))
        console.tell(*(events[index] for index in order * 2))
        found = console.admin.api(f"alarms/{events[0].subject}")
        outcomes.add((found["alarm"]["peak_score"], found["clip"]["state"], len(found["curves"])))
    assert (outcomes, len(console.admin.api("alarms"))) == ({(1, "stored", 5)}, 6)


def test_of_operators_who_act_at_once_one_wins_and_the_others_are_told(console):
    alarm, desks = console.alarm(), [console.admin.as_program(f"desk {number}") for number in range(2, 10)]
    with ThreadPoolExecutor(len(desks)) as pool:
        for fields in ({"verb": "acknowledge"}, {"verb": "resolve", "verdict": "real", "revision": 1}):
            answers = list(pool.map(lambda desk, it=fields: desk.act(alarm=alarm, **it), desks))
            [winner] = [answer.json()["actor"] for answer in answers if answer.status_code == 200]
            assert sum(it.status_code == 409 and f"{winner} has already" in it.text for it in answers) == 7
    assert console.admin.history(alarm) == ["acknowledge", "resolve"]

    stale = console.admin.submit("/act", verdict="false", alarm=alarm, note="my words")
    assert (stale.status_code, 'name="note" value="my words"' in stale.text) == (428, True)
    assert f"{winner} has already resolved this alarm as real. Change the verdict?" in stale.text
    assert console.operator.act("resolve", alarm=alarm, verdict="false", revision=2).status_code == 200
    [series] = console.admin.api("false-alarms")["by_camera"]
    assert (series["real"], series["false"], sum(series["false_by_day"][-2:])) == (0, 1, 1)


def test_resolving_an_incident_leaves_open_an_alarm_that_the_operator_never_saw(console):
    first, second = console.alarm("a", ago_s=3), console.alarm("b", ago_s=2)
    assert f'name="also" value="{second}"' in console.admin.get(f"/alarms/{first}").text
    unseen = console.alarm("b", "bang")
    console.admin.submit("/act", verb="acknowledge", alarm=first, also_new=[first, second])
    console.admin.submit("/act", verdict="false", alarm=first, also=second)
    assert console.admin.history(second) == ["acknowledge", "resolve"]
    assert live(console) == [[unseen]]


def test_the_crew_is_called_once_and_the_call_outlasts_a_dead_receiver_and_a_restart(tmp_path):
    with WebhookReceiver("crew", events="crew") as crew:
        with RunningConsole(tmp_path, webhooks=[crew.settings]) as console:
            alarm = console.alarm()
            for _ in range(2):  # a double click
                console.admin.submit("/act", verb="notify_crew", alarm=alarm, note="Coach 3", request="1")
            wait_until(lambda: console.admin.history(alarm) == ["notify_crew", "not delivered"], "the failure")
        with RunningConsole(tmp_path, webhooks=[crew.start().settings]) as again:
            desk = Client(again.url, console.operator.headers["Authorization"].split()[1])
            wait_until(lambda: desk.history(alarm)[-1] == "delivered", "the delivery")
    [(headers, body)] = crew.requests
    call = Webhook(crew.secret).verify(body, headers)
    assert (call["type"], call["data"]["note"], call["data"]["kind"]) == ("hubbub.call.crew", "Coach 3", "scream")


def test_with_no_webhook_for_the_crew_the_operator_is_not_led_to_think_them_told(console):
    assert "The crew was not told" in console.operator.act("notify_crew", alarm=console.alarm()).text


def test_only_a_paging_alarm_that_nobody_takes_is_escalated_and_only_once(open_console):
    with WebhookReceiver("duty", events="escalations, alarms").start() as duty:
        console = open_console(console={"escalate_after_s": 3_600}, webhooks=[duty.settings])
        console.operator.act("acknowledge", alarm=(taken := console.alarm("a")))
        test_alarm, *_ = [console.alarm(str(tag), tags=[tag]) for tag in (Tag.TEST, Tag.SHADOW, Tag.MUTED)]
        ignored = console.alarm("b", ago_s=600, tags=[Tag.LATE])
        wait_until(lambda: len(duty.subjects("raised")) == 3, "the alarms")
        assert not duty.subjects("escalation")
        console.parts.database.write("UPDATE alarms SET received_at = received_at - 3601")  # an hour passes
        wait_until(lambda: duty.subjects("escalation"), "the escalation")
        assert (duty.subjects("escalation"), duty.subjects("raised")) == ({ignored}, {taken, test_alarm, ignored})
        assert console.admin.history(ignored).count("escalate") == 1


def test_a_clip_expires_unless_it_is_held_and_its_audit_trail_outlives_it(console):
    held, passing = (console.alarm(camera, sound=noise(2)) for camera in "ab")
    console.operator.act("hold", alarm=held, note="for the police")
    whole = console.operator.get(f"/api/v1/alarms/{passing}/clip")
    part = console.operator.get(f"/api/v1/alarms/{passing}/clip", headers={"Range": "bytes=10-"})
    assert (part.status_code, part.content, whole.headers["cache-control"]) == (206, whole.content[10:], "no-store")
    wait_until(lambda: "held copy made" in console.admin.history(held), "the copy")
    console.parts.clips.keep_s = 0  # three days pass
    assert console.operator.get(f"/api/v1/alarms/{passing}/clip").status_code == 410
    assert console.operator.act("hold", alarm=passing).status_code == 410
    assert console.clips.expire(time.time()) == 2
    assert console.operator.get(f"/api/v1/alarms/{held}/clip").content == whole.content

    console.operator.act("release", alarm=held)
    wait_until(lambda: "held copy deleted" in console.admin.history(held), "the release")
    assert not list(console.settings.clips.folder.rglob("*.wav"))
    assert [entry["what"] for entry in console.admin.api("audit", subject=passing)] == ["clip fetched"] * 2
    assert console.admin.history(passing) == ["clip fetched"]


def test_a_clip_that_was_altered_or_lies_outside_the_folder_is_not_served(console):
    alarm = console.alarm(sound=noise(1))
    next(console.settings.clips.folder.iterdir()).write_bytes(b"RIFF")
    assert "checksum" in console.operator.get(f"/api/v1/alarms/{alarm}/clip").text
    *_, stored = console.notices("b", sound=noise(1))
    console.tell(stored.model_copy(update={"data": stored.data.model_copy(update={"clip": "../console.sqlite"})}))
    assert console.operator.get(f"/api/v1/alarms/{stored.subject}/clip").status_code == 410


def test_the_fleet_shows_deaf_ones_first_and_all_as_deaf_once_nothing_reports_on_them(console, monkeypatch):
    states = {"a": "listening", "b": "clipping", "c": "wrong password", "d": "listening"}
    console.tell(
        console.builder.watched([StateChanged(it, CameraState(state)) for it, state in states.items()], notices.now())
    )
    meters = LevelMeters()
    meters.hear([AudioChunk("a", 16_000 * int(time.time()), noise(1, dbfs=-30))])
    console.tell(meters.read(), *[console.builder.tell(Gap("a", 16_000, 48_000))] * 2)
    fleet = {it["id"]: it for it in console.admin.api("cameras")}
    assert [(name, it["deaf"]) for name, it in fleet.items()] == [
        ("e", True),
        ("c", True),
        *((it, False) for it in "bda"),
    ]
    assert (round(fleet["a"]["level_dbfs"]), fleet["a"]["stream"]) == (-30, "rtsp://127.0.0.1/live")
    history = [(it["what"], it["detail"]) for it in console.admin.api("cameras/history", camera="a")]
    assert history == [("listening", ""), ("gap", "2.0 s were not heard")]
    monkeypatch.setattr(cameras, "SILENT_AFTER_S", 0)
    assert {it["state"] for it in console.admin.api("cameras")} == {"unwatched"}
    assert "5 deaf" in console.admin.get("/").text
