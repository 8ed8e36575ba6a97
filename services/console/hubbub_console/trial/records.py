"""What the microphones have listened to, and the scores that raised no alarm."""

import json
import math
import time
from bisect import bisect_right
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from hubbub_console.store import search
from hubbub_console.store.database import Database
from hubbub_core.contracts import notices
from hubbub_core.contracts.kinds import Kind

PEAKS_KEPT_DAYS = 90
_DAY_S = 86_400
_JOINS_WITHIN_S = 0.002  # events give times to the millisecond
# The thresholds that the report tries, evenly spaced in log-odds. Events give scores to three decimals, so a threshold
# halfway between two such scores tells exactly which alarms it would have raised.
THRESHOLDS = sorted({round(min(round(1 / (1 + math.exp(-step / 4)), 3), 0.999) + 0.0005, 4) for step in range(32)})


class Scope(BaseModel):
    """The part of the trial that a report is about."""

    since: search.Moment | None = Field(None, description="By default, 30 days before `until`. With no zone, in UTC.")
    until: search.Moment | None = Field(None, description="By default, now.")
    train: str | None = None
    camera: str | None = None


class TrialRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, listened: notices.ListenedData) -> None:
        """Stretches that touch become one row. So audio counts once, however often and in whatever order it is told."""
        write, start_at, end_at = self._database.write, listened.start.timestamp(), listened.end.timestamp()
        thresholds = json.dumps(listened.thresholds, sort_keys=True)
        way = (listened.camera, listened.train, listened.model_version, thresholds, listened.candidate_version)
        touching = (
            "FROM listened WHERE camera = ? AND train IS ? AND model_version = ? AND thresholds = ? "
            "AND candidate_version IS ? AND end_at >= ? AND start_at <= ?"
        )
        values = (*way, start_at - _JOINS_WITHIN_S, end_at + _JOINS_WITHIN_S)
        with self._database.transaction():
            for first_at, last_at in self._database.read(f"SELECT start_at, end_at {touching}", *values):
                start_at, end_at = min(start_at, first_at), max(end_at, last_at)
            write(f"DELETE {touching}", *values)
            if listened.thresholds:
                write("INSERT INTO listened VALUES (?, ?, ?, ?, ?, ?, ?)", *way, start_at, end_at)
            for is_candidate, peaks in enumerate((listened.near_misses, listened.candidate_alarms)):
                for it in peaks:
                    place = (is_candidate, it.time.timestamp(), listened.camera, it.kind, listened.train)
                    write(
                        "REPLACE INTO peaks VALUES (?, ?, ?, ?, ?, ?, ?)",
                        *place,
                        it.score,
                        bisect_right(THRESHOLDS, it.score) - 1,
                    )
            self._delete_old()

    def period(self, scope: Scope) -> tuple[datetime, datetime]:
        """It begins no earlier than the records. Older alarms have no hours to be divided by."""
        until_at = scope.until.timestamp() if scope.until else time.time()
        since_at = scope.since.timestamp() if scope.since else until_at - 30 * _DAY_S
        since_at, until_at = (min(max(it, 0), 2**35) for it in (since_at, until_at))
        return datetime.fromtimestamp(min(max(since_at, self.first_at() or 0), until_at), UTC), datetime.fromtimestamp(
            until_at, UTC
        )

    def first_at(self) -> float | None:
        first_at: float | None = self._database.read("SELECT min(start_at) FROM listened")[0][0]
        return first_at

    def seconds_listened(self, since_at: float, until_at: float) -> float:
        query = "SELECT total(min(end_at, ?2) - max(start_at, ?1)) FROM listened WHERE end_at > ?1 AND start_at < ?2"
        return float(self._database.read(query, since_at, until_at)[0][0])

    def _delete_old(self) -> None:
        [[days]] = self._database.read("SELECT alarms_days FROM retention")
        before_at = time.time() - _DAY_S * min(days or PEAKS_KEPT_DAYS, PEAKS_KEPT_DAYS)
        self._database.write("DELETE FROM peaks WHERE is_candidate IN (0, 1) AND at < ?", before_at)
        if days:
            self._database.write("DELETE FROM listened WHERE end_at < ?", before_at := time.time() - _DAY_S * days)
            self._database.write("UPDATE listened SET start_at = ?1 WHERE start_at < ?1 - 3600", before_at)


class Selection:
    """The conditions that pick a scope's rows from each table. They all take `values`."""

    def __init__(self, scope: Scope, since_at: float, until_at: float) -> None:
        self.values = (since_at, until_at, scope.train or None, scope.camera or None)
        place = f"{'train = ?3' if scope.train else '?3 IS NULL'} AND {'camera = ?4' if scope.camera else '?4 IS NULL'}"
        self.listened = f"end_at > ?1 AND start_at < ?2 AND {place}"
        self.hours = "total(min(end_at, ?2) - max(start_at, ?1)) / 3600"
        self.alarms = f"raised_at >= ?1 AND raised_at < ?2 AND NOT test AND {place}"
        self.peaks = f"at >= ?1 AND at < ?2 AND {place}"


def thresholds_in(row_json: str) -> dict[Kind, float | None]:
    return {Kind(kind): it for kind, it in json.loads(row_json).items()}
