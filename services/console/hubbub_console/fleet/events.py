"""Tells receivers when a train goes out of reach or comes back, and when a camera fails or recovers.

This is the console's work because it alone sees a whole train: under `serve`, a train's cameras are spread over the
replicas of alerting. What has been told is saved with the event, so a restart repeats and loses nothing.
"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hubbub_console.fleet.grace import Gathering, GraceTimers
from hubbub_console.fleet.notice_builder import FleetNoticeBuilder
from hubbub_console.fleet.reach import FAULTS_OF_HUBBUB, Microphone, by_train, is_in_reach
from hubbub_console.store.audit import HUBBUB, Audit
from hubbub_console.store.cameras import Cameras
from hubbub_console.store.database import Database
from hubbub_console.store.outbox import PIPELINE, Outbox
from hubbub_console.store.trains import TrainRecord, TrainRecords
from hubbub_core.contracts import fleet
from hubbub_core.contracts.vocabulary import TrainState
from hubbub_core.delivery.output import State, States
from hubbub_core.positions.tracker import PositionTracker
from hubbub_core.runtime import metrics

MOST_AT_ONCE = 10  # more than this are told as one summary
MARK_LAPSES_AFTER_S = 3_600  # a train that is heard for so long is in service, whatever was said of it
_AWAY = (TrainState.OUT_OF_REACH, TrainState.OUT_OF_SERVICE)


class _TrainChange(NamedTuple):
    record: TrainRecord
    state: TrainState
    muted_until: float


class _CameraChange(NamedTuple):
    camera: str
    notice_type: type[fleet.CameraFaultNotice]
    failed_as: str | None = None


class FleetEvents:
    def __init__(
        self,
        database: Database,
        audit: Audit,
        records: TrainRecords,
        cameras: Cameras,
        positions: PositionTracker,
        outbox: Outbox,
    ) -> None:
        self._database, self._audit, self._records, self._cameras = database, audit, records, cameras
        self._outbox, self._builder = outbox, FleetNoticeBuilder(records, cameras, positions)
        self._timers, self._gathering = GraceTimers(cameras.settings.fleet.grace_s), Gathering()
        self._heard: set[str] = set()  # the trains that have been in reach since the console started
        self._away: dict[str, bool] = {}  # as the metrics have it
        self._states: States = {}
        self._states_of: tuple[object, ...] = ()

    def check(self, elapsed_s: float) -> None:
        """Call it about once a second, with the time for which the cameras have been in their present states."""
        self._timers.grace_s = self._cameras.settings.fleet.grace_s
        with self._database.transaction():
            microphones = self._cameras.microphones()
            gathered: list[_TrainChange | _CameraChange] = []
            for change in self._train_changes(by_train(microphones), elapsed_s):
                if self._is_first_sight(change):
                    gathered.append(change)
                else:
                    self._record(change, is_told=True)
            states = self._cameras.train_states(microphones)
            gathered += self._camera_changes(microphones, states, elapsed_s)
            if self._gathering.is_over(len(gathered), elapsed_s):
                for due in gathered:
                    self._record(due, is_told=len(gathered) <= MOST_AT_ONCE)
                if len(gathered) > MOST_AT_ONCE:
                    self._publish(summary := self._builder.summary(), "fleet summary", "", summary.data.detail)
        counts = Counter(states.values())
        for state in TrainState:
            metrics.TRAINS.labels(state).set(counts[state])
        away = {it.id: it.is_deaf and not it.is_faulty(states.get(it.train)) for it in microphones}
        if away != self._away:
            metrics.CAMERA_AWAY.set_all(away)
            self._away = away

    def states(self) -> States:
        """What has been told of each train, and of each camera that is on none. One that has gone is empty."""
        if self._states_of != (cause := (self._database.changes, id(self._cameras.settings))):
            found = self._builder.states()
            gone = {key: State(it.train, b"") for key, it in self._states.items() if key not in found}
            self._states = {**self._states, **gone, **{key: it for key, it in found.items() if it}}
            self._states_of = cause
        return self._states

    def _train_changes(self, trains: dict[str, list[Microphone]], elapsed_s: float) -> Iterator[_TrainChange]:
        records = self._records.all()
        for name, microphones in trains.items():
            record, is_heard = records[name], is_in_reach(microphones)
            is_away = self._timers.is_away(name, microphones, elapsed_s)
            muted_until = record.muted_until if record.muted_until > time.time() else 0
            if self._stays_out_of_service(record, is_heard=is_heard, is_away=is_away):
                state = TrainState.OUT_OF_SERVICE
            elif is_heard:
                state = TrainState.LISTENING
            elif is_away or record.told_state in _AWAY:
                state = TrainState.OUT_OF_REACH
            elif record.told_state or muted_until != record.told_muted_until:
                state = TrainState.LISTENING
            else:
                continue  # nothing is known of it yet
            change = _TrainChange(record, state, muted_until)
            if (record.told_state or TrainState.LISTENING, record.told_muted_until) != (state, muted_until):
                yield change
            elif not record.told_state:  # that a train is in order at the start is no news
                self._record(change, is_told=False)
            elif is_heard:
                self._heard.add(name)

    def _stays_out_of_service(self, record: TrainRecord, *, is_heard: bool, is_away: bool) -> bool:
        """A train may be marked on its way to the depot. It must then go, before it can be heard again."""
        if record.out_of_service_at is None:
            return False
        if is_heard and (record.has_left or time.time() - record.out_of_service_at > MARK_LAPSES_AFTER_S):
            self._records.save(record.id, out_of_service_at=None)
            self._audit.add(HUBBUB, "in_service", record.id)
            return False
        # While Hubbub starts, every train is gone for a moment.
        if not record.has_left and (is_away or (self._timers.gone_s[record.id] and record.id in self._heard)):
            self._records.save(record.id, has_left=True)
        return True

    def _is_first_sight(self, change: _TrainChange) -> bool:
        """The train has not just changed: Hubbub has started, and found it so."""
        record = change.record
        is_by_operator = change.state is TrainState.OUT_OF_SERVICE or change.muted_until != record.told_muted_until
        return record.id not in self._heard and not is_by_operator

    def _camera_changes(
        self, microphones: list[Microphone], states: dict[str | None, TrainState], elapsed_s: float
    ) -> Iterator[_CameraChange]:
        failed = self._cameras.failed()
        for it in microphones:
            failed_as = failed.get(it.id)
            if not self._timers.has_failed(it, states.get(it.train), elapsed_s, failed_as):
                if failed_as:
                    yield _CameraChange(it.id, fleet.CameraRecoveredNotice)
            elif not failed_as:
                yield _CameraChange(it.id, fleet.CameraFailedNotice, it.state)
            elif failed_as in FAULTS_OF_HUBBUB and it.is_deaf and it.state not in FAULTS_OF_HUBBUB:
                self._cameras.set_failed(it.id, it.state)
        for name in failed.keys() - {it.id for it in microphones}:
            yield _CameraChange(name, fleet.CameraRemovedNotice)

    def _record(self, change: _TrainChange | _CameraChange, *, is_told: bool) -> None:
        if isinstance(change, _CameraChange):
            self._cameras.set_failed(change.camera, change.failed_as)
            if is_told:
                notice = self._builder.camera(change.camera, change.notice_type)
                self._publish(notice, notice.type.removeprefix("hubbub.").replace(".", " "), change.camera)
            return
        record, state, muted_until = change
        since_at = time.time() - (self._timers.gone_s[record.id] if state is TrainState.OUT_OF_REACH else 0)
        since_at = record.told_since_at if state == record.told_state else since_at
        self._records.save(record.id, told_state=state, told_since_at=since_at, told_muted_until=muted_until)
        if is_told:
            what = {TrainState.LISTENING: "heard again", TrainState.OUT_OF_REACH: "out of reach"}.get(state)
            is_new = state != (record.told_state or TrainState.LISTENING)
            self._publish(self._builder.train(record.id), what if is_new else None, record.id)

    def _publish(self, notice: fleet.FleetNotice, what: str | None, subject: str, facts: str = "") -> None:
        """`what` is its entry in the audit log. What an operator has done is there already."""
        self._outbox.add(notice, [PIPELINE, *self._outbox.receivers_of("fleet", vars(notice.data))])
        if what:
            self._audit.add(HUBBUB, what, subject, facts)
