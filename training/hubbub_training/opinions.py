"""Trains and exports the two opinions of the default profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from hubbub_core.audio import BLOCK_SAMPLES, Floats
from hubbub_core.events import Block
from hubbub_core.profile import ModelPair, SecondOpinion
from hubbub_ser.features import FEATURE_SHAPE, block_waveforms
from hubbub_training.batches import Lessons, vary_spectrum
from hubbub_training.examples import Example, scene_example
from hubbub_training.export import export
from hubbub_training.fit import fast_arithmetic, fit
from hubbub_training.library import Library
from hubbub_training.network import CnnEncoder, Probe
from hubbub_training.scenes import TRAINING, VOICES, SceneMixer
from hubbub_training.whisper import FrozenWhisper

FIRST = ModelPair(encoder="hubbub_encoder", head="hubbub_head")
SECOND = SecondOpinion(
    encoder="hubbub_voice_encoder", head="hubbub_voice_head", asked_about=("anger", "fear"), ask_at=0.5, weight=0.7
)
_SECOND_SHARE_OF_STEPS = 0.1  # most of it is pretrained


@dataclass(frozen=True, slots=True)
class Plan:
    steps: int
    seed: int
    denoise: bool


def train_first(library: Library, plan: Plan, checkpoint: Path, repository: Path) -> None:
    """A small CNN, from scratch, on every class."""

    def example(number: int) -> Example:
        return scene_example(SceneMixer(library, TRAINING, [plan.seed, number]).mix(), denoise=plan.denoise)

    network = fit(CnnEncoder, Lessons(example, 3e-3, vary_spectrum), plan.steps, plan.seed, checkpoint)
    export(repository, FIRST, network.encoder, network.head, FEATURE_SHAPE)


def train_second(library: Library, plan: Plan, whisper: FrozenWhisper, checkpoint: Path, repository: Path) -> None:
    """A probe on Whisper, on speech alone. It never sees the first opinion, so their mistakes differ."""

    def describe(blocks: Sequence[Block]) -> Floats:
        # Rounding the batch keeps the number of compiled kernels small.
        waveforms = functional.pad(torch.from_numpy(block_waveforms(blocks)), (0, 0, 0, -len(blocks) % 8))
        with fast_arithmetic():
            descriptions: Floats = whisper(waveforms)[: len(blocks)].numpy()
        return descriptions

    def example(number: int) -> Example:
        scene = SceneMixer(library, VOICES, [plan.seed, number, 2]).mix()
        return scene_example(scene, denoise=plan.denoise, features_of=describe)

    steps = round(plan.steps * _SECOND_SHARE_OF_STEPS)
    lessons = Lessons(example, 5e-4)  # any faster and it learns the actors by heart
    network = fit(lambda: Probe(whisper.size), lessons, steps, plan.seed, checkpoint)
    export(repository, SECOND, nn.Sequential(whisper, network.encoder), network.head, (BLOCK_SAMPLES,))
