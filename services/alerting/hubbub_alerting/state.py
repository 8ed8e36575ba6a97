"""All that alerting knows of one camera. It is plain data, and both drivers save it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

from hubbub_alerting.clips.schedule import ClipSchedule
from hubbub_alerting.liveness import Liveness
from hubbub_alerting.rules.state import RuleState
from hubbub_alerting.rules.tally import Tally
from hubbub_core.contracts.events import ClipDue
from hubbub_core.contracts.kinds import Kind


@dataclass(slots=True)
class Stream:
    """A stretch of the camera's audio that comes in order: the present, or a past that waited in ingest's spool."""

    rules: RuleState = field(default_factory=RuleState)
    clips: ClipSchedule = field(default_factory=ClipSchedule)
    tally: Tally = field(default_factory=Tally)
    # These are for a spooled past.
    end_sample: int = 0  # where the present took over
    raised_by_present: frozenset[Kind] = frozenset()  # in the audio that both of them hear
    gap_told_until_sample: int = 0

    @property
    def is_finished(self) -> bool:
        return self.rules.is_silent and self.rules.applied_until_sample >= self.end_sample


@dataclass(slots=True)
class SavedCamera:
    present: Stream = field(default_factory=Stream)
    spooled: list[Stream] = field(default_factory=list)  # oldest first
    liveness: Liveness = field(default_factory=Liveness)
    silent_s: float = 0
    spool_silent_s: float = 0
    # These are for Kafka. They give the next message in the scores, and where each waiting clip's audio begins.
    partition: int = 0
    next_offset: int = 0
    last_unix_s: float = 0  # when the message before that reached Kafka
    audio_offsets: dict[str, int | None] = field(default_factory=dict)
    version: Literal[1, 2] = 2

    @property
    def waiting_clips(self) -> list[ClipDue]:
        return [due for stream in (self.present, *self.spooled) for due in stream.clips.waiting]

    @classmethod
    def from_bytes(cls, row: bytes) -> Self:
        fields: dict[str, Any] = msgspec.msgpack.decode(row)
        if fields["version"] == 1:
            rules = fields["watch"] | {"alarms": fields["watch"]["incidents"]}
            fields |= {"present": {"rules": rules, "clips": fields["clips"]}, "liveness": fields["pulse"]}
        return msgspec.convert(fields, cls)

    def as_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)
