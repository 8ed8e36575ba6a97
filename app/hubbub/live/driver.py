"""`hubbub run`: live cameras in one process. Like the Kafka driver, it moves events and saves state."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from hubbub.live.clips import LocalClips
from hubbub.live.console import LocalActions, LocalConsole
from hubbub.live.inbox import Inbox, Input
from hubbub.live.words_thread import WordsThread
from hubbub.models import Model, load_recogniser
from hubbub_alerting.monitor import MonitorEvent
from hubbub_alerting.monitors import Monitors, report
from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.state import SavedCamera
from hubbub_core.audio.samples import to_samples
from hubbub_core.clips.cutting import Media
from hubbub_core.clips.recent_media import RecentMedia
from hubbub_core.contracts.actions import ActionNotice
from hubbub_core.contracts.events import AudioEvent, AudioStopped, BlockEvent, StateChanged, Tick, Utterance
from hubbub_core.contracts.notices import PULSE_EVERY_S
from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.delivery.output import Output, Receiver
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.delivery.receivers import FROM_ALERTING, FROM_CONSOLE, receivers_of
from hubbub_core.errors import SettingsError
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile
from hubbub_core.runtime.turns import SHORT_CALLS
from hubbub_core.settings.reading.reloading import Reloader
from hubbub_core.settings.schema import Settings
from hubbub_ingest.alarm_test import audio_for_test
from hubbub_ingest.cameras.capture import NOT_IN_SETTINGS, Capture, start_capture
from hubbub_ingest.levels import LevelMeters
from hubbub_ser.spreading_backend import SpreadingBackend
from hubbub_ser.stage import SerStage
from hubbub_ser.utterances import UtterancePicker
from hubbub_vad.stage import VadStage

_LAST_AUDIO_S, _LAST_DELIVERIES_S = 1, 2  # how long a stop waits for each
_MOST_BATCHES_AHEAD = 4  # so that the models have work while the cameras are read, and vad while the verifier is asked

_Results = list[MonitorEvent | Utterance]


class LiveRun:
    """One thread gates and decides, and another runs the models. They wait for no output, disk or database."""

    def __init__(self, settings: Settings, service: Service, outputs: Sequence[Output] = ()) -> None:
        model, self._service = Model.load(settings.profile), service
        self._policy = policy = CameraPolicy(settings, model.profile)
        self._words = WordsThread(load_recogniser(settings.words)) if settings.words.enabled else None
        picker = UtterancePicker(settings.words.budget_s_per_minute, lambda it: policy.rules(it).speech.word_kinds)
        self._vad = VadStage.of(model.profile)
        backend = SpreadingBackend(model.backend, model.profile)
        self._ser = SerStage(model.profile, backend, picker if self._words else None, lambda: policy.profiles)
        self.inbox, self._meters, self._media = Inbox(len(policy.expected), service), LevelMeters(), RecentMedia()
        self._ser_thread = ThreadPoolExecutor(1, "ser")
        self._unfinished: deque[tuple[Sequence[Input], Future[_Results]]] = deque()
        self._removed_cameras: list[str] = []  # which ser must forget, on its own thread
        self._capture: Capture | None = None
        self.console = LocalConsole(policy, self._media) if settings.console.enabled else None
        outputs = [*outputs, *_receivers(settings), *filter(None, [self.console]), LocalActions(self._obey)]
        self._state = StateFile(settings.console.database.parent, "run", service)
        self._queue, self._monitors = DeliveryQueue(outputs, self._state, service), Monitors(policy)
        with self._state.lock:
            self._clips = LocalClips(policy, self._media, self._state, service, self._queue.tell)
            is_first_run = not self._restore()
        if self.console:
            self._open_console(self.console, is_first_run)

    def run(self, capture: Callable[..., Capture | None] = start_capture) -> int:
        """Until the service stops. Then it ends the open alarms, stores their clips, and returns the exit status."""
        cameras, has_finished = [it for it in self._policy.settings.cameras if it.enabled], threading.Event()
        self._policy.positions.start(self._service)
        self._service.start("clips", partial(self._clips.run, has_finished))
        self._capture = capture(cameras, self.inbox.put, self._service.stopping)
        self._service.start("analysis", partial(self._analyse, has_finished))
        status = self._service.join()
        for camera in list(self._monitors) if has_finished.is_set() else ():
            self._save_audio(camera)  # the clips are stored, so their saved audio can go
        self._queue.flush(_LAST_DELIVERIES_S)
        self._state.close()
        if self.console:
            self.console.close()
        return status

    def change_settings(self, settings: Settings) -> None:
        self._queue.set_receivers(_receivers(settings))
        self._policy.change_settings(settings)
        self.inbox.make_room_for(len(self._policy.expected))
        if self.console:
            self.console.change_settings(settings)
        if self._capture:
            self._capture.set_cameras([it for it in settings.cameras if it.enabled])

    @property
    def reloader(self) -> Reloader:
        reloader = Reloader(self.change_settings, switch=self._policy.switch)
        return replace(reloader, audit=self.console.audit) if self.console else reloader

    def _restore(self) -> bool:
        """Ends what the last run left open. Its absence becomes a gap with each camera's first audio."""
        rows = self._state.get_all("camera/")
        for camera, row in rows.items():
            self._monitors.add(camera, SavedCamera.from_bytes(row))
        self._stop_all()
        for camera, monitor in self._monitors.items():
            if monitor.state.present.rules.applied_until_sample > to_samples(time.time()):
                monitor.state = SavedCamera()  # the clock was set back, and new audio would be taken for a repeat
            if camera not in self._policy.expected:
                self._decide(StateChanged(camera, CameraState.UNREACHABLE, NOT_IN_SETTINGS))
            self._save_audio(camera)
        return bool(rows)

    def _open_console(self, console: LocalConsole, is_first_run: bool) -> None:
        try:
            console.open(self._queue)
            if console.parts and is_first_run:  # with no state file, nothing else will end these
                console.parts.intake.close_what_a_crash_left_open(list(self._policy.expected))
        except (SettingsError, sqlite3.Error) as error:
            is_the_database = isinstance(error, sqlite3.Error) or isinstance(error.__context__, sqlite3.Error)
            if "console" in self._policy.settings.model_fields_set and not is_the_database:
                raise
            self._service.report_down(console.label, error)
        self._service.start("console", partial(console.keep_open, self._queue, self._service))

    def _obey(self, action: ActionNotice) -> None:
        self._policy.obey(action)
        self.inbox.put(audio_for_test(action))
        if self._capture:
            self._capture.obey(action)

    def _analyse(self, has_finished: threading.Event) -> None:
        try:
            tick_due_s = time.monotonic()
            while not self._service.stopping.is_set():
                self._service.beat()
                if time.monotonic() >= tick_due_s:
                    tick_due_s = time.monotonic() + PULSE_EVERY_S
                    self.inbox.put([Tick(PULSE_EVERY_S)])
                self._process(self.inbox.take(timeout_s=0 if self._unfinished else 0.25))
            deadline_s = time.monotonic() + 2 * _LAST_AUDIO_S
            if self._capture:
                self._capture.join(_LAST_AUDIO_S)
            while time.monotonic() < deadline_s and (events := self.inbox.take(timeout_s=0)):
                self._process(events)
            self._process([AudioStopped(*it) for it in self._meters.heard_until.items()])
            while self._unfinished:
                self._process([])
            if self._words:
                self._words.finish()
                self._process([])
            self._stop_all()
        finally:
            has_finished.set()

    def _process(self, events: Sequence[Input]) -> None:
        """Hands these events to the models, and decides on earlier ones. With no events, it waits for one batch."""
        unfinished = self._unfinished
        most_left = _MOST_BATCHES_AHEAD if events else len(unfinished) - 1
        if events:
            with SHORT_CALLS:
                self._meters.hear(it for it in events if not isinstance(it, Tick))
                blocks = self._vad.process_each([it for it in events if isinstance(it, AudioEvent)])
            removed, self._removed_cameras = self._removed_cameras, []
            unfinished.append((events, self._ser_thread.submit(self._score, events, blocks, removed)))
        while unfinished and (len(unfinished) > most_left or unfinished[0][1].done()):
            earlier, scoring = unfinished.popleft()
            self._finish(earlier, scoring.result())
        for said in self._words.take() if self._words else ():
            self._decide(said)

    def _score(self, events: Sequence[Input], blocks: Sequence[Sequence[BlockEvent]], removed: list[str]) -> _Results:
        """Each audio event gives way to its scores. The blocks of all cameras share the model calls."""
        for camera in removed:
            self._ser.forget(camera)
        scores, blocks_of = iter(self._ser.process_each([it for each in blocks for it in each])), iter(blocks)
        results: _Results = []
        for event in events:
            if isinstance(event, AudioEvent):
                results += (it for _ in next(blocks_of) for it in next(scores))
            elif isinstance(event, StateChanged | Tick):
                results.append(event)
        return results

    def _finish(self, events: Sequence[Input], results: _Results) -> None:
        for chunk in (it for it in events if isinstance(it, Media) and self._policy.may_store_audio(it.camera)):
            self._media.add(chunk)
        for event in results:
            if not isinstance(event, Utterance):
                self._decide(event)
            elif self._words:
                self._words.submit(event)
        if any(isinstance(it, Tick) for it in events):
            for camera, monitor in self._monitors.items():
                unread = self._words.ranges_of(camera) if self._words else []
                self._media.trim(camera, self._clips.ranges_of(camera, monitor.state.waiting_clips) + unread)
            watched = report(self._monitors.values(), self._policy, self._service)
            if self.console:
                self.console.pulses += (self._meters.read(), watched)

    def _decide(self, event: MonitorEvent) -> None:
        for camera in self._monitors.concerned_by(event):
            notices, orders = self._monitors.take(camera, event)
            if not (monitor := self._monitors.get(camera)):
                self._state.put(f"camera/{camera}", None)
                self._vad.forget(camera)
                self._media.forget(camera)
                self._removed_cameras.append(camera)
            elif notices or orders or monitor.state.present.clips.waiting or isinstance(event, Tick):
                with self._state.lock:  # after a crash, the state and what it led to must agree
                    for notice in notices:
                        self._queue.tell(notice)
                    for order in orders:
                        self._clips.order(order)
                    self._state.put(f"camera/{camera}", monitor.state.as_bytes())
                    self._save_audio(camera)

    def _save_audio(self, camera: str) -> None:
        self._clips.save_audio(camera, self._monitors[camera].state.waiting_clips)

    def _stop_all(self) -> None:
        for camera, monitor in list(self._monitors.items()):
            self._decide(AudioStopped(camera, monitor.state.present.rules.applied_until_sample))


def _receivers(settings: Settings) -> list[Receiver]:
    return receivers_of(settings, "run", (*FROM_ALERTING, *FROM_CONSOLE))
