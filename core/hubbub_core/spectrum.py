"""The mel spectrum that the noise tracker, the gate and the model all work in."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft
from scipy.sparse import csr_array

from hubbub_core.audio import SAMPLE_RATE_HZ, Floats

FRAME_SAMPLES = 480
BAND_COUNT = 64
BIN_HZ = np.fft.rfftfreq(FRAME_SAMPLES, 1 / SAMPLE_RATE_HZ)
HANN = np.hanning(FRAME_SAMPLES + 1)[:-1].astype(np.float32)

_TOP_HZ = 7_600  # resamplers disagree above this
_EDGES_HZ = 700 * (np.geomspace(1, 1 + _TOP_HZ / 700, BAND_COUNT + 2) - 1)
BAND_HZ = _EDGES_HZ[1:-1]
_FILTERS = np.array([np.interp(BIN_HZ, _EDGES_HZ[n : n + 3], [0, 1, 0]) for n in range(BAND_COUNT)])

# Scaled so that the bands add up to the mean square of the samples. Sparse, because a dense product
# would wake BLAS threads and round differently for each batch size.
_BANDS_FROM_BINS = csr_array((_FILTERS * 2 / (FRAME_SAMPLES * np.sum(HANN**2))).astype(np.float32))


def mel_power(blocks: Floats, hop_samples: int) -> Floats:
    """(block, sample) to (block, frame, band). No frame reaches outside its own block."""
    frames = sliding_window_view(blocks, FRAME_SAMPLES, axis=1)[:, ::hop_samples] * HANN
    power = np.abs(rfft(frames.reshape(-1, FRAME_SAMPLES)))
    bands: Floats = _BANDS_FROM_BINS @ np.square(power, out=power).T
    return np.ascontiguousarray(bands.T).reshape(len(blocks), -1, BAND_COUNT)
