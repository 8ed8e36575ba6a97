"""A clip's sound as a picture."""

import numpy as np

from hubbub_core.audio.picture import spectrogram_jpeg
from hubbub_core.audio.samples import to_floats
from hubbub_core.audio.spectrum import FRAME_SAMPLES, mel_power
from hubbub_core.clips.encoding import decode_sound

_COLUMNS = 1_500


def draw_spectrogram(clip: bytes) -> bytes:
    padded = np.pad(to_floats(decode_sound(clip)), (0, FRAME_SAMPLES))
    frames = mel_power(padded[None], FRAME_SAMPLES // 2)[0]
    # Each column is its loudest moment, so that a shot shows in a long clip too.
    return spectrogram_jpeg(np.maximum.reduceat(frames, np.arange(0, len(frames), -(-len(frames) // _COLUMNS))))
