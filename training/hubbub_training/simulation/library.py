"""Labelled clips in memory, to draw from while mixing scenes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from hubbub_core.audio.samples import Floats, Pcm, to_floats, to_pcm
from hubbub_training.data.labels import ROOM

_FRAME_SAMPLES = 320


@dataclass(frozen=True, slots=True, eq=False)
class SourceClip:
    label: str
    corpus: str
    group: str
    strong: bool
    samples: Pcm

    @classmethod
    def prepare(cls, label: str, corpus: str, group: str, strong: bool, samples: Pcm) -> SourceClip:
        """At a standard peak and without the silence around it, which would give its corpus away."""
        audio = to_floats(samples)
        if label != ROOM:
            audio -= audio.mean()
            power = frame_power(audio)
            loud = np.flatnonzero(power >= power.max() / 1_000)
            audio = audio[loud[0] * _FRAME_SAMPLES : (loud[-1] + 1) * _FRAME_SAMPLES]
        return cls(label, corpus, group, strong, to_pcm(audio * (0.9 / max(float(np.abs(audio).max()), 1e-6))))


class Library:
    def __init__(self, clips: Iterable[SourceClip]) -> None:
        grouped: defaultdict[tuple[str, bool], defaultdict[str, list[SourceClip]]]
        grouped = defaultdict(lambda: defaultdict(list))
        for clip in clips:
            grouped[clip.label, clip.strong][clip.group].append(clip)
        self._groups = {key: list(groups.values()) for key, groups in grouped.items()}
        self._weights = {key: _group_weights(groups) for key, groups in self._groups.items()}

    def weight(self, label: str) -> float:
        """How much there is of a label. The weights of libraries with different corpora add up."""
        return float(sum(self._weights[key].sum() for key in ((label, True), (label, False)) if key in self._weights))

    def part_of(self, whole: Library, label: str) -> float:
        return self.weight(label) / whole.weight(label) if self.weight(label) else 0

    def share_of(self, whole: Library, label_shares: Mapping[str, float]) -> float:
        """Of the sounds that are drawn from the whole with these shares, how many come from this part of it."""
        shares = {label: share for label, share in label_shares.items() if whole.weight(label)}
        return sum(share * self.part_of(whole, label) for label, share in shares.items()) / sum(shares.values())

    def has(self, label: str, *, strong: bool = True) -> bool:
        return (label, strong) in self._groups

    def draw(self, rng: np.random.Generator, label: str, *, most: int = 1, strong: bool = True) -> list[SourceClip]:
        """Up to `most` different clips of one speaker or source."""
        weights = self._weights[label, strong]
        group = self._groups[label, strong][rng.choice(len(weights), p=weights / weights.sum())]
        return [group[index] for index in rng.choice(len(group), min(most, len(group)), replace=False)]


def _group_weights(groups: list[list[SourceClip]]) -> Floats:
    """A corpus with a hundred clips weighs ten times as much as one with one clip, and so does a speaker within it."""
    clip_counts: Counter[str] = Counter()
    root_sums: defaultdict[str, float] = defaultdict(float)
    for group in groups:
        clip_counts[group[0].corpus] += len(group)
        root_sums[group[0].corpus] += math.sqrt(len(group))
    return np.array([math.sqrt(len(it) * clip_counts[it[0].corpus]) / root_sums[it[0].corpus] for it in groups])


def frame_power(samples: Floats) -> Floats:
    """The mean square of each 20 ms."""
    frames = np.pad(samples, (0, -len(samples) % _FRAME_SAMPLES)).reshape(-1, _FRAME_SAMPLES)
    power: Floats = np.einsum("ij,ij->i", frames, frames) / np.float32(_FRAME_SAMPLES)
    return power


def onset_sample(samples: Floats) -> int:
    """Where the sound first comes within 10 dB of its peak."""
    power = frame_power(samples)
    return int(np.argmax(power >= power.max() / 10)) * _FRAME_SAMPLES


def fade_sample(samples: Floats) -> int:
    """Where the sound last is within 15 dB of its peak."""
    power = frame_power(samples)
    return (int(np.flatnonzero(power >= power.max() / 32)[-1]) + 1) * _FRAME_SAMPLES


def at_unit_level(samples: Floats) -> Floats:
    """Scaled so that the sound has an RMS of 1 while it is within 20 dB of its peak."""
    power = frame_power(samples)
    return samples / np.float32(np.sqrt(power[power >= power.max() / 100].mean()) + 1e-9)
