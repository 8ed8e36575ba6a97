"""Turns a scene into what the network learns from, through the very stages that serve it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hubbub_core.audio import BLOCK_SAMPLES, Floats, to_samples
from hubbub_core.events import AudioChunk, Block
from hubbub_ser.features import block_features
from hubbub_training.labels import CLASSES, KIND_OF_CLASS
from hubbub_training.scenes import Scene
from hubbub_vad.stage import VadStage

_ENOUGH_TO_NAME_SAMPLES = to_samples(0.1)


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    passed: NDArray[np.bool_]  # for each block of the scene: did the gate let it through?
    features: NDArray[np.float16]  # this and the rest have a row for each block that passed
    targets: Floats
    weights: Floats


def scene_example(
    scene: Scene, *, denoise: bool, features_of: Callable[[Sequence[Block]], Floats] = block_features
) -> Example:
    events = VadStage(denoise=denoise).process([AudioChunk("scene", 0, scene.samples)])
    blocks = [event for event in events if isinstance(event, Block)]
    passed = np.array([block.samples is not None for block in blocks])
    heard = [block for block in blocks if block.samples is not None]
    stand_in = dataclasses.replace(blocks[0], samples=np.zeros(BLOCK_SAMPLES, np.int16))  # only for its shape
    features = features_of(heard or [stand_in])[: len(heard)]
    targets, weights = _block_targets(scene, len(blocks))
    return Example(passed, features.astype(np.float16), targets[passed], weights[passed])


def _block_targets(scene: Scene, count: int) -> tuple[Floats, Floats]:
    names = np.eye(len(CLASSES), dtype=np.float32)
    targets = np.tile(names[CLASSES.index("background")], (count, 1))
    weights = np.full(count, 0.5, np.float32)
    for sound in scene.sounds:
        target = names[CLASSES.index(sound.class_name)]
        if not sound.strong and sound.class_name in KIND_OF_CLASS:
            target = (target + names[CLASSES.index("neutral")]) / 2
        first = (sound.onset_sample + _ENOUGH_TO_NAME_SAMPLES) // BLOCK_SAMPLES
        after = max(sound.end_sample // BLOCK_SAMPLES, first) + 1
        targets[sound.start_sample // BLOCK_SAMPLES : after] = target
        # Before its onset an incident cannot be named, and just after a sound either answer is fair.
        weights[sound.start_sample // BLOCK_SAMPLES : first] = 0 if sound.class_name in KIND_OF_CLASS else 0.5
        weights[after : after + 2] = 0
        # A short sound has few blocks to teach with, and matters as much as a long one.
        weights[first:after] = np.sqrt(8 / (after - first))
    return targets, weights
