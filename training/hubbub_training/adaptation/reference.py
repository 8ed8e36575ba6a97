"""What real incidents are like to the verifier's trunk, so that no detector learns to hide them.

A site has few real alarms, and none of some kinds. So training leaves these statistics beside the trunk. They sum up
thousands of spans, and hold no embedding of any one.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_core.errors import SettingsError
from hubbub_core.models.adaptation import Scaling
from hubbub_core.models.profile import EpisodeVerifierConfig

_AXIS_COUNT = 256
_COUNTS_AT = 0.3  # the least score with which a span counts for a class


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    scaling: Scaling
    # (axis, embedding). A detector's scores on these have about the sum of squares of its score on a typical incident.
    axes: Floats

    @classmethod
    def of(cls, embeddings: Floats, scores: Floats) -> Self:
        """`scores` has a row for each embedding, and a column for each class of incident. Each class counts alike."""
        scaling, counted = Scaling.of(embeddings), np.where(scores >= _COUNTS_AT, scores, 0)
        shares = (counted / (counted.sum(axis=0) + 1e-9)).mean(axis=1)
        rows = scaling.directions(embeddings[shares > 0]) * np.sqrt(shares[shares > 0, None])
        variances, axes = np.linalg.eigh(rows.T @ rows)
        return cls(scaling, (axes * np.sqrt(variances.clip(0))).T[-_AXIS_COUNT:].astype(np.float32))

    @classmethod
    def load(cls, repository: Path, verifier: EpisodeVerifierConfig) -> Self:
        try:
            with (path := _path(repository, verifier)).open("rb") as file, np.load(file) as saved:
                scaling = Scaling(mean=saved["mean"].tobytes(), deviation=saved["deviation"].tobytes())
                return cls(scaling, saved["axes"].astype(np.float32))
        except OSError, ValueError, KeyError, EOFError, BadZipFile:
            raise SettingsError(f"{path}: adapt needs this part of the model, and it is missing or damaged") from None

    def save(self, repository: Path, verifier: EpisodeVerifierConfig) -> None:
        mean, deviation = (np.frombuffer(it, "<f4") for it in (self.scaling.mean, self.scaling.deviation))
        np.savez(_path(repository, verifier), mean=mean, deviation=deviation, axes=self.axes.astype(np.float16))


def _path(repository: Path, verifier: EpisodeVerifierConfig) -> Path:
    return repository / verifier.trunk / "reference.npz"
