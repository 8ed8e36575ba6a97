"""A clip as a file that any player opens: WAV, or MP4 if there are pictures."""

import io
import re
import wave
from fractions import Fraction
from itertools import pairwise
from typing import Any

import av
import numpy as np
import structlog

from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Pcm, to_utc
from hubbub_core.clips.cutting import Clip
from hubbub_core.clips.store import ClipFile
from hubbub_core.contracts.events import Picture, VideoChunk
from hubbub_core.contracts.streams import camera_under_test

_TIME_BASE = Fraction(1, SAMPLE_RATE_HZ)

log = structlog.get_logger()


def encode_clip(clip: Clip, label: str | None = None) -> ClipFile:
    """The label begins the file's name. By default it is the time and the camera."""
    alarm = clip.alarm
    camera = camera_under_test(alarm.camera) or alarm.camera
    label = label or f"{to_utc(max(alarm.start_sample, 0)):%Y%m%dT%H%M%SZ}-{camera[:100]}"
    stem = re.sub(r"[^\w.-]+", "_", label, flags=re.ASCII).lstrip(".-")[-150:]
    try:
        video = _mp4(clip)
    except (av.FFmpegError, ValueError, OverflowError) as error:  # bad pictures must not cost the sound
        log.warning("clip has no video", alarm=alarm.id, reason=str(error))
        video = None
    name = f"{stem}-{alarm.kind}-{alarm.id}.{'mp4' if video else 'wav'}"
    return ClipFile(name, alarm, clip.start_sample, clip.gaps, video or encode_wav(clip.samples))


def decode_sound(content: bytes) -> Pcm:
    """Of a file that `encode_clip` made."""
    with av.open(io.BytesIO(content), "r") as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)], dtype=np.int16)


def encode_wav(samples: Pcm) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE_HZ, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    return buffer.getvalue()


def _mp4(clip: Clip) -> bytes | None:
    """The camera's own pictures. MP4 cannot hold G.711, so the sound is FLAC, which keeps every sample."""
    if not clip.video:
        return None
    at_alarm = min(clip.video, key=lambda chunk: abs(chunk.end_sample - clip.alarm.raised_sample))
    if not (pictures := _pictures(clip, at_alarm)):
        return None
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        video = container.add_mux_stream(at_alarm.codec, width=at_alarm.width, height=at_alarm.height)
        video.time_base = _TIME_BASE
        audio = container.add_stream("flac", SAMPLE_RATE_HZ, layout="mono", format="s16")
        frame = av.AudioFrame.from_ndarray(clip.samples[None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE_HZ, 0, _TIME_BASE
        packets: list[av.Packet[Any]] = [*audio.encode(frame), *audio.encode(None)]
        durations = [after.decoded_sample - before.decoded_sample for before, after in pairwise(pictures)]
        for picture, duration in zip(pictures, [*durations, min(durations, default=1)], strict=True):
            packet = av.Packet(picture.data)
            packet.stream, packet.time_base, packet.is_keyframe = video, _TIME_BASE, picture.is_key
            # Those before the start are decoded and not shown.
            packet.pts = picture.shown_sample - clip.start_sample
            packet.dts = picture.decoded_sample - clip.start_sample
            packet.duration = duration
            packets.append(packet)
        container.mux(sorted(packets, key=lambda it: (it.dts or 0) * (it.time_base or 0)))
    return buffer.getvalue()


def _pictures(clip: Clip, like: VideoChunk) -> list[Picture]:
    """From the last key frame before the sound begins, to its end."""
    chosen: list[Picture] = []
    last_sample, end_sample = -1, clip.start_sample + len(clip.samples)
    for chunk in clip.video:
        if (chunk.codec, chunk.width, chunk.height) == (like.codec, like.width, like.height):
            for picture in chunk.pictures:
                if last_sample < picture.decoded_sample < end_sample and (chosen or picture.is_key):
                    if picture.is_key and picture.decoded_sample <= clip.start_sample:
                        chosen.clear()
                    chosen.append(picture)
                    last_sample = picture.decoded_sample
    return chosen if last_sample > clip.start_sample else []
