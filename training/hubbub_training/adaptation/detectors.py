"""Finds the sounds that come back among false alarms, and fits a detector for each.

A detector is a ridge regression that gives 1 for its sound and 0 for all else. Its scores are therefore on one scale
for any embedding. Every decision rests on held-out scores: what an alarm scores when it is left out of the fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hubbub_core.audio.samples import Floats
from hubbub_core.models.adaptation import HarmlessSound, Scaling
from hubbub_training.adaptation.reference import Reference

LEAST_FALSE_ALARMS = 3  # with fewer, one wrong verdict could teach a sound, and a detector would stand for one clip
_RIDGE = 0.4
_REFERENCE_SPANS = 2_000  # the reference weighs as much as this many spans of real incidents
_RELATED_AT, _ALIKE_AT = 0.45, 0.6  # the least likeness of an alarm to its sound, and of a whole sound
_BELONGS_AT = 0.15  # the held-out score at which a false alarm is one of a sound's
_SAME_SOUND_AT = 0.12  # what two sounds must add to each other's scores to be one
_LOWEST_THRESHOLD = 0.25
_OF_USUAL_SCORE = 0.4  # a sound that is easy to recognise needs no low threshold
_OUTVOTED_AT = 0.75  # of a sound's usual score: a real alarm that scores this much is taken for a wrong verdict
_MOST_OUTVOTED = 0.5  # for each false verdict
_MARGIN = 0.05  # above the closest real alarm

Members = NDArray[np.intp]


@dataclass(slots=True, eq=False)
class Example:
    """One judged alarm. Each array holds embeddings of spans."""

    is_real: bool
    occasion: str  # the alarms that several microphones raise for one event share it
    classes: frozenset[str]  # what the model took it for
    heard: Floats  # as it was recorded
    varied: Floats  # the same sound at other microphones
    unlike: Floats  # other sounds: those around it, and itself at quite another pitch and speed


@dataclass(frozen=True)
class LearntSound[Judged: Example]:
    detector: HarmlessSound
    examples: list[Judged]
    outvoted: list[Judged]  # judged real, though they cannot be told from this sound


def learn_sounds[Judged: Example](examples: Sequence[Judged], reference: Reference) -> list[LearntSound[Judged]]:
    """The most frequent first."""
    if sum(not it.is_real for it in examples) < LEAST_FALSE_ALARMS:
        return []
    fit = _Regression(examples, reference)
    is_real = np.array([it.is_real for it in examples])
    groups = _group(fit.influence, _likeness(examples, reference.scaling), np.flatnonzero(~is_real))
    sounds = (_learn(fit, examples, members, is_real) for members in groups)
    return sorted(filter(None, sounds), key=lambda it: -len(it.examples))


class _Regression:
    """It is linear in its targets, so one inverse gives the detector and held-out scores of any set of examples."""

    def __init__(self, examples: Sequence[Example], reference: Reference) -> None:
        rows = [part for it in examples for part in (it.heard, it.varied, it.unlike)]
        incidents = reference.axes * np.float32(_REFERENCE_SPANS**0.5)
        self._directions = np.concatenate([reference.scaling.directions(np.concatenate(rows)), incidents])
        kernel = self._directions @ self._directions.T
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        inverse = np.linalg.inv(kernel)
        edges = list(accumulate(map(len, rows), initial=0))
        # (span, example): the dual weights, if that example alone had the target 1
        self._duals = np.stack([inverse[:, a:b].sum(axis=1) for a, b in zip(edges[:-1:3], edges[2::3], strict=True)], 1)
        # (example, other example): what the other one adds to the held-out score of the example's recorded spans
        self.influence = np.stack(
            [
                -np.linalg.solve(inverse[first:end, first:end], self._duals[first:end])[: len(it.heard)].mean(axis=0)
                for it, (first, end) in zip(examples, pairwise(edges[::3]), strict=True)
            ]
        )
        np.fill_diagonal(self.influence, 0)

    def detector(self, members: Members, threshold: float, classes: set[str]) -> HarmlessSound:
        weights = self._duals[:, members].sum(axis=1) @ self._directions
        step = float(np.abs(weights).max()) / 127
        return HarmlessSound(
            classes=tuple(sorted(classes)),
            false_alarms=len(members),
            weights=np.rint(weights / step).astype(np.int8).tobytes(),
            threshold=round(threshold / step, 3),
        )


def _likeness(examples: Sequence[Example], scaling: Scaling) -> Floats:
    """(example, example): how alike they sound, where 1 is as alike as one alarm at two microphones."""
    heard = [scaling.directions(it.heard) for it in examples]
    pairs = ((scaling.directions(it.varied), own) for it, own in zip(examples, heard, strict=True) if len(it.varied))
    if not (of_one_alarm := [(varied @ own.T).max(axis=1).mean() for varied, own in pairs]):
        return np.ones((len(examples), len(examples)), np.float32)
    spans, sizes = np.concatenate(heard), np.array([len(it) for it in heard])
    firsts = np.cumsum(sizes) - sizes
    nearest = np.add.reduceat(np.maximum.reduceat(spans @ spans.T, firsts, axis=1), firsts) / sizes[:, None]
    return np.asarray((nearest + nearest.T) / (2 * max(np.median(of_one_alarm), 1e-6)))


def _group(influence: Floats, likeness: Floats, false: Members) -> list[Members]:
    """Each false alarm joins the group that predicts it best, and groups that predict each other are merged."""
    # Unrelated false alarms of one kind predict each other too. Their detector would silence the whole kind.
    among = np.where(likeness >= _RELATED_AT, influence, np.minimum(influence, 0))[np.ix_(false, false)]
    groups = np.arange(len(false))
    for _ in range(len(false)):
        for _ in range(3):
            for alarm, row in enumerate(among):
                if (support := np.bincount(groups, row)).max() > 0:
                    groups[alarm] = support.argmax()
        names = np.unique(groups)
        is_in = (groups == names[:, None]).astype(np.float32)
        added = is_in @ among @ is_in.T / is_in.sum(axis=1, keepdims=True)
        mutual = np.triu(np.minimum(added, added.T), 1)
        if mutual.max() < _SAME_SOUND_AT:
            break
        kept, merged = np.unravel_index(mutual.argmax(), mutual.shape)
        groups[groups == names[merged]] = names[kept]
    sounds = []
    for members in (false[groups == name] for name in np.unique(groups)):
        while len(core := _core(influence, likeness, members)):
            sounds.append(core)
            members = np.setdiff1d(members, core)
    return _with_strays(influence, likeness, sounds, false)


def _with_strays(influence: Floats, likeness: Floats, sounds: list[Members], false: Members) -> list[Members]:
    """An alarm of a sound that was left out of its group would count against that sound."""
    strays = np.setdiff1d(false, [it for members in sounds for it in members])
    for number, members in sorted(enumerate(sounds), key=lambda it: -len(it[1])):
        scores = influence[:, members].sum(axis=1)
        is_alike = likeness[np.ix_(strays, members)].mean(axis=1) >= _ALIKE_AT
        belongs = is_alike & (scores[strays] >= max(_BELONGS_AT, float(np.median(scores[members])) / 2))
        sounds[number], strays = np.union1d(members, strays[belongs]), strays[~belongs]
    return sounds


def _core(influence: Floats, likeness: Floats, members: Members) -> Members:
    """Without the alarms that are unlike the others, or that the others do not predict."""
    while len(members) > 1:
        inside = np.ix_(members, members)
        alike = (likeness[inside].sum(axis=1) - likeness[members, members]) / (len(members) - 1)
        scores = influence[inside].sum(axis=1)
        if alike.min() < _RELATED_AT or alike.mean() < _ALIKE_AT:
            members = np.delete(members, alike.argmin())
        elif scores.min() < _BELONGS_AT:
            members = np.delete(members, scores.argmin())
        else:
            return members
    return members[:0]


def _learn[Judged: Example](
    fit: _Regression, examples: Sequence[Judged], members: Members, is_real: np.ndarray
) -> LearntSound[Judged] | None:
    """None if the sound is too rare, or cannot be told from real incidents."""
    if len({examples[it].occasion for it in members}) < LEAST_FALSE_ALARMS:
        return None
    classes = {name for it in members for name in examples[it].classes}
    real = np.array([it for it in np.flatnonzero(is_real).tolist() if examples[it].classes & classes], np.intp)
    scores = fit.influence[:, members].sum(axis=1)
    outvoted = real[scores[real] >= _OUTVOTED_AT * np.median(scores[members])]
    if len(outvoted) > _MOST_OUTVOTED * len(members):
        return None
    alike, real = np.concatenate([members, outvoted]), np.setdiff1d(real, outvoted)
    scores = fit.influence[:, alike].sum(axis=1)
    usual, closest_real = float(np.median(scores[members])), float(scores[real].max(initial=0))
    threshold = max(_LOWEST_THRESHOLD, _OF_USUAL_SCORE * usual, closest_real + _MARGIN)
    if scores[members].max() < threshold:
        return None
    detector = fit.detector(alike, threshold, classes)
    return LearntSound(detector, [examples[it] for it in members], [examples[it] for it in outvoted])
