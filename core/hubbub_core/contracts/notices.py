"""What the Control Centre is told: CloudEvents 1.0 in JSON. The AsyncAPI document is made from these models."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter, ValidationError

from hubbub_core.contracts.kinds import Kind, Severity
from hubbub_core.contracts.vocabulary import CameraState, MicrophoneProblem

LIVE_SOURCE = "/hubbub/live"
LATE_AFTER_S = 10
PULSE_EVERY_S = 3
NEAR_MISS_FROM = 0.5

Time = Annotated[
    AwareDatetime,
    PlainSerializer(lambda time: time.astimezone(UTC).isoformat(timespec="milliseconds"), when_used="json"),
    Field(json_schema_extra={"type": "string", "format": "date-time"}),
]


def now() -> datetime:
    return datetime.now(UTC)


def live_head(subject: str) -> dict[str, Any]:
    """For an event that is never sent twice."""
    return {"id": str(uuid.uuid4()), "source": LIVE_SOURCE, "subject": subject, "time": now()}


def replay_source(run: str) -> str:
    return f"/hubbub/replay/{run}"


class Data(BaseModel):
    # Unknown fields are ignored, so that a later release may add some.
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Span(Data):
    start: Time
    end: Time


class Place(Data):
    camera: str
    train: str | None
    coach: str | None
    labels: dict[str, str] = Field(default_factory=dict)
    """The camera's own, from the settings."""
    page: str | None = None
    """The address of its page in the console, unless `console.url` is needed and not set."""


class Position(Data):
    """A train's fix from the GTFS-Realtime feed. What the feed does not tell is null."""

    line: str | None = None
    """Its name in the schedule, or else its id. The same goes for the stops."""
    line_id: str | None = None
    destination: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    at_stop: str | None = None
    """Where it stands, if it is not moving."""
    at_stop_id: str | None = None
    next_stop: str | None = None
    next_stop_id: str | None = None
    time: Time
    """When the fix was made."""
    age_s: float = 0
    """Of the fix, when the event was made."""
    stale: bool = False
    """It is older than `gtfs.stale_after_s`, so the train is probably somewhere else."""


class AlarmData(Place):
    id: str
    """The alarm's. It derives from the camera, the kind and `raised`."""
    kind: Kind
    severity: Severity
    score: float
    """From 0 to 1, when it was raised."""
    start: Time
    """When the incident began."""
    raised: Time
    """The end of the last audio that the decision used."""
    late: bool
    """It was decided over 10 s after `raised`, as after a tunnel."""
    shadow: bool
    """Its camera is being commissioned."""
    muted: bool
    """An operator had muted its camera."""
    test: bool
    """An operator asked for it. Nothing has happened."""
    model_version: str
    """Of the weights. After a plus sign comes that of the adaptation, if there is one."""
    threshold: float | None = None
    """That `score` had to reach. None for `quiet_car`."""
    matched: str | None = None
    """For `keyword`, the phrase as it is listed. For `abuse`, the category. Never the sentence."""
    level_dbfs: float | None = None
    """Of its loudest moment before `raised`."""
    position: Position | None = None
    """Its train's newest fix when this event was made."""

    @property
    def pages(self) -> bool:
        return not (self.shadow or self.muted)


class Curve(Data):
    """One kind's evidence over the last seconds."""

    kind: Kind
    threshold: float
    points: list[tuple[float, float]]
    """The seconds from `raised`, which are 0 or less, and the evidence then."""


class RaisedData(AlarmData):
    curves: list[Curve]


class EndedData(AlarmData):
    end: Time
    peak_score: float


class ClipData(AlarmData):
    clip: str
    """s3://bucket/key, or a path."""
    clip_type: Literal["audio/wav", "video/mp4"]
    clip_sha256: str
    clip_start: Time
    clip_gaps: list[Span]
    """What was not heard, and is silence in the clip."""


class StateData(Place):
    state: CameraState
    deaf: bool
    detail: str
    time: Time
    cannot_raise: list[Kind] = Field(default_factory=list)
    """Kinds that are switched on for this camera, and that its model can never raise."""


class GapData(Span, Place):
    """Audio that was never analysed."""


class ClipLostData(AlarmData):
    reason: str


class IncidentData(Place):
    """One event, however many microphones heard it. Its place is where it was loudest."""

    id: str
    revision: int
    """It counts up with each event of this incident. Ignore an event that is older than one you have."""
    status: Literal["new", "acknowledged", "resolved", "merged"]
    kind: Kind
    """The most severe of `kinds`."""
    kinds: list[Kind]
    severity: Severity
    start: Time
    raised: Time
    end: Time | None
    """None while it is still heard."""
    alarms: list[str]
    coaches: list[str]
    """All that heard it."""
    late: bool
    test: bool
    escalated: bool
    verdict: Literal["real", "false"] | None
    """Once it is resolved: real if any of its alarms was."""
    merged_into: str | None = None
    """The incident that it turned out to be part of."""
    position: Position | None = None
    """Its train's newest fix when this event was made."""
    position_when_raised: Position | None = None
    """That of its first alarm."""


