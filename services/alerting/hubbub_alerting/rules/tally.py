"""What the trial report needs of one stream: how long it was analysed, its near misses, and the candidate's alarms."""

import zlib
from dataclasses import dataclass, field, replace

from hubbub_alerting.rules.alarms import Rules, evidence_at
from hubbub_alerting.rules.state import RuleState
from hubbub_core.audio.samples import to_samples
from hubbub_core.contracts.events import AlarmRaised, Scored
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.notices import NEAR_MISS_FROM

_TELL_EVERY_SAMPLES = to_samples(60)
_NEGLIGIBLE_SCORE = 0.1  # most blocks score less for every kind, and need no further look


@dataclass(slots=True)
class Peak:
    kind: Kind
    score: float
    sample: int
    over_sample: int = 0  # of a near miss that is still heard: when it ends, unless it is heard again


@dataclass(slots=True)
class Listened:
    """Unbroken audio that was judged in one way."""

    camera: str
    start_sample: int
    end_sample: int
    model_version: str
    thresholds: dict[Kind, float]
    candidate_version: str | None
    near_misses: list[Peak] = field(default_factory=list)
    candidate_alarms: list[Peak] = field(default_factory=list)


@dataclass(slots=True)
class Tally:
    """Plain data. Each method returns what is ready to be told."""

    untold: Listened | None = None
    heard_until_sample: int = 0
    near_misses: list[Peak] = field(default_factory=list)  # those that are still heard
    candidate: RuleState = field(default_factory=RuleState)

    def hear(self, block: Scored, rules: Rules, state: RuleState, candidate_rules: Rules) -> list[Listened]:
        """After the rules have had the block. A block that it has had before changes nothing."""
        if block.end_sample <= self.heard_until_sample:
            return []
        self.heard_until_sample = block.end_sample
        candidate_version = block.candidate.version if block.candidate else None
        way = (block.model_version or rules.model_version, rules.thresholds, candidate_version)
        it, told = self.untold, []
        if (
            not it
            or it.end_sample != block.start_sample
            or way != (it.model_version, it.thresholds, it.candidate_version)
        ):
            told = self.close()
            it = self.untold = Listened(block.camera, block.start_sample, block.end_sample, *way)
        it.end_sample = block.end_sample
        if block.scores and state.recent and max(state.recent[-1].scores.values(), default=0) > _NEGLIGIBLE_SCORE:
            self._follow_near_misses(block, rules, state)
        if self.near_misses:
            self._end_near_misses(it, block.end_sample)
        if block.candidate:
            events = candidate_rules.apply(self.candidate, replace(block, scores=block.candidate.scores))
            it.candidate_alarms += [
                Peak(e.kind, e.score, e.raised_sample) for e in events if isinstance(e, AlarmRaised)
            ]
        elif self.candidate.applied_until_sample:
            self.candidate = RuleState()
        # Each camera has its own moment in the minute, so that a fleet does not tell all at once.
        if (
            block.end_sample + zlib.crc32(block.camera.encode())
        ) % _TELL_EVERY_SAMPLES < block.end_sample - block.start_sample:
            told, self.untold = (
                [*told, it],
                replace(it, start_sample=it.end_sample, near_misses=[], candidate_alarms=[]),
            )
        return told

    def close(self) -> list[Listened]:
        """The audio has stopped."""
        if not (it := self.untold):
            return []
        self.untold = None
        self._end_near_misses(it, max((peak.over_sample for peak in self.near_misses), default=0))
        return [it] if it.end_sample > it.start_sample or it.near_misses else []

    def _follow_near_misses(self, block: Scored, rules: Rules, state: RuleState) -> None:
        """A near miss begins and ends as an alarm would. Kinds that are part of each other make one."""
        for kind, trigger in rules.triggers.items():
            related = (kind, *kind.facts.part_of)
            if any(it in state.alarms for it in related):
                self.near_misses = [it for it in self.near_misses if it.kind != kind]
            elif (evidence := evidence_at(state.recent, trigger.rule, block.index)) >= trigger.rule.release_below:
                if not (peak := next((it for it in self.near_misses if it.kind in related), None)):
                    self.near_misses.append(peak := Peak(kind, 0, 0))
                if evidence > peak.score:
                    peak.kind, peak.score, peak.sample = kind, evidence, block.end_sample
                peak.over_sample = block.end_sample + to_samples(trigger.rule.hold_s)

    def _end_near_misses(self, listened: Listened, now_sample: int) -> None:
        over = [it for it in self.near_misses if it.over_sample <= now_sample]
        self.near_misses = [it for it in self.near_misses if it.over_sample > now_sample]
        listened.near_misses += [it for it in over if it.score >= NEAR_MISS_FROM]
