"""Alarms, as the pages and the API show them."""

import json
import time
from collections.abc import Iterable
from datetime import datetime
from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from hubbub_console.language import labels
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store import search
from hubbub_console.store.audit import Audit
from hubbub_console.store.database import Database
from hubbub_core.contracts.actions import Verdict
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind, Severity
from hubbub_core.contracts.notices import Curve, Position

PAGE = 50
OPEN = "status != 'resolved' AND NOT shadow AND NOT muted"  # as in the index
_HAS_HELD_COPY = "EXISTS (SELECT 1 FROM clips WHERE alarm = id AND has_held_copy)"
_SEARCHED_LABELS = labels.KINDS | labels.SEVERITIES | labels.STATUSES | labels.VERDICTS | labels.TAGS

Status = Literal["new", "acknowledged", "resolved"]


class Alarm(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    incident: str
    camera: str
    train: str | None
    coach: str | None
    kind: Kind
    severity: Severity
    score: float
    peak_score: float | None
    level_dbfs: float | None
    start: datetime = Field(validation_alias="start_at")
    raised: datetime = Field(validation_alias="raised_at")
    end: datetime | None = Field(validation_alias="end_at")
    late: bool
    shadow: bool
    muted: bool
    test: bool
    model_version: str
    threshold: float | None
    """That its score had to reach."""
    matched: str | None
    """The listed phrase, or the category of abuse."""
    status: Status
    owner: str | None
    """Who acknowledged or resolved it."""
    verdict: Verdict | None
    note: str
    revision: int
    escalated: bool
    held: bool = Field(validation_alias="is_held")
    """Its clip has a copy that does not expire."""
    hold_asked: bool = Field(validation_alias="held")
    """True from the moment of a `hold`, even while the copy is still to be made."""
    received: datetime = Field(validation_alias="received_at")
    position: Position | None = None
    """Its train's newest fix when it was raised."""

    @field_validator("position", mode="before")
    @classmethod
    def _from_json(cls, position: object) -> object:
        return json.loads(position) if isinstance(position, str) else position

    @property
    def urgency(self) -> int:
        return list(Severity).index(self.severity)

    @property
    def pages(self) -> bool:
        return not (self.shadow or self.muted)


class AlarmFilter(search.Filter):
    status: Status | None = None
    shadow: bool | None = None
    held: bool | None = None
    test: bool | None = Field(None, description="By default, test alarms are left out when a verdict is asked for.")
    after: str | None = Field(None, description="The id of the last alarm of the page before.")


class Alarms:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database, self._audit = database, audit

    def get(self, alarm_id: str) -> Alarm:
        if not (found := self.select("id = ?", alarm_id)):
            raise RefusedError(Text("There is no such alarm."), HTTPStatus.NOT_FOUND)
        return found[0]

    def by_id(self, ids: Iterable[str]) -> dict[str, Alarm]:
        return {it.id: it for it in self.select("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))}

    def update(self, alarm_id: str, **columns: object) -> None:
        """It also keeps what a search looks through up to date."""
        with self._database.transaction(is_news=True):
            if assignments := ", ".join(f"{column} = ?" for column in columns):
                self._database.write(f"UPDATE alarms SET {assignments} WHERE id = ?", *columns.values(), alarm_id)
            self._database.write(f"UPDATE alarms SET words = {search.ALARM_WORDS} WHERE id = ?", alarm_id)

    def curves(self, alarm_id: str) -> list[Curve]:
        row = self._database.first("SELECT curves FROM curves WHERE alarm = ?", alarm_id)
        return [Curve(**curve) for curve in json.loads(row[0])] if row else []

    def find(self, wanted: AlarmFilter, limit: int = PAGE) -> list[Alarm]:
        """Newest first."""
        where = search.Conditions()
        where.add_equal(wanted, "camera", "train", "coach", "kind", "status", "verdict", "muted", "shadow", "test")
        if wanted.verdict and wanted.test is None:
            where.add("NOT test")
        where.add_period(wanted, "raised_at")
        where.add_search(wanted, _SEARCHED_LABELS, "id")
        if wanted.held is not None:
            where.add(f"id {'IN' if wanted.held else 'NOT IN'} (SELECT alarm FROM clips WHERE has_held_copy)")
        if entries := self._audit.done_by(wanted):
            where.add(self._database.is_among("id", "audit", "subject", entries), *entries.values)
        if wanted.after:
            where.add("(raised_at, number) < (SELECT raised_at, number FROM alarms WHERE id = ?)", wanted.after)
        return self.select(f"{where} ORDER BY raised_at DESC, number DESC LIMIT {limit}", *where.values)

    def counts(self) -> tuple[int, int]:
        """Of the open alarms, and of the new ones among them."""
        [row] = self._database.read(f"SELECT count(*), total(status = 'new') FROM alarms WHERE {OPEN}")
        return row[0], int(row[1])

    def unanswered(self, after_s: float, within_s: float) -> list[str]:
        waiting = "status = 'new' AND NOT (escalated OR shadow OR muted OR test) AND received_at BETWEEN ? AND ?"
        due_at = time.time() - after_s
        return [
            row[0] for row in self._database.read(f"SELECT id FROM alarms WHERE {waiting}", due_at - within_s, due_at)
        ]

    def test_alarm(self, camera: str, asked: datetime) -> Alarm | None:
        """The test alarm that answers that request."""
        since = "camera = ? AND test AND received_at >= ? AND raised_at > ? - 60 LIMIT 1"
        return next(iter(self.select(since, camera, asked.timestamp() - 1, asked.timestamp())), None)

    def heard_between(self, camera: str, start_at: float, end_at: float) -> list[Alarm]:
        overlap = "camera = ?1 AND NOT test AND raised_at BETWEEN ?2 - 86400 AND ?3 + 60 AND start_at < ?3"
        return self.select(f"{overlap} AND coalesce(end_at, ?3) > ?2 ORDER BY raised_at", camera, start_at, end_at)

    def count_of_sounds_since(self, since_at: float) -> int:
        """Without the tests, and the alarms that words or talk raise."""
        of_sounds = "NOT test AND kind NOT IN (SELECT value FROM json_each(?2))"
        query = f"SELECT count(*) FROM alarms WHERE raised_at >= ?1 AND {of_sounds}"
        return int(self._database.read(query, since_at, json.dumps(list(SPEECH_KINDS)))[0][0])

    def judged_since(self, since_at: float) -> list[Alarm]:
        """And those that are held, however old."""
        return self.select(
            "verdict IS NOT NULL AND NOT test AND (held OR received_at > ?) ORDER BY raised_at", since_at
        )

    def select(self, condition: str, *values: object) -> list[Alarm]:
        query = f"SELECT *, held AND {_HAS_HELD_COPY} AS is_held FROM alarms WHERE {condition}"
        return [Alarm(**row) for row in self._database.read(query, *values)]
