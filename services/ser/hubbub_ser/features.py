"""What the models see. Training calls this too, so that what is trained is what is served."""

from collections.abc import Sequence

import numpy as np

from hubbub_core.audio import BLOCK_SAMPLES, Floats, to_floats
from hubbub_core.events import Block
from hubbub_core.spectrum import BAND_COUNT, FRAME_SAMPLES, mel_power

_HOP_SAMPLES = 160
FRAMES_PER_BLOCK = (BLOCK_SAMPLES - FRAME_SAMPLES) // _HOP_SAMPLES + 1
FEATURE_SHAPE = (FRAMES_PER_BLOCK + 1, BAND_COUNT)
# 50 dB under the floor there is only the rounding of codecs and resamplers.
_FAINTEST = np.float32(1e-5)


def block_features(blocks: Sequence[Block]) -> Floats:
    """(block, row, band) for blocks that passed the gate: log-mel frames, then the noise floor as a last row.

    All is relative to the floor's total power, so a camera's gain does not matter and loudness does.
    """
    noise_power = np.stack([block.noise_power for block in blocks])[:, None]
    rows = np.concatenate([mel_power(_audio(blocks), _HOP_SAMPLES), noise_power], axis=1)
    rows /= noise_power.sum(axis=2, keepdims=True)
    rows += _FAINTEST
    np.log(rows, out=rows)
    return rows


def block_waveforms(blocks: Sequence[Block]) -> Floats:
    """(block, sample) for blocks that passed the gate, scaled so that the noise floor has an RMS of 1."""
    waveforms = _audio(blocks)
    waveforms /= np.sqrt(np.stack([block.noise_power for block in blocks]).sum(axis=1, keepdims=True))
    return waveforms


def _audio(blocks: Sequence[Block]) -> Floats:
    return to_floats(np.stack([block.samples for block in blocks if block.samples is not None]))
