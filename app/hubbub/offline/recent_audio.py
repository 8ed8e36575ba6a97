"""The last audio of every channel of a track, and whether two stretches of audio are the same sound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hubbub_core.audio.samples import BLOCK_SAMPLES, REWIND_S, Floats, Pcm, to_samples

LONGEST_OVERLAP_S = REWIND_S
_KEPT_SAMPLES = to_samples(REWIND_S + 2)
_ROUNDING = 2  # how far a copy of a sample may be off
_LONGEST_DELAY_SAMPLES = to_samples(0.002)  # between the two halves of a stereo microphone
_ONE_MICROPHONE_CORRELATION = 0.5
_BACKGROUND_SAMPLES = to_samples(10)
_REPEAT_CORRELATION = 0.8  # the two files may have been encoded apart
_UNANNOUNCED_REPEAT_CORRELATION = 0.99  # rumble is so regular that it passes the other limit
_SHORTEST_OVERLAP_SAMPLES = to_samples(0.25)  # anything shorter may match by chance


class Stretch(NamedTuple):
    start_sample: int
    channels: tuple[Pcm, ...]

    @property
    def end_sample(self) -> int:
        return self.start_sample + len(self.channels[0])


@dataclass(frozen=True, slots=True)
class RecentAudio:
    """It never changes, so one thread may read it while another goes ahead."""

    stretches: tuple[Stretch, ...] = ()

    def followed_by(self, new: Stretch) -> RecentAudio:
        kept = (it for it in self.stretches if it.end_sample > new.start_sample - _KEPT_SAMPLES)
        return RecentAudio((*kept, new))

    def read(self, channel: int, start_sample: int, end_sample: int) -> Floats:
        """Channels count from 0. What was not heard is silence."""
        samples = np.zeros(end_sample - start_sample, np.float32)
        for it in self.stretches:
            first, end = max(it.start_sample, start_sample), min(it.end_sample, end_sample)
            if first < end and channel < len(it.channels):
                heard = it.channels[channel][first - it.start_sample : end - it.start_sample]
                samples[first - start_sample : end - start_sample] = heard
        return samples

    def are_one_microphone(self, channels: tuple[int, int], start_sample: int, end_sample: int) -> bool:
        """Whether they carry the same sound in that range, and the same background before it.

        Gain, polarity, hiss and a lossy codec make no difference. The background tells a stereo microphone from two
        that hear one scream, and the sound itself tells it from two that share the hum of their recorder.
        """
        first_sample = end_sample - _BACKGROUND_SAMPLES
        one, other = (self.read(it, first_sample, end_sample).reshape(-1, BLOCK_SAMPLES) for it in channels)
        one, other = one - one.mean(axis=1, keepdims=True), other - other.mean(axis=1, keepdims=True)
        lags = np.fft.irfft(np.fft.rfft(one) * np.fft.rfft(other).conj())
        peaks = np.abs(lags[:, np.arange(-_LONGEST_DELAY_SAMPLES, _LONGEST_DELAY_SAMPLES + 1)]).max(axis=1)
        sizes = np.linalg.norm(one, axis=1), np.linalg.norm(other, axis=1)
        correlations = peaks / np.maximum(sizes[0] * sizes[1], 1)
        has_sound = np.maximum(*sizes) > _ROUNDING * BLOCK_SAMPLES**0.5
        first_block = min(max(start_sample - first_sample, 0) // BLOCK_SAMPLES, len(one) - 1)
        loudest = first_block + int((sizes[0] + sizes[1])[first_block:].argmax())
        background = np.median(correlations[has_sound]) if has_sound.any() else 0
        return bool(min(background, correlations[loudest]) >= _ONE_MICROPHONE_CORRELATION)


def is_copy(one: Pcm, other: Pcm) -> bool:
    """In either polarity, and but for rounding."""

    def fits(sign: int, step: int) -> bool:
        return bool(np.abs(one[::step] - sign * other[::step].astype(np.int32)).max() <= _ROUNDING)

    return any(fits(sign, 101) and fits(sign, 1) for sign in (1, -1))


def repeated_samples(tails: Sequence[Floats], heads: Sequence[Floats], least_samples: int) -> int:
    """How many samples at the start of `heads` repeat the end of `tails`, or 0. All channels have one length."""
    tail, head = (np.array(it, np.float64) for it in (tails, heads))
    tail, head = tail - tail.mean(axis=1, keepdims=True), head - head.mean(axis=1, keepdims=True)
    limit = _REPEAT_CORRELATION if least_samples > 0 else _UNANNOUNCED_REPEAT_CORRELATION
    count, least_samples = tail.shape[1], max(least_samples, _SHORTEST_OVERLAP_SAMPLES)
    if count < least_samples:
        return 0
    size = 1 << (2 * count).bit_length()
    # At index n, each of these is for an overlap of n + 1 samples.
    products = np.fft.irfft((np.fft.rfft(tail[:, ::-1], size) * np.fft.rfft(head, size)).sum(axis=0))[:count]
    energies = np.cumsum((tail**2).sum(axis=0)[::-1]) * np.cumsum((head**2).sum(axis=0))
    correlations = (products / np.sqrt(np.maximum(energies, 1)))[least_samples - 1 :]
    return least_samples + int(correlations.argmax()) if correlations.max() >= limit else 0
