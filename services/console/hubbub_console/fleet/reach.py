"""Tells a train that is away from a microphone that is broken. It has no I/O and no clock."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hubbub_core.contracts.vocabulary import CameraState, TrainState

UNWATCHED = "unwatched"
_HEARING = frozenset(state for state in CameraState if not state.is_deaf)
_WITH_AUDIO = _HEARING | {CameraState.FLAT}
FAULTS_OF_HUBBUB = frozenset([UNWATCHED, CameraState.UNHEARD])  # they say nothing of the camera itself
_NO_CONTACT = frozenset([CameraState.UNREACHABLE, CameraState.STALLED, CameraState.UNHEARD])


class Microphone(NamedTuple):
    id: str
    train: str | None
    coach: str | None
    state: str  # a camera state, or `unwatched`
    has_level: bool  # ingest has just measured its audio

    @property
    def is_deaf(self) -> bool:
        return self.state not in _HEARING

    @property
    def has_audio(self) -> bool:
        """Its train is then in reach. If ingest has audio that alerting has not, the fault is in Hubbub."""
        return self.state in _WITH_AUDIO or (self.state == CameraState.UNHEARD and self.has_level)

    @property
    def is_gone(self) -> bool:
        """A wrong password or a missing track says nothing of the train: such a state outlasts the contact."""
        return self.state in _NO_CONTACT and not self.has_audio

    def is_faulty(self, train_state: TrainState | None) -> bool:
        """It is deaf, and its train's state does not explain that. Nothing excuses `unwatched`."""
        if train_state is TrainState.OUT_OF_SERVICE:
            return self.state == UNWATCHED
        return self.is_deaf and not (self.is_gone and train_state is TrainState.OUT_OF_REACH)


def is_in_reach(train: Iterable[Microphone]) -> bool:
    return any(it.has_audio for it in train)


def state_of(train: Sequence[Microphone], *, is_out_of_service: bool = False) -> TrainState:
    if is_out_of_service:
        return TrainState.OUT_OF_SERVICE
    if not is_in_reach(train) and any(it.is_gone for it in train):
        return TrainState.OUT_OF_REACH
    return TrainState.DEAF if all(it.is_deaf for it in train) else TrainState.LISTENING


def by_train(microphones: Iterable[Microphone]) -> dict[str, list[Microphone]]:
    trains: dict[str, list[Microphone]] = {}
    for microphone in microphones:
        if microphone.train:
            trains.setdefault(microphone.train, []).append(microphone)
    return trains
