"""The console under `hubbub run`, where it is one of the outputs."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import ValidationError

from hubbub_alerting.policy import CameraPolicy
from hubbub_console.console import Console
from hubbub_console.store.outages import Part
from hubbub_console.store.outbox import PIPELINE
from hubbub_console.web.server import start_web
from hubbub_console.workers.background import keep_doing, start_workers
from hubbub_core.clips.cutting import MediaSource
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.contracts import notices
from hubbub_core.contracts.actions import ActionNotice, parse_action
from hubbub_core.delivery.output import DeliveryError, Output
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.errors import SettingsError
from hubbub_core.runtime.service import Service
from hubbub_core.settings.schema import Settings

_RESTART_AFTER_S = 2


class LocalConsole(Output):
    """It has a Service of its own. So when it fails, it is started again, and the detection goes on meanwhile."""

    name = label = "the console"
    events = ("alarms", "shadow-alarms", "health", "listened")
    longest_retry_s = 2

    def __init__(self, policy: CameraPolicy, media: MediaSource) -> None:
        self._policy, self._media, self._service = policy, media, Service("console")
        self._was_off: Part = "hubbub"
        self.parts: Console | None = None
        self.pulses: deque[notices.PulseNotice] = deque(maxlen=2)  # an old one is of no use, so they skip the queue

    def open(self, queue: DeliveryQueue) -> None:
        """Raises SettingsError or sqlite3.Error."""
        settings, self._service = self._policy.settings, Service("console")
        was_off, self._was_off = self._was_off, "console"
        parts = Console(
            settings, ClipFolder(settings.clips.folder), queue, self._media, self._policy.positions, was_off
        )
        for camera in parts.cameras.all():
            self._policy.mute(camera.id, time.time(), camera.muted_until.timestamp() if camera.muted_until else 0)
        for train in parts.train_records.all().values():
            self._policy.mute(train.id, time.time(), train.muted_until, "train")
        is_default_port = "port" not in settings.console.model_fields_set  # another `run` may have it
        self.url, self.first_password = start_web(parts, self._service, any_port_will_do=is_default_port)
        self._port = urlsplit(self.url).port
        self.change_settings(settings, parts)
        start_workers(parts, self._service)
        keep_doing(self._service, "pulses", self._take_pulses)
        self.parts, parts.trouble = parts, None

    def keep_open(self, queue: DeliveryQueue, service: Service) -> None:
        while not service.stopping.wait(_RESTART_AFTER_S):
            service.beat()
            if self._service.stopping.is_set():
                self.close()
            try:
                if not self.parts:
                    self.open(queue)
            except (SettingsError, sqlite3.Error) as error:
                service.report_down(self.label, error)

    def change_settings(self, settings: Settings, opening: Console | None = None) -> None:
        """It also gives them to the policy, with the port that it has really taken, so that events link to it."""
        if parts := opening or self.parts:
            settings = settings.model_copy(update={"console": settings.console.model_copy(update={"port": self._port})})
            self._policy.change_settings(settings)
            parts.change_settings(settings)

    def audit(self, what: str, subject: str, facts: str) -> None:
        if parts := self.parts:
            parts.audit_settings(what, subject, facts)

    def close(self) -> None:
        self.parts = None
        self._service.stop()
        self._service.join()

    def send(self, event_id: str, body: bytes) -> None:
        if not (parts := self.parts):
            raise DeliveryError("it is not running")
        try:
            with parts.database.transaction():
                parts.receive(notices.parse_notice(body), time.time())
        except sqlite3.Error as error:
            parts.report_storing_failed(error)
            raise DeliveryError(f"its database: {error}") from None
        parts.trouble = None

    def _take_pulses(self) -> None:
        while self.parts and self.pulses:
            self.parts.receive(self.pulses.popleft(), time.time())


class LocalActions(Output):
    """Takes the place of the actions topic."""

    name, label, events, keeps_order = PIPELINE, "actions", ("actions",), True

    def __init__(self, obey: Callable[[ActionNotice], None]) -> None:
        self._obey = obey

    def send(self, event_id: str, body: bytes) -> None:
        with suppress(ValidationError):
            if action := parse_action(body, int(1_000 * time.time())):
                self._obey(action)
