"""Audio values and audio time.

Time is a count of 16 kHz samples: from the start of a recording, or from the Unix epoch for a live camera.
"""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

# Written out, because the wire format reads their dtypes.
Pcm = np.ndarray[tuple[Any, ...], np.dtype[np.int16]]
Floats = np.ndarray[tuple[Any, ...], np.dtype[np.floating]]  # float32, but numpy's stubs lose the width in arithmetic

SAMPLE_RATE_HZ = 16_000
FULL_SCALE = 32_768
# Blocks lie on an absolute grid: block n starts at sample n * BLOCK_SAMPLES, however the audio arrived.
BLOCK_SAMPLES = 8_000
# Vad holds a window until it is whole. With the 21 s of its noise floor, a longer one would outlast a rewind.
MOST_WINDOW_BLOCKS = 10
# No stage's output depends on input older than this, so a driver restores a stage by rewinding this far.
REWIND_S = 30


def to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE_HZ)


def to_seconds(samples: int) -> float:
    return samples / SAMPLE_RATE_HZ


def to_utc(sample: int) -> datetime:
    return datetime.fromtimestamp(to_seconds(sample), UTC)


def to_pcm(samples: Floats) -> Pcm:
    scaled: Floats = np.rint(samples * np.float32(FULL_SCALE))
    return scaled.clip(-FULL_SCALE, FULL_SCALE - 1, out=scaled).astype(np.int16)


def to_floats(samples: Pcm) -> Floats:
    return np.multiply(samples, np.float32(1 / FULL_SCALE), dtype=np.float32)


def power_to_db(power: float) -> float:
    """Decibels, with digital silence at -120 rather than at minus infinity."""
    return 10 * math.log10(max(power, 1e-12))
