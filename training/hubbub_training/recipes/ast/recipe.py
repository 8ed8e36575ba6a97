"""The `ast` recipe, after Knutelský 2023: a Vision Transformer, pretrained on pictures, fine-tuned on spectrograms."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.signal import fftconvolve, resample_poly
from torch import Tensor

from hubbub_core.audio.samples import Floats, Pcm, to_floats
from hubbub_core.models.profile import Features, WindowModel
from hubbub_ser.windows.features import LOG_MEL_SHAPE, log_mel
from hubbub_training.data.folds import Fold
from hubbub_training.recipes.ast.network import STRIDE_SHARE, SpectrogramTransformer, load_backbone
from hubbub_training.recipes.epochs import EpochSchedule, fit_epochs, predict, shuffled_batches
from hubbub_training.recipes.study import Clips, FoldResult
from hubbub_training.simulation.acoustics import synthetic_room

AUGMENT_PROBABILITY = 0.25
_NOISE_FACTORS = (0.1, 0.15, 0.2)
_SPEED_PERCENTS = (85, 90, 110, 115)
_WIDEST_MASK = (12, 64)  # bands and frames; the thesis does not give its own
_BATCH_SIZE, _LEARNING_RATE = 32, 1e-4


class AstRecipe:
    def __init__(self, backbone: str, epochs: int, seed: int) -> None:
        self.model = WindowModel(name="hubbub_ast", features=Features.LOG_MEL)
        self.input_shape: tuple[int, ...] = LOG_MEL_SHAPE
        self.plan: dict[str, object] = {
            "recipe": "ast",
            "backbone": backbone,
            "stride_share": STRIDE_SHARE,
            "epochs": epochs,
            "seed": seed,
        }
        self._backbone, self._epochs, self._seed = load_backbone(backbone), epochs, seed

    def learn(self, clips: Clips, fold: Fold, checkpoint: Path) -> FoldResult:
        torch.manual_seed(self._seed)
        backbone, scale = copy.deepcopy(self._backbone), _mean_and_deviation(clips.audio[row] for row in fold.train)
        network = SpectrogramTransformer(backbone, clips.class_count, *scale)

        def batches(rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
            for picks in shuffled_batches(rng, len(fold.train), _BATCH_SIZE):
                rows = fold.train[picks.numpy()]
                spectrograms = np.stack([augmented(to_floats(clips.audio[row]), rng) for row in rows])
                # A batch is computed in pieces, and each piece only as far as its longest clip.
                by_length = np.argsort([np.flatnonzero(it.any(axis=0)).max(initial=0) for it in spectrograms])
                yield torch.from_numpy(spectrograms[by_length]), torch.from_numpy(clips.truth[rows[by_length]])

        history = fit_epochs(network, EpochSchedule(batches, self._epochs, _LEARNING_RATE, self._seed), checkpoint)
        test = np.array([log_mel(to_floats(clips.audio[row])) for row in fold.test], np.float32)
        return FoldResult(network, predict(network, torch.from_numpy(test.reshape(-1, *LOG_MEL_SHAPE))), history, {})


def _mean_and_deviation(audio: Iterable[Pcm]) -> tuple[float, float]:
    """Of the spectrograms, without their padding."""
    heard = (it[it != 0].astype(np.float64) for it in map(log_mel, map(to_floats, audio)))
    count, total, squares = np.sum([(len(it), it.sum(), it @ it) for it in heard], axis=0)
    return float(total / count), float(max(squares / count - (total / count) ** 2, 1e-6) ** 0.5)


def augmented(samples: Floats, rng: np.random.Generator, probability: float = AUGMENT_PROBABILITY) -> Floats:
    """The spectrogram after each of five changes, or not: noise, speed, a room, and masks of bands and of time."""
    noise, speed, room, *masks = rng.random(5) < probability
    if noise:
        spread = np.float32(rng.choice(_NOISE_FACTORS) * samples.std())
        samples = samples + rng.standard_normal(len(samples), np.float32) * spread
    if speed:
        samples = resample_poly(samples, 100, rng.choice(_SPEED_PERCENTS))
    if room:
        response = synthetic_room(rng)
        samples = fftconvolve(samples, response / np.linalg.norm(response))
    spectrogram = log_mel(samples)
    for axis in np.flatnonzero(masks):
        width = rng.integers(_WIDEST_MASK[axis])
        start = rng.integers(LOG_MEL_SHAPE[axis] - width + 1)
        np.moveaxis(spectrogram, axis, 0)[start : start + width] = 0
    return spectrogram
