"""Keeps each train's newest fix in memory, so that an alarm never waits for a feed.

The feed is fetched and parsed by a process of its own. A huge or endless answer then cannot take the interpreter or
the memory of the process that raises the alarms.
"""

import pickle
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from pydantic import BaseModel

from hubbub_core.contracts.notices import Position, now
from hubbub_core.runtime.service import Service
from hubbub_core.settings.fleet import GtfsSettings
from hubbub_core.settings.schema import Settings

FORGET_AFTER_S = 3_600  # an older fix would only mislead
_DEPENDENCY = "gtfs"
_REPORT_WITHIN_S = 60
_LOOK_EVERY_S = 0.25
_RESTART_AFTER_S = 5


@dataclass(frozen=True, slots=True)
class Job:
    """What the reader is asked to do."""

    settings: GtfsSettings
    trains: dict[str, str]  # by what the feed calls each


class Report(BaseModel):
    """What the reader has found in one round."""

    positions: dict[str, Position] = {}  # by train
    trouble: str | None = None  # it holds no secret


class PositionTracker:
    """It knows no position until it is started."""

    def __init__(self) -> None:
        self._job: Job | None = None
        self._positions: dict[str, Position] = {}
        self._stale_after_s = 0.0
        self.trouble: str | None = None

    @property
    def has_feed(self) -> bool:
        return self._job is not None

    def position_of(self, train: str | None, known: Position | None = None) -> Position | None:
        """The train's newest fix, which may be the one that the caller knows, with its age now. It never waits."""
        if not (fixes := [it for it in (self._positions.get(train or ""), known) if it]):
            return None
        newest = max(fixes, key=lambda it: it.time)
        age_s = max(round((now() - newest.time).total_seconds(), 1), 0)
        aged = newest.model_copy(update={"age_s": age_s, "stale": age_s > self._stale_after_s})
        return aged if age_s <= FORGET_AFTER_S else None

    def change_settings(self, settings: Settings) -> None:
        """Any thread may call it. The fixes of the trains that are still matched in the same way stay."""
        gtfs, old, self._stale_after_s = settings.gtfs, self._job, settings.gtfs.stale_after_s
        cameras = settings.cameras if gtfs.url else ()
        trains = {name: it.train for it in cameras if it.train and (name := gtfs.vehicle_of(it.train, it.labels))}
        if old != (new := Job(gtfs, trains) if gtfs.url else None):
            is_alike = old and old.settings.match_by == gtfs.match_by
            kept = {train for _, train in trains.items() & old.trains.items()} if old and is_alike else set()
            self._job, self._positions = new, {name: it for name, it in self._positions.items() if name in kept}

    def start(self, service: Service) -> None:
        service.start("positions", lambda: self._keep_reading(service))

    def _keep_reading(self, service: Service) -> None:
        while not service.stopping.is_set():
            service.beat()
            pause_s = _LOOK_EVERY_S
            if job := self._job:
                try:
                    self._read(job, service)
                except OSError as error:
                    self._take(Report(trouble=f"the feed's reader has failed: {error}"), service)
                    pause_s = _RESTART_AFTER_S
            elif self.trouble:
                self._take(Report(), service)
            service.stopping.wait(pause_s)

    def _read(self, job: Job, service: Service) -> None:
        """Until the job changes or the service stops. Raises OSError if the reader ends or hangs."""
        command, lines = [sys.executable, "-P", "-m", "hubbub_core.positions.reader"], queue.SimpleQueue[bytes]()
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL  # a traceback could show the feed's key
        # In a session of its own, the reader does not get the terminal's signals. It ends when its input is closed.
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True) as reader:
            try:
                assert reader.stdin
                threading.Thread(target=_pass_on, args=(reader.stdout, lines), name="gtfs", daemon=True).start()
                pickle.dump(job, reader.stdin)
                reader.stdin.flush()
                reported_s = time.monotonic()
                while self._job is job and not service.stopping.is_set():
                    service.beat()
                    with suppress(queue.Empty):
                        if not (line := lines.get(timeout=_LOOK_EVERY_S)).endswith(b"\n"):
                            raise ChildProcessError(f"it ended with status {reader.wait()}")
                        reported_s = time.monotonic()
                        if self._job is job:
                            self._take(Report.model_validate_json(line), service)
                    if time.monotonic() - reported_s > job.settings.every_s + _REPORT_WITHIN_S:
                        raise TimeoutError(f"the feed has kept it waiting for over {_REPORT_WITHIN_S} s")
            finally:
                reader.kill()

    def _take(self, report: Report, service: Service) -> None:
        """A train keeps its last fix if it has left the feed, as in a tunnel, or if a cache gives an older one."""
        known = self._positions
        newer = {name: it for name, it in report.positions.items() if it.time >= known.get(name, it).time}
        self._positions, self.trouble = known | newer, report.trouble
        if report.trouble:
            service.report_down(_DEPENDENCY, report.trouble)
        else:
            service.report_up(_DEPENDENCY)


def _pass_on(pipe: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with suppress(ValueError):  # the pipe has been closed
        for line in pipe:
            lines.put(line)
    lines.put(b"")
