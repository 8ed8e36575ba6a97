"""Incidents, as the pages and the API show them."""

import json
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from http import HTTPStatus

from pydantic import BaseModel, ConfigDict, computed_field

from hubbub_console.incidents import grouping
from hubbub_console.incidents.calls import Call, Calls, Whom
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store.alarms import OPEN, Alarm, Alarms, Status
from hubbub_console.store.database import Database
from hubbub_core.contracts.actions import Verdict
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.notices import Position

MOST_INCIDENTS = 60
_NEWEST_ALWAYS_SHOWN = 15
_FEW_OPEN = 5_000
_MOST_SEVERE_FIRST = "ORDER BY urgency DESC, level_dbfs DESC, raised_at"


class Incident(BaseModel):
    """One event, however many microphones heard it. Its place is where it was loudest."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    alarms: list[Alarm]
    """The most severe first. Under /live, only the open ones."""
    calls: list[Call]

    @cached_property
    def main(self) -> Alarm:
        """The most severe alarm of the coach where it was loudest."""
        coach = grouping.loudest(self.alarms).coach
        return next(alarm for alarm in self.alarms if alarm.coach == coach)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def train(self) -> str | None:
        return self.main.train

    @computed_field  # type: ignore[prop-decorator]
    @property
    def coach(self) -> str | None:
        return self.main.coach

    @computed_field  # type: ignore[prop-decorator]
    @property
    def position(self) -> Position | None:
        """Where the train was at the first of its alarms that has a position."""
        return next((it.position for it in sorted(self.alarms, key=lambda it: it.raised) if it.position), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_new(self) -> bool:
        return any(alarm.status == "new" for alarm in self.alarms)

    @property
    def status(self) -> Status:
        return "new" if self.is_new else "acknowledged" if self.open_alarms else "resolved"

    @property
    def open_alarms(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.status != "resolved"]

    @property
    def verdict(self) -> Verdict | None:
        if self.open_alarms:
            return None
        return Verdict.REAL if any(alarm.verdict is Verdict.REAL for alarm in self.alarms) else Verdict.FALSE

    @property
    def kinds(self) -> list[Kind]:
        return list(dict.fromkeys(alarm.kind for alarm in self.alarms))

    @property
    def coaches(self) -> list[str]:
        return sorted({alarm.coach for alarm in self.alarms if alarm.coach}, key=lambda it: (len(it), it))

    @property
    def raised(self) -> datetime:
        return min(alarm.raised for alarm in self.alarms)

    @property
    def end(self) -> datetime | None:
        """None while it is still heard."""
        ends = [alarm.end for alarm in self.alarms if alarm.end]
        return max(ends) if len(ends) == len(self.alarms) else None

    @property
    def still_heard(self) -> Alarm | None:
        """The best alarm to listen to now."""
        going_on = [alarm for alarm in self.alarms if not alarm.end]
        return grouping.loudest(going_on) if going_on else None

    @property
    def is_escalated(self) -> bool:
        return any(alarm.escalated and alarm.status == "new" for alarm in self.alarms)

    def last_calls(self, whom: Whom) -> list[Call]:
        """One for each receiver."""
        calls = [call for call in self.calls if call.whom == whom]
        return [call for call in calls if call.id == calls[-1].id]

    def rank(self) -> tuple[object, ...]:
        first, latest = self.alarms[0], max(alarm.raised for alarm in self.alarms)
        return self.is_new, not first.test, first.urgency, self.is_escalated, latest


class Live(BaseModel):
    incidents: list[Incident]
    open_alarms: int
    new_alarms: int


class Incidents:
    def __init__(self, database: Database, alarms: Alarms, calls: Calls) -> None:
        self._database, self._alarms, self._calls = database, alarms, calls

    def get(self, incident_id: str) -> Incident:
        """An incident's id is that of one of its alarms. Any other of them finds it too, as after a merge."""
        members = f"incident = coalesce((SELECT incident FROM alarms WHERE id = ?1), ?1) {_MOST_SEVERE_FIRST}"
        if not (alarms := self._alarms.select(members, incident_id)):
            raise RefusedError(Text("There is no such incident."), HTTPStatus.NOT_FOUND)
        found = alarms[0].incident
        return Incident(id=found, alarms=alarms, calls=self._calls.of_incidents([found])[found])

    def live(self) -> Live:
        """The most urgent incidents. A heap of old ones never hides one that has just come."""
        open_alarms, new_alarms = self._alarms.counts()
        # With few open alarms, looking back for the newest would read the whole table. The + makes SQLite sort them.
        newest = f"{'+' * (open_alarms < _FEW_OPEN)}number DESC LIMIT {_NEWEST_ALWAYS_SHOWN}"
        urgent = f"status DESC, test, urgency DESC, raised_at DESC LIMIT {8 * MOST_INCIDENTS}"
        candidates = [
            row[0]
            for order in (newest, urgent)
            for row in self._database.read(f"SELECT incident FROM alarms WHERE {OPEN} ORDER BY {order}")
        ]
        chosen, members = list(dict.fromkeys(candidates))[:MOST_INCIDENTS], defaultdict(list)
        condition = f"incident IN (SELECT value FROM json_each(?)) AND {OPEN} {_MOST_SEVERE_FIRST}"
        for alarm in self._alarms.select(condition, json.dumps(chosen)):
            members[alarm.incident].append(alarm)
        calls = self._calls.of_incidents(chosen)
        incidents = [Incident(id=name, alarms=alarms, calls=calls[name]) for name, alarms in members.items()]
        return Live(
            incidents=sorted(incidents, key=Incident.rank, reverse=True), open_alarms=open_alarms, new_alarms=new_alarms
        )

    def new_counts(self) -> tuple[int, int]:
        """Of the incidents that wait for an operator, and of their new alarms."""
        new = "alarms INDEXED BY alarms_new WHERE status = 'new' AND NOT shadow AND NOT muted"
        [[incident_count, alarm_count]] = self._database.read(f"SELECT count(DISTINCT incident), count(*) FROM {new}")
        return incident_count, alarm_count
