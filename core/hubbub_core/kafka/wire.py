"""The messages between the services, as MessagePack: [version, type, audio offset, event]."""

import math
import time
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

import msgspec
import numpy as np

from hubbub_core.audio.samples import BLOCK_SAMPLES, MOST_WINDOW_BLOCKS, Floats, Pcm, to_samples
from hubbub_core.audio.spectrum import BAND_COUNT
from hubbub_core.contracts.events import (
    AudioChunk,
    AudioStopped,
    Block,
    ClipDue,
    Gap,
    Said,
    Scored,
    StateChanged,
    Tick,
    Utterance,
    VideoChunk,
    Window,
)
from hubbub_core.contracts.kinds import WORD_KINDS
from hubbub_core.kafka.packing import Packed, pack, repack, unpack
from hubbub_core.kafka.topics import Lane, Topic

VERSION = 2  # in which samples may be packed. A message without samples is still written as version 1
LONGEST_NAME = 1_000
_LONGEST_CHUNK_S = 10
_LAST_SAMPLE = to_samples(2**35)  # a date that Python can still print
CLOCK_ERROR_S = 24 * 3600

Marker = Gap | AudioStopped | StateChanged
WireEvent = AudioChunk | VideoChunk | Block | Window | Scored | Utterance | Said | Marker | Tick | ClipDue

_MARKERS: dict[str, type] = {"gap": Gap, "stopped": AudioStopped, "state": StateChanged}
_TYPES: dict[Topic, dict[str, type]] = {
    Topic.AUDIO: {"audio": AudioChunk} | _MARKERS,
    Topic.VIDEO: {"video": VideoChunk},
    Topic.WINDOWS: {"block": Block, "window": Window} | _MARKERS,
    Topic.SCORES: {"scored": Scored, "said": Said, "overdue": Tick, "tick": Tick} | _MARKERS,
    Topic.SPEECH: {"utterance": Utterance, "scored": Scored} | _MARKERS,
    Topic.CLIP_ORDERS: {"clip": ClipDue},
}
_NAMES = {kind: name for types in _TYPES.values() for name, kind in types.items()}
_DTYPES = {get_args(Pcm)[1]: "<i2", get_args(Floats)[1]: "<f4"}


class BadMessageError(Exception):
    """It can never be processed, however often it is tried. The text quotes nothing of the audio."""


@dataclass(frozen=True, slots=True)
class Message:
    event: WireEvent
    # From this offset on, the same partition of the audio topic holds the half minute before the event.
    audio_offset: int | None = None
    packed: Packed | None = None  # the event's samples, where they are already packed

    def leading_to(self, result: WireEvent) -> Message:
        """The message for a result of this one. A block that holds this audio need not be packed again."""
        source, packed = self.event, None
        if self.packed and isinstance(source, AudioChunk) and isinstance(result, Block) and result.samples is not None:
            packed = repack(result.samples, source.samples, self.packed)
        return Message(result, self.audio_offset, packed)


class _Audio(msgspec.Struct):
    samples: Packed | bytes


def _from_array(value: object) -> bytes | Packed:
    assert isinstance(value, np.ndarray)
    if value.dtype.kind != "i":
        return value.astype("<f4", copy=False).tobytes()
    samples = value.astype("<i2", copy=False)
    return pack(samples) or samples.tobytes()


def _to_array(annotation: Any, value: object) -> object:
    dtype = _DTYPES[get_args(annotation)[1]]
    if isinstance(value, list) and dtype == "<i2":
        return unpack(msgspec.convert(value, Packed, builtin_types=(bytes,)))
    if not isinstance(value, bytes):
        raise TypeError("Expected `bin`")
    return np.frombuffer(value, dtype)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_from_array)
_PARTS = msgspec.msgpack.Decoder(list[msgspec.Raw])
_ENVELOPE = msgspec.msgpack.Decoder(tuple[int, str, Annotated[int, msgspec.Meta(ge=0, lt=2**62)] | None, msgspec.Raw])
_AUDIO = msgspec.msgpack.Decoder(_Audio)
_DECODERS: dict[type, msgspec.msgpack.Decoder[Any]] = {
    kind: msgspec.msgpack.Decoder(kind, dec_hook=_to_array) for kind in _NAMES
}


def encode(message: Message) -> bytes:
    if isinstance(event := message.event, Block):
        event = replace(event, samples=message.packed or event.samples, spectrum=None)  # type: ignore[arg-type]
    version = 1 if getattr(event, "samples", None) is None else VERSION
    return _ENCODER.encode((version, _NAMES[type(event)], message.audio_offset, event))


