"""What `hubbub run` tells the world: one JSON object a line, on standard output."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from hubbub_alerting.clips import Clip
from hubbub_core.audio import to_seconds
from hubbub_core.events import AlarmEnded, AlarmEvent, AlarmRaised, Gap, StateChanged
from hubbub_core.settings import CameraSettings


def utc(sample: int) -> datetime:
    return datetime.fromtimestamp(to_seconds(sample), UTC)


class Announcer:
    def __init__(self, cameras: Iterable[CameraSettings]) -> None:
        self._cameras = {camera.id: camera for camera in cameras}

    def alarm(self, event: AlarmEvent) -> None:
        if isinstance(event, AlarmEnded):
            ending = {"end": utc(event.end_sample), "peak_score": round(event.peak_score, 3)}
            self._print("alarm_ended", event.camera, _alarm_fields(event.alarm) | ending)
        else:
            self._print("alarm_raised", event.camera, _alarm_fields(event))

    def clip(self, clip: Clip, location: str) -> None:
        gaps = [{"start": utc(start), "end": utc(end)} for start, end in clip.gaps]
        evidence = {"clip": location, "clip_start": utc(clip.start_sample), "clip_gaps": gaps}
        self._print("clip_stored", clip.alarm.camera, _alarm_fields(clip.alarm) | evidence)

    def state(self, event: StateChanged) -> None:
        fields = {"state": event.state, "deaf": event.state.is_deaf, "detail": event.detail}
        self._print("camera_state", event.camera, fields | {"time": datetime.now(UTC)})

    def gap(self, gap: Gap) -> None:
        self._print("gap", gap.camera, {"start": utc(gap.start_sample), "end": utc(gap.end_sample)})

    def _print(self, event: str, camera: str, fields: dict[str, object]) -> None:
        where = {"camera": camera, "train": self._cameras[camera].train, "coach": self._cameras[camera].coach}
        line = {"event": event} | where | fields
        print(json.dumps(line, default=lambda time: time.isoformat(timespec="milliseconds")), flush=True)


def _alarm_fields(alarm: AlarmRaised) -> dict[str, object]:
    return {
        "id": alarm.id,
        "kind": alarm.kind,
        "score": round(alarm.score, 3),
        "start": utc(alarm.start_sample),
        "raised": utc(alarm.raised_sample),
        "model_version": alarm.model_version,
    }