class Level(Data):
    camera: str
    dbfs: float
    """Of its loudest tenth of a second since the last reading."""
    last_audio: Time
    problems: list[MicrophoneProblem] = Field(default_factory=list)
    """What the latest checks of its sound have found."""


class Peak(Data):
    kind: Kind
    score: float
    time: Time


class ListenedData(Span):
    """Unbroken audio that was analysed with one model and one set of thresholds."""

    camera: str
    train: str | None
    model_version: str
    thresholds: dict[Kind, float | None]
    """For each kind that could be raised. None for those that words or talk raise."""
    near_misses: list[Peak]
    """Sounds that scored 0.5 or more and raised no alarm, each at its highest score. No audio is kept of them."""
    candidate_version: str | None
    candidate_alarms: list[Peak]
    """What the candidate profile would have raised."""


class Notice(Data):
    CONTENT_TYPE: ClassVar[str] = "application/cloudevents+json"

    specversion: Literal["1.0"] = "1.0"
    id: str = Field(min_length=1, max_length=200, pattern=r"^[!-~]+$")
    """The same each time that this event is delivered."""
    source: str = Field(min_length=1, max_length=1_000)
    """/hubbub/live, or /hubbub/replay/ and the replay's id."""
    subject: str
    """The alarm's id, or for a camera's event the camera's."""
    time: Time
    datacontenttype: Literal["application/json"] = "application/json"
    schemaversion: Literal[1] = 1

    def as_bytes(self) -> bytes:
        return self.model_dump_json().encode()


class AlarmRaisedNotice(Notice):
    """An incident has been heard."""

    type: Literal["hubbub.alarm.raised"] = "hubbub.alarm.raised"
    data: RaisedData


class AlarmEndedNotice(Notice):
    """The incident is no longer heard, or its camera is not."""

    type: Literal["hubbub.alarm.ended"] = "hubbub.alarm.ended"
    data: EndedData


class ClipStoredNotice(Notice):
    """The alarm's evidence can be fetched."""

    type: Literal["hubbub.alarm.clip_stored"] = "hubbub.alarm.clip_stored"
    data: ClipData


class CameraStateNotice(Notice):
    """A camera has become deaf, or hears again."""

    type: Literal["hubbub.camera.state"] = "hubbub.camera.state"
    data: StateData


class GapNotice(Notice):
    """Some of a camera's audio was never analysed. Sent when its audio comes back."""

    type: Literal["hubbub.camera.gap"] = "hubbub.camera.gap"
    data: GapData


class ClipLostNotice(Notice):
    """An alarm will never have its clip."""

    type: Literal["hubbub.clip.lost"] = "hubbub.clip.lost"
    data: ClipLostData


class IncidentOpenedNotice(Notice):
    """Something has been heard that needs an operator. It is sent again if a closed incident gets another alarm."""

    type: Literal["hubbub.incident.opened"] = "hubbub.incident.opened"
    data: IncidentData


class IncidentChangedNotice(Notice):
    """Another alarm has joined it, its sound has ended, or it has been acknowledged, escalated or judged anew."""

    type: Literal["hubbub.incident.changed"] = "hubbub.incident.changed"
    data: IncidentData


class IncidentClosedNotice(Notice):
    """All its alarms are resolved, or it has become part of another incident."""

    type: Literal["hubbub.incident.closed"] = "hubbub.incident.closed"
    data: IncidentData


class ListenedNotice(Notice):
    """For each camera, once a minute and when its audio stops."""

    type: Literal["hubbub.camera.listened"] = "hubbub.camera.listened"
    data: ListenedData


class LevelsNotice(Notice):
    """From each replica of ingest, every 3 s."""

    type: Literal["hubbub.pulse.levels"] = "hubbub.pulse.levels"
    data: list[Level]


class WatchedNotice(Notice):
    """From each replica of alerting, every 3 s. A camera that is in none of these can raise no alarm."""

    type: Literal["hubbub.pulse.watched"] = "hubbub.pulse.watched"
    data: list[StateData]


class WordsNotice(Notice):
    """From each replica of words, every 3 s while it works."""

    type: Literal["hubbub.pulse.words"] = "hubbub.pulse.words"
    data: Data = Data()


AlarmNotice = AlarmRaisedNotice | AlarmEndedNotice | ClipStoredNotice
HealthNotice = CameraStateNotice | GapNotice | ClipLostNotice
IncidentNotice = IncidentOpenedNotice | IncidentChangedNotice | IncidentClosedNotice
PulseNotice = LevelsNotice | WatchedNotice | WordsNotice
PipelineNotice = AlarmNotice | HealthNotice | ListenedNotice | PulseNotice
_ANY_NOTICE: TypeAdapter[PipelineNotice] = TypeAdapter(Annotated[PipelineNotice, Field(discriminator="type")])


def parse_notice(value: bytes | None) -> PipelineNotice:
    """Raises pydantic's ValidationError."""
    return _ANY_NOTICE.validate_json(value or b"")


def why_invalid(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    return f"not an event that this release knows: {'.'.join(map(str, first['loc']))}: {first['msg'][:200]}"
