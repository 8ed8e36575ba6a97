"""A simulated operator's trains: scenes of public recordings, in which a few sounds that fool the model come back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from hubbub_core.audio.samples import Floats, Pcm, to_floats, to_samples, to_seconds
from hubbub_ingest.decoding.files import read_whole
from hubbub_training.data.labels import CROWD, KIND_OF_CLASS, RAIL, ROOM
from hubbub_training.data.manifest import Recording, read_manifest
from hubbub_training.data.split import shuffled
from hubbub_training.evaluation.metrics import GRACE_S, LabelledIncident
from hubbub_training.simulation.camera import through_random_camera
from hubbub_training.simulation.library import SourceClip, at_unit_level

SCENE_S = 120
# The labels of each sort of sound, and its level in dB above the background.
_INCIDENTS = {"anger": (8, 22), "fear": (8, 22), "scream": (12, 28), "bang": (18, 32), "glass": (10, 25)}
_INCIDENT_SHARES = (3 / 7, 1 / 7, 1 / 7, 1 / 7, 1 / 7)
_LIVELY = ("happiness", "surprise", "children", "laughter", "baby_cry", "singing", "cheering", "cough")
_THINGS = ("everyday", "signal", "animal", "machine", "music")
_ORDINARY = dict.fromkeys(("speech", "neutral"), (0, 12)) | dict.fromkeys(_LIVELY + _THINGS, (4, 20))
_RECURRING_DB = (14, 28)
_INCIDENT_SHARE, _RECURRING_SHARE = 0.25, 0.25
_ACTED = ("anger", "fear", "happiness", "surprise", "neutral")
_CANDIDATES = 500


@dataclass(frozen=True, slots=True, eq=False)
class Recurring:
    label: str
    group: str
    dry: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    samples: Pcm
    incidents: list[LabelledIncident]
    recurring: list[tuple[Recurring, float, float]]  # each with its start and end in seconds


class Site:
    """A third of the speakers and sources are newcomers, who are heard only in the scenes that ask for them."""

    def __init__(self, corpus: Path, split: str, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._groups: dict[str, dict[str, list[Recording]]] = {}
        for it in (it for path in sorted(corpus.glob("manifest*.csv")) for it in read_manifest(path)):
            if it.split == split and (it.strong or it.label not in _INCIDENTS):
                self._groups.setdefault(it.label, {}).setdefault(it.group, []).append(it)
        self.recurring: list[Recurring] = []

    def choose_recurring(self, count: int, fools: Callable[[Pcm], float]) -> None:
        """`fools` says how close some audio comes to an alarm, where 0 is the threshold."""

        def heard(sound: Recurring) -> float:
            audio = self._background(len(sound.dry) + to_samples(5))
            self._add(audio, to_samples(4), sound.dry, _RECURRING_DB)
            return fools(self._recorded(audio))

        labels = [it for it in (*_LIVELY[:2] * 4, *_LIVELY, *_THINGS, *["everyday"] * 6) if it in self._groups]
        drawn = (self._draw(str(label), newcomers=False) for label in self._rng.choice(labels, _CANDIDATES))
        shortlist = sorted(drawn, key=heard, reverse=True)[: 5 * count]
        for sound in sorted(shortlist, key=lambda it: -np.mean([np.clip(heard(it), -1, 0.3) for _ in range(5)])):
            taken = Counter(name for it in self.recurring for name in (it.label, it.group))
            if len(self.recurring) < count and taken[sound.label] < count / 2 and not taken[sound.group]:
                self.recurring.append(sound)

    def scene(self, *, newcomers: bool) -> Scene:
        rng, audio = self._rng, self._background(to_samples(SCENE_S))
        incidents, recurring, at_s = [], [], 4.0
        while at_s < SCENE_S - 12:
            at, sort = to_samples(at_s), rng.random()
            if sort < _INCIDENT_SHARE:
                label = str(rng.choice(list(_INCIDENTS), p=_INCIDENT_SHARES))
                end_s = self._add(audio, at, self._draw(label, newcomers=newcomers).dry, _INCIDENTS[label])
                incidents.append(LabelledIncident(KIND_OF_CLASS[label], at_s, end_s))
                end_s += GRACE_S
            elif sort < _INCIDENT_SHARE + _RECURRING_SHARE:
                sound = self.recurring[rng.integers(len(self.recurring))]
                end_s = self._add(audio, at, sound.dry, _RECURRING_DB)
                recurring.append((sound, at_s, end_s))
            else:
                label = str(rng.choice([it for it in ("speech",) * 6 + tuple(_ORDINARY) if it in self._groups]))
                end_s = self._add(audio, at, self._draw(label, newcomers=newcomers).dry, _ORDINARY[label])
            if sort < _INCIDENT_SHARE + _RECURRING_SHARE and rng.random() < 0.25:
                self._add(audio, at, self._draw("speech", newcomers=newcomers).dry[: to_samples(4)], (0, 8))
            at_s = end_s + 1 + rng.exponential(2)
        return Scene(self._recorded(audio), incidents, recurring)

    def _draw(self, label: str, *, newcomers: bool | None = None) -> Recurring:
        """One sound, or three sentences of one actor."""
        groups = self._groups[label]
        names = [it for it in groups if (shuffled(it)[0] % 3 == 0) == newcomers] or list(groups)
        group = names[self._rng.integers(len(names))]
        chosen = self._rng.permutation(len(groups[group]))[: 3 if label in _ACTED else 1]
        takes = [np.pad(_read(groups[group][it].path, label), (0, to_samples(0.3))) for it in chosen]
        return Recurring(label, group, np.concatenate(takes)[: None if label in (RAIL, CROWD) else to_samples(8)])

    def _add(self, audio: Floats, at: int, dry: Floats, levels_db: tuple[float, float]) -> float:
        """Returns the second at which it ends."""
        sound = at_unit_level(fftconvolve(dry, self._draw(ROOM).dry)[: len(dry) + to_samples(0.3)])[: len(audio) - at]
        audio[at : at + len(sound)] += sound * 10 ** (self._rng.uniform(*levels_db) / 20)
        return to_seconds(at + len(sound))

    def _background(self, length: int) -> Floats:
        def bed(label: str) -> Floats:
            source = self._draw(label).dry[: -to_samples(0.3)]
            piece = source[self._rng.integers(len(source) // 2) :][:length]
            return np.asarray(np.resize(np.concatenate([piece, piece[::-1]]), length) / piece.std())

        audio = bed(RAIL) + (bed(CROWD) * 10 ** (self._rng.uniform(-9, 0) / 20) if self._rng.random() < 0.5 else 0)
        return np.asarray(audio / audio.std(), np.float32)

    def _recorded(self, audio: Floats) -> Pcm:
        return through_random_camera(audio * np.float32(10 ** (self._rng.uniform(-50, -36) / 20)), self._rng)


@cache
def _read(path: Path, label: str) -> Floats:
    return to_floats(SourceClip.prepare(label, "", "", True, read_whole(path)).samples)
