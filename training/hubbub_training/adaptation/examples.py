"""Turns labelled clips into examples: the embeddings of each judged alarm. Embeddings never leave memory."""

import hashlib
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hubbub_alerting.rules.alarms import Rules
from hubbub_core.audio.samples import Floats, Pcm, to_seconds
from hubbub_core.contracts.events import AlarmEnded, AudioStopped, Scored
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile, Trigger
from hubbub_ser.backend import Backend
from hubbub_ser.blocks.episode_verifier import EpisodeVerifier
from hubbub_ser.blocks.features import span_waveform
from hubbub_ser.blocks.screener import Screened, Screener
from hubbub_ser.scorer import named_scores
from hubbub_training.adaptation.detectors import Example
from hubbub_training.adaptation.variations import gated_blocks, varied_spans
from hubbub_training.evaluation.metrics import GRACE_S, LabelledIncident, Trial

_SUSPECT_AT = 0.5
_MISTAKEN_AT = 0.3  # a class that scores this much during a false alarm is one that the sound is taken for
_MOST_HEARD_SPANS = {True: 2, False: 4}  # of a real and of a false alarm
_VARIATIONS = {True: 2, False: 6}
_UNLIKE_OCTAVES = (0.3, -0.35, 0.5, -0.55)  # so far off, it is another door or another voice


@dataclass(frozen=True, slots=True, eq=False)
class LabelledClip:
    name: str
    group: str
    read: Callable[[], Pcm]
    incidents: Sequence[LabelledIncident] = ()
    harmless: Sequence[tuple[float, float]] = ()  # the seconds that are labelled so. The end may be infinite
    occasions: Sequence[
        tuple[float, str]
    ] = ()  # where they are known: the second at which each alarm ends, and its own


@dataclass(frozen=True, slots=True, eq=False)
class ScreenedClip:
    """The screener hears a clip once. Any profile with the same models can then judge it."""

    clip: LabelledClip
    duration_s: float
    blocks: list[Screened]

    @classmethod
    def of(cls, clip: LabelledClip, profile: Profile, backend: Backend) -> Self:
        assert profile.screener
        samples, screener = clip.read(), Screener(backend, profile.screener, profile.window_blocks)
        blocks = [replace(it, spectrum=None) for it in gated_blocks(profile, samples)]  # which would triple the memory
        return cls(clip, to_seconds(len(samples)), screener.screen(blocks))

    def trial(self, profile: Profile, backend: Backend) -> Trial:
        assert isinstance(profile.verifier, EpisodeVerifierConfig)
        rows = EpisodeVerifier(backend, profile.verifier, profile).verify(self.blocks) if self.blocks else []
        scores = zip(self.blocks, named_scores(profile.classes, np.array(rows)), strict=True)
        scored = [Scored("", it.block.start_sample, it.block.end_sample, it.block.level_db, row) for it, row in scores]
        return Trial(self.duration_s, self.clip.incidents, scored)


@dataclass(slots=True, eq=False)
class JudgedAlarm(Example):
    source: ScreenedClip
    suspect: list[Screened] = field(default_factory=list)  # the blocks that could have raised it

    @property
    def place(self) -> str:
        return f"{self.source.clip.name} at {to_seconds(self.suspect[0].block.end_sample):g} s"


def ended_alarms(blocks: Sequence[Scored], triggers: Mapping[Kind, Trigger]) -> list[AlarmEnded]:
    stop = [AudioStopped("", it.end_sample) for it in blocks[-1:]]
    return [it for it in Rules(triggers, "").apply_all([*blocks, *stop]) if isinstance(it, AlarmEnded)]


def distinct(alarms: Sequence[JudgedAlarm]) -> list[JudgedAlarm]:
    """Clips that overlap hold the same samples. Those count once, and as real if any of the clips says so."""
    seen, kept = set[bytes](), set[JudgedAlarm]()
    for alarm in sorted(alarms, key=lambda it: (not it.is_real, -len(it.suspect))):
        blocks = {hashlib.sha256(np.asarray(it.block.samples).tobytes()).digest() for it in alarm.suspect}
        if seen.isdisjoint(blocks):
            kept.add(alarm)
        seen |= blocks
    return [it for it in alarms if it in kept]