def decode(value: bytes | None, topic: Topic, lane: Lane) -> Message:
    """Whatever this returns, the stages can take. Raises BadMessageError."""
    try:
        version = msgspec.msgpack.decode(_PARTS.decode(value or b"")[0], type=int)
        if not 1 <= version <= VERSION:
            raise BadMessageError(f"unknown schema version {version}; this release reads versions 1 to {VERSION}")
        _, name, audio_offset, body = _ENVELOPE.decode(value or b"")
        if name not in _TYPES[topic]:
            raise BadMessageError(f"a message of type {name[:40]!r} does not belong on this topic")
        event: WireEvent = _DECODERS[_TYPES[topic][name]].decode(body)
        samples = _AUDIO.decode(body).samples if isinstance(event, AudioChunk) else None
    except (msgspec.DecodeError, UnicodeDecodeError, IndexError, RecursionError) as error:
        raise BadMessageError(f"garbled: {str(error)[:200]}") from None
    if fault := _fault_in(event, lane):
        raise BadMessageError(f"invalid {name}: {fault}")
    return Message(event, audio_offset, samples if isinstance(samples, Packed) else None)


def _fault_in(event: WireEvent, lane: Lane) -> str | None:
    if not 0 < len(event.camera) <= LONGEST_NAME:
        return "the camera's name is empty or too long"
    if isinstance(event, VideoChunk) and not (event.pictures and 0 < event.width < 2**15 > event.height > 0):
        return "it has no pictures, or they have no size"
    times = [getattr(event, name) for name in ("start_sample", "end_sample") if hasattr(event, name)]
    if isinstance(event, ClipDue):
        times = [event.alarm.start_sample, event.end_sample or event.alarm.raised_sample]
    if times and not 0 <= times[0] <= times[-1] < _LAST_SAMPLE:
        return "its times are out of range"
    # The stages take older audio for a repeat, so one message from the far future would deafen a camera.
    if times and lane is Lane.LIVE and times[-1] > to_samples(time.time() + CLOCK_ERROR_S):
        return "its time is over a day in the future; check the clock where ingest runs"
    samples = event.samples if isinstance(event, AudioChunk | Utterance) else None
    if samples is not None and len(samples) > to_samples(_LONGEST_CHUNK_S):
        return f"it is longer than {_LONGEST_CHUNK_S} s"
    if isinstance(event, Said) and not (
        event.kind in WORD_KINDS and 0 <= event.score <= 1 and len(event.matched) < 200
    ):
        return "its kind, score or phrase is out of range"
    if isinstance(event, Tick) and not 0 <= event.elapsed_s <= 60:
        return "its time is out of range"
    if isinstance(event, Block | Window | Scored):
        if not math.isfinite(event.level_db if isinstance(event, Block) else event.level_db + (event.level_dbfs or 0)):
            return "its level is not a number"
        most_blocks = 1 if isinstance(event, Block) else MOST_WINDOW_BLOCKS
        if not times[0] < times[-1] <= (times[0] // BLOCK_SAMPLES + most_blocks) * BLOCK_SAMPLES:
            return "it does not lie on the block grid"
    if isinstance(event, Window) and event.samples is not None and len(event.samples) != times[-1] - times[0]:
        return "its samples do not fill its range"
    if isinstance(event, Block):
        floor = event.noise_power
        if len(floor) != BAND_COUNT or not (floor.min() >= 0 and floor.max() < 1e6 and floor.sum() > 1e-12):
            return "its noise floor is out of range"
        if event.spectrum is not None or (event.samples is not None and len(event.samples) != BLOCK_SAMPLES):
            return "it is not a whole block"
    if isinstance(event, Scored):
        scores = (*event.scores.values(), *(event.candidate.scores.values() if event.candidate else ()))
        if not all(0 <= score <= 1.001 for score in scores):
            return "a score is not from 0 to 1"
    return None


# Each replay names its cameras apart from every other, so that the stages begin afresh.
def replay_name(run: str, camera: str) -> str:
    return f"{run}/{camera}"


def split_name(name: str, lane: Lane) -> tuple[str | None, str]:
    """The replay's id, if it is one, and the camera's own name."""
    if lane is Lane.LIVE:
        return None, name
    run, _, camera = name.partition("/")
    return run, camera
