"""Tells from a recording's timestamps where audio is missing, without believing those that lie."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

LEAP_S = 0.25  # timestamps wobble by a packet or two; a longer leap forward means that audio is missing
LONG_LEAP_S = 60
_MOST_HELD_FRAMES = 1_000


@dataclass(frozen=True, slots=True)
class _Held[Frame]:
    frame: Frame
    duration_s: float
    offset_s: float  # its timestamp, less the length of all the audio before it


class GapFinder[Frame]:
    """Passes every frame on, in order, each with the seconds that are missing before it.

    A leap counts only if the next `confirm_s` of audio stay with it and keep time among themselves. So a stray
    timestamp is ignored, and so are timestamps in a wrong unit. A leap back, as at a join, is no gap.
    """

    def __init__(self, start_s: float | None, confirm_s: float, is_a_join: Callable[[], bool] = lambda: False) -> None:
        """`start_s` is the timestamp of sample 0, if known. `is_a_join` is asked about each long leap forward."""
        self._offset_s, self._confirm_s, self._is_a_join = start_s, confirm_s, is_a_join
        self._held: list[_Held[Frame]] = []
        self._taken_s = self._held_s = self._given_s = 0.0
        self.joins_s: list[float] = []  # the length of each long leap that was left out

    def take(self, frame: Frame, time_s: float | None, duration_s: float) -> Iterator[tuple[Frame, float]]:
        last_s = self._held[-1].offset_s if self._held else self._offset_s or 0
        offset_s = last_s if time_s is None else time_s - self._taken_s
        self._taken_s += duration_s
        return self._take(_Held(frame, duration_s, offset_s))

    def flush(self) -> Iterator[tuple[Frame, float]]:
        while self._held:
            yield from self._settle(is_last=True)

    def _take(self, new: _Held[Frame]) -> Iterator[tuple[Frame, float]]:
        self._offset_s = new.offset_s if self._offset_s is None else self._offset_s
        self._held.append(new)
        self._held_s += new.duration_s
        if abs(new.offset_s - self._offset_s) <= LEAP_S:
            yield from self._give(self._release(), 0)
        elif self._held_s >= self._confirm_s or len(self._held) >= _MOST_HELD_FRAMES:
            yield from self._settle(is_last=False)

    def _settle(self, *, is_last: bool) -> Iterator[tuple[Frame, float]]:
        assert self._offset_s is not None
        held = self._release()
        steady = [abs(b.offset_s - a.offset_s) <= 0.002 + a.duration_s / 4 for a, b in pairwise(held)]
        if sum(steady) < len(steady) / 4:
            self._offset_s = held[-1].offset_s
            yield from self._give(held, 0)
            return
        lowest = min(range(len(held)), key=lambda n: held[n].offset_s)
        leap_s, self._offset_s = held[lowest].offset_s - self._offset_s, held[lowest].offset_s
        if leap_s > LONG_LEAP_S and (is_last or 0 < self._given_s < self._confirm_s):
            leap_s = 0  # too little audio lies beyond it to tell it from a stray timestamp
        elif leap_s > LONG_LEAP_S and self._is_a_join():
            self.joins_s.append(leap_s)
            leap_s = 0
        yield from self._give(held[: lowest + 1], max(leap_s, 0))
        for later in held[lowest + 1 :]:
            yield from self._take(later)

    def _release(self) -> list[_Held[Frame]]:
        held, self._held, self._held_s = self._held, [], 0
        return held

    def _give(self, held: list[_Held[Frame]], missed_s: float) -> Iterator[tuple[Frame, float]]:
        for one in held:
            self._given_s += one.duration_s
            yield one.frame, missed_s
            missed_s = 0
