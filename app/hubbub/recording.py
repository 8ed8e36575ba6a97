"""One recording through the pipeline, with times in seconds from its start."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from hubbub.pipeline import Event, Model, Pipeline
from hubbub_core.audio import to_seconds
from hubbub_core.events import AlarmEnded, AlarmEvent, StateChanged
from hubbub_core.profile import Trigger
from hubbub_core.vocabulary import CameraState, Kind
from hubbub_ingest.decode import Captured
from hubbub_ingest.stage import IngestStage

_FAULT_WARNINGS = {
    CameraState.FLAT: "all or part of it is flat: the microphone was off, muted or dead",
    CameraState.CLIPPING: "all or part of it is clipped: the microphone's gain was too high",
}


@dataclass(frozen=True, slots=True)
class Alarm:
    """One incident. `end_s` is None while it goes on."""

    kind: Kind
    score: float  # when it was raised, from 0 to 1
    start_s: float
    end_s: float | None
    raised_s: float  # the end of the last audio that the decision used
    peak_score: float
    model_version: str

    @classmethod
    def of(cls, event: AlarmEvent) -> Self:
        raised, ended = (event.alarm, event) if isinstance(event, AlarmEnded) else (event, None)
        return cls(
            kind=raised.kind,
            score=round(raised.score, 3),
            start_s=to_seconds(raised.start_sample),
            end_s=to_seconds(ended.end_sample) if ended else None,
            raised_s=to_seconds(raised.raised_sample),
            peak_score=round(ended.peak_score if ended else raised.score, 3),
            model_version=raised.model_version,
        )


class Analysis:
    def __init__(self, model: Model, triggers: Mapping[Kind, Trigger], name: str, *, clips: bool = False) -> None:
        self._ingest = IngestStage(name)
        self._pipeline = Pipeline(model, {name: triggers}, [name] if clips else [])
        self.warnings: list[str] = []

    def hear(self, piece: Captured) -> list[Event]:
        events = self._ingest.hear(piece)
        faults = [_FAULT_WARNINGS.get(event.state) for event in events if isinstance(event, StateChanged)]
        self.warnings += [fault for fault in faults if fault and fault not in self.warnings]
        return self._pipeline.process(events)

    def finish(self) -> list[Event]:
        return self._pipeline.process(self._ingest.stop())

    def hear_all(self, pieces: Iterable[Captured]) -> Iterator[Event]:
        for piece in pieces:
            yield from self.hear(piece)
        yield from self.finish()


def ended_alarms(events: Iterable[Event]) -> list[Alarm]:
    """In the order in which they were raised."""
    alarms = (Alarm.of(event) for event in events if isinstance(event, AlarmEnded))
    return sorted(alarms, key=lambda alarm: (alarm.raised_s, alarm.kind))


def clock(seconds: float) -> str:
    """As a media player shows it: 1:05.5, or 2:01:05.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    lead = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{lead}:{tenths / 10:04.1f}"
