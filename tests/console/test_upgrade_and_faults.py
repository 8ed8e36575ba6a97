"""What an earlier release stored, and what the console says when its surroundings fail."""

import contextlib
import sqlite3
import time
from datetime import timedelta

from hubbub_console.cameras import SILENT_AFTER_S
from hubbub_core import notices
from hubbub_core.events import StateChanged
from hubbub_core.vocabulary import CameraState
from tests.support.audio import noise
from tests.support.console import Office


def test_a_database_of_version_1_opens_whole(tmp_path):
    with Office(tmp_path, [{"id": "a"}]) as office:
        alarm = office.alarm(sound=noise(1))
        office.operator.act("resolve", alarm=alarm, verdict="real", note="kept")
        before = office.inside.alarms.get(alarm)
    with contextlib.closing(sqlite3.connect(tmp_path / "console.sqlite")) as file:
        file.executescript("ALTER TABLE alarms DROP COLUMN matched; PRAGMA user_version = 1")
    with Office(tmp_path, [{"id": "a"}]) as office:
        assert (office.inside.alarms.get(alarm), before.note) == (before, "kept")
        assert office.inside.alarms.get(office.alarm(kind="bang")).matched is None


def test_a_camera_that_goes_deaf_is_shown_after_the_clock_was_set_back(office):
    for state, ahead in ((CameraState.LISTENING, timedelta(hours=1)), (CameraState.STALLED, timedelta())):
        office.tell(office.herald.watched([StateChanged("a", state)], notices.now() + ahead))
    assert office.inside.cameras.get("a").deaf


def test_it_warns_while_the_words_service_is_silent(office):
    office.inside.words_heard_s = time.monotonic() - SILENT_AFTER_S - 1
    assert "a cry for help raises no alarm" in office.inside.warning
    office.tell(notices.WordsNotice(**notices.live_head("words")))
    assert office.inside.warning is None
