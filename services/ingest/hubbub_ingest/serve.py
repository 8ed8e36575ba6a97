"""`hubbub serve ingest`: this replica's share of the cameras, to Kafka."""

import hashlib
import time
from collections.abc import Iterable

import structlog

from hubbub_core import metrics
from hubbub_core.audio import to_seconds
from hubbub_core.errors import SettingsError
from hubbub_core.events import AudioChunk, Gap, StateChanged
from hubbub_core.kafka.cluster import Cluster
from hubbub_core.server_settings import IngestSettings
from hubbub_core.service import Service
from hubbub_core.settings import CameraSettings, Settings
from hubbub_core.vocabulary import CameraState
from hubbub_ingest.capture import start_capture
from hubbub_ingest.stage import IngestEvent
from hubbub_ingest.uplink import Uplink

SECRETS_OF = ("cameras",)
_LAST_AUDIO_WAIT_S = 1

log = structlog.get_logger()


def share_of(cameras: Iterable[CameraSettings], ingest: IngestSettings) -> list[CameraSettings]:
    """By a hash of the id, so that editing the list moves no other camera away from its spool."""
    digests = ((camera, hashlib.sha256(camera.id.encode()).digest()) for camera in cameras if camera.enabled)
    return [camera for camera, digest in digests if int.from_bytes(digest) % ingest.replicas == ingest.replica]


def start(settings: Settings, service: Service) -> None:
    if not any(camera.enabled for camera in settings.cameras):
        raise SettingsError("cameras: there is no enabled camera to listen to")
    ingest = settings.ingest
    spool_path = ingest.spool / f"{settings.kafka.prefix}-{ingest.replica}.sqlite"
    uplink = Uplink(Cluster(settings.kafka), service, spool_path, 60 * ingest.spool_minutes)
    uplink.start()
    service.start("cameras", lambda: _capture(share_of(settings.cameras, ingest), uplink, service))


def _capture(cameras: list[CameraSettings], uplink: Uplink, service: Service) -> None:
    heard_s = {camera.id: time.time() for camera in cameras}
    for camera in heard_s:
        metrics.AUDIO_AGE.labels(camera).set_function(lambda it=camera: time.time() - heard_s[it])  # type: ignore[misc]

    def emit(events: list[IngestEvent]) -> None:
        uplink.put(events)
        for event in events:
            if isinstance(event, AudioChunk):
                heard_s[event.camera] = to_seconds(event.end_sample)
            elif isinstance(event, StateChanged):
                log.info("camera state", camera=event.camera, state=event.state, detail=event.detail)
            elif isinstance(event, Gap):
                log.warning("gap", camera=event.camera, seconds=to_seconds(event.end_sample - event.start_sample))

    try:
        threads = [start_capture(camera, emit, uplink.put_video, service.stopping) for camera in cameras]
        while not service.stopping.wait(1):
            service.beat()
        deadline_s = time.monotonic() + _LAST_AUDIO_WAIT_S
        for thread in threads:
            thread.join(max(deadline_s - time.monotonic(), 0))
        uplink.put(StateChanged(camera.id, CameraState.UNREACHABLE, "ingest has stopped") for camera in cameras)
    finally:
        uplink.finish()
