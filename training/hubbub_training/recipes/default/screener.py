"""The screener: an encoder that embeds each block, and a head that pools the last few embeddings."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hubbub_training.data.labels import CLASSES
from hubbub_training.recipes.default.examples import SCENE_BLOCKS, Examples

WINDOW_BLOCKS = 12
EMBEDDING_SIZE = 160
_BATCH_BLOCKS = 320  # batches of one size keep the number of compiled kernels small
_PART_BLOCKS = 20
_POOLS, _KEY_SIZE = 4, 8
_VALUE_SIZE = EMBEDDING_SIZE - _POOLS * _KEY_SIZE


def _convolution(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class CnnEncoder(nn.Module):
    """(block, row, band) features to (block, embedding)."""

    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Sequential(  # frames x bands after each layer:
            _convolution(2, 32, (5, 5), (2, 2)),  # 24 x 32
            _convolution(32, 48, (3, 3), (2, 2)),  # 12 x 16
            _convolution(48, 64, (3, 3), (1, 2)),  # 12 x 8
            _convolution(64, 64, (3, 3), (1, 1)),  # 12 x 8
            _convolution(64, 96, (3, 3), (2, 2)),  # 6 x 4
        )
        self.across_bands = _convolution(4 * 96, 192, (1, 3), (1, 1))
        self.project = nn.Linear(2 * 192, EMBEDDING_SIZE)

    def forward(self, features: Tensor) -> Tensor:
        frames, floor = features[:, :-1], features[:, -1:]
        # Two views: the spectrum as it is, and how far each band stands above its own noise.
        views = torch.stack([(frames + 5) / 3, (frames - floor - 1) / 2], dim=1)
        if self.training:
            views = views.contiguous(memory_format=torch.channels_last)
        spectra = self.local(views).permute(0, 2, 3, 1).flatten(2)  # (block, moment, band and channel)
        moments = self.across_bands(spectra[:, None].permute(0, 3, 1, 2)).flatten(2)
        embeddings: Tensor = self.project(torch.cat([moments.mean(dim=2), moments.amax(dim=2)], dim=1))
        return embeddings


class Head(nn.Module):
    """(window, block, embedding) to logits for the last block. Blocks that were not heard are zero."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(2 * EMBEDDING_SIZE, _POOLS * _KEY_SIZE)
        self.recency = nn.Parameter(torch.linspace(-1, 1, WINDOW_BLOCKS)[:, None].repeat(1, _POOLS))
        self.classify = nn.Sequential(
            nn.Linear(2 * EMBEDDING_SIZE + _VALUE_SIZE, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, len(CLASSES))
        )

    def forward(self, windows: Tensor) -> Tensor:
        latest = windows[:, -2:].flatten(1)
        keys = windows[:, :, _VALUE_SIZE:].reshape(-1, WINDOW_BLOCKS, _POOLS, _KEY_SIZE)
        values = windows[:, :, :_VALUE_SIZE].reshape(-1, WINDOW_BLOCKS, _POOLS, _VALUE_SIZE // _POOLS)
        query = self.query(latest).reshape(-1, 1, _POOLS, _KEY_SIZE)
        heard = windows[:, :, :4].abs().amax(dim=2, keepdim=True).sign()
        # Each earlier block counts as far as it belongs to the same sound. The 2 in the divisor keeps
        # one block from weighing as much as ten that agree.
        belongs = torch.sigmoid((keys * query).sum(dim=3) / _KEY_SIZE + self.recency) * heard
        pooled = (belongs[..., None] * values).sum(dim=1) / (belongs.sum(dim=1)[..., None] + 2)
        logits: Tensor = self.classify(torch.cat([latest, 2 * pooled.flatten(1)], dim=1))
        return logits


class Screener(nn.Module):
    """The encoder and the head over whole scenes."""

    def __init__(self, *, is_pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = CnnEncoder()
        self.head = Head()
        self.block_guess = nn.Linear(EMBEDDING_SIZE, len(CLASSES))  # makes every block learn to stand alone
        self._is_pretrained = is_pretrained

    def train(self, mode: bool = True) -> Self:
        """A pretrained screener keeps its batch norms' statistics. Those of a batch would undo what it has learnt."""
        super().train(mode)
        for module in self.modules() if self._is_pretrained else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, features: Tensor, places: Tensor, scene_count: int) -> tuple[Tensor, Tensor]:
        """The head's logits and the single block's. `places` has the row of each block's scene, then its index."""
        embeddings = functional.dropout(self.encoder(features), 0.1, self.training)
        timeline = embeddings.new_zeros(scene_count, WINDOW_BLOCKS - 1 + SCENE_BLOCKS, EMBEDDING_SIZE)
        timeline[places[0], places[1] + WINDOW_BLOCKS - 1] = embeddings
        windows = timeline[places[0, :, None], places[1, :, None] + torch.arange(WINDOW_BLOCKS, device=places.device)]
        return self.head(windows), self.block_guess(embeddings)

    def loss(self, examples: Examples, rng: np.random.Generator) -> Tensor:
        """On one batch, which holds a short part of many scenes."""
        drawn = rng.integers(len(examples.passed), size=2 * _BATCH_BLOCKS // _PART_BLOCKS)
        middles = rng.integers(SCENE_BLOCKS, size=(len(drawn), 1))
        is_in_part = np.abs(np.arange(SCENE_BLOCKS) + 0.5 - middles) < _PART_BLOCKS / 2
        places = np.argwhere(examples.passed[drawn] & is_in_part)[:_BATCH_BLOCKS].T
        rows, blocks = on_device = examples.on_device(places)
        features = examples.features[examples.on_device(drawn)[rows], blocks].float()
        window_logits, block_logits = self(_varied(features, rows, len(drawn)), on_device, len(drawn))
        truth = (drawn[places[0]], places[1])
        loss = examples.loss(window_logits, *truth)
        return loss if self._is_pretrained else loss + 0.3 * examples.loss(block_logits, *truth)


def _varied(features: Tensor, scene_rows: Tensor, scene_count: int) -> Tensor:
    """Makes a scene look new each time that it is used: another microphone, and a few bands lost in the noise."""
    (count, _, bands), device = features.shape, features.device
    tones = functional.interpolate(torch.randn(scene_count, 1, 8, device=device), bands, mode="linear")
    features = features + 0.35 * tones[scene_rows]
    from_first_lost = torch.arange(bands, device=device) - bands * torch.rand(count, 1, 1, device=device)
    is_lost = (from_first_lost >= 0) & (from_first_lost < 8 * torch.rand(count, 1, 1, device=device))
    return torch.where(is_lost, features[:, -1:], features)
