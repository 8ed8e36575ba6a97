"""One channel of a recording through the pipeline."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from hubbub.models import Model, load_recogniser
from hubbub.offline.parallel import one_ahead
from hubbub.offline.pipeline import Event, Input, Pipeline, Words
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import BlockEvent, StateChanged, Utterance
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.models.profile import Trigger
from hubbub_core.settings.schema import CameraSettings, Settings
from hubbub_core.settings.speech_rules import SpeechRules
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.stage import IngestStage

_FAULT_WARNINGS = {
    CameraState.FLAT: "all or part of it is flat: the microphone was off, muted or dead",
    CameraState.CLIPPING: "all or part of it is clipped: the microphone's gain was too high",
}


Gated = tuple[Sequence[Input], list[BlockEvent]]


@dataclass(frozen=True, slots=True)
class AnalysisConfig:
    """The models, and what to alarm on. Loaded once for any number of recordings."""

    model: Model
    triggers: Mapping[Kind, Trigger]
    speech: SpeechRules = field(default_factory=SpeechRules)
    words: Words | None = None

    @classmethod
    def of(cls, model: Model, settings: Settings, kinds: Collection[Kind], *, quiet_car: bool) -> Self:
        quiet_car = quiet_car and Kind.QUIET_CAR in kinds
        speech = settings.speech_rules(
            CameraSettings.unlisted("recording").model_copy(update={"kinds": frozenset(kinds), "quiet_car": quiet_car})
        )
        words = (
            Words(load_recogniser(settings.words), settings.words.budget_s_per_minute) if speech.word_kinds else None
        )
        return cls(model, model.profile.triggers(settings.sensitivity, kinds, settings.thresholds), speech, words)


class Analysis:
    def __init__(self, config: AnalysisConfig, name: str, *, clips: bool = False) -> None:
        self._ingest = IngestStage(name)
        self._pipeline = Pipeline(
            config.model,
            {name: config.triggers},
            [name] if clips else [],
            speech={name: config.speech},
            words=config.words,
        )
        self._skipped_samples = 0
        self.warnings: list[str] = []

    def finish(self) -> list[Event]:
        stop = self._ingest.stop()
        events = self.judge(stop, self._pipeline.gate(stop))
        if skipped_s := to_seconds(self._skipped_samples):
            self.warnings.append(f"{skipped_s:.1f} s of speech were over the recogniser's budget, and were skipped")
        return events

    def hear_all(self, pieces: Iterable[Captured], *, on_two_cores: bool = False) -> Iterator[Event]:
        gated = map(self.gate, pieces)
        for events, blocks in one_ahead(gated) if on_two_cores else gated:
            yield from self.judge(events, blocks)
        yield from self.finish()

    def gate(self, piece: Captured) -> Gated:
        """The first half of the work, which may run ahead of `judge` on another thread."""
        events = self._ingest.hear(piece)
        faults = [_FAULT_WARNINGS.get(event.state) for event in events if isinstance(event, StateChanged)]
        self.warnings += [fault for fault in faults if fault and fault not in self.warnings]
        return events, self._pipeline.gate(events)

    def judge(self, events: Sequence[Input], blocks: Sequence[BlockEvent]) -> list[Event]:
        results = self._pipeline.judge(events, blocks)
        skipped = (it for it in results if isinstance(it, Utterance) and it.samples is None)
        self._skipped_samples += sum(it.end_sample - it.start_sample for it in skipped)
        return results


def clock(seconds: float) -> str:
    """As a media player shows it: 1:05.5, or 2:01:05.5."""
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    lead = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{'-' * (seconds < 0)}{lead}:{tenths / 10:04.1f}"
