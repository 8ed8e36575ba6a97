"""Chooses each rule's thresholds on scenes of sources that the models were not trained on."""

import bisect

import numpy as np
from scipy.special import expit

from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import AudioChunk, AudioStopped
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile, Rule, Trigger
from hubbub_ser.backend import Backend
from hubbub_ser.stage import SerStage
from hubbub_training.data.labels import CLASS_OF_KIND, KIND_OF_CLASS
from hubbub_training.evaluation.metrics import LabelledIncident, Trial, for_rules, measure
from hubbub_training.simulation.scenes import Scene
from hubbub_vad.stage import VadStage

# Few validation sounds resemble some kinds, and their silence must not be taken as leave to alarm on a hunch.
_LOWEST_THRESHOLD = {Sensitivity.LOW: 0.96, Sensitivity.NORMAL: 0.9, Sensitivity.HIGH: 0.7}
_THRESHOLDS = np.round(expit(np.linspace(0, 9, 256)), 4)  # from 0.5 to 0.9999, evenly in log-odds
_RELEASE_BELOW = 0.3
# A sound that is torn between two kinds of incident is an incident either way.
_SHARED_WITH = {
    Kind.AGGRESSION: "fear",
    Kind.DISTRESS: "anger",
    Kind.SCREAM: "fear",
    Kind.BANG: "glass",
    Kind.GLASS: "bang",
}
# For each kind: the hold in seconds, and its allowance of false alarms an hour at low, normal and high.
_SHAPES = {
    Kind.AGGRESSION: (4.0, (0.1, 0.3, 1.6)),
    Kind.DISTRESS: (4.0, (0.05, 0.15, 0.8)),
    Kind.SCREAM: (3.0, (0.05, 0.15, 0.5)),
    Kind.BANG: (3.0, (0.05, 0.1, 0.7)),
    Kind.GLASS: (3.0, (0, 0.1, 0.4)),
}


def score_scene(scene: Scene, profile: Profile, backend: Backend) -> Trial:
    audio = AudioChunk("scene", 0, scene.samples)
    blocks = VadStage.of(profile).process([audio, AudioStopped("scene", audio.end_sample)])
    incidents = [
        LabelledIncident(KIND_OF_CLASS[sound.class_name], to_seconds(sound.start_sample), to_seconds(sound.end_sample))
        for sound in scene.sounds
        if sound.class_name in KIND_OF_CLASS
    ]
    scored = for_rules(SerStage(profile, backend).process(blocks), KIND_OF_CLASS)
    # The rules are tried on these many times over, and a block that is left out counts as zero.
    telling = [it for it in scored if sum(it.scores.values()) >= _RELEASE_BELOW / 2]
    return Trial(to_seconds(audio.end_sample), incidents, telling)


def calibrated(profile: Profile, trials: list[Trial], kinds: list[Kind]) -> Profile:
    """With a rule for each kind, and a verifier that asks no more once even the strictest rule is met."""
    rules, verifier = {kind: _rule(trials, kind) for kind in kinds}, profile.verifier
    if isinstance(verifier, EpisodeVerifierConfig):
        strictest = {rule.score: rule.raise_at[Sensitivity.LOW] for rule in rules.values()}
        suspicions = tuple(
            it.model_copy(update={"sure_at": max(strictest.get(name, 0) for name in it.classes) or None})
            for it in verifier.suspicions
        )
        verifier = verifier.model_copy(update={"suspicions": suspicions})
    return profile.model_copy(update={"rules": rules, "verifier": verifier})


def _rule(trials: list[Trial], kind: Kind) -> Rule:
    hold_s, allowances = _SHAPES[kind]
    rule = Rule(
        score=CLASS_OF_KIND[kind],
        shared_with=_SHARED_WITH.get(kind),
        blocks=1,  # the models have already weighed the blocks before it
        raise_at=_LOWEST_THRESHOLD,
        release_below=_RELEASE_BELOW,
        hold_s=hold_s,
    )
    raise_at = {
        level: _lowest_threshold(trials, kind, rule, _LOWEST_THRESHOLD[level], allowed)
        for level, allowed in zip(Sensitivity, allowances, strict=True)
    }
    return rule.model_copy(update={"raise_at": raise_at})


def _lowest_threshold(trials: list[Trial], kind: Kind, rule: Rule, lowest: float, per_hour: float) -> float:
    candidates = [threshold for threshold in _THRESHOLDS.tolist() if threshold >= lowest]

    def is_quiet(threshold: float) -> bool:
        return measure(trials, {kind: Trigger(rule, threshold)}).false_alarms_per_hour <= per_hour

    return float(candidates[bisect.bisect_left(candidates, True, hi=len(candidates) - 1, key=is_quiet)])
