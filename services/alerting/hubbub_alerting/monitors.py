"""A set of camera monitors, as a driver uses them: events in, and notices and clip orders out."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import structlog

from hubbub_alerting.monitor import CameraMonitor, Change, MonitorEvent
from hubbub_alerting.notice_builder import ChangeNotice, NoticeBuilder
from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.state import SavedCamera
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts import notices
from hubbub_core.contracts.events import AlarmRaised, ClipDue, Gap, Tick
from hubbub_core.contracts.streams import camera_of
from hubbub_core.contracts.vocabulary import Tag
from hubbub_core.kafka.topics import Lane
from hubbub_core.kafka.wire import split_name
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service

log = structlog.get_logger()


class Outcome(NamedTuple):
    notices: list[ChangeNotice]
    orders: list[ClipDue]  # each names, as its camera, the stream that completes its audio


class Monitors(dict[str, CameraMonitor]):
    """By the name under which the camera's audio travels."""

    def __init__(self, policy: CameraPolicy, lane: Lane = Lane.LIVE, is_ours: Callable[[str], bool] = bool) -> None:
        """`is_ours` picks the cameras of the settings that belong to this set."""
        self._policy, self._lane, self._is_ours = policy, lane, is_ours

    def add(self, name: str, state: SavedCamera) -> None:
        camera, is_replay = split_name(name, self._lane)[1], self._lane is Lane.REPLAY
        self[name] = CameraMonitor(camera, self._policy, state, is_replay=is_replay)

    def concerned_by(self, event: MonitorEvent) -> list[str]:
        """A new camera gets a monitor. So does one that is only in the settings, because its silence must be told."""
        if isinstance(event, Tick):
            for camera in filter(self._is_ours, self._policy.expected - self.keys() if self._lane is Lane.LIVE else ()):
                self.add(camera, SavedCamera())
            return list(self)
        if (name := camera_of(event.camera)) not in self:
            self.add(name, SavedCamera())
        return [name]

    def take(self, name: str, event: MonitorEvent, occasion: str | None = None) -> Outcome:
        """A monitor that is no longer needed is removed. For `occasion`, see NoticeBuilder.tell."""
        monitor, replay_id = self[name], split_name(name, self._lane)[0]
        prefix = name.removesuffix(monitor.camera)
        decision = monitor.take(
            replace(event, camera=event.camera.removeprefix(prefix)) if prefix else event, time.time()
        )
        if monitor.can_be_forgotten:
            del self[name]
        builder = NoticeBuilder(self._policy, replay_id)
        for change in decision.changes if replay_id is None else ():
            _count(change)
        return Outcome(
            [notice for it in decision.changes if (notice := builder.tell(it, occasion))],
            [replace(due, alarm=replace(due.alarm, camera=prefix + stream)) for stream, due in decision.orders],
        )


def report(monitors: Collection[CameraMonitor], policy: CameraPolicy, service: Service) -> notices.WatchedNotice:
    """Shows the cameras' states in the metrics and the readiness probe, and returns them for the console."""
    states = [state for it in monitors if (state := it.status)]
    metrics.CAMERA_DEAF.set_all({it.camera: it.state.is_deaf for it in states})
    if mismatch := next((it.mismatch for it in monitors if it.mismatch), None):
        service.report_down("profile", mismatch)
    else:
        service.report_up("profile")
    return NoticeBuilder(policy).watched(states, notices.now())


def _count(change: Change) -> None:
    if isinstance(change, AlarmRaised) and Tag.TEST not in change.tags:
        delay_s = time.time() - to_seconds(change.raised_sample)
        metrics.ALARMS.labels(change.kind).inc()
        metrics.ALARM_DELAY.observe(delay_s)
        log.info("alarm raised", id=change.id, camera=change.camera, kind=change.kind, delay_s=round(delay_s, 3))
    elif isinstance(change, Gap):
        metrics.GAP_SECONDS.inc(to_seconds(change.end_sample - change.start_sample))
