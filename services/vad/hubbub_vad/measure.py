"""The arithmetic of vad, on the blocks of any cameras at once. No block's result depends on the others in its batch."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, Pcm, to_floats, to_pcm
from hubbub_core.audio.spectrum import BAND_COUNT, mel_power
from hubbub_core.contracts.events import AudioChunk
from hubbub_vad import wiener
from hubbub_vad.gate import is_active
from hubbub_vad.noise import NoiseTracker, noise_floors, quietest_moments

_MOMENTS_PER_BLOCK = 4
_BATCH_SAMPLES = 12 * BLOCK_SAMPLES  # enough to share numpy's overhead, and few enough to stay in the cache

Stretch = tuple[NoiseTracker, AudioChunk]  # unbroken audio of one camera, and that camera's tracker


class Measured(NamedTuple):
    is_active: bool
    level_db: float
    noise_power: Floats
    samples: Pcm  # without DC, and denoised if that was asked for
    spectrum: Floats | None  # of those samples, unless they were denoised


def measure_each(stretches: Iterable[Stretch], *, denoise: bool) -> Iterator[Measured]:
    """One for each block that each stretch touches, in order."""
    batch, samples = [], 0
    for stretch in stretches:
        batch.append(stretch)
        if (samples := samples + len(stretch[1].samples)) >= _BATCH_SAMPLES:
            yield from _measure(batch, denoise)
            batch, samples = [], 0
    if batch:
        yield from _measure(batch, denoise)


def _measure(stretches: list[Stretch], denoise: bool) -> Iterator[Measured]:
    parts = [_whole_blocks(chunk) for _, chunk in stretches]
    blocks = np.concatenate(parts) if len(parts) > 1 else parts[0]
    blocks -= blocks.mean(axis=1, keepdims=True)
    audio = to_floats(raw := to_pcm(blocks))
    frames = mel_power(audio)
    power = frames.reshape(len(audio), _MOMENTS_PER_BLOCK, -1, BAND_COUNT).mean(axis=2)
    quietest, rows = quietest_moments(power), pairwise(accumulate(map(len, parts), initial=0))
    noise_power = noise_floors(
        [
            tracker.remember(chunk.start_sample // BLOCK_SAMPLES, quietest[first:end])
            for (tracker, chunk), (first, end) in zip(stretches, rows, strict=True)
        ]
    )
    levels_db = 10 * np.log10(power.sum(axis=2).max(axis=1) / noise_power.sum(axis=1) + 1e-6)
    passed, spectra = (
        (to_pcm(wiener.denoise(audio, noise_power)), [None] * len(raw)) if denoise else (raw, list(frames))
    )
    return map(
        Measured, is_active(power, noise_power).tolist(), levels_db.tolist(), noise_power, passed, spectra, strict=True
    )


def _whole_blocks(chunk: AudioChunk) -> Floats:
    """(block, sample). Silence fills the parts of the first and last block that were not heard."""
    lead, tail = chunk.start_sample % BLOCK_SAMPLES, -chunk.end_sample % BLOCK_SAMPLES
    samples = to_floats(chunk.samples)
    if lead or tail:
        # Padding with the block's own mean keeps a DC offset from turning into a click.
        means = (samples[: BLOCK_SAMPLES - lead].mean(), samples[tail - BLOCK_SAMPLES :].mean())
        samples = np.pad(samples, (lead, tail), constant_values=means)
    return samples.reshape(-1, BLOCK_SAMPLES)
