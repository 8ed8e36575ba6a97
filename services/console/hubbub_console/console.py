"""The console's parts, wired together. `hubbub run` and `hubbub serve console` differ only in what feeds it."""

import sqlite3
import time
from contextlib import suppress

from hubbub_console.actions.handler import ActionHandler
from hubbub_console.actions.on_alarms import AlarmActions
from hubbub_console.backup.held_copies import HeldCopies
from hubbub_console.backup.restoring import finish_restore
from hubbub_console.evidence.clips import Clips
from hubbub_console.evidence.erasure import Erasure
from hubbub_console.evidence.listening import Listening
from hubbub_console.evidence.retention import Retention
from hubbub_console.fleet.events import FleetEvents
from hubbub_console.fleet.trains import Trains
from hubbub_console.incidents.calls import Calls
from hubbub_console.incidents.events import IncidentEvents
from hubbub_console.incidents.incidents import Incidents
from hubbub_console.incidents.intake import Intake
from hubbub_console.incidents.links import Links
from hubbub_console.language.translation import Text
from hubbub_console.store.accounts import Accounts
from hubbub_console.store.alarms import Alarms
from hubbub_console.store.audit import HUBBUB, Audit
from hubbub_console.store.cameras import SILENT_AFTER_S, Cameras
from hubbub_console.store.database import Database
from hubbub_console.store.outages import Outages, Part
from hubbub_console.store.outbox import Outbox
from hubbub_console.store.trains import TrainRecords
from hubbub_console.trial.records import TrialRecords
from hubbub_console.trial.report import Reports
from hubbub_core.clips.cutting import MediaSource
from hubbub_core.clips.store import ClipStore
from hubbub_core.contracts import notices
from hubbub_core.contracts.actions import Turn
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.errors import SettingsError
from hubbub_core.positions.tracker import PositionTracker
from hubbub_core.settings.schema import Settings

_TURN_FOR_ALARM_WITHIN_S = 30
_NO_WORDS = Text("The words service is not running, so a cry for help raises no alarm until it is back.")


def check_settings(settings: Settings) -> None:
    for camera in settings.cameras:
        if camera.presets and camera.lacks_password:
            raise SettingsError(f"cameras: {camera.id}: it has presets, but its password_env is not set")


class Console:
    def __init__(
        self,
        settings: Settings,
        store: ClipStore | None,
        deliveries: DeliveryQueue,
        media: MediaSource,
        positions: PositionTracker,
        was_off: Part = "console",
    ) -> None:
        """`was_off` is what has not been running since the last console stopped."""
        check_settings(settings)
        self.settings, self.deliveries, self.positions = settings, deliveries, positions
        finish_restore(settings.console.database)
        self.database = database = Database(settings.console.database)
        self.audit = audit = Audit(database)
        self.accounts = Accounts(database, audit)
        self.outbox = Outbox(database, deliveries)
        self.outages = Outages(database, audit, was_off)
        self.train_records = records = TrainRecords(database)
        self.cameras = cameras = Cameras(database, records, settings)
        self.trains = Trains(records, cameras, positions)
        self.fleet_events = FleetEvents(database, audit, records, cameras, positions, self.outbox)
        self.alarms = alarms = Alarms(database, audit)
        self.trial_records = TrialRecords(database)
        self.reports = Reports(database, self.trial_records, alarms)

        self.clips = clips = Clips(database, audit, store, 3_600 * settings.clips.keep_hours)
        self.held_copies = HeldCopies(database, audit, alarms, store)
        self.listening = Listening(database, audit, cameras, clips, media)
        self.erasure = Erasure(database, audit, alarms, clips)
        self.retention = Retention(database, audit, alarms)

        self.calls = Calls(database, audit, self.outbox)
        self.links = Links(database, settings.console)
        self.incidents = Incidents(database, alarms, self.calls)
        self.incident_events = events = IncidentEvents(database, self.incidents, cameras, positions, self.outbox)
        self.intake = Intake(database, alarms, clips, events)
        on_alarms = AlarmActions(
            database, audit, alarms, cameras, clips, self.incidents, events, self.calls, self.links
        )
        self.actions = ActionHandler(database, audit, on_alarms, cameras, self.trains, self.outbox)

        self.trouble: Text | None = Text("The console is starting.")  # why it may be missing alarms
        self.words_heard_s: float | None = None  # where words is a service of its own

    def change_settings(self, settings: Settings) -> None:
        self.settings = settings
        self.cameras.change_settings(settings)
        self.positions.change_settings(settings)

    def audit_settings(self, what: str, subject: str, facts: str) -> None:
        with suppress(sqlite3.Error), self.database.transaction(is_news=True):  # the log has it too
            self.audit.add(HUBBUB, what, subject, facts)

    def warnings(self) -> list[Text]:
        """What every page must show."""
        has_no_words = self.words_heard_s is not None and time.monotonic() - self.words_heard_s > SILENT_AFTER_S
        fault = self.database.fault and Text(
            "The console cannot use its database: %(cause)s.", cause=self.database.fault
        )
        return [it for it in (self.trouble or fault, has_no_words and not self.trouble and _NO_WORDS) if it]

    def report_storing_failed(self, error: Exception) -> None:
        self.trouble = Text("The console cannot store new alarms: %(cause)s.", cause=error)

    def receive(self, notice: notices.PipelineNotice, received_at: float) -> None:
        if notice.source != notices.LIVE_SOURCE:
            return
        if isinstance(notice, notices.WordsNotice):
            self.words_heard_s = self.words_heard_s and time.monotonic()
        elif isinstance(notice, notices.CameraStateNotice | notices.PulseNotice):
            self.cameras.take(notice)
            if isinstance(notice, notices.WatchedNotice):
                self.outages.hear_alerting()
        elif isinstance(notice, notices.ListenedNotice):
            self.trial_records.take(notice.data)
        elif isinstance(notice, notices.GapNotice):
            gap = notice.data
            detail = f"{(gap.end - gap.start).total_seconds():.1f} s were not heard"
            same = "SELECT 1 FROM audit WHERE subject = ? AND +what = 'gap' AND at = ?"
            if not self.database.first(same, gap.camera, gap.start.timestamp()):
                self.audit.add(HUBBUB, "gap", gap.camera, detail, gap.start.timestamp())
        elif self.intake.take(notice, received_at):
            self._turn_if_set_up_to(notice.data)

    def _turn_if_set_up_to(self, alarm: notices.AlarmData) -> None:
        camera = self.cameras.listed.get(alarm.camera)
        is_now = time.time() - alarm.raised.timestamp() < _TURN_FOR_ALARM_WITHIN_S
        if camera and camera.preset_on_alarm and alarm.pages and is_now and not alarm.test:
            self.actions.act(HUBBUB, [Turn(camera=camera.id, preset=camera.preset_on_alarm)])
