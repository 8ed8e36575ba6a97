"""Packs audio that came from an 8 kHz source into little more than the source sent, and loses nothing.

Such audio was doubled to 16 kHz, so every second sample can be worked out again from the others. From G.711, those
others take only 256 values, and so fit in a byte each.
"""

from typing import Annotated, Literal

import msgspec
import numpy as np

from hubbub_core.audio.doubling import SAMPLES_AFTER, SAMPLES_BEFORE, TAP_COUNT, midpoints
from hubbub_core.audio.samples import Pcm, to_samples

MOST_SAMPLES = to_samples(10)
_LEAST_SAMPLES = 512
_TRIAL_SAMPLES = 2 * (TAP_COUNT + 8)
_MOST_CORRECTED_SHARE = 1 / 16


class Packed(msgspec.Struct, array_like=True, forbid_unknown_fields=True, frozen=True):
    """All numbers are little-endian."""

    count: Annotated[int, msgspec.Meta(ge=2, le=MOST_SAMPLES)]
    first_kept: Literal[0, 1]  # the samples from this one on, in steps of two, are kept
    palette: bytes  # int16
    kept: bytes  # uint8 places in the palette, or int16 if that is empty
    corrected_places: bytes  # uint32: the samples that `midpoints` gets wrong, as at both ends
    corrected_values: bytes  # int16
    shift: Annotated[int, msgspec.Meta(ge=-(2**15), lt=2**15)] = 0  # added to every sample last, and it may wrap round


def pack(samples: Pcm) -> Packed | None:
    """None where it would not save much, as for audio with any sound above 4 kHz."""
    if not _LEAST_SAMPLES <= len(samples) <= MOST_SAMPLES:
        return None
    for first_kept in (0, 1):
        trial = samples[len(samples) // 4 * 2 + first_kept :][:_TRIAL_SAMPLES]
        expected = midpoints(trial[::2])
        if expected.tobytes() != trial[1::2][SAMPLES_BEFORE:-SAMPLES_AFTER].tobytes():
            continue
        kept = samples[first_kept::2]
        wrong = np.flatnonzero(_interpolate(kept, len(samples), first_kept) != samples)
        if len(wrong) <= _MOST_CORRECTED_SHARE * len(samples):
            corrections = wrong.astype("<u4").tobytes(), samples[wrong].astype("<i2").tobytes()
            return Packed(len(samples), first_kept, *_with_palette(kept), *corrections)
    return None


def repack(samples: Pcm, source: Pcm, packed_source: Packed) -> Packed | None:
    """Far quicker than `pack`, but None unless the samples differ from their source by one number, such as its DC."""
    if len(samples) != len(source):
        return None
    shifts = samples - source + np.int16(packed_source.shift)
    return msgspec.structs.replace(packed_source, shift=int(shifts[0])) if (shifts == shifts[0]).all() else None


def unpack(packed: Packed) -> Pcm:
    """Raises ValueError."""
    palette, places = np.frombuffer(packed.palette, "<i2"), np.frombuffer(packed.corrected_places, "<u4")
    try:
        kept = palette.take(np.frombuffer(packed.kept, np.uint8)) if len(palette) else np.frombuffer(packed.kept, "<i2")
        if len(kept) != (packed.count - packed.first_kept + 1) // 2 or len(packed.corrected_values) != 2 * len(places):
            raise ValueError("the parts of its packed samples differ in length")
        samples = _interpolate(kept, packed.count, packed.first_kept)
        samples[places] = np.frombuffer(packed.corrected_values, "<i2")
    except IndexError:
        raise ValueError("its packed samples point past their end") from None
    samples += packed.shift
    return samples


def _interpolate(kept: Pcm, count: int, first_kept: int) -> Pcm:
    """There is silence before and after the kept samples."""
    padded = np.zeros(first_kept + SAMPLES_BEFORE + len(kept) + SAMPLES_AFTER, np.int16)
    padded[first_kept + SAMPLES_BEFORE : -SAMPLES_AFTER] = kept
    samples = np.empty(count, np.int16)
    samples[first_kept::2], samples[1 - first_kept :: 2] = kept, midpoints(padded)[: count - len(kept)]
    return samples


def _with_palette(kept: Pcm) -> tuple[bytes, bytes]:
    lowest = int(kept.min())
    steps = np.subtract(kept, lowest, dtype=np.intp)
    is_used = np.zeros(int(kept.max()) - lowest + 1, bool)
    is_used[steps] = True
    used = np.flatnonzero(is_used)
    if len(used) > 256:
        return b"", kept.astype("<i2").tobytes()
    places = np.empty(len(is_used), np.uint8)
    places[used] = np.arange(len(used))
    return (used + lowest).astype("<i2").tobytes(), places.take(steps).tobytes()
