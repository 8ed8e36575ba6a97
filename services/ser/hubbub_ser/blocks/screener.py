"""The screener: an encoder and its head. The encoder sees a block once, however many windows hold it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_core.contracts.events import Block
from hubbub_core.models.profile import ScreenerConfig
from hubbub_ser.backend import Backend, in_batches, infer_alike
from hubbub_ser.blocks.features import block_features, stack_by_age


@dataclass(frozen=True, slots=True, eq=False)
class Screened:
    block: Block
    earlier: Mapping[int, Block]  # the window's other blocks that passed the gate, by age in blocks
    probabilities: Floats  # of each class


class Screener:
    def __init__(self, backend: Backend, config: ScreenerConfig, window_blocks: int) -> None:
        self._backend, self._config, self._window_blocks = backend, config, window_blocks
        self._recent: defaultdict[str, dict[int, tuple[Block, Floats]]] = defaultdict(dict)  # by camera and index

    def screen(self, blocks: Sequence[Block]) -> list[Screened]:
        if not blocks:
            return []
        features = np.concatenate([block_features(it) for it in in_batches(blocks)])  # a batch stays in the cache
        embeddings = infer_alike(self._backend, self._config.encoder, features)
        # A copy, or a row that is kept would keep those of all other cameras in memory.
        windows = [self._slide(block, it.copy()) for block, it in zip(blocks, embeddings, strict=True)]
        stacked = stack_by_age([{age: it[1] for age, it in each.items()} for each in windows], self._window_blocks)
        rows = infer_alike(self._backend, self._config.head, stacked)
        return [
            Screened(block, {age: it[0] for age, it in window.items() if age}, row)
            for block, window, row in zip(blocks, windows, rows, strict=True)
        ]

    def forget(self, camera: str) -> None:
        self._recent.pop(camera, None)

    def _slide(self, block: Block, embedding: Floats) -> dict[int, tuple[Block, Floats]]:
        """The window that ends with this block, by age."""
        recent, now = self._recent[block.camera], block.index
        for index in [index for index in recent if now - index >= self._window_blocks]:
            del recent[index]
        recent[now] = block, embedding
        return {now - index: it for index, it in recent.items() if index <= now}
