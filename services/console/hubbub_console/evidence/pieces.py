"""A few seconds of a clip as plain samples and JPEG pictures, which every phone can play whatever the codec was."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from hubbub_core.audio.samples import Pcm, to_samples, to_seconds

_PICTURE_EVERY_S = 0.23  # four a second, or the nearest that the camera's rate allows
_WIDEST_PIXELS = 640
PIECE_S = 6
LAST_MOMENTS_S = 1.5  # enough to play on until the next piece comes
PICTURES_LAG_S = 2  # they travel apart from the sound, so a piece also has those from just before it
LISTENING_ID = "Any name. The requests of one listening make one entry in the audit log."


class PieceRequest(BaseModel):
    """Times are in seconds since 1970."""

    listening: str = Field(min_length=1, max_length=64, description=LISTENING_ID)
    since: float | None = Field(None, ge=0, lt=2**34, description="Leave it out for the last moments.")
    pictures_after: float = Field(0, ge=0, lt=2**34, description="The time of the last picture that you have.")


class Still(BaseModel):
    at: float
    jpeg: str = Field(description="In base64.")


class Piece(BaseModel):
    """Times are in seconds since 1970."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    start: float
    end: float
    """Ask for the next piece from here."""
    samples: str = ""
    """16 kHz mono, 16 bits, little-endian, in base64. Empty if nothing new has come."""
    pictures: list[Still] = []
    heard_until: float
    is_last: bool = False


def piece_of(clip: bytes, clip_start_at: float, wanted: PieceRequest) -> Piece:
    from_at = wanted.since
    with av.open(io.BytesIO(clip), "r") as container:
        sound = container.streams.audio[0]
        length_s = float((sound.duration or 0) * (sound.time_base or 0))
        first = max(to_samples(length_s - LAST_MOMENTS_S if from_at is None else from_at - clip_start_at), 0)
        start_s, samples = to_seconds(first), np.zeros(0, np.int16)
        if start_s < length_s:
            samples = _samples(container, first, first + to_samples(PIECE_S))
        end_s, pictures = start_s + to_seconds(len(samples)), []
        if container.streams.video and len(samples):
            with suppress(av.FFmpegError):  # bad pictures must not cost the sound
                first_s = max(start_s - PICTURES_LAG_S, wanted.pictures_after - clip_start_at + _PICTURE_EVERY_S)
                for at_s, jpeg in _pictures(container, first_s, end_s):
                    pictures.append(Still(at=clip_start_at + at_s, jpeg=base64.b64encode(jpeg).decode()))
    return Piece(
        start=clip_start_at + start_s,
        end=clip_start_at + end_s,
        samples=base64.b64encode(samples.tobytes()).decode(),
        pictures=pictures,
        heard_until=clip_start_at + length_s,
    )


def _samples(container: av.container.InputContainer, first: int, end: int) -> Pcm:
    stream, parts = container.streams.audio[0], [np.zeros(0, np.int16)]
    container.seek(first, stream=stream)  # its time base is one sample
    for frame in container.decode(stream):
        if (at := frame.pts or 0) >= end:
            break
        parts.append(frame.to_ndarray()[0, max(first - at, 0) : end - at].astype(np.int16))
    return np.concatenate(parts)


def _pictures(container: av.container.InputContainer, start_s: float, end_s: float) -> Iterator[tuple[float, bytes]]:
    stream, due_s = container.streams.video[0], start_s
    container.seek(int(max(start_s, 0) / (stream.time_base or 1)), stream=stream)
    for frame in container.decode(stream):
        if frame.time is None or frame.time >= end_s:
            break
        if frame.time >= due_s:
            due_s, width, jpeg = frame.time + _PICTURE_EVERY_S, min(frame.width, _WIDEST_PIXELS), io.BytesIO()
            pixels = frame.to_ndarray(width=width, height=frame.height * width // frame.width, format="rgb24")
            Image.fromarray(pixels).save(jpeg, "JPEG", quality=60)
            yield frame.time, jpeg.getvalue()
