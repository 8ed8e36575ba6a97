"""Builds the notices that tell the Control Centre what a monitor has decided."""

import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from hubbub_alerting.monitor import Change
from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.rules.alarms import evidence_at
from hubbub_alerting.rules.tally import Listened, Peak
from hubbub_core.audio.samples import BLOCK_SAMPLES, to_seconds, to_utc
from hubbub_core.clips.store import ClipFile
from hubbub_core.contracts import notices
from hubbub_core.contracts.events import AlarmEnded, AlarmRaised, Gap, StateChanged
from hubbub_core.contracts.streams import camera_under_test
from hubbub_core.contracts.vocabulary import Tag
from hubbub_core.models.profile import Rule

ChangeNotice = notices.AlarmNotice | notices.HealthNotice | notices.ListenedNotice

_CURVE_BLOCKS = 20


class NoticeBuilder:
    def __init__(self, policy: CameraPolicy, replay_id: str | None = None) -> None:
        self._policy = policy
        self._source = notices.LIVE_SOURCE if replay_id is None else notices.replay_source(replay_id)

    def tell(self, event: Change, occasion: str | None = None) -> ChangeNotice | None:
        """A camera enters the same state many times. `occasion` tells this time from the others."""
        if isinstance(event, AlarmRaised):
            raised = notices.RaisedData(**self._alarm(event), curves=self._curves(event))
            return notices.AlarmRaisedNotice(**self._head(event.id, "raised"), data=raised)
        if isinstance(event, AlarmEnded):
            end, peak_score = to_utc(event.end_sample), round(event.peak_score, 3)
            ended = notices.EndedData(**self._alarm(event.alarm), end=end, peak_score=peak_score)
            return notices.AlarmEndedNotice(**self._head(event.alarm.id, "ended"), data=ended)
        if camera_under_test(event.camera):
            return None  # a test alarm says nothing of its camera's health
        if isinstance(event, Listened):
            head = self._head(event.camera, f"listened.{event.start_sample}.{event.end_sample}")
            return notices.ListenedNotice(**head, data=self._listened(event))
        if isinstance(event, Gap):
            gap = notices.GapData(
                **self._place(event.camera), start=to_utc(event.start_sample), end=to_utc(event.end_sample)
            )
            return notices.GapNotice(**self._head(event.camera, f"gap.{event.start_sample}"), data=gap)
        head = self._head(event.camera, f"state.{occasion or uuid.uuid4().hex}")
        return notices.CameraStateNotice(**head, data=self._state(event, head["time"]))

    def watched(self, states: Iterable[StateChanged], as_of: datetime) -> notices.WatchedNotice:
        brief = [self._state(it, as_of, labels={}, page=None) for it in states]  # it is sent every 3 s
        return notices.WatchedNotice(**notices.live_head("alerting"), data=brief)

    def clip_stored(self, clip: ClipFile, location: str) -> notices.ClipStoredNotice:
        data = notices.ClipData(
            **self._alarm(clip.alarm),
            clip=location,
            clip_type=clip.media_type,
            clip_sha256=clip.sha256,
            clip_start=to_utc(clip.start_sample),
            clip_gaps=[notices.Span(start=to_utc(start), end=to_utc(end)) for start, end in clip.gaps],
        )
        return notices.ClipStoredNotice(**self._head(clip.alarm.id, "clip_stored"), data=data)

    def clip_lost(self, alarm: AlarmRaised, reason: str) -> notices.ClipLostNotice:
        data = notices.ClipLostData(**self._alarm(alarm), reason=reason)
        return notices.ClipLostNotice(**self._head(alarm.id, "clip_lost"), data=data)

    def _state(self, event: StateChanged, time: datetime, **place: Any) -> notices.StateData:
        state, place = event.state, place | {"cannot_raise": self._policy.cannot_raise(event.camera)}
        return notices.StateData(
            **self._place(event.camera) | place, state=state, deaf=state.is_deaf, detail=event.detail, time=time
        )

    def _listened(self, event: Listened) -> notices.ListenedData:
        def told(peaks: list[Peak]) -> list[notices.Peak]:
            return [notices.Peak(kind=it.kind, score=round(it.score, 3), time=to_utc(it.sample)) for it in peaks]

        return notices.ListenedData(
            camera=event.camera,
            train=self._policy.camera(event.camera).train,
            start=to_utc(event.start_sample),
            end=to_utc(event.end_sample),
            model_version=event.model_version,
            thresholds={**event.thresholds, **dict.fromkeys(sorted(self._policy.rules(event.camera).speech.kinds))},
            near_misses=told(event.near_misses),
            candidate_version=event.candidate_version,
            candidate_alarms=told(event.candidate_alarms),
        )

    def _curves(self, alarm: AlarmRaised) -> list[notices.Curve]:
        def points(rule: Rule) -> list[tuple[float, float]]:
            last = (alarm.raised_sample - 1) // BLOCK_SAMPLES
            return [
                (to_seconds((index - last) * BLOCK_SAMPLES), round(evidence_at(alarm.lead_up, rule, index), 4))
                for index in range(last + 1 - _CURVE_BLOCKS, last + 1)
            ]

        triggers = self._policy.rules(alarm.camera).triggers.items() if alarm.lead_up else ()
        return [notices.Curve(kind=kind, threshold=it.raise_at, points=points(it.rule)) for kind, it in triggers]

    def _head(self, subject: str, what: str) -> dict[str, Any]:
        # A UUID whatever the camera is called, because it also travels in an HTTP header.
        name = uuid.uuid5(uuid.NAMESPACE_URL, f"{self._source}/{subject}/{what}")
        return {"id": str(name), "source": self._source, "subject": subject, "time": notices.now()}

    def _place(self, name: str, alarm_id: str | None = None) -> dict[str, Any]:
        camera, is_live = self._policy.camera(name), self._source == notices.LIVE_SOURCE
        page = self._policy.settings.page_of(camera.id, alarm_id) if is_live else None
        return {
            "camera": camera.id,
            "train": camera.train,
            "coach": camera.coach,
            "labels": camera.labels,
            "page": page,
        }

    def _alarm(self, alarm: AlarmRaised) -> dict[str, Any]:
        place, is_live = self._place(alarm.camera, alarm.id), self._source == notices.LIVE_SOURCE
        return place | {
            "position": self._policy.positions.position_of(place["train"]) if is_live else None,
            "id": alarm.id,
            "kind": alarm.kind,
            "severity": alarm.kind.facts.severity,
            "score": round(alarm.score, 3),
            "start": to_utc(alarm.start_sample),
            "raised": to_utc(alarm.raised_sample),
            "model_version": alarm.model_version,
            "threshold": alarm.threshold,
            "matched": alarm.matched,
            "level_dbfs": alarm.level_dbfs and round(alarm.level_dbfs, 1),
            **{str(tag): tag in alarm.tags for tag in Tag},
        }
