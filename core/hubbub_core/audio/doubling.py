"""From 8 to 16 kHz, keeping every sample and putting one between each two.

The filter is a sinc of 32 taps under a Kaiser window (beta 9), like FFmpeg's default. Its taps are whole numbers, so
each sum is exact and any machine gets the same samples. The wire format relies on that: never change them.
"""

import numpy as np

from hubbub_core.audio.samples import FULL_SCALE, Pcm

_HALF = (664793, -214357, 120303, -77664, 52687, -36225, 24757, -16605, 10817, -6777, 4039, -2258, 1160, -530, 201, -53)
_TAPS = np.array([*reversed(_HALF), *_HALF]) / 2**20
TAP_COUNT = len(_TAPS)
SAMPLES_BEFORE, SAMPLES_AFTER = TAP_COUNT // 2 - 1, TAP_COUNT // 2
# The filter for 32 outputs at once, which is twice as quick as np.convolve.
_MATRIX = np.stack([np.pad(_TAPS, (shift, TAP_COUNT - shift)) for shift in range(TAP_COUNT)], axis=1)
_NOTHING: Pcm = np.zeros(0, np.int16)


def midpoints(samples: Pcm) -> Pcm:
    """The value halfway after each sample, but for the first SAMPLES_BEFORE and the last SAMPLES_AFTER."""
    rows = np.zeros((len(samples) // TAP_COUNT + 2, TAP_COUNT))
    rows.reshape(-1)[: len(samples)] = samples
    sums = rows[:-1] @ _MATRIX[:TAP_COUNT]
    sums += rows[1:] @ _MATRIX[TAP_COUNT:]
    np.rint(sums, out=sums)
    sums.clip(-FULL_SCALE, FULL_SCALE - 1, out=sums)
    values: Pcm = sums.reshape(-1)[: max(len(samples) - TAP_COUNT + 1, 0)].astype(np.int16)
    return values


class RateDoubler:
    """Doubles one stream, piece by piece. It keeps the last 2 ms until `flush`."""

    def __init__(self) -> None:
        self._held = _NOTHING

    def double(self, samples: Pcm) -> Pcm:
        lead = self._held if len(self._held) else np.repeat(samples[:1], SAMPLES_BEFORE)
        joined = np.concatenate([lead, samples])
        between = midpoints(joined)
        self._held = joined[len(between) :].copy()
        doubled = np.empty(2 * len(between), np.int16)
        doubled[0::2], doubled[1::2] = joined[SAMPLES_BEFORE : SAMPLES_BEFORE + len(between)], between
        return doubled

    def flush(self) -> Pcm:
        rest = self.double(np.repeat(self._held[-1:], SAMPLES_AFTER))
        self._held = _NOTHING
        return rest
