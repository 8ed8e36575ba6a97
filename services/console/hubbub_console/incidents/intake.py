"""Files each alarm in its incident. Each event may come twice, and an alarm's three in any order."""

import json

from hubbub_console.evidence.clips import Clips
from hubbub_console.incidents import grouping
from hubbub_console.incidents.events import IncidentEvents
from hubbub_console.store.alarms import Alarm, Alarms
from hubbub_console.store.database import Database
from hubbub_core.contracts import notices
from hubbub_core.contracts.kinds import Severity

_COPIED = {"id", "camera", "train", "coach", "kind", "severity", "score", "level_dbfs", "matched"}
_RAISED_BY = {"model_version", "threshold"}
_TAGS = {"late", "shadow", "muted", "test"}
_MOST_NEARBY = 200


class Intake:
    def __init__(self, database: Database, alarms: Alarms, clips: Clips, events: IncidentEvents) -> None:
        self._database, self._alarms, self._clips, self._events = database, alarms, clips, events

    def take(self, notice: notices.AlarmNotice | notices.ClipLostNotice, received_at: float) -> bool:
        """Whether the alarm is new."""
        data = notice.data
        with self._database.transaction(is_news=True):
            is_new = not self._database.first("SELECT 1 FROM alarms WHERE id = ?", data.id)
            if is_new:
                self._add(data, received_at)
            if isinstance(data, notices.RaisedData):
                curves = json.dumps([curve.model_dump() for curve in data.curves])
                self._database.write("INSERT OR IGNORE INTO curves VALUES (?, ?)", data.id, curves)
            elif isinstance(data, notices.EndedData):
                self._alarms.update(data.id, end_at=data.end.timestamp(), peak_score=data.peak_score)
            elif isinstance(data, notices.ClipData):
                self._clips.record_stored(data, notice.time.timestamp())
            elif isinstance(data, notices.ClipLostData):
                self._clips.record_lost(data.id, data.reason, received_at)
            alarm = self._alarms.get(data.id)
            self._events.mark_changed(self._join(alarm) if is_new else alarm.incident)
        return is_new

    def close_what_a_crash_left_open(self, cameras: list[str]) -> None:
        """For `hubbub run`, which holds its open alarms and their audio in memory."""
        ours = "camera IN (SELECT value FROM json_each(?))"
        with self._database.transaction():
            self._database.write(
                "INSERT OR IGNORE INTO clips (alarm, stored_at, lost_because) "
                f"SELECT id, received_at, 'none had been cut when Hubbub stopped' FROM alarms WHERE {ours}",
                json.dumps(cameras),
            )
            self._database.write(
                f"UPDATE alarms SET end_at = raised_at WHERE end_at IS NULL AND {ours}", json.dumps(cameras)
            )

    def _add(self, alarm: notices.AlarmData, received_at: float) -> None:
        row = alarm.model_dump(include=_COPIED | _RAISED_BY | _TAGS) | {
            "incident": alarm.id,
            "urgency": list(Severity).index(alarm.severity),
            "start_at": alarm.start.timestamp(),
            "raised_at": alarm.raised.timestamp(),
            "received_at": received_at,
            "position": alarm.position and alarm.position.model_dump_json(),
        }
        self._database.write(
            f"INSERT INTO alarms ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
        )
        self._alarms.update(alarm.id)

    def _join(self, alarm: Alarm) -> str:
        """Returns its incident. Of several that it shows to be one, the first to be known lives on."""
        column, place = ("train", alarm.train) if alarm.train else ("camera", alarm.camera)
        raised_at = alarm.raised.timestamp()
        nearby = self._alarms.select(
            f"{column} = ? AND raised_at BETWEEN ? AND ? AND id != ? ORDER BY abs(raised_at - ?) LIMIT {_MOST_NEARBY}",
            *(place, raised_at - grouping.LONGEST_ALARM_S, raised_at + grouping.LONGEST_ALARM_S, alarm.id, raised_at),
        )
        if not (joined := grouping.incidents_joined(alarm, nearby)):
            return alarm.id
        members = "incident IN (SELECT value FROM json_each(?))"
        [[kept]] = self._database.read(
            f"SELECT incident FROM alarms WHERE {members} ORDER BY number LIMIT 1", json.dumps(joined)
        )
        self._database.write(f"UPDATE alarms SET incident = ? WHERE {members}", kept, json.dumps([*joined, alarm.id]))
        for merged in set(joined) - {kept}:
            self._events.mark_changed(merged, merged_into=kept)
        return str(kept)
