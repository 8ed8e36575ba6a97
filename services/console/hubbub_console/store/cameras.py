"""The fleet: each microphone's state, level and last audio."""

import json
import sqlite3
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel, ConfigDict

from hubbub_console.fleet.reach import UNWATCHED, Microphone, by_train, state_of
from hubbub_console.language import labels
from hubbub_console.language.translation import Text, translated
from hubbub_console.refusal import RefusedError
from hubbub_console.store import search
from hubbub_console.store.audit import HUBBUB, PAGE, Entry
from hubbub_console.store.database import Database
from hubbub_console.store.trains import TrainRecords
from hubbub_core.contracts import notices
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import CameraState, MicrophoneProblem, TrainState
from hubbub_core.settings.schema import CameraSettings, Settings

SILENT_AFTER_S = 7 * notices.PULSE_EVERY_S  # outlasts a rebalance
_LEVEL_LASTS_S = 3 * notices.PULSE_EVERY_S
_UNWATCHED_DETAIL = "alerting has not reported on it, so it can raise no alarm"


class Camera(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    train: str | None
    coach: str | None
    state: str
    """A camera state, or `unwatched`."""
    deaf: bool
    faulty: bool
    """It is deaf, and not because its train is out of reach or out of service."""
    failed: bool
    """It has been faulty for the period of grace, and has not been heard since."""
    train_state: TrainState | None
    detail: str
    since: datetime | None
    level_dbfs: float | None
    last_audio: datetime | None
    problems: list[MicrophoneProblem]
    """What the latest checks of its sound have found."""
    cannot_raise: list[Kind]
    """Kinds that are switched on for it, and that its model can never raise."""
    muted_until: datetime | None
    train_muted_until: datetime | None
    shadow: bool
    presets: list[str]
    stream: str | None
    """Its address, without the password. Viewers are not given it."""

    @property
    def advice(self) -> Text | None:
        is_alone = self.state == CameraState.UNREACHABLE and self.train_state is TrainState.LISTENING
        return labels.UNREACHABLE_ALONE if is_alone else labels.ADVICE.get(self.state)

    def words(self) -> str:
        """All that the Fleet page shows of it, in English and in the page's language."""
        flags = [
            (self.faulty, labels.DEAF),
            (self.deaf and not self.faulty, labels.TRAIN_STATES[self.train_state or TrainState.DEAF]),
            (self.muted_until or self.train_muted_until, labels.TAGS["muted"]),
            (self.shadow, labels.TAGS["shadow"]),
            *((True, labels.MICROPHONE_PROBLEMS[it]) for it in self.problems),
        ]
        shown = [labels.CAMERA_STATES.get(self.state, self.state), *(label for is_set, label in flags if is_set)]
        place = (self.train and f"train {self.train}", self.coach and f"coach {self.coach}")
        advice = translated(self.advice or "")
        return search.searchable(self.id, *place, self.detail, advice, *shown, *map(translated, shown))


class Cameras:
    """Pulses come every few seconds and are soon stale, so they stay in memory. All else is read from the database."""

    def __init__(self, database: Database, trains: TrainRecords, settings: Settings) -> None:
        self._database, self._trains = database, trains
        self.listed: dict[str, CameraSettings] = {}
        self._removed: set[str] = set()  # since the console started
        self._watched_s: dict[str, float] = {}
        self._cannot_raise: dict[str, list[Kind]] = {}
        self._levels: dict[str, tuple[notices.Level, float]] = {}
        self.change_settings(settings)

    def change_settings(self, settings: Settings) -> None:
        listed = {camera.id: camera for camera in settings.cameras if camera.enabled}
        self._removed = (self._removed | self.listed.keys()) - listed.keys()
        self.settings, self.listed = settings, listed
        self._streams = {name: str(camera.address) for name, camera in listed.items()}

    def labels_of(self, name: str) -> dict[str, str]:
        return camera.labels if (camera := self.listed.get(name)) else {}

    def labels_and_page(self, name: str, alarm_id: str | None = None) -> dict[str, Any]:
        """For an event about the camera, or about one of its alarms."""
        return {"labels": self.labels_of(name), "page": self.settings.page_of(name, alarm_id)}

    def take(self, notice: notices.CameraStateNotice | notices.LevelsNotice | notices.WatchedNotice) -> None:
        if isinstance(notice, notices.LevelsNotice):
            self._levels |= {level.camera: (level, time.monotonic()) for level in notice.data}
            return
        states = notice.data if isinstance(notice, notices.WatchedNotice) else [notice.data]
        self._cannot_raise |= {state.camera: state.cannot_raise for state in states}
        rows = self._rows(state.camera for state in states)
        if changed := [state for state in states if _is_news(state, rows.get(state.camera))]:
            with self._database.transaction(is_news=True):
                for state in changed:
                    self._save_state(state)
        if isinstance(notice, notices.WatchedNotice):  # last, or the states from before an outage would count
            self._watched_s |= dict.fromkeys((state.camera for state in states), time.monotonic())

    @property
    def has_heard_alerting(self) -> bool:
        return bool(self._watched_s)

    def failed(self) -> dict[str, str]:
        """The state in which each of them failed."""
        return {
            row[0]: row[1] for row in self._database.read("SELECT id, failed_as FROM cameras WHERE failed_as != ''")
        }

    def set_failed(self, camera: str, state: str | None) -> None:
        """None once it has recovered."""
        place = {"train": it.train, "coach": it.coach} if (it := self.listed.get(camera)) else {}
        self._save(camera, failed_as=state, **place)

    def mute(self, camera: str, until_at: float) -> None:
        self._save(camera, muted_until=until_at)

    def knows(self, name: str) -> bool:
        return name in self.listed or bool(self._rows([name]))

    def keeps_clips(self, name: str) -> bool:
        return self.listed[name].clips if name in self.listed else self.settings.clips.unlisted

    def get(self, name: str) -> Camera:
        if not self.knows(name):
            raise RefusedError(Text("There is no such camera."), HTTPStatus.NOT_FOUND)
        return self.views([self._microphone(name, self._rows([name]).get(name))])[0]

    def all(self) -> list[Camera]:
        """Faulty ones first, and then the other deaf ones."""
        return sorted(
            self.views(self.microphones()),
            key=lambda it: (not it.faulty, not it.deaf, it.state == "listening", it.train or "", it.coach or "", it.id),
        )

    def muted(self) -> list[Camera]:
        """Those with a mute of their own."""
        rows = self._database.read("SELECT * FROM cameras WHERE muted_until > ? ORDER BY id", time.time())
        return self.views(self._microphone(row["id"], row) for row in rows)

    def microphones(self) -> list[Microphone]:
        """All the cameras, in brief. One that is not on the list counts for as long as alerting watches it."""
        now_s, listed = time.monotonic(), self.listed
        names = {name for name, at_s in self._watched_s.copy().items() if now_s - at_s < SILENT_AFTER_S}
        rows = {row[0]: row for row in self._database.read("SELECT id, train, coach, state FROM cameras")}
        found = (self._microphone(name, rows.get(name)) for name in (*listed, *sorted(names - listed.keys())))
        return [it for it in found if not (it.id in self._removed and it.is_deaf)]

    def train_states(self, microphones: Iterable[Microphone]) -> dict[str | None, TrainState]:
        records = self._trains.all()
        return {
            name: state_of(members, is_out_of_service=records[name].out_of_service_at is not None)
            for name, members in by_train(microphones).items()
        }

    def views(self, microphones: Iterable[Microphone]) -> list[Camera]:
        if not (chosen := list(microphones)):
            return []
        rows, records = self._rows(it.id for it in chosen), self._trains.all()
        states = self.train_states(self.microphones())
        return [
            self._view(it, dict(rows.get(it.id) or {}), states.get(it.train), records[it.train or ""].muted_until)
            for it in chosen
        ]

    def past_states(self, name: str) -> list[Entry]:
        """Newest first, in the shape of the audit log's entries. `what` is the state."""
        query = "SELECT at, state AS what, detail FROM camera_states WHERE camera = ? ORDER BY number DESC"
        common = {"number": 0, "actor": HUBBUB.name, "origin": "", "subject": name}
        return [Entry.model_validate(common | dict(row)) for row in self._database.read(query, name)]

    def _rows(self, names: Iterable[str]) -> dict[str, sqlite3.Row]:
        query = "SELECT * FROM cameras WHERE id IN (SELECT value FROM json_each(?))"
        return {row["id"]: row for row in self._database.read(query, json.dumps(list(names)))}

    def _is_watched(self, name: str) -> bool:
        return time.monotonic() - self._watched_s.get(name, -SILENT_AFTER_S) < SILENT_AFTER_S

    def _microphone(self, name: str, row: sqlite3.Row | None) -> Microphone:
        listed = self.listed.get(name)
        train, coach = (listed.train, listed.coach) if listed else (row["train"], row["coach"]) if row else (None, None)
        state = (row and self._is_watched(name) and row["state"]) or UNWATCHED
        has_level = name in self._levels and time.monotonic() - self._levels[name][1] < _LEVEL_LASTS_S
        return Microphone(name, train or None, coach, state, has_level)

    def _view(
        self, microphone: Microphone, known: dict[str, Any], train_state: TrainState | None, train_muted_until: float
    ) -> Camera:
        name, is_watched = microphone.id, microphone.state != UNWATCHED
        listed, (level, _) = self.listed.get(name), self._levels.get(name, (None, 0))
        return Camera(
            id=name,
            train=microphone.train,
            coach=microphone.coach,
            state=microphone.state,
            deaf=microphone.is_deaf,
            faulty=microphone.is_faulty(train_state),
            failed=bool(known.get("failed_as")),
            train_state=train_state,
            detail=known["detail"] if is_watched else _UNWATCHED_DETAIL,
            since=datetime.fromtimestamp(known["state_at"], UTC) if is_watched else None,
            level_dbfs=level.dbfs if level and microphone.has_level else None,
            last_audio=level.last_audio if level else None,
            problems=level.problems if level else [],
            cannot_raise=self._cannot_raise.get(name, []),
            muted_until=_if_ahead(known.get("muted_until", 0)),
            train_muted_until=_if_ahead(train_muted_until),
            shadow=bool(listed and listed.shadow),
            presets=list(listed.presets) if listed else [],
            stream=self._streams.get(name),
        )

    def _save_state(self, state: notices.StateData) -> None:
        name, at = state.camera, state.time.timestamp()
        self._save(name, train=state.train, coach=state.coach, state=state.state, detail=state.detail, state_at=at)
        self._database.write("INSERT INTO camera_states VALUES (NULL, ?, ?, ?, ?)", name, at, state.state, state.detail)
        older = f"SELECT number FROM camera_states WHERE camera = ? ORDER BY number DESC LIMIT -1 OFFSET {PAGE}"
        self._database.write(f"DELETE FROM camera_states WHERE number IN ({older})", name)

    def _save(self, name: str, **columns: object) -> None:
        with self._database.transaction(is_news=True):
            self._database.write("INSERT OR IGNORE INTO cameras (id) VALUES (?)", name)
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self._database.write(f"UPDATE cameras SET {assignments} WHERE id = ?", *columns.values(), name)


def _if_ahead(at: float) -> datetime | None:
    return datetime.fromtimestamp(at, UTC) if at > time.time() else None


def _is_news(state: notices.StateData, known: sqlite3.Row | None) -> bool:
    if known is None:
        return True
    # What is known may date from before the clock was set back.
    is_later: bool = state.time.timestamp() >= known["state_at"] or known["state_at"] > time.time()
    return is_later and (state.state, state.detail) != (known["state"], known["detail"])
