"""The same scenarios under `run` and under `serve`, with the same alarms, states, gaps and clips expected of both."""

import signal
import threading
import time
from itertools import groupby

import pytest

from devstack.process import wait_until
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import AudioStopped, StateChanged, Tick
from hubbub_core.contracts.vocabulary import CameraState
from tests.scenarios.conftest import CROWD

CALM = ("quiet", 15)
LONG_SILENCE = Tick(16)


def clip_of(camera, alarm, name="clip_stored"):
    """Its sounds, each with its seconds."""
    [clip] = wait_until(lambda: [it for it in camera.told(name) if it["id"] == alarm["id"]], camera.driver.log, 40)
    return [(sound, len(list(blocks)) / 2) for sound, blocks in groupby(camera.driver.sounds_of(clip))]


def wait_for_state(camera, state):
    wait_until(lambda: [it["state"] for it in camera.told("camera_state")][-1:] == [state], camera.driver.log)


def test_a_scream_a_long_quarrel_and_another_scream_are_three_alarms_each_with_its_clip(new_camera):
    camera = new_camera()
    camera.hears(CALM, ("scream", 2), ("anger", 40), ("scream", 2), CALM)
    ended = camera.wait_for("alarm_ended", 3)
    assert [it["kind"] for it in camera.told("alarm_raised")] == ["scream", "aggression", "scream"]
    assert clip_of(camera, ended[0])[:2] == [("quiet", 10), ("scream", 2)]
    assert ("anger", 40) in clip_of(camera, next(it for it in ended if it["kind"] == "aggression"))


def test_a_quarrel_that_outlasts_a_mute_pages_as_the_mute_ends(new_camera, driver):
    name = new_camera().name
    before_s = time.time()
    driver.act("short", "mute", camera=name, minutes=1)
    camera = new_camera(name)
    camera.hears(("anger", 90), CALM)
    [muted], [paged] = camera.wait_for("shadow_alarm_ended"), camera.wait_for("alarm_ended")
    assert muted["muted"]
    assert before_s + 60 - to_seconds(camera.zero) <= camera.at_s(paged, "raised")[0] <= 60.5
    assert clip_of(camera, paged)[-1][0] == "quiet"


def test_screams_that_go_on_when_a_mute_is_lifted_page_at_once(new_camera, driver):
    name = new_camera().name
    driver.act("long", "mute", camera=name, minutes=60)
    camera = new_camera(name)
    camera.hears(("scream", 5))
    camera.wait_for("shadow_alarm_raised")
    driver.act("lift", "unmute", camera=name)
    camera.hears(("scream", 5), CALM)
    [paged] = camera.wait_for("alarm_ended")
    assert camera.at_s(paged, "raised") == (5.5,)
    camera.wait_for("shadow_alarm_ended")


def test_a_mute_that_is_delivered_again_after_its_unmute_counts_once(new_camera, driver):
    name = new_camera().name
    driver.act("first", "mute", camera=name, minutes=240)
    driver.act("second", "unmute", camera=name)
    driver.act("first", "mute", camera=name, minutes=240)
    camera = new_camera(name)
    camera.hears(("scream", 2), CALM)
    camera.wait_for("alarm_ended")


def test_the_rest_of_a_quarrel_that_comes_after_a_tunnel_is_a_late_alarm_with_a_clip(new_camera, driver):
    camera = new_camera(ago_s=240)
    camera.hears(CALM, ("anger", 10))
    driver.hear([LONG_SILENCE])
    assert clip_of(camera, camera.wait_for("alarm_ended")[0]) == [("quiet", 10), ("anger", 10)]
    wait_for_state(camera, "unheard")
    camera.hears(("anger", 30), CALM)
    _, rest = camera.wait_for("alarm_ended", 2)
    assert (rest["late"], camera.at_s(rest, "raised")) == (True, (25.5,))
    assert clip_of(camera, rest)[0] == ("anger", 40)
    wait_for_state(camera, "listening")
    assert camera.told("gap") == []


def test_lost_audio_is_a_gap_and_silence_in_the_clip(new_camera):
    camera = new_camera()
    camera.hears(CALM, (None, 3), ("quiet", 2), ("bang", 1), CALM)
    assert [camera.at_s(it, "start", "end") for it in camera.wait_for("gap")] == [(15, 18)]
    assert clip_of(camera, camera.wait_for("alarm_raised")[0])[:4] == [
        ("quiet", 5),
        (None, 3),
        ("quiet", 2),
        ("bang", 1),
    ]


def test_a_camera_listens_again_when_one_of_two_ingests_stops_and_the_other_goes_on(new_camera, driver):
    camera = new_camera()
    driver.hear(heard := camera.audio(CALM))
    last_words = StateChanged(camera.name, CameraState.UNREACHABLE, "ingest has stopped")
    driver.hear([AudioStopped(camera.name, heard[-1].end_sample), last_words])
    wait_for_state(camera, "unreachable")
    camera.hears(("quiet", 1))
    wait_for_state(camera, "listening")


