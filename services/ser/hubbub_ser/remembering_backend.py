"""Lets two scorers that hear the same audio share their model calls."""

import hashlib
from collections.abc import Collection

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_ser.backend import Backend


class RememberingBackend:
    """Asks its `models` about each row once, until `forget`. Other models are asked every time."""

    def __init__(self, backend: Backend, models: Collection[str] = ()) -> None:
        self._backend, self.models = backend, models
        self._answers: dict[tuple[str, bytes], Floats] = {}

    def infer(self, model: str, batch: Floats) -> Floats:
        if model not in self.models:
            return self._backend.infer(model, batch)
        keys = [(model, hashlib.sha256(row.tobytes()).digest()) for row in batch]
        if new := [number for number, key in enumerate(keys) if key not in self._answers]:
            self._answers.update(zip((keys[it] for it in new), self._backend.infer(model, batch[new]), strict=True))
        return np.stack([self._answers[key] for key in keys])

    def forget(self) -> None:
        self._answers.clear()
