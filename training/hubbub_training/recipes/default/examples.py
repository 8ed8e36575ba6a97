"""Training scenes as arrays, made through the very stages that serve the models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, Pcm, to_floats, to_samples
from hubbub_core.contracts.events import AudioChunk, Block
from hubbub_ser.blocks.features import FEATURE_SHAPE, block_features, floor_rms
from hubbub_training.data.labels import CLASSES, KIND_OF_CLASS
from hubbub_training.simulation.scenes import TRAINING, Scene
from hubbub_vad.stage import VadStage

SCENE_BLOCKS = to_samples(TRAINING.seconds) // BLOCK_SAMPLES
# One block. Where the gate dropped it, all is zero.
_BLOCK_FIELDS: dict[str, tuple[type, tuple[int, ...]]] = {
    "passed": (np.bool_, ()),
    "samples": (np.int16, (BLOCK_SAMPLES,)),
    "floor_rms": (np.float32, ()),
    "features": (np.float16, FEATURE_SHAPE),
    "targets": (np.float32, (len(CLASSES),)),
    "weights": (np.float32, ()),
}
_ENOUGH_TO_NAME_SAMPLES = to_samples(0.1)


def has_samples(scenes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The verifier learns from every second scene, because embedding one costs twice as much as mixing it."""
    return np.asarray(scenes % 2 == 0)


class SceneFiles:
    """One file for each field, as (scene, block, ...). Several processes may fill different scenes at once."""

    def __init__(self, folder: Path, scene_count: int) -> None:
        self.arrays: dict[str, NDArray[Any]] = {
            name: np.memmap(folder / name, dtype, "w+", shape=(scene_count, SCENE_BLOCKS, *shape))
            for name, (dtype, shape) in _BLOCK_FIELDS.items()
        }

    def put(self, number: int, scene: Scene, *, denoise: bool) -> None:
        events = VadStage(denoise=denoise).process([AudioChunk("scene", 0, scene.samples)])
        if not (blocks := [it for it in events if isinstance(it, Block) and it.samples is not None]):
            return
        places = [block.index for block in blocks]
        targets, weights = _block_targets(scene)
        fields = {
            "passed": True,
            "samples": [block.samples for block in blocks],
            "floor_rms": [floor_rms(block) for block in blocks],
            "features": block_features(blocks),
            "targets": targets[places],
            "weights": weights[places],
        }
        for name, values in fields.items():
            if name != "samples" or has_samples(np.array(number)):
                self.arrays[name][number, places] = values


@dataclass(frozen=True, slots=True, eq=False)
class Examples:
    """All fields are (scene, block, ...). The features are on the device that trains."""

    passed: NDArray[np.bool_]
    targets: Floats
    weights: Floats
    samples: Pcm
    floor_rms: Floats
    features: Tensor

    @classmethod
    def load(cls, files: SceneFiles, device: torch.device) -> Self:
        arrays = {name: np.asarray(it) for name, it in files.arrays.items()}
        return cls(features=torch.from_numpy(arrays.pop("features")).to(device), **arrays)

    @property
    def device(self) -> torch.device:
        return self.features.device

    def on_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def spans(self, places: NDArray[np.intp], span_blocks: int) -> Floats:
        """(span, sample), as ser's `span_waveform` makes them. `places` has each span's scene, then its last block."""
        blocks = places[1, :, None] + np.arange(1 - span_blocks, 1)
        samples = to_floats(self.samples[places[0, :, None], blocks]) * (blocks >= 0)[..., None]
        spans: Floats = samples.reshape(len(blocks), -1) / self.floor_rms[*places][:, None]
        return spans

    def loss(self, logits: Tensor, scenes: NDArray[np.intp], blocks: NDArray[np.intp]) -> Tensor:
        """The weighted cross-entropy of one row of logits for each of these blocks."""
        targets, weights = (self.on_device(it[scenes, blocks]) for it in (self.targets, self.weights))
        losses = torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")
        return (losses * weights).sum() / (weights.sum() + 1e-6)


def _block_targets(scene: Scene) -> tuple[Floats, Floats]:
    names = np.eye(len(CLASSES), dtype=np.float32)
    targets = np.tile(names[CLASSES.index("background")], (SCENE_BLOCKS, 1))
    weights = np.full(SCENE_BLOCKS, 0.5, np.float32)
    for sound in scene.sounds:
        is_incident, target = sound.class_name in KIND_OF_CLASS, names[CLASSES.index(sound.class_name)]
        if is_incident and not sound.strong:
            target = (target + names[CLASSES.index("neutral")]) / 2
        start, end = sound.start_sample // BLOCK_SAMPLES, sound.end_sample // BLOCK_SAMPLES
        first = (sound.onset_sample + _ENOUGH_TO_NAME_SAMPLES) // BLOCK_SAMPLES
        # An incident keeps its name for one block more, in which the verifier is asked about even the shortest.
        # Its faint tail is not taught, or any rumble would pass for the end of an explosion.
        after = max(sound.fade_sample // BLOCK_SAMPLES, first) + 2 if is_incident else max(end, first) + 1
        targets[start:after] = target
        # Before its onset an incident cannot be named, and just after a sound either answer is fair.
        weights[start:first] = 0 if is_incident else 0.5
        weights[after : max(after, end + 1) + 2] = 0
        # A short sound has few blocks to teach with, and matters as much as a long one.
        weights[first:after] = np.sqrt(8 / (after - first))
    return targets, weights
