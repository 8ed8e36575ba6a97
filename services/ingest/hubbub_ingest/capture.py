"""Starts the threads that keep a camera connected."""

import threading
from collections.abc import Callable

import structlog

from hubbub_core.events import StateChanged, VideoChunk
from hubbub_core.settings import CameraSettings
from hubbub_core.vocabulary import CameraState
from hubbub_ingest.listener import listen
from hubbub_ingest.stage import IngestEvent
from hubbub_ingest.video import film

log = structlog.get_logger()


def start_capture(
    camera: CameraSettings,
    emit: Callable[[list[IngestEvent]], None],
    emit_video: Callable[[VideoChunk], None],
    stopping: threading.Event,
    not_before_sample: int = 0,
) -> threading.Thread:
    """Returns the thread of its audio."""
    log.info("connecting", camera=camera.id, address=str(camera.address), kinds=" ".join(sorted(camera.kinds)))
    emit([StateChanged(camera.id, CameraState.UNREACHABLE, "not connected yet")])
    if address := camera.video_address:
        threading.Thread(target=film, args=(camera.id, address, emit_video, stopping), daemon=True).start()
    audio = threading.Thread(
        target=listen, args=(camera.id, camera.address, emit, stopping, not_before_sample), daemon=True
    )
    audio.start()
    return audio
