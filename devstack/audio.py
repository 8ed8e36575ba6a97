"""Made-up audio, and files of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from scipy.signal import resample_poly

from hubbub_core.audio.samples import Floats, Pcm, to_floats, to_pcm, to_samples

RATE = 16_000
DEMO_KINDS = ["scream", "glass", "bang"]


def seconds(samples: Pcm, start_s: float, end_s: float) -> Pcm:
    return samples[to_samples(start_s) : to_samples(end_s)]


def noise(duration_s: float, dbfs: float = -45, seed: int = 0) -> Pcm:
    white = np.random.default_rng(seed).standard_normal(to_samples(duration_s), np.float32)
    return to_pcm(white * np.float32(10 ** (dbfs / 20)))


def tone(duration_s: float, hz: float, dbfs: float) -> Pcm:
    time_s = np.arange(to_samples(duration_s)) / RATE
    return to_pcm((np.sin(2 * np.pi * hz * time_s) * 2**0.5 * 10 ** (dbfs / 20)).astype(np.float32))


def frame_of(channels: np.ndarray[Any, Any], rate: int, layout: str = "mono") -> av.AudioFrame:
    """(channel, sample) floats as one interleaved frame."""
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels.T, np.float32).reshape(1, -1), "flt", layout)
    frame.sample_rate = rate
    return frame


def write_audio(
    path: Path,
    samples: Pcm | Floats,
    codec: str = "pcm_s16le",
    rate: int = RATE,
    layout: str = "mono",
    gains: Sequence[float] | None = None,
    video: bool = False,
    options: dict[str, str] | None = None,
) -> Path:
    """16 kHz samples, as PCM or floats, to any form that FFmpeg can write."""
    mono = to_floats(cast(Pcm, samples)) if samples.dtype == np.int16 else samples
    mono = mono if rate == RATE else resample_poly(mono, rate, RATE)
    channels = np.outer(gains or [1] * av.AudioLayout(layout).nb_channels, mono)
    with av.open(f"file:{path}", "w", options=options) as container:
        track = cast(av.AudioStream, container.add_stream(codec, rate, layout=layout))
        if codec == "mp3":  # at its default rate, the last frames overflow the buffer of PyAV's encoder
            track.codec_context.bit_rate = 96_000
        if video:
            write_video(container, len(mono) // rate)
        for start in range(0, len(mono), 2_048):
            frame = frame_of(channels[:, start : start + 2_048], rate, layout)
            frame.pts = start
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return path


def write_video(container: av.container.OutputContainer, duration_s: int) -> None:
    track = container.add_stream("mpeg4", 1, width=64, height=64)
    for second in range(duration_s):
        frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), second % 255, np.uint8))
        container.mux(track.encode(frame))
    container.mux(track.encode(None))
