"""Live cameras in one process: a thread for each connection, and one loop for all the rest."""

import queue
import threading
import time
from collections import deque
from collections.abc import Sequence

import structlog

from hubbub.announce import announce
from hubbub.pipeline import Input, Model, Pipeline
from hubbub.watchdog import Watchdog
from hubbub_alerting.clip_file import ClipFile, encode_clip
from hubbub_alerting.clip_store import ClipFolder, ClipStore
from hubbub_alerting.clips import Clip
from hubbub_alerting.fleet import Fleet
from hubbub_alerting.herald import Herald, News, live_tags
from hubbub_core.settings import Settings
from hubbub_ingest.capture import start_capture

_TICK_S = 0.1  # the cameras' pieces of one tick share their model calls
_CHORES_EVERY_S = 30
_QUEUED_PIECES_PER_CAMERA = 100  # when it is full the cameras' threads wait, and TCP holds the audio
_MOST_UNSTORED_CLIPS = 100

log = structlog.get_logger()


class LiveRun:
    def __init__(self, settings: Settings) -> None:
        self._cameras = [camera for camera in settings.cameras if camera.enabled]
        model = Model.load(settings.profile)
        fleet = Fleet(settings, model.profile)
        triggers = {camera.id: fleet.triggers(camera.id) for camera in self._cameras}
        with_clips = [camera.id for camera in self._cameras if camera.clips]
        self._pipeline = Pipeline(model, triggers, with_clips, live_tags)
        # Clips from before they were switched off must still expire.
        folder = settings.clips.folder
        self._clip_store: ClipStore | None = ClipFolder(folder) if with_clips or folder.is_dir() else None
        self._keep_s = settings.clips.keep_hours * 3600
        self._unstored: deque[ClipFile] = deque()
        self._herald = Herald(fleet)
        self._watchdog = Watchdog()
        self._inbox: queue.Queue[Sequence[Input]] = queue.Queue(_QUEUED_PIECES_PER_CAMERA * len(self._cameras))

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set. Then it ends the open alarms and stores their clips."""
        for camera in self._cameras:
            start_capture(camera, self._inbox.put, lambda chunk: self._inbox.put([chunk]), stopping)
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

    def _take_inbox(self) -> list[Input]:
        return [event for _ in range(self._inbox.qsize()) for event in self._inbox.get()]

    def _handle(self, events: Sequence[Input]) -> None:
        for event in self._pipeline.process(events):
            if isinstance(event, News):
                announce(self._herald.tell(event))
            elif isinstance(event, Clip):
                self._unstored.append(encode_clip(event))
                self._store_clips()

    def _store_clips(self) -> None:
        """A full disk must not stop the alarms, so clips wait in memory for the next try."""
        try:
            while self._clip_store and self._unstored:
                location = self._clip_store.store(self._unstored[0])
                announce(self._herald.clip_stored(self._unstored.popleft(), location))
        except BrokenPipeError:
            raise
        except OSError as error:
            log.error("cannot store clips", reason=error.strerror, waiting=len(self._unstored))
            while len(self._unstored) > _MOST_UNSTORED_CLIPS:
                alarm = self._unstored.popleft().alarm
                log.error("clip lost", alarm=alarm.id)
                announce(self._herald.clip_lost(alarm, f"it could not be stored: {error.strerror}"))

    def _expire_clips(self) -> None:
        try:
            if self._clip_store and (count := self._clip_store.expire(time.time() - self._keep_s)):
                log.info("clips expired", count=count)
        except OSError as error:
            log.error("cannot expire clips", reason=error.strerror)
