"""The alerting stage: scores in, alarms out.

An alarm can outlast any rewind, so a driver saves and restores a camera's `Watch` instead.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from hubbub_core.audio import BLOCK_SAMPLES, to_samples
from hubbub_core.events import AlarmEnded, AlarmEvent, AlarmRaised, AudioStopped, Scored, ScoreEvent, TimedOut
from hubbub_core.profile import Rule, Trigger
from hubbub_core.vocabulary import Kind, Tag

# While one of these is open, the kind is taken as the same incident, heard differently. Nothing hides a
# scream or a bang: in the middle of a quarrel they are news.
_SAME_INCIDENT_AS = {
    Kind.BANG: (),
    Kind.SCREAM: (),
    Kind.GLASS: (Kind.BANG,),
    Kind.AGGRESSION: (Kind.DISTRESS, Kind.SCREAM),
    Kind.DISTRESS: (Kind.AGGRESSION, Kind.SCREAM),
    Kind.DISRUPTIVE: (Kind.AGGRESSION, Kind.DISTRESS, Kind.SCREAM),
}
_MEMORY_SAMPLES = to_samples(10)


@dataclass(slots=True)
class Incident:
    alarm: AlarmRaised
    last_heard_sample: int
    peak_score: float
    hold_samples: int
    end_was_sent: bool = False


@dataclass(slots=True)
class Watch:
    """All that the stage knows of one camera. Plain data."""

    applied_until_sample: int = 0
    recent: list[Scored] = field(default_factory=list)
    incidents: dict[Kind, Incident] = field(default_factory=dict)


def no_tags(_: Scored) -> frozenset[Tag]:
    return frozenset()


class AlertingStage:
    def __init__(
        self,
        triggers: Mapping[str, Mapping[Kind, Trigger]],
        model_version: str,
        watches: MutableMapping[str, Watch] | None = None,
        tags_at: Callable[[Scored], frozenset[Tag]] = no_tags,
    ) -> None:
        """`triggers` holds, for each camera, the kinds that may alarm there. `tags_at` marks a new alarm."""
        self._tags_at = tags_at
        self._triggers = triggers
        self._model_version = model_version
        self.watches = {} if watches is None else watches

    def process(self, events: Iterable[ScoreEvent | TimedOut]) -> list[AlarmEvent]:
        out: list[AlarmEvent] = []
        for event in events:
            watch = self.watches.get(event.camera) or Watch()
            if isinstance(event, TimedOut):
                # The incidents stay: if their audio turns up late, it must not raise them again.
                out += _announce_ends(watch.incidents.values())
            elif isinstance(event, AudioStopped):
                if event.end_sample >= watch.applied_until_sample:
                    out += _announce_ends(watch.incidents.values())
                    watch.incidents.clear()
                    watch.recent.clear()
            elif isinstance(event, Scored) and event.end_sample > watch.applied_until_sample:
                out += self._apply(watch, event)
            self.watches[event.camera] = watch
        return out

    def _apply(self, watch: Watch, block: Scored) -> list[AlarmEvent]:
        watch.applied_until_sample = block.end_sample
        events: list[AlarmEvent] = [*_expire(watch, block.start_sample)]  # what ran out during a gap
        if block.scores:
            oldest = block.start_sample - _MEMORY_SAMPLES
            triggers = self._triggers[block.camera]
            needed = replace(block, scores={it.rule.score: block.scores[it.rule.score] for it in triggers.values()})
            watch.recent = [*(earlier for earlier in watch.recent if earlier.start_sample > oldest), needed]
            for kind in _SAME_INCIDENT_AS:
                if kind in triggers and (alarm := self._weigh(watch, block, kind, triggers[kind])):
                    events.append(alarm)
        return events + _expire(watch, block.end_sample)

    def _weigh(self, watch: Watch, block: Scored, kind: Kind, trigger: Trigger) -> AlarmRaised | None:
        rule = trigger.rule
        evidence = evidence_at(watch.recent, rule, block.index)
        if evidence < min(rule.release_below, trigger.raise_at):
            return None
        if incident := watch.incidents.get(kind):
            incident.last_heard_sample = block.end_sample
            incident.peak_score = max(incident.peak_score, evidence)
            return None
        if evidence < trigger.raise_at:
            return None
        for other in _SAME_INCIDENT_AS[kind]:
            if incident := watch.incidents.get(other):
                incident.last_heard_sample = block.end_sample
                return None
        name = hashlib.sha256(f"{block.camera}\n{kind}\n{block.end_sample}".encode()).hexdigest()[:20]
        start = _first_sign(watch.recent, rule)
        tags, lead_up = self._tags_at(block), tuple(watch.recent)
        alarm = AlarmRaised(
            name, block.camera, kind, evidence, start, block.end_sample, self._model_version, tags, lead_up
        )
        watch.incidents[kind] = Incident(alarm, block.end_sample, evidence, to_samples(rule.hold_s))
        return alarm


def evidence_at(recent: Sequence[Scored], rule: Rule, index: int) -> float:
    """At that block. One that was dropped or never heard counts as zero, and a long window in each of its blocks."""
    after_sample = (index + 1 - rule.blocks) * BLOCK_SAMPLES
    counted = [it for it in recent if it.index <= index and it.end_sample > after_sample][-rule.blocks :]
    return sum(it.scores.get(rule.score, 0) for it in counted) / rule.blocks


def _first_sign(recent: list[Scored], rule: Rule) -> int:
    """Where the run of high scores that led to the alarm began. It may skip one block, as for a breath."""
    start = recent[-1].start_sample
    for scored in reversed(recent):
        if start - scored.end_sample > BLOCK_SAMPLES:
            break
        if scored.scores.get(rule.score, 0) >= rule.release_below:
            start = scored.start_sample
    return start


def _expire(watch: Watch, now_sample: int) -> list[AlarmEnded]:
    if not watch.incidents:
        return []
    over = [kind for kind, it in watch.incidents.items() if now_sample - it.last_heard_sample >= it.hold_samples]
    return _announce_ends([watch.incidents.pop(kind) for kind in over])


def _announce_ends(incidents: Iterable[Incident]) -> list[AlarmEnded]:
    ends = []
    for incident in incidents:
        if not incident.end_was_sent:
            incident.end_was_sent = True
            ends.append(AlarmEnded(incident.alarm, incident.last_heard_sample, incident.peak_score))
    return ends
