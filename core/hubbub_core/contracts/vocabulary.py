"""The names that users see. Light to import, so that `hubbub --help` stays quick."""

from collections.abc import Mapping
from enum import StrEnum


class Sensitivity(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Tag(StrEnum):
    """What sets an alarm apart from one that is happening now."""

    LATE = "late"
    SHADOW = "shadow"
    MUTED = "muted"
    TEST = "test"


class CameraState(StrEnum):
    LISTENING = "listening"
    UNREACHABLE = "unreachable"
    WRONG_PASSWORD = "wrong password"
    NO_AUDIO_TRACK = "no audio track"
    STALLED = "stalled"
    FLAT = "flat"
    CLIPPING = "clipping"
    UNHEARD = "unheard"  # nothing of it reaches alerting, and ingest has not said why

    @property
    def is_deaf(self) -> bool:
        return self not in (CameraState.LISTENING, CameraState.CLIPPING)


class TrainState(StrEnum):
    LISTENING = "listening"  # one of its cameras at least is heard
    DEAF = "deaf"  # none is heard, and the cause is a fault and not the train's absence
    OUT_OF_REACH = "out of reach"  # all its cameras have gone together: it is in a tunnel, or switched off
    OUT_OF_SERVICE = "out of service"  # an operator has said so


class MicrophoneProblem(StrEnum):
    """What lowers recall at a microphone that does hear."""

    TOO_QUIET = "too quiet"
    CLIPPING = "clipping"
    AUTOMATIC_GAIN = "automatic gain"
    NOISE_SUPPRESSION = "noise suppression"
    NARROW_BAND = "narrow band"
    HUM = "hum"


# The services, and the port on which each shows its metrics and health by default.
MONITOR_PORTS = {"ingest": 9401, "vad": 9402, "ser": 9403, "alerting": 9404, "console": 9405, "words": 9406}
RUN_MONITOR_PORT = 9400

EMOTIONS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise")
# Mancini's definition. The default profile scores and shows it, but there sadness and disgust page nobody.
DISRUPTIVE_EMOTIONS = ("anger", "sadness", "fear", "disgust")
DISRUPTIVE_SCORE = "disruptive"
SPEECH_SCORE = "speech"  # all that leaves ser of the emotions, for a camera whose emotion kinds are off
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


def talk_share(scores: Mapping[str, float]) -> float:
    """How surely a scored window is somebody speaking. A model that knows only speech is given only speech."""
    return 1 - sum(scores.get(sound, 0) for sound in SOUNDS) if scores else 0
