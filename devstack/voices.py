"""Synthetic voices, and a carriage to put them in."""

import functools
import io
import subprocess
from collections.abc import Mapping
from typing import Any

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig
from scipy.signal import fftconvolve

from hubbub_core.audio.samples import Floats, Pcm, to_floats, to_samples
from hubbub_ingest.decoding.convert import convert_whole
from hubbub_training.simulation.acoustics import synthetic_room
from hubbub_training.simulation.camera import through_codec
from hubbub_training.simulation.library import SourceClip, at_unit_level
from hubbub_training.simulation.synthetic import rail_noise

PIPER_VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}


@functools.cache
def _speaker(voice: str) -> Any:
    hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICES[voice]}.onnx.json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICES[voice]}.onnx"))


def piper(text: str, voice: str = "ljspeech", is_varied: bool = False) -> Pcm:
    config = SynthesisConfig() if is_varied else SynthesisConfig(noise_scale=0, noise_w_scale=0)
    sentences = [np.pad(it.audio_float_array, (0, 4_000)) for it in _speaker(voice).synthesize(text, config)]
    return convert_whole(np.concatenate(sentences)[None], _speaker(voice).config.sample_rate)


def espeak(text: str, voice: str, rng: np.random.Generator) -> Pcm:
    manner = ["-s", str(rng.integers(130, 175)), "-p", str(rng.integers(45, 85))]
    wav = subprocess.check_output(["espeak-ng", "-v", voice, *manner, "--stdout", text])
    samples, rate_hz = soundfile.read(io.BytesIO(wav), dtype="float32")
    return convert_whole(samples[None], rate_hz)


def carriage(
    voices_at_s: Mapping[float, Pcm],
    duration_s: float,
    *,
    above_noise_db: float = 15,
    seed: int = 0,
    noise: Floats | None = None,
    room: Floats | None = None,
) -> Pcm:
    """The voices in rail noise and echo, through G.711."""
    rng, length = np.random.default_rng(seed), to_samples(duration_s)
    audio = rail_noise(rng, length) if noise is None else noise[:length].copy()
    audio /= audio.std()
    room = synthetic_room(rng) if room is None else room
    for at_s, voice in voices_at_s.items():
        dry = to_floats(SourceClip.prepare("speech", "", "", True, voice).samples)
        heard = at_unit_level(fftconvolve(dry, room))[: length - to_samples(at_s)]
        audio[to_samples(at_s) :][: len(heard)] += heard * 10 ** (above_noise_db / 20)
    return through_codec(audio * np.float32(0.007), "pcm_mulaw", 8_000, 64_000)
