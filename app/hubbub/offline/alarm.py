"""An alarm as users get it: an object, a line of JSON, or a row of CSV."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import AlarmEnded, AlarmEvent
from hubbub_core.contracts.kinds import Kind
from hubbub_core.spreadsheet import as_csv

_FIELDS = (
    *("file", "kind", "score", "start_s", "end_s", "raised_s", "peak_score", "model_version", "matched"),
    *("track", "channel", "start_time", "end_time", "raised_time"),
)


@dataclass(frozen=True, slots=True)
class Alarm:
    """One incident. `end_s` is None while it goes on. The same audio gives equal alarms, whatever its file and date."""

    kind: Kind
    score: float  # when it was raised, from 0 to 1
    start_s: float
    end_s: float | None
    raised_s: float  # the end of the last audio that the decision used
    peak_score: float
    model_version: str
    matched: str | None = None  # the listed phrase, or the category of abuse
    track: int = 1  # among the file's audio tracks
    channel: int = 1
    file: str | None = field(default=None, compare=False)  # in which it began
    start_iso: str | None = field(default=None, compare=False)  # as text, so that `dataclasses.asdict` is fit for JSON

    @classmethod
    def of(cls, event: AlarmEvent, channel: int = 1) -> Self:
        raised, ended = (event.alarm, event) if isinstance(event, AlarmEnded) else (event, None)
        return cls(
            kind=raised.kind,
            score=round(raised.score, 3),
            start_s=to_seconds(raised.start_sample),
            end_s=to_seconds(ended.end_sample) if ended else None,
            raised_s=to_seconds(raised.raised_sample),
            peak_score=round(ended.peak_score if ended else raised.score, 3),
            model_version=raised.model_version,
            matched=raised.matched,
            channel=channel,
        )

    @property
    def start_time(self) -> datetime | None:
        """By the wall clock, with its offset from UTC. None unless the start of the file is known."""
        return self._time_at(self.start_s)

    @property
    def end_time(self) -> datetime | None:
        return self._time_at(self.end_s)

    @property
    def raised_time(self) -> datetime | None:
        return self._time_at(self.raised_s)

    def as_dict(self) -> dict[str, object]:
        """What `hubbub analyze --json` prints."""
        values = {name: getattr(self, name) for name in _FIELDS}
        return values | {
            name: it.isoformat(timespec="milliseconds") for name, it in values.items() if isinstance(it, datetime)
        }

    def _time_at(self, seconds: float | None) -> datetime | None:
        if self.start_iso is None or seconds is None:
            return None
        return datetime.fromisoformat(self.start_iso) + timedelta(seconds=seconds - self.start_s)


def alarms_as_csv(alarms: Iterable[Alarm]) -> bytes:
    """With the byte order mark by which Excel knows UTF-8."""
    return as_csv([_FIELDS, *(it.as_dict().values() for it in alarms)]).encode("utf-8-sig", "backslashreplace")
