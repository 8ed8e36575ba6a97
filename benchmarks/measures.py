"""What the benchmarks with live cameras measure: CPU, memory, lag and the delay of alarms."""

import io
import time
import wave
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import psutil
from scipy.signal import correlate

from devstack.cameras.fleet import Fleet
from hubbub_core.audio.samples import to_floats, to_samples, to_seconds

WARM_UP_S = 10
_SAMPLE_EVERY_S = 5
_MOST_CLIPS_LOCATED = 100
_MATCHED_S, _MOST_CLOCK_ERROR_S = 2, 2


@dataclass(frozen=True)
class Usage:
    cores: float
    memory_mb: list[float]  # the mean of each third of the run
    lag: list[float]  # likewise

    def __add__(self, other: Usage) -> Usage:
        memory_mb, lag = np.add(self.memory_mb, other.memory_mb), np.add(self.lag, other.lag)
        return Usage(self.cores + other.cores, memory_mb.tolist(), lag.tolist())


def by_thirds(values: Sequence[float], digits: int = 0) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in values)


def watch(
    groups: Mapping[str, Sequence[int]], duration_s: float, lag_of: Callable[[str], float] = lambda name: 0
) -> dict[str, Usage]:
    """Each group is some process ids, and counts with their children. Shared memory is divided among its users."""
    parents = {name: [psutil.Process(pid) for pid in pids] for name, pids in groups.items()}
    families = {name: [it for one in some for it in (one, *one.children(True))] for name, some in parents.items()}

    def cpu_s(name: str) -> float:
        return sum(sum(it.cpu_times()[:2]) for it in families[name])

    started_s, before_s = time.monotonic(), {name: cpu_s(name) for name in groups}
    readings: dict[str, list[tuple[float, float]]] = {name: [] for name in groups}
    count = max(round(duration_s / _SAMPLE_EVERY_S), 3)
    for number in range(1, count + 1):
        time.sleep(max(started_s + duration_s * number / count - time.monotonic(), 0))
        for name, family in families.items():
            readings[name].append((sum(it.memory_full_info().pss for it in family) / 2**20, lag_of(name)))
    elapsed_s, usages = time.monotonic() - started_s, {}
    for name, rows in readings.items():
        memory_mb, lag = np.transpose([third.mean(axis=0) for third in np.array_split(np.array(rows), 3)]).tolist()
        usages[name] = Usage((cpu_s(name) - before_s[name]) / elapsed_s, memory_mb, lag)
    return usages


def report_delays(
    fleet: Fleet,
    alarms: Sequence[tuple[float, Mapping[str, Any]]],
    clips: Sequence[Mapping[str, Any]],
    fetch: Callable[[str], bytes],
) -> str:
    """From the end of each alarm's deciding sound, as the camera's microphone heard it, to the alarm's arrival.

    Ingest dates a sound a little later than it happened. That is found by locating a clip of some cameras in what they
    played, and counts as delay. The other cameras get the largest error that was found.
    """
    last_clips = {clip["camera"]: clip for clip in clips}
    located = list(last_clips.values())[:_MOST_CLIPS_LOCATED]
    errors_s = {clip["camera"]: _clock_error_s(fleet, clip, fetch(clip["clip"])) for clip in located}
    if not (alarms and errors_s):
        return f"{len(alarms)} alarms and {len(clips)} clips, which is too few to measure their delay"
    least_s, most_s = min(errors_s.values()), max(errors_s.values())
    delays_s = [
        arrived_s - _unix_s(alarm["raised"]) + errors_s.get(alarm["camera"], most_s)
        for arrived_s, alarm in sorted(alarms, key=lambda it: it[0])
    ]
    median_s, p99_s, longest_s = np.percentile(delays_s, [50, 99, 100])
    thirds = [float(np.median(it)) for it in np.array_split(delays_s, 3) if len(it)]
    return (
        f"{len(alarms)} alarms: delay {median_s:.2f} s median, {p99_s:.2f} s p99, {longest_s:.2f} s at most; "
        f"median by thirds {by_thirds(thirds, 2)}\n"
        f"that includes {least_s:.2f} to {most_s:.2f} s by which ingest dated the sound late"
    )


def _clock_error_s(fleet: Fleet, clip: Mapping[str, Any], content: bytes) -> float:
    with wave.open(io.BytesIO(content)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    dated_s = _unix_s(clip["raised"]) - _MATCHED_S
    start = max(to_samples(dated_s - _unix_s(clip["clip_start"])), 0)
    dated_s = _unix_s(clip["clip_start"]) + to_seconds(start)
    played = fleet.sound(int(clip["camera"]), dated_s - _MOST_CLOCK_ERROR_S, _MATCHED_S + 2 * _MOST_CLOCK_ERROR_S)
    likeness = correlate(to_floats(played), to_floats(samples[start : start + to_samples(_MATCHED_S)]), "valid")
    return _MOST_CLOCK_ERROR_S - to_seconds(int(likeness.argmax()))


def _unix_s(time_text: str) -> float:
    return datetime.fromisoformat(time_text).timestamp()
