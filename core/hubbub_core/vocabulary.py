"""The names that users see. Light to import, so that `hubbub --help` stays quick."""

from enum import StrEnum


class Kind(StrEnum):
    AGGRESSION = "aggression"
    DISTRESS = "distress"
    SCREAM = "scream"
    BANG = "bang"
    GLASS = "glass"


class Sensitivity(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class CameraState(StrEnum):
    LISTENING = "listening"
    UNREACHABLE = "unreachable"
    WRONG_PASSWORD = "wrong password"
    NO_AUDIO_TRACK = "no audio track"
    STALLED = "stalled"
    FLAT = "flat"
    CLIPPING = "clipping"

    @property
    def is_deaf(self) -> bool:
        return self not in (CameraState.LISTENING, CameraState.CLIPPING)


EMOTIONS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise")
# Mancini's definition. It is scored and shown, but sadness and disgust page nobody.
DISRUPTIVE_EMOTIONS = ("anger", "sadness", "fear", "disgust")
SOUNDS = (
    "scream",
    "bang",
    "glass",
    "laughter",
    "cough",
    "baby_cry",
    "singing",
    "music",
    "announcement",
    "signal",
    "everyday",
    "animal",
    "machine",
    "vehicle",
    "background",
)
