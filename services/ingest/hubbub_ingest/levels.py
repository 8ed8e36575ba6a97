"""Each microphone's level meter and the checks of its sound, for the console."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from hubbub_core.audio.samples import Pcm, power_to_db, to_floats, to_samples, to_utc
from hubbub_core.contracts import notices
from hubbub_core.contracts.events import AudioChunk, Gap
from hubbub_core.contracts.streams import camera_under_test
from hubbub_core.contracts.vocabulary import MicrophoneProblem
from hubbub_ingest.microphone_check import check_microphone

_CHECK_SAMPLES = to_samples(20)
_CHECK_EVERY_SAMPLES = to_samples(40)
# A check takes some milliseconds, so the cameras take turns. A thousand of them are each checked twice an hour.
_RECORDED_AT_ONCE, _CHECKS_IN_A_READING = 14, 2
_REMEMBERED_CHECKS = 5


@dataclass(slots=True)
class _Checks:
    due_sample: int = 0
    outcomes: dict[MicrophoneProblem, deque[bool]] = field(default_factory=dict)

    @property
    def problems(self) -> list[MicrophoneProblem]:
        """Those of most of its latest checks, so that a stop at a quiet station or one odd sound changes nothing."""
        return [
            it
            for it in MicrophoneProblem
            if it in self.outcomes and 2 * sum(self.outcomes[it]) > len(self.outcomes[it])
        ]


class LevelMeters:
    """One thread may read while others let it hear."""

    def __init__(self) -> None:
        self.heard_until: dict[str, int] = {}
        self._loudest: dict[str, float] = {}
        self._checks: dict[str, _Checks] = {}
        self._recorded: dict[str, list[Pcm]] = {}  # of the cameras whose turn it is
        self._lock = threading.Lock()

    def hear(self, events: Iterable[object]) -> None:
        with self._lock:
            for event in events:
                if isinstance(event, AudioChunk):
                    self.heard_until[event.camera] = event.end_sample
                    power = _power(event.samples)
                    self._loudest[event.camera] = max(self._loudest.get(event.camera, 0), power)
                    if event.camera in self._recorded:
                        self._recorded[event.camera].append(event.samples)
                elif isinstance(event, Gap) and event.camera in self._recorded:
                    self._recorded[event.camera].clear()

    def read(self) -> notices.LevelsNotice:
        """Of the cameras that were heard since the last reading."""
        with self._lock:
            loudest, self._loudest = self._loudest, {}
            ready = self._take_turns([it for it in loudest if not camera_under_test(it)])
        for camera, parts in ready.items():
            for problem, is_found in check_microphone(np.concatenate(parts)[-_CHECK_SAMPLES:]).items():
                self._checks[camera].outcomes.setdefault(problem, deque(maxlen=_REMEMBERED_CHECKS)).append(is_found)
        levels = [
            notices.Level(
                camera=camera,
                dbfs=round(power_to_db(power), 1),
                last_audio=to_utc(self.heard_until[camera]),
                problems=self._checks[camera].problems if camera in self._checks else [],
            )
            for camera, power in loudest.items()
        ]
        return notices.LevelsNotice(**notices.live_head("ingest"), data=levels)

    def _take_turns(self, heard: list[str]) -> dict[str, list[Pcm]]:
        """Returns the recordings that are long enough, and starts those of the cameras that have waited longest."""
        self._recorded = {camera: it for camera, it in self._recorded.items() if camera in heard}
        whole = [camera for camera, parts in self._recorded.items() if sum(map(len, parts)) >= _CHECK_SAMPLES]
        ready = {camera: self._recorded.pop(camera) for camera in whole[:_CHECKS_IN_A_READING]}
        for camera in ready:
            self._checks[camera].due_sample = self.heard_until[camera] + _CHECK_EVERY_SAMPLES - _CHECK_SAMPLES
        self._checks |= {camera: _Checks() for camera in heard if camera not in self._checks}
        due = [it for it in heard if it not in self._recorded and self._checks[it].due_sample <= self.heard_until[it]]
        due.sort(key=lambda it: self._checks[it].due_sample)
        self._recorded |= {camera: [] for camera in due[: _RECORDED_AT_ONCE - len(self._recorded)]}
        return ready


def _power(samples: Pcm) -> float:
    """Without DC. It takes half the time of `np.var`, and runs on all the audio of every camera."""
    audio = to_floats(samples)
    audio -= audio.sum() / len(audio)
    return float(audio @ audio) / len(audio)
