"""How many alarms each threshold would have raised."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Self

from pydantic import BaseModel, ConfigDict

from hubbub_console.store.database import Database
from hubbub_console.trial.records import THRESHOLDS, Selection, thresholds_in
from hubbub_core.contracts.kinds import Kind

PEAK = "coalesce(peak_score, score)"  # an alarm is raised at any threshold up to this


class Point(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    kind: Kind
    threshold: float
    alarms: int
    real: int
    false: int
    unjudged: int
    """With the near misses that it would have raised, which nobody has heard."""
    alarms_per_hour: float


@dataclass(slots=True)
class Scores:
    """Of one kind, at one camera or at several. The peaks are in rising order."""

    threshold: float  # the one in use
    hours: float = 0
    peaks: dict[str | None, list[float]] = field(default_factory=lambda: defaultdict(list))  # by verdict
    near_misses: Counter[int] = field(default_factory=Counter)  # by the highest of THRESHOLDS that they reach

    @classmethod
    def joined(cls, parts: Iterable[Scores]) -> Self:
        """It has the threshold that was in use for the longest."""
        whole, hours_at = cls(0), defaultdict[float, float](float)
        for part in parts:
            hours_at[part.threshold] += part.hours
            whole.near_misses.update(part.near_misses)
            for verdict, peaks in part.peaks.items():
                whole.peaks[verdict] += peaks
        whole.threshold, whole.hours = max(hours_at, key=hours_at.__getitem__), sum(hours_at.values())
        for peaks in whole.peaks.values():
            peaks.sort()
        return whole

    def raised(self, threshold: float, verdict: str | None) -> int:
        peaks = self.peaks[verdict]
        # An alarm's score is rounded, and so may seem to be just under the threshold that raised it.
        alarms = len(peaks) - bisect_left(peaks, threshold - 0.0005 * (threshold == self.threshold))
        return alarms + (
            0 if verdict else sum(it for step, it in self.near_misses.items() if THRESHOLDS[step] >= threshold)
        )

    def not_real(self, threshold: float) -> int:
        return self.raised(threshold, "false") + self.raised(threshold, None)


def read_scores(database: Database, chosen: Selection) -> dict[Kind, dict[str, Scores]]:
    """By kind and camera."""
    scores: dict[Kind, dict[str, Scores]] = {kind: {} for kind in Kind}
    latest_last = "GROUP BY 1, 2 ORDER BY max(end_at)"
    query = f"SELECT camera, thresholds, {chosen.hours} FROM listened WHERE {chosen.listened} {latest_last}"
    parsed = cache(thresholds_in)
    for camera, thresholds, hours in database.read(query, *chosen.values):
        for kind, threshold in parsed(thresholds).items():
            if threshold is not None:
                it = scores[kind].setdefault(camera, Scores(threshold))
                it.threshold, it.hours = threshold, it.hours + hours
    query = f"SELECT kind, camera, verdict, {PEAK} FROM alarms WHERE {chosen.alarms} ORDER BY 4"
    for kind, camera, verdict, peak in database.read(query, *chosen.values):
        if camera in scores[kind]:
            scores[kind][camera].peaks[verdict].append(peak)
    near = f"is_candidate = 0 AND {chosen.peaks} AND step >= 0"
    query = f"SELECT kind, camera, step, count(*) FROM peaks WHERE {near} GROUP BY 1, 2, 3"
    for kind, camera, step, near_misses in database.read(query, *chosen.values):
        if camera in scores[kind]:
            scores[kind][camera].near_misses[step] = near_misses
    return {kind: it for kind, it in scores.items() if any(each.hours for each in it.values())}


def curve(kind: Kind, scores: Scores) -> list[Point]:
    points = []
    for threshold in sorted({*THRESHOLDS, scores.threshold}):
        counts = {
            name: scores.raised(threshold, it)
            for name, it in (("real", "real"), ("false", "false"), ("unjudged", None))
        }
        alarms = sum(counts.values())
        per_hour = float(f"{alarms / scores.hours:.4g}") if scores.hours else 0
        points.append(Point(kind=kind, threshold=threshold, alarms=alarms, alarms_per_hour=per_hour, **counts))
    return points
