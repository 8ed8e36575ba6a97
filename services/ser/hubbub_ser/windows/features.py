"""What the models of whole windows see. Training calls this too, so that what is trained is what is served."""

from collections.abc import Callable
from functools import cache

import librosa
import numpy as np

from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Floats, to_samples
from hubbub_core.models.profile import Features

MFCC_COUNT = 25
CEPSTRA_SHAPE = (157, MFCC_COUNT + 1)
LOG_MEL_SHAPE = (64, 512)

_CEPSTRA_SAMPLES = to_samples(5)
_FRAME_SAMPLES, _HOP_SAMPLES = to_samples(0.025), to_samples(0.01)
_HANN = np.hanning(_FRAME_SAMPLES + 1)[:-1].astype(np.float32)  # librosa's own would make the FFT one of float64
_MIDDLE_DB, _DB_PER_UNIT = -50, 50  # speech then has a mean near 0 and a deviation near 0.5
_SILENCE_DB = 40  # under the loudest moment
_LONGEST_VOICE_SAMPLES = to_samples(10)
_VOICE_STEP_SAMPLES = to_samples(0.1)  # so that many clips have one length, and can share a batch


def cepstra(samples: Floats) -> Floats:
    """(frame, feature) of 5 s: MFCCs 1 to 25, then the RMS. A model of 12 MFCCs takes the first 12."""
    window = samples[:_CEPSTRA_SAMPLES]
    window = np.pad(window, (0, _CEPSTRA_SAMPLES - len(window)), "median")
    mfccs = librosa.feature.mfcc(y=window, sr=SAMPLE_RATE_HZ, n_mfcc=MFCC_COUNT + 1)
    return np.ascontiguousarray(np.vstack([mfccs[1:], librosa.feature.rms(y=window)]).T, np.float32)


def log_mel(samples: Floats) -> Floats:
    """(band, frame), cut or filled with 0 on the right."""
    frames = LOG_MEL_SHAPE[1]
    window = np.pad(samples[: frames * _HOP_SAMPLES], (0, max(_FRAME_SAMPLES - len(samples), 0)))
    power = np.abs(librosa.stft(window, n_fft=_FRAME_SAMPLES, hop_length=_HOP_SAMPLES, window=_HANN)) ** 2
    level_db = librosa.power_to_db(_mel_filters() @ power, top_db=None)
    return librosa.util.fix_length((level_db - _MIDDLE_DB) / _DB_PER_UNIT, size=frames).astype(np.float32)


def voice(samples: Floats) -> Floats:
    """The samples without the silence around them. Their number varies."""
    sound = librosa.effects.trim(samples, top_db=_SILENCE_DB)[0][:_LONGEST_VOICE_SAMPLES]
    return np.pad(sound, (0, -len(sound) % _VOICE_STEP_SAMPLES))


@cache
def _mel_filters() -> Floats:
    return librosa.filters.mel(sr=SAMPLE_RATE_HZ, n_fft=_FRAME_SAMPLES, n_mels=LOG_MEL_SHAPE[0], norm=None)


FEATURES_OF: dict[Features, Callable[[Floats], Floats]] = {
    Features.CEPSTRA: cepstra,
    Features.LOG_MEL: log_mel,
    Features.VOICE: voice,
}
