"""`hubbub serve ingest`: this replica's share of the cameras, to Kafka."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial

import structlog

from hubbub_core.audio.samples import to_samples, to_seconds
from hubbub_core.contracts.actions import ActionNotice
from hubbub_core.contracts.events import Gap, StateChanged, VideoChunk
from hubbub_core.contracts.notices import PULSE_EVERY_S
from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.errors import SettingsError
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.kafka.follow import follow_actions
from hubbub_core.kafka.publisher import Publisher
from hubbub_core.kafka.topics import Lane
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service
from hubbub_core.settings.reading.reloading import Reloader
from hubbub_core.settings.schema import CameraSettings, Settings
from hubbub_core.settings.servers import IngestSettings
from hubbub_ingest.alarm_test import FRESH_FOR_S, audio_for_test
from hubbub_ingest.cameras.capture import Capture, start_capture
from hubbub_ingest.levels import LevelMeters
from hubbub_ingest.stage import IngestEvent
from hubbub_ingest.uplink.sender import Uplink
from hubbub_ingest.uplink.time_mark import TimeMark

_LAST_AUDIO_WAIT_S = 1

log = structlog.get_logger()


def share_of(cameras: Iterable[CameraSettings], ingest: IngestSettings) -> list[CameraSettings]:
    """By a hash of the id, so that editing the list moves no other camera away from its spool."""
    digests = ((camera, hashlib.sha256(camera.id.encode()).digest()) for camera in cameras if camera.enabled)
    return [camera for camera, digest in digests if int.from_bytes(digest) % ingest.replicas == ingest.replica]


def start(settings: Settings, service: Service) -> Reloader:
    if not any(camera.enabled for camera in settings.cameras):
        raise SettingsError("cameras: there is no enabled camera to listen to")
    (ingest := _Ingest(settings, service)).start()
    return Reloader(ingest.change_settings)


class _Ingest:
    def __init__(self, settings: Settings, service: Service) -> None:
        ingest = settings.ingest
        self._service, self._cluster, self._meters = service, Cluster(settings.kafka), LevelMeters()
        self._cameras: dict[str, CameraSettings] = {}
        spool_path = ingest.spool / f"{settings.kafka.prefix}-{ingest.replica}.sqlite"
        self._uplink = Uplink(self._cluster, service, spool_path, 60 * ingest.spool_minutes)
        self._mark = TimeMark(spool_path.with_suffix(".time"))
        self._started_sample = to_samples(time.time())
        self._capture: Capture | None = None
        self.change_settings(settings)

    def change_settings(self, settings: Settings) -> None:
        old, self._cameras = self._cameras, {it.id: it for it in share_of(settings.cameras, settings.ingest)}
        for camera in old.keys() - self._cameras.keys():
            metrics.AUDIO_AGE.remove(camera)
        for camera in self._cameras:
            metrics.AUDIO_AGE.labels(camera).set_function(partial(self._audio_age_s, camera))
        if self._capture:
            self._capture.set_cameras(list(self._cameras.values()))

    def start(self) -> None:
        self._uplink.start()
        self._service.start("cameras", self._listen)
        self._service.start("levels", self._send_levels)
        self._service.start("actions", partial(follow_actions, self._cluster, self._service, FRESH_FOR_S, self._obey))

    def _audio_age_s(self, camera: str) -> float:
        return time.time() - to_seconds(self._meters.heard_until.get(camera, self._started_sample))

    def _listen(self) -> None:
        service, uplink = self._service, self._uplink
        try:
            cameras = list(self._cameras.values())
            self._capture = capture = start_capture(cameras, self._emit, service.stopping, self._mark.not_before_sample)
            while not service.stopping.wait(1):
                service.beat()
                if heard_until := self._meters.heard_until.copy().values():
                    self._mark.move_to(max(heard_until))
            capture.join(_LAST_AUDIO_WAIT_S)
            uplink.put(StateChanged(camera, CameraState.UNREACHABLE, "ingest has stopped") for camera in self._cameras)
        finally:
            uplink.finish()

    def _emit(self, events: Sequence[IngestEvent | VideoChunk]) -> None:
        self._uplink.put(events)
        self._meters.hear(events)
        for event in events:
            if isinstance(event, StateChanged):
                log.info("camera state", camera=event.camera, state=event.state, detail=event.detail)
            elif isinstance(event, Gap):
                log.warning("gap", camera=event.camera, seconds=to_seconds(event.end_sample - event.start_sample))

    def _send_levels(self) -> None:
        """Not by way of the spool: an old level is of no use."""
        with closing(Publisher(self._cluster, self._service)) as publisher:
            while not self._service.stopping.wait(PULSE_EVERY_S):
                self._service.beat()
                publisher.deliver([publisher.notice(Lane.LIVE, self._meters.read())])

    def _obey(self, notice: ActionNotice) -> None:
        if notice.data.subject in self._cameras:
            self._uplink.put(audio_for_test(notice))
            if self._capture:
                self._capture.obey(notice)
