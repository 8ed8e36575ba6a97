"""The alarm rules: scores and words in, alarms out."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hubbub_alerting.rules.state import OpenAlarm, RuleState
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_samples
from hubbub_core.contracts.events import AlarmEvent, AlarmRaised, AudioStopped, Said, Scored, ScoreEvent
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.contracts.vocabulary import Tag
from hubbub_core.models.profile import Rule, Trigger
from hubbub_core.settings.speech_rules import SAID_RAISES_AT, SpeechRules

_SCORED_KINDS = sorted((it for it in Kind if it not in SPEECH_KINDS), key=lambda it: len(it.facts.part_of))
_NOT_PAGING = frozenset({Tag.MUTED, Tag.SHADOW})
_MEMORY_SAMPLES = to_samples(10)
_SAID_HOLD_S = 10  # cries with less between them are one alarm
_QUIET_CAR_HOLD_S = 30


@dataclass(frozen=True)
class Rules:
    """Of one camera."""

    triggers: Mapping[Kind, Trigger]
    model_version: str
    speech: SpeechRules = field(default_factory=SpeechRules)

    @cached_property
    def thresholds(self) -> dict[Kind, float]:
        return {kind: it.raise_at for kind, it in self.triggers.items()}

    def apply(self, state: RuleState, event: ScoreEvent | Said, tags: frozenset[Tag] = frozenset()) -> list[AlarmEvent]:
        """Changes the state. An event that it has had before changes nothing. `tags` are those of a new alarm."""
        if isinstance(event, Scored) and event.end_sample > state.applied_until_sample:
            return _Step(self, state, event, tags).take_scores(event)
        if isinstance(event, AudioStopped) and event.end_sample >= state.applied_until_sample:
            return [*state.stop()]
        return _Step(self, state, event, tags).take_words(event) if isinstance(event, Said) else []

    def apply_all(self, events: Iterable[ScoreEvent | Said]) -> list[AlarmEvent]:
        """To one whole recording."""
        state = RuleState()
        return [alarm for event in events for alarm in self.apply(state, event)]


@dataclass(slots=True)
class _Step:
    rules: Rules
    state: RuleState
    cause: Scored | Said
    tags: frozenset[Tag]

    def take_scores(self, block: Scored) -> list[AlarmEvent]:
        state, triggers = self.state, self.rules.triggers
        state.applied_until_sample, state.is_silent = block.end_sample, False
        events: list[AlarmEvent] = [*state.expire(block.start_sample)]  # what ran out during a gap
        if block.scores:
            kinds = [it for it in _SCORED_KINDS if it in triggers and triggers[it].rule.score in block.scores]
            scores = {triggers[it].rule.score: triggers[it].rule.strength(block.scores) for it in kinds}
            state.recent = [it for it in state.recent if it.start_sample > block.start_sample - _MEMORY_SAMPLES]
            state.recent.append(replace(block, scores=scores, model_version="", candidate=None))
            for kind in kinds:
                events += self._weigh(state.recent[-1], kind, triggers[kind])
            events += self._follow_talk(block)
        return [*events, *state.expire(block.end_sample)]

    def take_words(self, said: Said) -> list[AlarmEvent]:
        """Whether it alarms depends on earlier words alone, and so not on how far the scores have got."""
        state, speech, before = self.state, self.rules.speech, self.state.said_until_sample.get(said.kind, 0)
        if said.kind not in speech.kinds or said.score < SAID_RAISES_AT[speech.sensitivity]:
            return []
        state.said_until_sample[said.kind] = max(said.end_sample, before)
        alarm = state.alarms.get(said.kind)
        is_now_paging = alarm and said.end_sample > before and self._is_now_paging(alarm)
        if before and said.end_sample - before < to_samples(_SAID_HOLD_S) and not is_now_paging:
            if alarm:
                alarm.go_on(said.end_sample, said.score)
            return []
        events = self._raise(said.kind, said.score, said.start_sample, _SAID_HOLD_S)
        return [*events, *(state.time_out() if state.is_silent else state.expire(state.applied_until_sample))]

    def _weigh(self, block: Scored, kind: Kind, trigger: Trigger) -> list[AlarmEvent]:
        rule, alarms = trigger.rule, self.state.alarms
        evidence = evidence_at(self.state.recent, rule, block.index)
        if evidence < min(rule.release_below, trigger.raise_at):
            return []
        if alarm := alarms.get(kind):
            if not self._covers(alarm) and block.scores[rule.score] >= rule.release_below:
                return self._raise(kind, evidence, block.start_sample, rule.hold_s)
            alarm.go_on(block.end_sample, evidence)
            return []
        is_held_back = any(self._covers(it) for other, it in alarms.items() if other in kind.facts.part_of)
        if evidence < trigger.raise_at or is_held_back:
            return []
        return self._raise(kind, evidence, _first_sign(self.state.recent, rule), rule.hold_s)

    def _follow_talk(self, block: Scored) -> list[AlarmEvent]:
        speech, talk = self.rules.speech, self.state.talk
        if not (Kind.QUIET_CAR in speech.kinds and talk.hear(block)):
            return []
        if (alarm := self.state.alarms.get(Kind.QUIET_CAR)) and self._covers(alarm):
            alarm.go_on(block.end_sample, 0)
        elif alarm or talk.has_outlasted(speech.quiet_car_after_s):
            # No further back than the audio that is kept for clips.
            start = block.start_sample if alarm else max(talk.start_sample, block.end_sample - _MEMORY_SAMPLES)
            return self._raise(Kind.QUIET_CAR, talk.share_of_time, start, _QUIET_CAR_HOLD_S)
        return []

    def _covers(self, alarm: OpenAlarm) -> bool:
        """Whether those who must know of this sound know it from that alarm. If not, it needs an alarm of its own."""
        return not (alarm.end_was_sent or self._is_now_paging(alarm))

    def _is_now_paging(self, alarm: OpenAlarm) -> bool:
        return bool(alarm.alarm.tags & _NOT_PAGING) and not self.tags & _NOT_PAGING

    def _raise(self, kind: Kind, score: float, start_sample: int, hold_s: float) -> list[AlarmEvent]:
        """It ends the earlier alarm of that kind."""
        state, camera, now = self.state, self.cause.camera, self.cause.end_sample
        ends = earlier.end() if (earlier := state.alarms.get(kind)) else []
        name = hashlib.sha256(f"{camera}\n{kind}\n{now}".encode()).hexdigest()[:20]
        matched = self.cause.matched if isinstance(self.cause, Said) else None
        levels = (it.level_dbfs for it in state.recent if start_sample < it.end_sample <= now)
        level_dbfs = max((it for it in levels if it is not None), default=None)
        # While the profile is being switched, ser may be ahead or behind. The alarm names the model that scored it.
        version = (isinstance(self.cause, Scored) and self.cause.model_version) or self.rules.model_version
        threshold = SAID_RAISES_AT[self.rules.speech.sensitivity] if matched else self.rules.thresholds.get(kind)
        facts = (version, self.tags, (), matched, level_dbfs, threshold)
        alarm = AlarmRaised(name, camera, kind, score, start_sample, now, *facts)
        # Only the event carries the lead-up. In the state it would be saved again and again.
        state.alarms[kind] = OpenAlarm(alarm, now, score, to_samples(hold_s))
        return [*ends, alarm if kind in SPEECH_KINDS else replace(alarm, lead_up=tuple(state.recent))]


def evidence_at(recent: Sequence[Scored], rule: Rule, index: int) -> float:
    """At that block. One that was dropped or never heard counts as zero, and a long window in each of its blocks."""
    after_sample, end_sample = (index + 1 - rule.blocks) * BLOCK_SAMPLES, (index + 1) * BLOCK_SAMPLES
    total, counted = 0.0, 0
    for it in reversed(recent):
        if it.end_sample <= after_sample or counted == rule.blocks:
            break
        if it.start_sample < end_sample:
            total, counted = total + it.scores.get(rule.score, 0), counted + 1
    return total / rule.blocks


def _first_sign(recent: list[Scored], rule: Rule) -> int:
    """Where the run of high scores that led to the alarm began. It may skip one block, as for a breath."""
    start = recent[-1].start_sample
    for scored in reversed(recent):
        if start - scored.end_sample > BLOCK_SAMPLES:
            break
        if scored.scores.get(rule.score, 0) >= rule.release_below:
            start = scored.start_sample
    return start
