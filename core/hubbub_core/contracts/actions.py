"""What people and other systems do about alarms, cameras and trains: the events of the actions topic."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from hubbub_core.contracts.notices import AlarmData, Data, Notice, Time

CONSOLE_SOURCE = "/hubbub/console"
LONGEST_MUTE_MINUTES = 8 * 60
LONGEST_NOTE = 2_000


def _unix_line_ends(value: object) -> object:
    """A browser counts a line's end as one character, and sends two."""
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=200)]
Note = Annotated[str, Field(max_length=LONGEST_NOTE), BeforeValidator(_unix_line_ends)]


class Verdict(StrEnum):
    REAL = "real"
    FALSE = "false"


class OnAlarm(Data):
    alarm: Name

    @property
    def subject(self) -> str:
        return self.alarm


class OnCamera(Data):
    camera: Name

    @property
    def subject(self) -> str:
        return self.camera


class OnTrain(Data):
    train: Name

    @property
    def subject(self) -> str:
        return self.train


class Acknowledge(OnAlarm):
    """Somebody is dealing with it. Refused if somebody already is."""

    verb: Literal["acknowledge"] = "acknowledge"


class Resolve(OnAlarm):
    """Closes it."""

    verb: Literal["resolve"] = "resolve"
    verdict: Verdict
    note: Note = ""
    revision: int | None = None
    """To change a verdict, give the alarm's current revision. So nobody overwrites one that they have not seen."""


class NotifyCrew(OnAlarm):
    """Calls the crew, once for the alarm's incident. A new note, or `again`, calls them once more."""

    verb: Literal["notify_crew"] = "notify_crew"
    note: Note = ""
    again: bool = False


class RevokeLink(OnAlarm):
    """Ends every link that the crew was sent for the alarm's incident."""

    verb: Literal["revoke_link"] = "revoke_link"


class Escalate(OnAlarm):
    """The console does this itself when nobody acknowledges in time."""

    verb: Literal["escalate"] = "escalate"


class Hold(OnAlarm):
    """Keeps its clip past the expiry."""

    verb: Literal["hold"] = "hold"
    note: Note = ""


class Release(OnAlarm):
    """Lets a held clip expire."""

    verb: Literal["release"] = "release"


class Mute(OnCamera):
    """Its alarms are recorded and page nobody."""

    verb: Literal["mute"] = "mute"
    minutes: float = Field(gt=0, le=LONGEST_MUTE_MINUTES)
    note: Note = ""


class Unmute(OnCamera):
    verb: Literal["unmute"] = "unmute"


class Turn(OnCamera):
    """To one of the presets in its settings."""

    verb: Literal["turn"] = "turn"
    preset: Name


class Reconnect(OnCamera):
    """Ingest tries to connect at once, without waiting for its next turn."""

    verb: Literal["reconnect"] = "reconnect"


class SendTestAlarm(OnCamera):
    """Sends a recorded scream down the whole path, as from this camera. The alarm is marked as a test."""

    verb: Literal["test_alarm"] = "test_alarm"


class MuteTrain(OnTrain):
    """The alarms of all its cameras are recorded and page nobody."""

    verb: Literal["mute_train"] = "mute_train"
    minutes: float = Field(gt=0, le=LONGEST_MUTE_MINUTES)
    note: Note = ""


class UnmuteTrain(OnTrain):
    """The mutes of its single cameras go on."""

    verb: Literal["unmute_train"] = "unmute_train"


class MarkOutOfService(OnTrain):
    """Until it is heard again, nobody is told that it or its cameras are gone. Its alarms still page."""

    verb: Literal["out_of_service"] = "out_of_service"
    note: Note = ""


class MarkInService(OnTrain):
    """Takes the mark away before the train is heard again."""

    verb: Literal["in_service"] = "in_service"


Action = Annotated[
    Acknowledge
    | Resolve
    | NotifyCrew
    | RevokeLink
    | Escalate
    | Hold
    | Release
    | Mute
    | Unmute
    | Turn
    | Reconnect
    | SendTestAlarm
    | MuteTrain
    | UnmuteTrain
    | MarkOutOfService
    | MarkInService,
    Field(discriminator="verb"),
]


class ActionNotice(Notice):
    """Somebody has acted. Any system may send one, with a source of its own."""

    type: Literal["hubbub.action"] = "hubbub.action"
    actor: Name
    data: Action


class RefusalData(Data):
    action_source: str
    action_id: str
    reason: str


class RefusalNotice(Notice):
    """Another system's action has had no effect."""

    type: Literal["hubbub.action.refused"] = "hubbub.action.refused"
    data: RefusalData


class CallData(AlarmData):
    """The incident's main alarm: the most severe, at the microphone where it was loudest."""

    actor: str
    note: str
    incident: str | None = None
    link: str | None = None
    """For the crew: it opens this one incident, with its sound and pictures, and needs no account."""
    link_expires: Time | None = None


class CallNotice(Notice):
    """What a webhook for `crew` or `escalations` is sent."""

    type: Literal["hubbub.call.crew", "hubbub.call.escalation"]
    data: CallData


_EITHER: TypeAdapter[ActionNotice | RefusalNotice] = TypeAdapter(
    Annotated[ActionNotice | RefusalNotice, Field(discriminator="type")]
)


def parse_action(value: bytes | None, arrived_unix_ms: int) -> ActionNotice | None:
    """None for a refusal. Raises pydantic's ValidationError."""
    if isinstance(notice := _EITHER.validate_json(value or b""), RefusalNotice):
        return None
    # Dated in the future, a mute would outlast its limit.
    return notice.model_copy(update={"time": min(notice.time, datetime.fromtimestamp(arrived_unix_ms / 1_000, UTC))})
