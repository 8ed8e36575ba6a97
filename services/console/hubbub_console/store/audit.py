"""Who did what, and who heard which clip. An entry never changes, except that its note can be erased."""

import json
import time
from collections.abc import Iterable
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from hubbub_console.language import labels
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store import search
from hubbub_console.store.database import Database

PAGE = 100
_IS_IN = "IN (SELECT value FROM json_each(?))"


class Actor(NamedTuple):
    name: str
    origin: str = ""


HUBBUB = Actor("Hubbub")


class Entry(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    number: int
    at: datetime
    actor: str
    origin: str
    what: str
    subject: str
    detail: str
    erased_by: str | None = None
    """Who erased the note that was in its detail."""
    erased_at: datetime | None = None
    note_from: int | None = Field(None, exclude=True)

    @property
    def facts(self) -> str:
        """Its detail without the note."""
        return self.detail if self.note_from is None else self.detail[: max(self.note_from - 2, 0)]

    @property
    def note(self) -> str:
        return "" if self.note_from is None else self.detail[self.note_from :]


class EntryFilter(search.Filter):
    subject: str | None = Field(None, description="An alarm's id, a camera, a train or a user.")
    before: int | None = Field(None, ge=1, lt=2**62, description="The number of the last entry of the page before.")


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, actor: Actor, what: str, subject: str = "", facts: str = "", at: float | None = None, note: str = ""
    ) -> None:
        """`note` is a user's own words, which can be erased later."""
        detail = ": ".join(filter(None, [facts, note]))
        self._database.write(
            "INSERT INTO audit (at, actor, origin, what, subject, detail, note_from, words) "
            f"SELECT *, {search.ENTRY_WORDS} "
            "FROM (SELECT ?, ? AS actor, ? AS origin, ? AS what, ? AS subject, ? AS detail, ?)",
            *(at or time.time(), *actor, what, subject, detail, len(detail) - len(note) if note else None),
        )

    def get(self, number: int) -> Entry:
        if not (found := self._select("number = ?", number)):
            raise RefusedError(Text("There is no such entry."), HTTPStatus.NOT_FOUND)
        return found[0]

    def of_alarm(self, alarm_id: str) -> list[Entry]:
        """For all users: without their addresses, and with each one's fetches told once."""
        shown = labels.ALARM_ENTRIES.keys() - {"spectrogram seen", "evidence checksum"}
        return self._history(alarm_id, shown)

    def of_camera(self, camera: str) -> list[Entry]:
        return self._history(camera, labels.CAMERA_ENTRIES)

    def of_train(self, train: str) -> list[Entry]:
        return self._history(train, labels.TRAIN_ENTRIES)

    def latest(self, subject: str, *actions: str) -> Entry | None:
        condition = f"subject = ? AND +what {_IS_IN} ORDER BY number DESC LIMIT 1"
        return next(iter(self._select(condition, subject, json.dumps(actions))), None)

    def all_about(self, subjects: Iterable[str]) -> list[Entry]:
        """Oldest first."""
        return self._select(f"subject {_IS_IN} ORDER BY number", json.dumps(list(subjects)))

    def find(self, wanted: EntryFilter, limit: int = PAGE) -> list[Entry]:
        """Newest first."""
        where = self.done_by(wanted)
        where.add_period(wanted, "at")
        where.add_search(wanted, labels.ENTRIES | labels.KINDS | labels.VERDICTS, "subject")
        if wanted.subject:
            where.add("subject = ? OR actor = ? COLLATE NOCASE", wanted.subject, wanted.subject)
        if wanted.before:
            where.add("number < ?", wanted.before)
        self._add_about(where, wanted)
        return self._select(f"{where} ORDER BY number DESC LIMIT {limit}", *where.values)

    def done_by(self, wanted: search.Filter) -> search.Conditions:
        """The entries of that user and that action."""
        where = search.Conditions()
        if wanted.user:
            spellings = self._database.read(
                "SELECT ?1 UNION SELECT name FROM users WHERE searchable(name) = searchable(?1)", wanted.user
            )
            where.add(f"actor COLLATE NOCASE IN ({', '.join('?' * len(spellings))})", *(row[0] for row in spellings))
        if wanted.action:
            where.add("what = ?", wanted.action)
        return where

    def erase_notes(self, numbers: Iterable[int], by: Actor) -> int:
        """Returns how many had one."""
        chosen = json.dumps(list(numbers))
        with self._database.transaction(is_news=True):
            count = self._database.write(
                "UPDATE audit SET detail = substr(detail, 1, max(note_from - 2, 0)), note_from = NULL, "
                f"erased_by = ?, erased_at = ? WHERE number {_IS_IN} AND note_from IS NOT NULL",
                *(by.name, time.time(), chosen),
            )
            self._database.write(f"UPDATE audit SET words = {search.ENTRY_WORDS} WHERE number {_IS_IN}", chosen)
        return count

    def _add_about(self, where: search.Conditions, wanted: EntryFilter) -> None:
        """A place takes the entries of its alarms, cameras and train. A kind or a verdict takes only the first."""
        alarms, cameras = search.Conditions(), search.Conditions()
        alarms.add_equal(wanted, "camera", "train", "coach", "kind", "verdict", "muted")
        if not alarms:
            return
        of_alarms = self._database.is_among("subject", "alarms", "id", alarms)
        if wanted.kind or wanted.verdict or wanted.muted is not None:
            where.add(of_alarms, *alarms.values)
            return
        cameras.add_equal(wanted, "camera", "train", "coach")
        of_cameras = f"subject IN (SELECT camera FROM (SELECT id AS camera, * FROM cameras) WHERE {cameras})"
        actions = _with_refusals(labels.CAMERA_ENTRIES)
        train = wanted.train if not (wanted.camera or wanted.coach) else None
        where.add(
            f"{of_alarms} OR ({of_cameras} AND +what {_IS_IN}) OR (subject = ? AND +what {_IS_IN})",
            *(*alarms.values, *cameras.values, actions, train, _with_refusals(labels.TRAIN_ENTRIES)),
        )

    def _history(self, subject: str, actions: Iterable[str]) -> list[Entry]:
        """Only those actions, because a user may have the name of a camera."""
        latest = (
            f"SELECT max(number) FROM audit WHERE subject = ? AND +what {_IS_IN} "
            "GROUP BY iif(what = 'clip fetched', actor, number)"
        )
        found = self._select(f"number IN ({latest}) ORDER BY 1 DESC LIMIT {PAGE}", subject, _with_refusals(actions))
        return [entry.model_copy(update={"origin": ""}) for entry in found]

    def _select(self, condition: str, *values: object) -> list[Entry]:
        return [Entry(**row) for row in self._database.read(f"SELECT * FROM audit WHERE {condition}", *values)]


def _with_refusals(actions: Iterable[str]) -> str:
    return json.dumps([name for action in actions for name in (action, f"{action} refused")])
