"""Makes the four models of the default profile: the screener's encoder and head, and the verifier's trunk and head."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from hubbub_core.audio.samples import Floats
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import EpisodeVerifierConfig, ScreenerConfig, Suspicion, load_profile
from hubbub_ser.backend import in_batches, model_path
from hubbub_ser.blocks.features import stack_by_age
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_training.adaptation.reference import Reference
from hubbub_training.data.labels import CLASSES
from hubbub_training.export.eight_bits import scale_rows, to_eight_bits
from hubbub_training.export.repository import export_model
from hubbub_training.recipes.default.examples import Examples, has_samples
from hubbub_training.recipes.default.fit import Schedule, fit
from hubbub_training.recipes.default.screener import EMBEDDING_SIZE, WINDOW_BLOCKS, Screener
from hubbub_training.recipes.default.trunk import SPAN_BLOCKS, Trunk
from hubbub_training.recipes.default.verifier_head import (
    BATCH_SPANS,
    EPISODE_SPANS,
    EVERY_BLOCKS,
    EmbeddedSpans,
    EpisodeHead,
)
from hubbub_training.recipes.default.warm_start import load_exported
from hubbub_training.recipes.default.whitening import Whitening

SCREENER = ScreenerConfig(encoder="hubbub_encoder", head="hubbub_head")
VERIFIER = EpisodeVerifierConfig(
    trunk="hubbub_verifier_trunk",
    head="hubbub_verifier_head",
    span_blocks=SPAN_BLOCKS,
    every_blocks=EVERY_BLOCKS,
    episode_spans=EPISODE_SPANS,
    weight=0.5,
    suspicions=(
        Suspicion(classes=("bang",), ask_at=0.55, after_blocks=2),
        Suspicion(classes=("scream",), ask_at=0.55, after_blocks=2),
        Suspicion(classes=("glass",), ask_at=0.55, after_blocks=2),
        Suspicion(classes=("anger", "fear"), ask_at=0.7, after_blocks=3),
    ),
)
_HEAD_EPOCHS = 4
_TYPICAL_BLOCKS, _TYPICAL_SPANS = 512, 16


@dataclass(frozen=True, slots=True)
class Plan:
    steps: int  # of the screener
    hours: float  # of training scenes
    validation_hours: float
    seed: int
    denoise: bool
    backbone: str | None  # without one there is no verifier
    start_from: str | None  # a profile whose screener is trained further


def earlier_screener(name_or_folder: str) -> tuple[Path, ScreenerConfig]:
    profile, repository = load_profile(name_or_folder)
    if not profile.screener:
        raise SettingsError(f"{name_or_folder}: this profile has no screener to start from")
    return repository, profile.screener


def train_screener(examples: Examples, plan: Plan, checkpoint: Path, out: Path) -> None:
    typical = examples.features[*examples.on_device(_some_blocks(examples, _TYPICAL_BLOCKS))].float().cpu()

    def untrained() -> Screener:
        screener = Screener(is_pretrained=bool(plan.start_from))
        if plan.start_from:
            load_exported(screener, *earlier_screener(plan.start_from), typical)
        return screener

    schedule = Schedule(plan.steps, plan.seed, 5e-4 if plan.start_from else 3e-3, uses_muon=True)
    network = fit(untrained, lambda it, rng: it.loss(examples, rng), schedule, examples.device, checkpoint)
    export_model(out, SCREENER.encoder, network.encoder, tuple(typical.shape[1:]))
    # Not the first layer: with only two channels it is quicker as it is.
    to_eight_bits(model_path(out, SCREENER.encoder), r"local\.[1-9]|across_bands", typical.numpy())
    export_model(out, SCREENER.head, nn.Sequential(network.head, nn.Softmax(1)), (WINDOW_BLOCKS, EMBEDDING_SIZE))


@torch.no_grad()
def export_trunk(examples: Examples, backbone: str, out: Path) -> None:
    trunk, typical = Trunk(backbone), examples.spans(_some_blocks(examples, _TYPICAL_SPANS), SPAN_BLOCKS)
    scale_rows(trunk.whisper)
    export_model(out, VERIFIER.trunk, trunk, typical.shape[1:])
    to_eight_bits(model_path(out, VERIFIER.trunk), "whisper", typical)


def train_verifier_head(examples: Examples, spans: EmbeddedSpans, rows: NDArray[np.intp], seed: int, out: Path) -> None:
    """On those rows of the spans. It never sees the screener's scores, so their mistakes differ."""
    schedule = Schedule(math.ceil(_HEAD_EPOCHS * len(rows) / BATCH_SPANS), seed, 6e-4, uses_muon=False)
    whitening = Whitening.of(spans.embeddings[examples.on_device(rows)].float())
    whitened = EmbeddedSpans(spans.places, whitening.apply(spans.embeddings.float()))
    head = fit(
        lambda: EpisodeHead(spans.embeddings.shape[1]),
        lambda it, rng: it.loss(examples, whitened, rows, rng),
        schedule,
        examples.device,
    )
    whitening.fold_into(head.project)
    export_model(out, VERIFIER.head, nn.Sequential(head, nn.Softmax(1)), (EPISODE_SPANS, spans.embeddings.shape[1]))


def save_reference(embeddings: Floats, out: Path) -> None:
    """For `hubbub adapt`. The exported head says which spans are incidents, by each span alone."""
    head, columns = OnnxBackend(out, [VERIFIER.head]), np.isin(CLASSES, VERIFIER.asked_about)
    episodes = (stack_by_age([{0: it} for it in batch], EPISODE_SPANS) for batch in in_batches(list(embeddings)))
    scores = np.concatenate([head.infer(VERIFIER.head, it) for it in episodes])
    Reference.of(embeddings, scores[:, columns]).save(out, VERIFIER)


def _some_blocks(examples: Examples, count: int) -> NDArray[np.intp]:
    """The scene of each, then its index."""
    is_whole = examples.passed & has_samples(np.arange(len(examples.passed)))[:, None]
    places: NDArray[np.intp] = np.random.default_rng(0).choice(np.argwhere(is_whole), count).T
    return places
