"""Tells receivers when an incident opens, changes and closes."""

import time
import uuid

from hubbub_console.incidents.incidents import Incident, Incidents
from hubbub_console.store.cameras import Cameras
from hubbub_console.store.database import Database
from hubbub_console.store.outbox import PIPELINE, Outbox
from hubbub_core.contracts import notices
from hubbub_core.contracts.actions import CONSOLE_SOURCE
from hubbub_core.positions.tracker import PositionTracker

GATHER_S = 1.0  # the other microphones report within this, so that the first event names the right coach
_AT_ONCE = 100
_NO_CHANGE = {"position"}  # a train that moves on does not change its incident
_CLOSED = ("resolved", "merged")


class IncidentEvents:
    def __init__(
        self, database: Database, incidents: Incidents, cameras: Cameras, positions: PositionTracker, outbox: Outbox
    ) -> None:
        self._database, self._incidents, self._cameras, self._outbox = database, incidents, cameras, outbox
        self._positions = positions

    def newest_position(self, incident: Incident) -> notices.Position | None:
        """The console's own fix, or that of the alarm if it has no newer one, as after a restart."""
        return self._positions.position_of(incident.train, incident.position)

    def mark_changed(self, incident_id: str, merged_into: str | None = None) -> None:
        """Call it in the transaction that makes the change."""
        self._database.write(
            "INSERT INTO incidents VALUES (?, NULL, ?, ?) ON CONFLICT DO UPDATE "
            "SET due_at = min(coalesce(due_at, excluded.due_at), excluded.due_at), merged_into = excluded.merged_into",
            *(incident_id, time.time() + GATHER_S, merged_into),
        )

    def publish_due(self) -> None:
        # A time far ahead means that the clock has been set back.
        due = f"SELECT id FROM incidents WHERE due_at <= ?1 OR due_at > ?1 + 60 ORDER BY due_at LIMIT {_AT_ONCE}"
        while rows := self._database.read(due, time.time()):
            with self._database.transaction():
                for row in rows:
                    self._publish_change(row["id"])

    def _publish_change(self, incident_id: str) -> None:
        query = "UPDATE incidents SET due_at = NULL WHERE id = ? RETURNING published, merged_into"
        if not (rows := self._database.read(query, incident_id)):
            return  # retention has deleted it since it was found due
        [[published, merged_into]] = rows
        before = notices.IncidentData.model_validate_json(published) if published else None
        if merged_into:
            if before:
                position = self._positions.position_of(before.train, before.position)
                merged = {"status": "merged", "merged_into": merged_into, "position": position}
                self._publish(before, before.model_copy(update=merged))
            return
        if not self._database.first("SELECT 1 FROM alarms WHERE incident = ?", incident_id):
            return  # its retention period has ended
        incident = self._incidents.get(incident_id)
        if not incident.main.pages or not (before or self._is_recent(incident)):
            return
        place = self._cameras.labels_and_page(incident.main.camera, incident.id)
        data = _data_of(incident, before).model_copy(update=place | {"position": self.newest_position(incident)})
        if not before and data.status in _CLOSED:  # a receiver never sees an incident close that it has not seen open
            before = self._publish(None, data.model_copy(update={"status": "new", "verdict": None}))
        if not before or data.model_dump_json(exclude=_NO_CHANGE) != before.model_dump_json(exclude=_NO_CHANGE):
            self._publish(before, data)

    def _is_recent(self, incident: Incident) -> bool:
        """A new database reads a week of alarms from Kafka, and must not page anybody for them."""
        [[since_at]] = self._database.read("SELECT at FROM marks WHERE name = 'incidents published since'")
        return any(alarm.received.timestamp() >= since_at for alarm in incident.alarms)

    def _publish(self, before: notices.IncidentData | None, data: notices.IncidentData) -> notices.IncidentData:
        data = data.model_copy(update={"revision": before.revision + 1 if before else 1})
        was_open, is_open = bool(before and before.status not in _CLOSED), data.status not in _CLOSED
        notice_type: type[notices.IncidentNotice] = notices.IncidentChangedNotice
        if was_open != is_open:
            notice_type = notices.IncidentOpenedNotice if is_open else notices.IncidentClosedNotice
        name = str(uuid.uuid5(uuid.NAMESPACE_URL, data.model_dump_json(exclude=_NO_CHANGE)))
        notice = notice_type(id=name, source=CONSOLE_SOURCE, subject=data.id, time=notices.now(), data=data)
        self._outbox.add(notice, [PIPELINE, *self._outbox.receivers_of("incidents", vars(data))])
        self._database.write("UPDATE incidents SET published = ? WHERE id = ?", data.model_dump_json(), data.id)
        return data


def _data_of(incident: Incident, before: notices.IncidentData | None) -> notices.IncidentData:
    alarms, main = incident.alarms, incident.main
    waited_s = time.time() - incident.raised.timestamp() - GATHER_S
    return notices.IncidentData(
        id=incident.id,
        revision=before.revision if before else 0,
        status=incident.status,
        camera=main.camera,
        train=main.train,
        coach=main.coach,
        kind=alarms[0].kind,
        kinds=incident.kinds,
        severity=alarms[0].severity,
        start=min(alarm.start for alarm in alarms),
        raised=incident.raised,
        end=incident.end,
        alarms=[alarm.id for alarm in alarms],
        coaches=incident.coaches,
        late=before.late if before else waited_s > notices.LATE_AFTER_S and not main.test,
        test=main.test,
        escalated=any(alarm.escalated for alarm in alarms),
        verdict=incident.verdict and incident.verdict.value,
        position_when_raised=incident.position,
    )
