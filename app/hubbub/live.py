"""Live cameras in one process: a thread for each connection, and one loop for all the rest."""

import queue
import threading
import time
from collections import deque
from collections.abc import Sequence

import structlog

from hubbub.announce import Announcer, utc
from hubbub.pipeline import Model, Pipeline
from hubbub.watchdog import Watchdog
from hubbub_alerting.clip_store import ClipFolder, ClipStore
from hubbub_alerting.clips import Clip
from hubbub_core.events import AlarmEvent, Gap, StateChanged, TimedOut
from hubbub_core.settings import Settings
from hubbub_core.vocabulary import CameraState
from hubbub_ingest.listener import listen
from hubbub_ingest.stage import IngestEvent

_TICK_S = 0.1  # the cameras' pieces of one tick share their model calls
_CHORES_EVERY_S = 30
_QUEUED_PIECES_PER_CAMERA = 100  # when it is full the cameras' threads wait, and TCP holds the audio
_MOST_UNSTORED_CLIPS = 100

log = structlog.get_logger()


class LiveRun:
    def __init__(self, settings: Settings) -> None:
        self._cameras = [camera for camera in settings.cameras if camera.enabled]
        model = Model.load(settings.profile)
        self._triggers = {
            camera.id: model.profile.triggers(camera.sensitivity or settings.sensitivity, camera.kinds)
            for camera in self._cameras
        }
        with_clips = [camera.id for camera in self._cameras if camera.clips]
        self._pipeline = Pipeline(model, self._triggers, with_clips)
        # Clips from before they were switched off must still expire.
        folder = settings.clips.folder
        self._clip_store: ClipStore | None = ClipFolder(folder) if with_clips or folder.is_dir() else None
        self._keep_s = settings.clips.keep_hours * 3600
        self._unstored: deque[Clip] = deque()
        self._announcer = Announcer(self._cameras)
        self._watchdog = Watchdog()
        self._inbox: queue.Queue[list[IngestEvent]] = queue.Queue(_QUEUED_PIECES_PER_CAMERA * len(self._cameras))

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. Then it ends the open alarms and stores their clips."""
        for camera in self._cameras:
            log.info(
                "connecting", camera=camera.id, address=str(camera.address), kinds=" ".join(self._triggers[camera.id])
            )
            self._announcer.state(StateChanged(camera.id, CameraState.UNREACHABLE, "not connected yet"))
            arguments = (camera.id, camera.address, self._inbox.put, stopping)
            threading.Thread(target=listen, args=arguments, name=camera.id, daemon=True).start()
        chores_due_s = 0.0
        while not stopping.is_set():
            time.sleep(_TICK_S)
            self._handle(self._watchdog.check(self._take_inbox(), time.monotonic()))
            if time.monotonic() >= chores_due_s:
                chores_due_s = time.monotonic() + min(_CHORES_EVERY_S, self._keep_s)
                self._expire_clips()
                self._store_clips()
        self._handle([*self._watchdog.check(self._take_inbox(), time.monotonic()), *self._watchdog.stop_all()])
        self._store_clips()
        log.info("stopped", clips_lost=len(self._unstored))

    def _take_inbox(self) -> list[IngestEvent]:
        return [event for _ in range(self._inbox.qsize()) for event in self._inbox.get()]

    def _handle(self, events: Sequence[IngestEvent | TimedOut]) -> None:
        for event in self._pipeline.process(events):
            if isinstance(event, AlarmEvent):
                self._announcer.alarm(event)
            elif isinstance(event, StateChanged):
                self._announcer.state(event)
            elif isinstance(event, Gap):
                self._announcer.gap(event)
            elif isinstance(event, Clip):
                self._unstored.append(event)
                self._store_clips()

    def _store_clips(self) -> None:
        """A full disk must not stop the alarms, so clips wait in memory for the next try."""
        try:
            while self._clip_store and self._unstored:
                clip = self._unstored[0]
                label = f"{utc(clip.alarm.start_sample):%Y%m%dT%H%M%SZ}-{clip.alarm.camera[:100]}"
                location = self._clip_store.store(clip, label)
                self._announcer.clip(self._unstored.popleft(), location)
        except BrokenPipeError:
            raise
        except OSError as error:
            log.error("cannot store clips", reason=error.strerror, waiting=len(self._unstored))
            while len(self._unstored) > _MOST_UNSTORED_CLIPS:
                log.error("clip lost", alarm=self._unstored.popleft().alarm.id)

    def _expire_clips(self) -> None:
        try:
            if self._clip_store and (count := self._clip_store.expire(time.time() - self._keep_s)):
                log.info("clips expired", count=count)
        except OSError as error:
            log.error("cannot expire clips", reason=error.strerror)
