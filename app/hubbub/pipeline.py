"""The one-process driver: the stages after ingest, joined by direct calls."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hubbub_alerting.clips import Clip, ClipEvent, ClipRecorder
from hubbub_alerting.stage import AlertingStage, no_tags
from hubbub_core.events import AlarmEvent, AudioEvent, Scored, TimedOut, VideoChunk
from hubbub_core.profile import Profile, Trigger, load_profile
from hubbub_core.vocabulary import Kind, Tag
from hubbub_ingest.stage import IngestEvent
from hubbub_ser.backend import Backend
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.stage import SerStage
from hubbub_vad.stage import VadStage

Input = IngestEvent | VideoChunk | TimedOut
Event = Input | Scored | AlarmEvent | Clip


@dataclass(frozen=True, slots=True)
class Model:
    """Loaded once, and shared by any number of pipelines."""

    profile: Profile
    backend: Backend

    @classmethod
    def load(cls, name_or_folder: str | Path) -> Self:
        profile, repository = load_profile(name_or_folder)
        return cls(profile, OnnxBackend(repository, profile.models))


class Pipeline:
    def __init__(
        self,
        model: Model,
        triggers: Mapping[str, Mapping[Kind, Trigger]],
        cameras_with_clips: Collection[str],
        tags_at: Callable[[Scored], frozenset[Tag]] = no_tags,
    ) -> None:
        self._vad = VadStage.of(model.profile)
        self._ser = SerStage(model.profile, model.backend)
        self._alerting = AlertingStage(triggers, model.profile.model_version, tags_at=tags_at)
        self._recorders = {camera: ClipRecorder() for camera in cameras_with_clips}

    def process(self, events: Sequence[Input]) -> list[Event]:
        """The events themselves, then all that they lead to."""
        audio = [event for event in events if isinstance(event, AudioEvent)]
        scores = self._ser.process(self._vad.process(audio))
        alarms = self._alerting.process([*scores, *(event for event in events if isinstance(event, TimedOut))])

        evidence: dict[str, list[ClipEvent]] = {}
        for event in (*events, *alarms):
            if event.camera in self._recorders and isinstance(event, ClipEvent):
                evidence.setdefault(event.camera, []).append(event)
        clips = [clip for camera, batch in evidence.items() for clip in self._recorders[camera].process(batch)]
        return [*events, *(event for event in scores if isinstance(event, Scored)), *alarms, *clips]
