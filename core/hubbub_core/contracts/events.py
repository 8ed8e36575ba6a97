"""What the stages tell each other. Every `*_sample` is audio time, and ranges exclude their end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hubbub_core.audio.samples import BLOCK_SAMPLES, Floats, Pcm, power_to_db
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import CameraState, Tag


@dataclass(frozen=True, slots=True, eq=False)
class AudioChunk:
    """16 kHz mono audio of any length, as captured."""

    camera: str
    start_sample: int
    samples: Pcm

    @property
    def end_sample(self) -> int:
        return self.start_sample + len(self.samples)

    def between(self, start_sample: int, end_sample: int) -> AudioChunk:
        """The part of this chunk that lies in the range. It may be empty."""
        start, end = max(start_sample - self.start_sample, 0), max(end_sample - self.start_sample, 0)
        return AudioChunk(self.camera, self.start_sample + start, self.samples[start:end])


@dataclass(frozen=True, slots=True)
class Picture:
    """One compressed frame, as the camera sent it."""

    shown_sample: int
    decoded_sample: int
    is_key: bool
    data: bytes


@dataclass(frozen=True, slots=True)
class VideoChunk:
    camera: str
    codec: Literal["h264", "hevc"]
    width: int
    height: int
    pictures: tuple[Picture, ...]  # one at least, in decoding order

    @property
    def end_sample(self) -> int:
        return self.pictures[-1].decoded_sample


@dataclass(frozen=True, slots=True)
class Gap:
    """Audio that was never heard. Sent when the audio comes back."""

    camera: str
    start_sample: int
    end_sample: int
    is_spooled: bool = False  # then it is not lost: all that is missing before its end follows under `spooled_name`


@dataclass(frozen=True, slots=True)
class AudioStopped:
    """The recording is over or the camera is gone. Stages give up what they hold."""

    camera: str
    end_sample: int


@dataclass(frozen=True, slots=True)
class StateChanged:
    camera: str
    state: CameraState
    detail: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """One cell of the block grid. The range is what was really heard, so it is shorter beside a gap."""

    camera: str
    start_sample: int
    end_sample: int
    level_db: float  # above the noise floor
    noise_power: Floats  # the floor, in each mel band
    samples: Pcm | None  # a whole block, or None where the gate dropped it
    # The mel power of those samples, where vad has it at hand. It is worth keeping, and not worth sending.
    spectrum: Floats | None = None

    @property
    def level_dbfs(self) -> float:
        return self.level_db + power_to_db(float(self.noise_power.sum()))

    @property
    def index(self) -> int:
        return self.start_sample // BLOCK_SAMPLES


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """Several blocks as one, for a model that scores whole windows. It too is shorter beside a gap."""

    camera: str
    start_sample: int
    end_sample: int
    level_db: float  # of its loudest block
    samples: Pcm | None  # all that was heard in the range, or None where the gate dropped it
    level_dbfs: float | None = None


@dataclass(frozen=True, slots=True)
class CandidateScores:
    """From the profile that runs in shadow beside the live one."""

    version: str
    scores: Mapping[str, float]  # only those that its rules read


@dataclass(frozen=True, slots=True)
class Scored:
    """What is being heard in this window; or in this block, judged with the few seconds before it."""

    camera: str
    start_sample: int
    end_sample: int
    level_db: float
    scores: Mapping[str, float]  # empty where the gate dropped the block
    model_version: str = ""  # of the profile that ser runs
    level_dbfs: float | None = None  # unlike `level_db`, it can be compared between a quiet coach and a noisy one
    candidate: CandidateScores | None = None

    @property
    def index(self) -> int:
        return self.start_sample // BLOCK_SAMPLES


@dataclass(frozen=True, slots=True, eq=False)
class Utterance:
    """A few seconds of a voice that is loud or agitated enough for its words to matter."""

    camera: str
    start_sample: int  # where the voice began to stand out. The samples also hold a little from before
    end_sample: int
    kinds: frozenset[Kind]  # what to listen for
    is_agitated: bool
    is_continued: bool  # it may begin in mid-sentence
    samples: Pcm | None  # None where the camera's budget was spent


@dataclass(frozen=True, slots=True)
class Said:
    """All that is kept of an utterance's words."""

    camera: str
    start_sample: int
    end_sample: int
    kind: Kind
    score: float
    matched: str  # a phrase as the settings list it, or a category of abuse


@dataclass(frozen=True, slots=True)
class AlarmRaised:
    id: str
    camera: str
    kind: Kind
    score: float
    start_sample: int
    raised_sample: int  # the end of the last audio that the decision used
    model_version: str
    tags: frozenset[Tag] = frozenset()
    lead_up: tuple[Scored, ...] = field(default=(), compare=False, repr=False)  # the scores that led to it
    matched: str | None = None  # see Said
    level_dbfs: float | None = None  # of its loudest block until it was raised
    threshold: float | None = None  # that its score had to reach


@dataclass(frozen=True, slots=True)
class AlarmEnded:
    alarm: AlarmRaised
    end_sample: int
    peak_score: float

    @property
    def camera(self) -> str:
        return self.alarm.camera


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed for all cameras. It queues behind their events, so that a backlog is never taken for silence."""

    elapsed_s: float = 0
    camera: str = "*"


@dataclass(frozen=True, slots=True)
class ClipDue:
    """All the audio that this alarm's clip needs has been heard, or never will be."""

    alarm: AlarmRaised
    end_sample: int | None  # of the alarm, unless it outlasts the longest clip

    @property
    def camera(self) -> str:
        return self.alarm.camera


AudioEvent = AudioChunk | Gap | AudioStopped
BlockEvent = Block | Window | Gap | AudioStopped
ScoreEvent = Scored | Gap | AudioStopped
AlarmEvent = AlarmRaised | AlarmEnded
