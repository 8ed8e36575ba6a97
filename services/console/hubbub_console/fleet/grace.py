"""Decides when a change in a train or a camera has lasted long enough to be told. It has no I/O and no clock."""

from collections import defaultdict
from collections.abc import Sequence

from hubbub_console.fleet.reach import FAULTS_OF_HUBBUB, Microphone, is_in_reach, state_of
from hubbub_core.contracts.vocabulary import TrainState

_RECOVERED_AFTER_S = 10
_QUIET_S, _LONGEST_GATHERING_S = 2, 30


class GraceTimers:
    """They are not saved. After a restart each period begins again, and what was told before stands meanwhile."""

    def __init__(self, grace_s: float) -> None:
        self.grace_s = grace_s
        self.gone_s: dict[str, float] = defaultdict(float)  # by train
        self._deaf_s: dict[str, float] = {}  # by camera

    def is_away(self, name: str, train: Sequence[Microphone], elapsed_s: float) -> bool:
        """Whether the train has been out of reach for the whole period."""
        if is_in_reach(train):
            self.gone_s[name] = 0
        elif state_of(train) is TrainState.OUT_OF_REACH:
            self.gone_s[name] += elapsed_s
        return self.gone_s[name] >= self.grace_s

    def has_failed(
        self, microphone: Microphone, train_state: TrainState | None, elapsed_s: float, failed_as: str | None
    ) -> bool:
        """Deaf time adds up, and heard time takes it away again. It stands still while the train is away.

        So neither frequent tunnels nor a moment of sound after each reconnection hide a broken microphone.
        `failed_as` is the state in which the camera has already failed.
        """
        had_failed, is_faulty = failed_as is not None, microphone.is_faulty(train_state)
        if failed_as in FAULTS_OF_HUBBUB and microphone.is_deaf and not is_faulty:
            self._deaf_s[microphone.id] = 0
            return False  # Hubbub works again, and the train is only away
        most_s = min(self.grace_s, _RECOVERED_AFTER_S) if had_failed else self.grace_s
        deaf_s = min(self._deaf_s.get(microphone.id, most_s if had_failed else 0), most_s)
        change_s = elapsed_s if is_faulty else 0 if microphone.is_deaf else -elapsed_s
        self._deaf_s[microphone.id] = deaf_s = max(deaf_s + change_s, 0)
        return deaf_s > 0 or microphone.is_deaf if had_failed else is_faulty and deaf_s >= most_s


class Gathering:
    """Holds changes back while more are coming, so that it can be seen whether they are a flood."""

    def __init__(self) -> None:
        self._count, self._quiet_s, self._waited_s = 0, 0.0, 0.0

    def is_over(self, count: int, elapsed_s: float) -> bool:
        """Given how many changes are due now."""
        self._quiet_s = 0 if count > self._count or not count else self._quiet_s + elapsed_s
        self._count, self._waited_s = count, self._waited_s + elapsed_s if count else 0
        if is_over := self._quiet_s >= _QUIET_S or self._waited_s >= _LONGEST_GATHERING_S:
            self._count, self._quiet_s, self._waited_s = 0, 0, 0
        return is_over