class Embedder:
    """For a profile with no adaptation. Any thread may call it."""

    def __init__(self, profile: Profile, backend: Backend) -> None:
        assert isinstance(profile.verifier, EpisodeVerifierConfig)
        self._profile, self._config, self._backend = profile, profile.verifier, backend

    def judged_alarms(self, source: ScreenedClip) -> list[JudgedAlarm]:
        """One for each incident and each false alarm. All the audio outside the incidents counts as harmless."""
        profile, clip = self._profile, source.clip
        scored = source.trial(profile, self._backend).blocks
        # A clip lacks the half minute before it, so its alarm may now score a little less than it did live.
        lax = {kind: Trigger(it, min(_SUSPECT_AT, *it.raise_at.values())) for kind, it in profile.rules.items()}
        alarms = ended_alarms(scored, lax)

        def during(start_s: float, end_s: float) -> list[AlarmEnded]:
            return [
                it for it in alarms if to_seconds(it.end_sample) > start_s and to_seconds(it.alarm.start_sample) < end_s
            ]

        def strongest(found: list[AlarmEnded]) -> list[AlarmEnded]:
            return sorted(found, key=lambda it: -it.peak_score)[:1]

        real = {it for incident in clip.incidents for it in strongest(during(incident.start_s, incident.end_s))}
        spared = {it for incident in clip.incidents for it in during(incident.start_s, incident.end_s + GRACE_S)}
        false = {it for span in clip.harmless for it in strongest([it for it in during(*span) if it not in spared])}
        false |= {
            it for it in alarms if it.peak_score >= profile.rules[it.alarm.kind].raise_at[Sensitivity.NORMAL]
        } - spared
        judged: list[JudgedAlarm] = []
        for alarm in sorted(real | false, key=lambda it: (it.alarm.raised_sample, it.alarm.kind)):
            # One sound may raise two kinds at once, and is still one example.
            if not judged or judged[-1].is_real or judged[-1].suspect[-1].block.end_sample < alarm.alarm.raised_sample:
                judged.append(self._judged(source, scored, alarm, is_real=alarm in real))
        return judged

    def cost_in_spans(self, alarm: JudgedAlarm) -> int:
        """Of `vary`, at most."""
        more = 0 if alarm.is_real else len(alarm.heard) + len(_UNLIKE_OCTAVES) + 1
        return _VARIATIONS[alarm.is_real] * self._spans_of_a_variation(alarm) + more

    def vary(self, alarm: JudgedAlarm) -> None:
        """Adds what the alarm would have sounded like elsewhere, and sounds that it must be told from."""
        rng, samples = np.random.default_rng(zlib.crc32(alarm.heard[0].tobytes())), alarm.source.clip.read()
        indices = [it.block.index for it in alarm.suspect[: self._config.episode_blocks]]

        def spans(count: int, octaves: float) -> list[Floats]:
            return varied_spans(
                self._profile, samples, rng.choice(indices, count, replace=False).tolist(), octaves, rng
            )

        count = self._spans_of_a_variation(alarm)
        varied = [it for _ in range(_VARIATIONS[alarm.is_real]) for it in spans(count, rng.uniform(-0.04, 0.04))]
        if not alarm.is_real:
            between = alarm.suspect[self._config.every_blocks // 2 :: self._config.every_blocks]
            varied += [self._span(it) for it in between[: len(alarm.heard)]]
            around = [
                it
                for it in alarm.source.blocks
                if not indices[0] - 8 < it.block.index < alarm.suspect[-1].block.index + 8
            ]
            unlike = [it for octaves in _UNLIKE_OCTAVES for it in spans(1, octaves)]
            alarm.unlike = self._embed(unlike + [self._span(it) for it in around[len(around) // 2 :][:1]], alarm.unlike)
        alarm.varied = self._embed(varied, alarm.varied)

    def _judged(
        self, source: ScreenedClip, scored: Sequence[Scored], ended: AlarmEnded, *, is_real: bool
    ) -> JudgedAlarm:
        profile, first_sample = self._profile, ended.alarm.raised_sample
        rule = profile.rules[ended.alarm.kind]
        pairs = [
            it for it in zip(source.blocks, scored, strict=True) if first_sample <= it[1].end_sample <= ended.end_sample
        ]
        suspect = [it for it, final in pairs if rule.strength(final.scores) >= min(_SUSPECT_AT, ended.alarm.score)]
        classes = {
            name
            for it, final in pairs
            for name in self._config.asked_about
            if max(final.scores[name], it.probabilities[profile.classes.index(name)]) >= _MISTAKEN_AT
        }
        # These are the spans that the verifier has asked about, as a rule, so their embeddings are at hand.
        asked = suspect[:: self._config.every_blocks]
        asked = asked[:: -(-len(asked) // _MOST_HEARD_SPANS[False])][: _MOST_HEARD_SPANS[is_real]]
        heard = self._embed([self._span(it) for it in asked])
        end_s = to_seconds(ended.end_sample)
        occasions = source.clip.occasions or [(end_s, f"{id(source)} {end_s}")]
        occasion = min(occasions, key=lambda it: abs(it[0] - end_s))[1]
        facts = (is_real, occasion, frozenset(classes | {rule.score}), heard, heard[:0], heard[:0])
        return JudgedAlarm(*facts, source, suspect)

    def _spans_of_a_variation(self, alarm: JudgedAlarm) -> int:
        return 1 if alarm.is_real else min(1 + len(alarm.suspect) // self._config.every_blocks, 3, len(alarm.suspect))

    def _span(self, it: Screened) -> Floats:
        return span_waveform(it.block, it.earlier, self._config.span_blocks)

    def _embed(self, spans: Sequence[Floats], *earlier: Floats) -> Floats:
        """In half precision, as the verifier keeps them."""
        rows = (self._backend.infer(self._config.trunk, it[None].astype(np.float32)) for it in spans)
        return np.concatenate([*earlier, *rows], dtype=np.float16)
