"""Where the models run."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from hubbub_core.audio.samples import Floats

INPUT_NAME, OUTPUT_NAME = "input", "output"
VERSION_PARAMETER = "hubbub_model_version"  # in each config.pbtxt
MAX_BATCH = 32


class Backend(Protocol):
    def infer(self, model: str, batch: Floats) -> Floats:
        """One row out for each row in, however many. Blocks until it is done, and keeps nothing between calls."""


def in_batches[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + MAX_BATCH] for start in range(0, len(items), MAX_BATCH))


def in_requests(rows: Floats) -> list[Floats]:
    """As few parts as a model can take. They are alike in size, so none is a lone row if there are more."""
    return np.array_split(rows, max(math.ceil(len(rows) / MAX_BATCH), 1))


def infer_alike(backend: Backend, model: str, batch: Floats) -> Floats:
    """The same result to the last bit, however the rows were batched."""
    # A lone row would take another matrix kernel, which rounds differently.
    return backend.infer(model, batch.repeat(2, axis=0) if len(batch) == 1 else batch)[: len(batch)]


def model_path(repository: Path, model: str) -> Path:
    return repository / model / "1" / "model.onnx"
