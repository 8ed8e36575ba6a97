"""Hears a judged sound again as another microphone would have, so that five alarms teach as much as thirty."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import fftconvolve

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, Pcm, to_floats, to_samples
from hubbub_core.contracts.events import AudioChunk, AudioStopped, Block
from hubbub_core.models.profile import Profile
from hubbub_ser.blocks.features import span_waveform
from hubbub_training.simulation import acoustics, synthetic
from hubbub_training.simulation.camera import through_random_camera
from hubbub_vad.stage import VadStage

_LEAD_SAMPLES = to_samples(3)  # in which vad finds the noise floor


def gated_blocks(profile: Profile, samples: Pcm) -> list[Block]:
    events = VadStage.of(profile).process([AudioChunk("", 0, samples), AudioStopped("", len(samples))])
    return [it for it in events if isinstance(it, Block) and it.samples is not None]


def varied_spans(
    profile: Profile, samples: Pcm, block_indices: Sequence[int], octaves: float, rng: np.random.Generator
) -> list[Floats]:
    """The verifier's spans that end with these blocks, in another room, noise and camera.

    The sound is also played `octaves` higher and faster. A span that the gate now drops is left out.
    """
    assert profile.verifier
    span_blocks, speed = profile.verifier.span_blocks, 2**octaves
    first = max((min(block_indices) + 1 - span_blocks) * BLOCK_SAMPLES - _LEAD_SAMPLES, 0)
    audio = to_floats(samples[first : (max(block_indices) + 3) * BLOCK_SAMPLES])
    audio = acoustics.colour(audio / _floor_rms(audio), speed=speed, tone_db=acoustics.random_tone(rng, 3))
    if rng.random() < 0.5:
        room = acoustics.synthetic_room(rng)
        audio = fftconvolve(audio, room / np.linalg.norm(room))[: len(audio)]
    delay = int(rng.integers(BLOCK_SAMPLES))  # a sound may begin anywhere in a block
    audio = np.pad(audio, (delay, 0), "reflect")
    noise = synthetic.rail_noise(rng, max(len(audio), _LEAD_SAMPLES))[: len(audio)]
    audio = audio + noise * (10 ** (rng.uniform(-10, 8) / 20) / noise.std())
    gain = min(10 ** (rng.uniform(-52, -40) / 20), 2 / np.abs(audio).max())
    blocks = {it.index: it for it in gated_blocks(profile, through_random_camera((gain * audio).astype("f"), rng))}
    ends = (round((((it + 1) * BLOCK_SAMPLES - first) / speed + delay) / BLOCK_SAMPLES) - 1 for it in block_indices)
    return [
        span_waveform(blocks[end], {end - index: it for index, it in blocks.items() if index < end}, span_blocks)
        for end in ends
        if end in blocks
    ]


def _floor_rms(audio: Floats) -> float:
    powers = [float(np.mean(it**2)) for it in np.array_split(audio, max(len(audio) // to_samples(0.1), 1))]
    return float(np.sqrt(max(float(np.quantile(powers, 0.15)), 1e-5 * max(powers), 1e-12)))
