"""The ser stage: blocks in, scores out.

The encoder sees each block once. The head then judges it together with the blocks just before.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hubbub_core.audio import Floats
from hubbub_core.events import Block, BlockEvent, Scored, ScoreEvent
from hubbub_core.profile import Profile
from hubbub_core.vocabulary import DISRUPTIVE_EMOTIONS
from hubbub_ser.backend import Backend
from hubbub_ser.features import block_features

MAX_BATCH_BLOCKS = 32


class SerStage:
    def __init__(self, profile: Profile, backend: Backend) -> None:
        self._profile = profile
        self._backend = backend
        self._embeddings: defaultdict[str, dict[int, Floats]] = defaultdict(dict)  # by camera and block

    def process(self, events: Iterable[BlockEvent]) -> list[ScoreEvent]:
        """One event out for each one in, in order. The blocks of all cameras share the model calls."""
        events = list(events)
        scores = self._score([e for e in events if isinstance(e, Block) and e.samples is not None])
        return [
            Scored(
                e.camera, e.start_sample, e.end_sample, e.level_db, {} if e.samples is None else next(scores)
            )
            if isinstance(e, Block)
            else e
            for e in events
        ]

    def _score(self, blocks: Sequence[Block]) -> Iterator[dict[str, float]]:
        for start in range(0, len(blocks), MAX_BATCH_BLOCKS):
            batch = blocks[start : start + MAX_BATCH_BLOCKS]
            embeddings = self._infer(self._profile.encoder, block_features(batch))
            # A block that was dropped or never heard stays zero, as in training.
            windows = np.zeros((len(batch), self._profile.window_blocks, embeddings.shape[1]), np.float32)
            for block, embedding, window in zip(batch, embeddings, windows, strict=True):
                self._fill_window(window, block, embedding)
            for row in self._infer(self._profile.head, windows).tolist():
                scores = dict(zip(self._profile.classes, row, strict=True))
                scores["disruptive"] = sum(scores[emotion] for emotion in DISRUPTIVE_EMOTIONS)
                yield scores

    def _infer(self, model: str, batch: Floats) -> Floats:
        # A lone row takes another matrix kernel that rounds differently. Doubled, it scores the same to the
        # last bit however the audio was batched.
        return self._backend.infer(model, batch.repeat(2, axis=0) if len(batch) == 1 else batch)[: len(batch)]

    def _fill_window(self, window: Floats, block: Block, embedding: Floats) -> None:
        recent = self._embeddings[block.camera]
        recent[block.index] = embedding
        first_index = block.index + 1 - len(window)
        for index in list(recent):
            if index < first_index:
                del recent[index]
            elif index <= block.index:
                window[index - first_index] = recent[index]
