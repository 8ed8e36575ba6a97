"""Hours, alarms and verdicts for each camera, train and kind."""

import math
from collections import Counter, defaultdict
from functools import cache
from itertools import product

from pydantic import BaseModel, ConfigDict

from hubbub_console.store.database import Database
from hubbub_console.trial.records import Selection, thresholds_in
from hubbub_core.contracts.kinds import Kind

_Z = 1.96  # of a 95 % interval

_Key = tuple[str, str | None, str | None, Kind | None]


class Row(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    of: str
    """`fleet`, `train` or `camera`."""
    train: str | None
    camera: str | None
    kind: Kind | None
    """None for all kinds together."""
    hours: float
    """That the microphones were analysed, added up."""
    alarms: int
    real: int
    false: int
    unjudged: int
    false_per_hour: float | None
    false_per_hour_low: float | None
    false_per_hour_high: float | None
    """A 95 % interval. Its high end takes the unjudged alarms as false."""


def count(database: Database, chosen: Selection) -> list[Row]:
    """The fleet first, then the trains, then the cameras. Each has a row for all kinds, and then one for each kind."""
    hours: defaultdict[_Key, float] = defaultdict(float, {("fleet", None, None, None): 0})
    verdicts: defaultdict[_Key, Counter[str | None]] = defaultdict(Counter)
    kinds_in = cache(thresholds_in)
    query = f"SELECT train, camera, thresholds, {chosen.hours} FROM listened WHERE {chosen.listened} GROUP BY 1, 2, 3"
    for train, camera, thresholds, listened_h in database.read(query, *chosen.values):
        for key in _keys(train, camera, *kinds_in(thresholds)):
            hours[key] += listened_h
    query = f"SELECT train, camera, kind, verdict, count(*) FROM alarms WHERE {chosen.alarms} GROUP BY 1, 2, 3, 4"
    for train, camera, kind, verdict, alarms in database.read(query, *chosen.values):
        for key in _keys(train, camera, Kind(kind)):
            verdicts[key][verdict] += alarms
    order = {it: number for number, it in enumerate((None, "fleet", "train", "camera", *Kind))}
    keys = sorted(hours.keys() | verdicts.keys(), key=lambda it: (order[it[0]], it[1] or "", it[2] or "", order[it[3]]))
    return [_row(key, hours[key], verdicts[key]) for key in keys]


def least_mean(count: int) -> float:
    """The low end of the 95 % interval for the mean of a Poisson count, by Byar's approximation."""
    return count and count * (1 - 1 / (9 * count) - _Z / (3 * math.sqrt(count))) ** 3


def greatest_mean(count: int) -> float:
    """The high end of that interval."""
    return (count + 1) * (1 - 1 / (9 * (count + 1)) + _Z / (3 * math.sqrt(count + 1))) ** 3


def _keys(train: str | None, camera: str, *kinds: Kind) -> list[_Key]:
    places = [("fleet", None, None), ("train", train, None), ("camera", train, camera)]
    return [(*place, kind) for place, kind in product(places, (None, *kinds))]


def _row(key: _Key, hours: float, verdicts: Counter[str | None]) -> Row:
    def per_hour(alarms: float) -> float | None:
        return float(f"{alarms / hours:.4g}") if hours else None

    false, unjudged = verdicts["false"], verdicts[None]
    return Row(
        of=key[0],
        train=key[1],
        camera=key[2],
        kind=key[3],
        hours=round(hours, 4),
        alarms=verdicts.total(),
        real=verdicts["real"],
        false=false,
        unjudged=unjudged,
        false_per_hour=per_hour(false),
        false_per_hour_low=per_hour(least_mean(false)),
        false_per_hour_high=per_hour(greatest_mean(false + unjudged)),
    )
