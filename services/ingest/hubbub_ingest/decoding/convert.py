"""Any sample format and rate to 16 kHz, with the channels mixed or kept apart."""

import av
import numpy as np

from hubbub_core.audio.doubling import RateDoubler
from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Floats, Pcm, to_pcm
from hubbub_core.errors import UnreadableAudioError

LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 4_000, 384_000
MOST_CHANNELS = 64
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_NO_SAMPLES = np.zeros(0, np.float32)


class Converter:
    """Converts one stream to mono, piece by piece. How the stream is cut into pieces does not change the result."""

    def __init__(self, rate_hz: int) -> None:
        if not LOWEST_RATE_HZ <= rate_hz <= HIGHEST_RATE_HZ:
            raise UnreadableAudioError(
                f"the sample rate is {rate_hz} Hz; it must be from {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ} Hz"
            )
        self.rate_hz = rate_hz
        self.invalid_samples = 0
        self._doubler = RateDoubler() if 2 * rate_hz == SAMPLE_RATE_HZ else None
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ, threads=1)

    def convert(self, channels: np.ndarray) -> Pcm:
        """(channel, sample) in, as floats or integers. The resampler keeps the last few samples until `flush`."""
        if self._doubler or self.rate_hz == SAMPLE_RATE_HZ:
            is_pcm = channels.dtype == np.int16 and len(channels) == 1
            samples: Pcm = channels[0] if is_pcm else to_pcm(self._mono(channels))
            return self._doubler.double(samples) if self._doubler else samples
        if not len(mono := self._mono(channels)):
            return to_pcm(mono)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono[None]), format="flt", layout="mono")
        frame.sample_rate = self.rate_hz
        return self._resample(frame)

    def flush(self) -> Pcm:
        return self._doubler.flush() if self._doubler else self._resample(None)

    def _mono(self, channels: np.ndarray) -> Floats:
        _check_count(channels)
        floats = scale_to_floats(channels)
        if channels.dtype.kind != "f":
            return _downmix(floats)
        valid = np.isfinite(floats)
        if not valid.all():
            self.invalid_samples += valid.size - int(valid.sum())
            floats = np.where(valid, floats, np.float32(0))
        return _downmix(floats.clip(-1, 1))

    def _resample(self, frame: av.AudioFrame | None) -> Pcm:
        pieces = [frame_channels(resampled)[0] for resampled in self._resampler.resample(frame)]
        return to_pcm(np.concatenate([_NO_SAMPLES, *pieces]))


class ChannelConverter:
    """As `Converter`, but it returns each channel on its own. Their number must not change."""

    def __init__(self, rate_hz: int, *, mixed: bool = False) -> None:
        """With `mixed`, it returns their mean as the only channel."""
        self.rate_hz, self._is_mixed = rate_hz, mixed
        self._converters = [Converter(rate_hz)]

    @property
    def invalid_samples(self) -> int:
        return sum(it.invalid_samples for it in self._converters)

    def convert(self, channels: np.ndarray) -> list[Pcm]:
        if self._is_mixed or len(channels) == 1:
            return [self._converters[0].convert(channels)]
        _check_count(channels)
        self._converters += [Converter(self.rate_hz) for _ in channels[len(self._converters) :]]
        rows = np.ascontiguousarray(channels)
        return [converter.convert(row[None]) for converter, row in zip(self._converters, rows, strict=True)]

    def flush(self) -> list[Pcm]:
        return [it.flush() for it in self._converters]


def convert_whole(channels: Floats, rate_hz: int) -> Pcm:
    converter = Converter(rate_hz)
    return np.concatenate([converter.convert(channels), converter.flush()])


def scale_to_floats(samples: np.ndarray) -> Floats:
    """Floats as they are; integers from their type's full scale."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    half_range = 2 ** (8 * samples.dtype.itemsize - 1)
    scaled: Floats = np.multiply(samples, np.float32(1 / half_range), dtype=np.float32)
    return scaled - np.float32(1) if samples.dtype.kind == "u" else scaled


def frame_channels(frame: av.AudioFrame) -> np.ndarray:
    """(channel, sample) of a decoded frame, in the frame's own type. It may be a view of the frame."""
    sample_format, count = frame.format, frame.layout.nb_channels
    dtype = _DTYPES[sample_format.name.removesuffix("p")]
    if sample_format.is_planar and count > 1:
        return np.stack([np.frombuffer(memoryview(plane), dtype, frame.samples) for plane in frame.planes])
    return np.frombuffer(memoryview(frame.planes[0]), dtype, frame.samples * count).reshape(-1, count).T


def _check_count(channels: np.ndarray) -> None:
    if len(channels) > MOST_CHANNELS:
        raise UnreadableAudioError(f"there are {len(channels)} channels; the most is {MOST_CHANNELS}")


def _downmix(channels: Floats) -> Floats:
    first: Floats = channels[0]
    if len(channels) == 1:
        return first
    total: Floats = sum(channels[1:], first)
    # A microphone wired in anti-phase cancels itself in the sum, and a scream would become silence.
    cancels = np.einsum("i,i", total, total) < 0.01 * np.einsum("i,i", first, first)
    return first if cancels else total / np.float32(len(channels))
