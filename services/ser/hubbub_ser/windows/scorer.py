"""A model of whole windows. It remembers nothing from one to the next."""

from collections.abc import Sequence

import numpy as np

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, to_floats
from hubbub_core.contracts.events import Block, Window
from hubbub_core.contracts.vocabulary import DISRUPTIVE_SCORE
from hubbub_core.models.adaptation import Adaptation
from hubbub_core.models.profile import Features, WindowModel
from hubbub_ser.backend import Backend, in_batches, infer_alike
from hubbub_ser.scorer import Scores, named_scores
from hubbub_ser.windows.aggregation import aggregate
from hubbub_ser.windows.features import FEATURES_OF


class WindowScorer:
    def __init__(self, backend: Backend, model: WindowModel, classes: Sequence[str]) -> None:
        self._backend, self._model, self._classes = backend, model, classes
        self._features_of = FEATURES_OF[model.features]
        self._features_of(np.ones(BLOCK_SAMPLES, np.float32))  # librosa's first call takes seconds

    def score(self, pieces: Sequence[Block | Window]) -> list[Scores]:
        return [scores for batch in in_batches(pieces) for scores in self._score_batch(batch)]

    def adapt(self, adaptation: Adaptation | None) -> None:
        """A window model cannot be adapted."""

    def forget(self, camera: str) -> None:
        pass

    def _score_batch(self, windows: Sequence[Block | Window]) -> list[Scores]:
        name = self._model.name
        rows = [self._features_of(to_floats(it.samples)) for it in windows if it.samples is not None]
        if self._model.features is Features.VOICE:  # these differ in length, so they cannot share a request
            return self._named(np.vstack([self._backend.infer(name, row[None]) for row in rows]))
        return self._named(infer_alike(self._backend, name, np.stack(rows)))

    def _named(self, answers: Floats) -> list[Scores]:
        if not (ensemble := self._model.ensemble):
            return named_scores(self._classes, answers)
        ways = aggregate(ensemble, answers)
        names = [*map(str, ways), DISRUPTIVE_SCORE]
        return [
            dict(zip(names, row, strict=True))
            for row in np.column_stack([*ways.values(), ways[ensemble.aggregation]]).tolist()
        ]
