"""Scores alarms against what really happened."""

import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from hubbub_alerting.rules.alarms import Rules
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import AlarmRaised, Scored
from hubbub_core.contracts.kinds import Kind
from hubbub_core.models.profile import Trigger

# An alarm this soon after an incident still brings help.
GRACE_S = 5.0


@dataclass(frozen=True, slots=True)
class LabelledIncident:
    kind: Kind
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Trial:
    """One recording, scored once so that many rules can be tried on it."""

    duration_s: float
    incidents: Sequence[LabelledIncident]
    blocks: Sequence[Scored]


@dataclass(frozen=True, slots=True)
class Result:
    hours: float
    incidents: int
    recall: float | None
    recall_by_kind: dict[Kind, float]
    false_alarms: int
    false_alarms_per_hour: float
    repeats: int
    right_kind: float | None
    median_delay_s: float | None

    @property
    def caught(self) -> int:
        return round((self.recall or 0) * self.incidents)


def for_rules(events: Iterable[object], scores: Collection[str]) -> list[Scored]:
    """Only the blocks and scores that rules read, so that days of audio fit in memory."""
    return [
        Scored(e.camera, e.start_sample, e.end_sample, e.level_db, {name: e.scores[name] for name in scores})
        for e in events
        if isinstance(e, Scored) and e.scores
    ]


def measure(trials: Sequence[Trial], triggers: Mapping[Kind, Trigger]) -> Result:
    """The first alarm of any kind catches an incident. More in it are repeats, and the rest are false."""
    outcomes: list[tuple[LabelledIncident, AlarmRaised | None]] = []
    false_alarms = repeats = 0
    for trial in trials:
        first: dict[LabelledIncident, AlarmRaised] = {}
        for alarm in (event for event in Rules(triggers, "").apply_all(trial.blocks) if isinstance(event, AlarmRaised)):
            raised_s = to_seconds(alarm.raised_sample)
            during = [it for it in trial.incidents if it.start_s <= raised_s <= it.end_s + GRACE_S]
            if not during:
                false_alarms += 1
            elif uncaught := [it for it in during if it not in first]:
                first[max(uncaught, key=lambda it: (it.kind == alarm.kind, it.start_s))] = alarm
            else:
                repeats += 1
        outcomes += [(incident, first.get(incident)) for incident in trial.incidents]

    caught = [(incident, alarm) for incident, alarm in outcomes if alarm]
    delays_s = [to_seconds(alarm.raised_sample) - incident.start_s for incident, alarm in caught]
    hits = {kind: [bool(alarm) for incident, alarm in outcomes if incident.kind == kind] for kind in Kind}
    hours = sum(trial.duration_s for trial in trials) / 3600
    return Result(
        hours=hours,
        incidents=len(outcomes),
        recall=len(caught) / len(outcomes) if outcomes else None,
        recall_by_kind={kind: statistics.fmean(found) for kind, found in hits.items() if found},
        false_alarms=false_alarms,
        false_alarms_per_hour=false_alarms / hours,
        repeats=repeats,
        right_kind=statistics.fmean(it.kind == alarm.kind for it, alarm in caught) if caught else None,
        median_delay_s=statistics.median(delays_s) if caught else None,
    )
