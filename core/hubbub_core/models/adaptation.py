"""What `hubbub adapt` adds to a profile: a linear detector for each harmless sound that comes back at a site."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from hubbub_core.audio.samples import Floats

MOST_SOUNDS = 100  # so that the profile fits in a Kubernetes ConfigMap


class _Part(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Scaling(_Part):
    """How the verifier's embeddings are standardised. It comes from training, and so holds nothing of a site."""

    mean: bytes = Field(repr=False)  # little-endian float32
    deviation: bytes = Field(repr=False)

    @classmethod
    def of(cls, embeddings: Floats) -> Self:
        deviation = embeddings.std(axis=0, dtype=np.float32)
        deviation += 0.01 * np.median(deviation) + 1e-9  # a value that never varied here may vary elsewhere
        mean = embeddings.mean(axis=0, dtype=np.float32)
        return cls(mean=mean.astype("<f4").tobytes(), deviation=deviation.astype("<f4").tobytes())

    def directions(self, embeddings: Floats) -> Floats:
        """At length 1, so that a sound unlike any other is near no detector."""
        scaled = (embeddings - np.frombuffer(self.mean, "<f4")) / np.frombuffer(self.deviation, "<f4")
        unit: Floats = scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + np.float32(1e-9))
        return unit


class HarmlessSound(_Part):
    """It is heard when the weighted sum of a direction reaches the threshold."""

    classes: tuple[str, ...] = Field(min_length=1)  # what the model took it for. No other score is lowered
    false_alarms: int  # that it was learnt from
    weights: bytes = Field(repr=False)  # int8
    threshold: float

    def is_in(self, directions: Floats) -> np.ndarray:
        return np.asarray(directions @ np.frombuffer(self.weights, np.int8) >= self.threshold)


class Adaptation(_Part):
    scaling: Scaling
    sounds: tuple[HarmlessSound, ...] = Field(max_length=MOST_SOUNDS)

    def mistaken_classes(self, embedding: Floats) -> set[str]:
        """The classes that the harmless sounds in this span are taken for."""
        direction = self.scaling.directions(embedding)
        return {name for sound in self.sounds if sound.is_in(direction) for name in sound.classes}

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if len({len(self.scaling.mean), len(self.scaling.deviation), *(4 * len(it.weights) for it in self.sounds)}) > 1:
            raise ValueError("its vectors differ in length")
        return self
