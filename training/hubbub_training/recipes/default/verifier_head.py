"""The verifier's head: it judges an episode from the trunk's embeddings of its spans."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hubbub_training.data.labels import CLASSES
from hubbub_training.recipes.default.examples import SCENE_BLOCKS, Examples, has_samples

EVERY_BLOCKS, EPISODE_SPANS = 4, 6
_HIDDEN_SIZE, _POOLS, _KEY_SIZE = 256, 4, 16
_DROPOUT = 0.5
# The screener seldom asks about these, so fewer of their spans are learnt from.
_SHARE_KEPT = {"background": 0.15, "neutral": 0.5, "vehicle": 0.3, "announcement": 0.5, "music": 0.5}
_KEPT_BY_CLASS = np.array([_SHARE_KEPT.get(name, 1) for name in CLASSES])
# A batch is made of runs of spans that follow each other, so that most of them have their episode with them.
_RUNS, _RUN_SPANS = 32, 8
BATCH_SPANS = _RUNS * _RUN_SPANS


def choose_spans(examples: Examples, seed: int) -> NDArray[np.intp]:
    """The spans to learn from, as far apart as ser's questions: the scene of each, then its last block."""
    rng = np.random.default_rng(seed)
    phases = rng.integers(EVERY_BLOCKS, size=(len(examples.weights), 1))
    is_asked = (np.arange(SCENE_BLOCKS) % EVERY_BLOCKS == phases) & (examples.weights > 0)
    is_asked &= has_samples(np.arange(len(is_asked)))[:, None]
    return np.argwhere(is_asked & (rng.random(is_asked.shape) < examples.targets @ _KEPT_BY_CLASS)).T


@dataclass(frozen=True, slots=True, eq=False)
class EmbeddedSpans:
    places: NDArray[np.intp]  # as `choose_spans` gives them
    embeddings: Tensor


class EpisodeHead(nn.Module):
    """(episode, span, embedding) to logits for the last span. The place of a span that was not embedded is zero."""

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.project = nn.Linear(embedding_size, _HIDDEN_SIZE + _POOLS * _KEY_SIZE)
        self.recency = nn.Parameter(torch.linspace(1, 3, EPISODE_SPANS)[:, None].repeat(1, _POOLS))
        self.classify = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * _HIDDEN_SIZE, len(CLASSES)))

    def forward(self, episodes: Tensor) -> Tensor:
        return self._judge(self._read(episodes), episodes[:, :, :4].abs().amax(dim=2).sign())

    def loss(
        self, examples: Examples, spans: EmbeddedSpans, rows: NDArray[np.intp], rng: np.random.Generator
    ) -> Tensor:
        """On one batch, which it draws from those rows of the spans."""
        batch = np.unique(rows[(rng.integers(len(rows), size=(_RUNS, 1)) + np.arange(_RUN_SPANS)) % len(rows)])
        scenes, blocks = spans.places[:, batch]
        # (span, place in its episode, other span): is the other span in that place?
        wanted_blocks = blocks[:, None] + np.arange(1 - EPISODE_SPANS, 1) * EVERY_BLOCKS
        is_there = (wanted_blocks[..., None] == blocks) & (scenes[:, None, None] == scenes)
        # An episode begins when the screener grows suspicious, which may be at any point of a sound.
        has_begun = np.arange(EPISODE_SPANS) >= rng.integers(-4, EPISODE_SPANS, (len(batch), 1))
        read = self._read(spans.embeddings[examples.on_device(batch)]).float()
        is_embedded = examples.on_device(is_there.any(axis=2) & has_begun)
        logits = self._judge(read[examples.on_device(is_there.argmax(axis=2))], is_embedded)
        return examples.loss(logits, scenes, blocks)

    def _read(self, embeddings: Tensor) -> Tensor:
        projected: Tensor = self.project(functional.dropout(embeddings, _DROPOUT, self.training))
        return projected

    def _judge(self, read: Tensor, is_embedded: Tensor) -> Tensor:
        values = functional.gelu(read[..., :_HIDDEN_SIZE])
        keys = read[..., _HIDDEN_SIZE:].reshape(-1, EPISODE_SPANS, _POOLS, _KEY_SIZE)
        # An earlier span counts as far as it is like the last one, and so belongs to the same voice or sound.
        belongs = torch.sigmoid(self.recency - (keys - keys[:, -1:]).square().mean(dim=3)) * is_embedded[..., None]
        parts = values.reshape(-1, EPISODE_SPANS, _POOLS, _HIDDEN_SIZE // _POOLS)
        # The 1 in the divisor keeps one span from weighing as much as five that agree.
        pooled = (belongs[..., None] * parts).sum(dim=1) / (belongs.sum(dim=1)[..., None] + 1)
        logits: Tensor = self.classify(torch.cat([values[:, -1], 2 * pooled.flatten(1)], dim=1))
        return logits