@pytest.mark.parametrize("late_s", [35, 58])
def test_a_cry_that_is_recognised_late_is_in_its_clip(new_camera, driver, late_s):
    camera = new_camera()
    camera.hears(CALM, ("help", 0.5), ("quiet", late_s - 15), ("bang", 1), CALM)
    camera.wait_for("clip_stored")  # so all that audio has been analysed
    driver.hear([Tick(0)])
    driver.recognise()
    cry = camera.wait_for("alarm_ended", 2)[1]
    assert clip_of(camera, cry) == [("quiet", 10), ("help", 0.5), ("quiet", 10)]


def test_no_audio_is_stored_without_a_setting_that_allows_it(new_camera):
    cab, removed, other = new_camera("cab"), new_camera("removed"), new_camera()
    for camera in (cab, removed, other):
        camera.hears(("scream", 2), CALM)
    assert "not in the settings" in removed.wait_for("clip_lost")[0]["reason"]
    other.wait_for("clip_stored")
    cab.wait_for("alarm_ended")
    assert cab.told("clip_stored") == cab.told("clip_lost") == removed.told("clip_stored") == []


def test_scores_of_another_profile_raise_nothing_and_are_told_of_and_it_is_not_ready(new_camera, driver):
    camera = new_camera()
    camera.hears(("quiet", 1), ("another profile", 5), ("quiet", 1))
    wait_until(lambda: any("another profile" in it["detail"] for it in camera.told("camera_state")), driver.log)
    wait_for_state(camera, "unheard")
    wait_until(lambda: "another profile" in driver.probe("/readyz")[1], driver.log)
    camera.hears(("bang", 1), CALM)
    assert [it["kind"] for it in camera.wait_for("alarm_ended")] == ["bang"]
    assert [camera.at_s(it, "start", "end") for it in camera.told("gap")] == [(1, 7)]
    wait_until(lambda: driver.probe("/readyz")[0] == 200, driver.log)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_in_mid_alarm_ends_the_alarm_stores_its_clip_and_tells_the_gap(new_camera, driver, receiver, ending):
    camera = new_camera(ago_s=200)
    camera.hears(CALM, ("anger", 20), ("bang", 0.5))
    quarrel, _ = camera.wait_for("alarm_raised", 2)
    driver.signal(signal.SIGHUP)
    driver.signal(ending)
    assert driver.wait() == (-ending if ending == signal.SIGKILL else 0)
    driver.start()
    camera.hears((None, 60), CALM)
    assert [camera.at_s(it, "start", "end") for it in camera.wait_for("gap")] == [(35.5, 95.5)]
    assert clip_of(camera, quarrel) == [("quiet", 10), ("anger", 20), ("bang", 0.5)]
    wait_until(lambda: quarrel["id"] in receiver.subjects("ended") & receiver.subjects("clip_stored"), driver.log)


def test_when_200_cameras_scream_a_new_alarm_goes_before_their_ends_and_all_clips_are_stored(
    new_camera, driver, receiver
):
    crowd, later, may_answer = [new_camera(name) for name in CROWD], new_camera(), threading.Event()

    def answer_slowly(event):  # the less urgent events keep the receiver busy until the new alarm has come
        if event["data"]["camera"] == later.name and event["type"].endswith("raised"):
            taken_before.extend(receiver.taken)
            may_answer.set()
        return 204 if event["type"].endswith("raised") or may_answer.wait(9) else 500

    receiver.answer, receiver.taken, taken_before = answer_slowly, [], []
    driver.hear([it for camera in crowd for it in camera.audio(("scream", 2), ("quiet", 11))])
    for camera in crowd:
        camera.wait_for("alarm_ended")
    later.hears(("bang", 1))
    [alarm] = later.wait_for("alarm_raised")
    wait_until(lambda: alarm["id"] in receiver.subjects("raised"), driver.log)
    assert taken_before
    assert not [it for it in taken_before if it["type"].endswith(("ended", "clip_stored"))]
    for camera in crowd:
        camera.wait_for("clip_stored")
    wait_until(lambda: driver.metric("hubbub_clips_waiting") == 0, "the gauge")


def test_ten_thousand_refused_events_of_one_camera_hold_up_no_alarm(new_camera, driver, receiver):
    flapping, camera = new_camera(), new_camera()
    receiver.answer = lambda event: 500 if event["subject"] == flapping.name else 204
    driver.hear([StateChanged(flapping.name, CameraState.UNREACHABLE, str(number)) for number in range(10_100)])
    wait_until(lambda: driver.metric("hubbub_webhooks_waiting", receiver="centre") > 10_000, driver.log)
    camera.hears(("scream", 2), CALM)
    [alarm] = camera.wait_for("alarm_raised")
    wait_until(lambda: alarm["id"] in receiver.subjects("clip_stored"), driver.log)
