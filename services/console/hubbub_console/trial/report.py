"""The whole report for one period."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from pydantic import BaseModel, ConfigDict

from hubbub_console.store.alarms import Alarm, Alarms
from hubbub_console.store.database import Database
from hubbub_console.trial.comparison import Comparison, compare
from hubbub_console.trial.counts import Row, count
from hubbub_console.trial.curves import PEAK, Point, Scores, curve, read_scores
from hubbub_console.trial.proposal import Budget, Change, Proposal, propose
from hubbub_console.trial.records import PEAKS_KEPT_DAYS, Scope, Selection, TrialRecords
from hubbub_core.contracts.kinds import Kind
from hubbub_core.settings.schema import Settings

_SLOW_S = 0.2
_REUSED_FOR_TIMES = 50  # an open page asks every few seconds, so a slow report is reused for this many times its cost


class Wanted(Scope, Budget):
    pass


class Report(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    since: datetime
    until: datetime
    rows: list[Row]
    curves: list[Point]
    """These, the proposal and the comparisons cover the last 90 days at most."""
    thresholds: dict[Kind, float]
    """Those that were in use for the longest."""
    proposal: Proposal | None
    settings: str
    """The proposal as YAML."""
    lost: list[Alarm]
    """The alarms that were judged real, and that the proposal would not have raised."""
    comparisons: list[Comparison]


class Reports:
    def __init__(self, database: Database, records: TrialRecords, alarms: Alarms) -> None:
        self._database, self._records, self._alarms = database, records, alarms
        self._slow: dict[str, tuple[float, Report]] = {}

    def get(self, wanted: Wanted, settings: Settings) -> Report:
        started_s, key = time.monotonic(), wanted.model_dump_json()
        self._slow = slow = {name: it for name, it in self._slow.items() if it[0] > started_s}
        if key in slow:
            return slow[key][1]
        cpu_before_s, report = time.thread_time(), self._make(wanted, settings)
        if (cost_s := time.thread_time() - cpu_before_s) > _SLOW_S:
            self._slow = self._slow | {key: (time.monotonic() + _REUSED_FOR_TIMES * cost_s, report)}
        return report

    def _make(self, wanted: Wanted, settings: Settings) -> Report:
        since, until = self._records.period(wanted)
        whole = Selection(wanted, since.timestamp(), until.timestamp())
        recent = Selection(wanted, max(since.timestamp(), time.time() - 86_400 * PEAKS_KEPT_DAYS), until.timestamp())
        scores = read_scores(self._database, recent)
        joined = {kind: Scores.joined(cameras.values()) for kind, cameras in scores.items()}
        [[hours]] = self._database.read(f"SELECT {recent.hours} FROM listened WHERE {recent.listened}", *recent.values)
        apart = _set_apart(scores, settings, is_whole_fleet=not (wanted.train or wanted.camera))
        proposal = propose(scores, hours, wanted, apart) if scores else None
        changes = proposal.changes if proposal else []
        return Report(
            since=since,
            until=until,
            rows=count(self._database, whole),
            curves=[point for kind, it in joined.items() for point in curve(kind, it)],
            thresholds={kind: it.threshold for kind, it in joined.items()},
            proposal=proposal,
            settings=_as_yaml(changes),
            lost=self._lost(recent, changes, apart),
            comparisons=compare(self._database, recent),
        )

    def _lost(self, chosen: Selection, changes: list[Change], apart: set[tuple[Kind, str]]) -> list[Alarm]:
        by_place = {(it.kind, it.camera): it for it in changes}
        query = f"SELECT id, kind, camera, {PEAK} FROM alarms WHERE verdict = 'real' AND {chosen.alarms}"
        lost = []
        for alarm, kind, camera, peak in self._database.read(query, *chosen.values) if changes else ():
            change = by_place.get((kind, camera)) or ((kind, camera) not in apart and by_place.get((kind, None)))
            if change and change.threshold < change.proposed > peak:
                lost.append(alarm)
        return sorted(self._alarms.by_id(lost).values(), key=lambda it: it.raised, reverse=True)


def _set_apart(
    scores: Mapping[Kind, Mapping[str, Scores]], settings: Settings, *, is_whole_fleet: bool
) -> set[tuple[Kind, str]]:
    """A report on one train must propose nothing for the others."""
    own = {(kind, it.id) for it in settings.cameras for kind in (Kind if it.sensitivity else it.thresholds)}
    return own if is_whole_fleet else {(kind, camera) for kind, cameras in scores.items() for camera in cameras}


def _as_yaml(changes: list[Change]) -> str:
    pairs: defaultdict[str | None, list[str]] = defaultdict(list)
    for it in changes:
        pairs[it.camera].append(f"{it.kind}: {it.proposed}")
    lines = [f"thresholds: {{{', '.join(fleet)}}}"] if (fleet := pairs.pop(None, None)) else []
    lines += ["cameras:"] if pairs else []
    for camera, own in pairs.items():
        lines += [f"  - id: {json.dumps(camera, ensure_ascii=False)}", f"    thresholds: {{{', '.join(own)}}}"]
    return "\n".join(lines)
