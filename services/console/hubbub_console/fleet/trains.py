"""Trains and their coaches, as the pages and the API show them."""

import re
import time
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from http import HTTPStatus
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from hubbub_console.fleet.reach import Microphone, by_train, is_in_reach, state_of
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store.cameras import Cameras
from hubbub_console.store.trains import TrainRecord, TrainRecords
from hubbub_core.contracts import actions
from hubbub_core.contracts.notices import Position
from hubbub_core.contracts.vocabulary import TrainState
from hubbub_core.positions.tracker import PositionTracker

_MUTE_RECALLED_FOR_S = 3_600


class Coach(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str | None
    state: Literal["listening", "faulty", "away"]
    """`faulty` if one of its cameras is. `away` if its train's state explains why one is not heard."""
    cameras: list[str]


class Train(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    state: TrainState
    """At this moment. Receivers are told of it only after the period of grace."""
    since: datetime | None
    """None until receivers have been told of this state."""
    muted_until: datetime | None
    muted_alarms: int
    """How many alarms its mute has kept from paging. The count stays for an hour after the mute."""
    coaches: list[Coach]
    position: Position | None

    @property
    def is_faulty(self) -> bool:
        return any(coach.state == "faulty" for coach in self.coaches)

    @property
    def runs_unheard(self) -> bool:
        """The feed has just seen it on a line. So it is not switched off, and may have passengers."""
        is_running = self.position and self.position.line and not self.position.stale
        is_marked_and_gone = self.state is TrainState.OUT_OF_SERVICE and all(it.state == "away" for it in self.coaches)
        return bool(is_running and self.since and (self.state is TrainState.OUT_OF_REACH or is_marked_and_gone))


class Counts(NamedTuple):
    cameras: int
    heard: int
    faulty: list[Microphone]
    trains: Counter[TrainState]


class Trains:
    def __init__(self, records: TrainRecords, cameras: Cameras, positions: PositionTracker) -> None:
        self._records, self._cameras, self._positions = records, cameras, positions

    def all(self) -> list[Train]:
        """In the order of their names."""
        records, trains = self._records.all(), by_train(self._cameras.microphones())
        return [self._view(records[name], trains[name]) for name in sorted(trains, key=_in_natural_order)]

    def get(self, name: str) -> Train:
        return self._view(self._records.all()[name], self._microphones_of(name))

    def counts(self) -> Counts:
        microphones = self._cameras.microphones()
        states = self._cameras.train_states(microphones)
        faulty = [it for it in microphones if it.is_faulty(states.get(it.train))]
        return Counts(len(microphones), sum(not it.is_deaf for it in microphones), faulty, Counter(states.values()))

    def carry_out(self, action: actions.OnTrain, at: float) -> None:
        """Raises RefusedError."""
        microphones = self._microphones_of(name := action.train)
        record = self._records.all()[name]
        match action:
            case actions.MuteTrain():
                muted_at = record.muted_at if record.muted_until > at else at
                self._records.save(name, muted_at=muted_at, muted_until=at + 60 * action.minutes)
            case actions.UnmuteTrain():
                self._records.save(name, muted_until=min(record.muted_until, at))
            case actions.MarkOutOfService():
                self._records.save(name, out_of_service_at=at, has_left=not is_in_reach(microphones))
            case actions.MarkInService():
                self._records.save(name, out_of_service_at=None)

    def _microphones_of(self, name: str) -> list[Microphone]:
        if not (found := [it for it in self._cameras.microphones() if it.train == name]):
            raise RefusedError(Text("There is no such train."), HTTPStatus.NOT_FOUND)
        return found

    def _view(self, record: TrainRecord, microphones: list[Microphone]) -> Train:
        state = state_of(microphones, is_out_of_service=record.out_of_service_at is not None)
        coaches: dict[str | None, list[Microphone]] = {}
        for microphone in sorted(microphones, key=lambda it: (_in_natural_order(it.coach or ""), it.id)):
            coaches.setdefault(microphone.coach, []).append(microphone)
        is_muted, was_muted_lately = (record.muted_until > time.time() - it for it in (0, _MUTE_RECALLED_FOR_S))
        return Train(
            id=record.id,
            state=state,
            since=datetime.fromtimestamp(record.told_since_at, UTC) if state == record.told_state else None,
            muted_until=datetime.fromtimestamp(record.muted_until, UTC) if is_muted else None,
            muted_alarms=self._records.count_muted_alarms(record) if was_muted_lately else 0,
            coaches=[_coach(name, members, state) for name, members in coaches.items()],
            position=self._positions.position_of(record.id),
        )


def _coach(name: str | None, microphones: list[Microphone], train_state: TrainState) -> Coach:
    is_away = any(it.is_deaf for it in microphones)
    is_faulty = is_away and any(it.is_faulty(train_state) for it in microphones)
    state: Literal["listening", "faulty", "away"] = "faulty" if is_faulty else "away" if is_away else "listening"
    return Coach(name=name, state=state, cameras=[it.id for it in microphones])


@lru_cache(4_096)
def _in_natural_order(name: str) -> str:
    """Coach 2 comes before coach 10."""
    return re.sub(r"\d+", lambda it: it[0].zfill(20), name.casefold())
