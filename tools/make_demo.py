"""Makes the demo recording from nothing: speech from Piper, and every other sound from arithmetic.

    pip install piper-tts huggingface-hub
    python tools/make_demo.py app/hubbub/demo.ogg

The scream, the glass and the shot were shaped to be heard, so they measure nothing. The model never trains on them.
There is no quarrel, because Piper cannot act anger: in a raised voice, happy words alarm more often than angry ones.
"""

import sys
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Floats, to_floats, to_samples
from hubbub_ingest.decoding.convert import convert_whole
from hubbub_training.simulation.acoustics import colour, random_tone, synthetic_room
from hubbub_training.simulation.library import at_unit_level
from hubbub_training.simulation.synthetic import coloured_noise, rail_noise, wander

VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"  # from the public-domain LJ Speech data set
LENGTH_S = 72
FLOOR_DBFS = -48
rng = np.random.default_rng(7)


def time_s(seconds: float) -> Floats:
    return np.arange(to_samples(seconds), dtype=np.float32) / SAMPLE_RATE_HZ


def speech(words: str) -> Floats:
    hf_hub_download(VOICES, f"{VOICE}.onnx.json")
    speaker = PiperVoice.load(hf_hub_download(VOICES, f"{VOICE}.onnx"))
    unvarying = SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=1.1)
    samples = np.concatenate([sentence.audio_float_array for sentence in speaker.synthesize(words, unvarying)])
    return to_floats(convert_whole(samples[None], speaker.config.sample_rate))


def chime() -> Floats:
    note = time_s(0.7)
    return np.concatenate([np.sin(2 * np.pi * hz * note) * np.exp(-4 * note) for hz in (660, 523, 392)])


def scream() -> Floats:
    """A high, rough, breathy open vowel whose pitch leaps up and then sags."""
    t = time_s(2.2)
    pitch_hz = 1_050 * (1 - 0.35 * np.exp(-t / 0.08)) * (1 - 0.25 * (t / t[-1]) ** 3)
    pitch_hz *= 1 + 0.025 * wander(rng, len(t), 0.12) + 0.02 * wander(rng, len(t), 0.006)
    phase = 2 * np.pi * np.cumsum(pitch_hz, dtype=np.float64) / SAMPLE_RATE_HZ
    voice = sum(gain * np.sin(n * phase) for n, gain in enumerate([0.8, 1, 0.6, 0.25, 0.08, 0.03], 1))
    rough = voice * (1 + 0.35 * wander(rng, len(t), 0.008)) + 0.12 * coloured_noise(rng, len(t), -1)
    return np.asarray(rough * np.minimum(t / 0.1, 1) * np.minimum(t[::-1] / 0.4, 1), np.float32)


def glass() -> Floats:
    """A crack, and then shards that ring ever more sparsely."""
    t = time_s(1.8)
    sound = np.diff(rng.standard_normal(len(t) + 1)) * np.exp(-t / 0.09)
    ring = time_s(0.25)
    for delay_s in np.minimum(rng.exponential(0.3, 90), 1.5):
        modes = np.sin(2 * np.pi * rng.uniform(1_800, 7_500, (4, 1)) * ring).sum(axis=0)
        shard = (modes + rng.standard_normal(len(ring)) * np.exp(-ring / 0.003)) * np.exp(
            -ring / rng.uniform(0.01, 0.06)
        )
        sound[to_samples(delay_s) :][: len(ring)] += shard * rng.uniform(0.05, 0.6) * np.exp(-delay_s)
    return np.asarray(sound, np.float32)


def shot(rng: np.random.Generator) -> Floats:
    """A blast that overloads the microphone, and its boom."""
    t = time_s(2.5)
    blast = coloured_noise(rng, len(t), -7) * np.exp(-t / 0.07)
    boom = 0.35 * coloured_noise(rng, len(t), -9) * np.exp(-t / 0.6)
    return np.asarray(np.tanh(8 * (blast + boom)) * np.minimum(t[::-1] / 0.5, 1), np.float32)


def main(out: Path) -> None:
    script = [  # the second it starts, dB above the background, the sound
        (2, 9, speech("Is this seat free? I am going as far as Perpignan.")),
        (7, 9, speech("Thank you. We should arrive in twenty minutes.")),
        (12, 12, chime()),
        (18, 24, scream()),
        (27, 9, speech("I hope that somebody has gone to find the conductor.")),
        (36, 20, glass()),
        (44, 8, speech("The buffet car is at the rear of the train.")),
        (54, 28, shot(np.random.default_rng(5))),
        (63, 12, chime()),
    ]
    room = synthetic_room(rng)
    audio = at_unit_level(rail_noise(rng, to_samples(LENGTH_S)))
    for start_s, level_db, sound in script:
        heard = at_unit_level(colour(sound, speed=1, tone_db=random_tone(rng, 0), room=room))
        audio[to_samples(start_s) :][: len(heard)] += heard * 10 ** (level_db / 20)
    audio *= 10 ** (FLOOR_DBFS / 20)

    with av.open(str(out), "w") as container:
        track = container.add_stream("libopus", SAMPLE_RATE_HZ, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(audio[None], format="flt", layout="mono")
        frame.sample_rate = SAMPLE_RATE_HZ
        container.mux([*track.encode(frame), *track.encode(None)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
