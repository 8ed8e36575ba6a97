"""The names that users see. Light to import, so that `hubbub --help` stays quick."""

from enum import StrEnum


class Kind(StrEnum):
    AGGRESSION = "aggression"
    DISTRESS = "distress"
    SCREAM = "scream"
    BANG = "bang"
    GLASS = "glass"
    DISRUPTIVE = "disruptive"


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


SEVERITY = {
    Kind.BANG: Severity.CRITICAL,
    Kind.SCREAM: Severity.CRITICAL,
    Kind.AGGRESSION: Severity.HIGH,
    Kind.DISTRESS: Severity.HIGH,
    Kind.GLASS: Severity.MEDIUM,
    Kind.DISRUPTIVE: Severity.MEDIUM,
}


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


# The services, and the port on which each shows its metrics and health by default.
MONITOR_PORTS = {"ingest": 9401, "vad": 9402, "ser": 9403, "alerting": 9404, "console": 9405}

EMOTIONS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise")
# Mancini's definition. The default profile scores and shows it, but there sadness and disgust page nobody.
DISRUPTIVE_EMOTIONS = ("anger", "sadness", "fear", "disgust")
DISRUPTIVE_SCORE = "disruptive"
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
