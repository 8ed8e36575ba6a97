"""The process that reads the feeds. It takes a pickled job on standard input, and prints a report for each round."""

import io
import os
import pickle
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from hubbub_core.errors import SettingsError
from hubbub_core.positions.download import Downloader, FeedError
from hubbub_core.positions.feed import Feed, find_trains, parse_feed
from hubbub_core.positions.schedule import Schedule
from hubbub_core.positions.tracker import FORGET_AFTER_S, Job, Report

_MOST_FEED_BYTES, _FEED_WITHIN_S = 16 * 2**20, 20
_MOST_SCHEDULE_BYTES, _SCHEDULE_WITHIN_S = 256 * 2**20, 600
_SCHEDULE_EVERY_S, _SCHEDULE_RETRY_S = 6 * 3_600, 60
_WAIT_FOR_SCHEDULE_S = 2  # so that the first fixes have names, unless the schedule is large
_NICENESS = 5
_REST_PER_CPU_S, _LONGEST_REST_S = 4, 20  # so that a huge feed does not take a whole core
_MOST_NAMED = 5


class FeedReader:
    def __init__(self, job: Job) -> None:
        """Raises FeedError, ValueError or SettingsError if the settings are wrong."""
        self._job, self._downloader, self._schedule = job, Downloader(job.settings), Schedule()
        self._schedule_trouble: str | None = None
        self._last: dict[int, tuple[bytes, Feed]] = {}  # by the feed's number
        self._has_matched = False

    def read_feeds(self) -> Report:
        """One feed that fails does not hide the others."""
        settings = self._job.settings
        with ThreadPoolExecutor(len(settings.url)) as pool:
            troubles = [*pool.map(self._read_feed, range(len(settings.url))), self._schedule_trouble]
        feeds = [feed for _, feed in self._last.values()]
        found = find_trains(feeds, self._job.trains, settings.match_by, self._schedule)
        self._has_matched |= bool(found.positions)  # at night, a feed that also has buses may have none of ours
        if names := ", ".join(found.ambiguous[:_MOST_NAMED]):
            troubles.append(f"several vehicles fit the name of train {names}; set gtfs.match_by or gtfs.vehicle")
        elif found.vehicle_count and not self._has_matched:
            troubles.append(f"none of its {found.vehicle_count} vehicles has the name of a train; see gtfs.vehicle")
        elif (
            found.positions
            and time.time() - max(it.time.timestamp() for it in found.positions.values()) > FORGET_AFTER_S
        ):
            troubles.append("its newest fix is over an hour old")
        return Report(positions=found.positions, trouble="; ".join(filter(None, troubles)) or None)

    def keep_reading_schedule(self, has_tried: threading.Event) -> None:
        settings = self._job.settings
        while settings.schedule_file or settings.schedule_url:
            try:
                self._read_schedule()
                self._schedule_trouble = None
            except Exception as error:
                self._schedule_trouble = f"the schedule: {_cause(error)}"
            has_tried.set()
            time.sleep(_SCHEDULE_RETRY_S if self._schedule_trouble else _SCHEDULE_EVERY_S)
        has_tried.set()

    def _read_schedule(self) -> None:
        if path := self._job.settings.schedule_file:
            self._schedule.read(path)
        elif url := self._job.settings.schedule_url:
            with tempfile.TemporaryFile() as file:
                self._downloader.fetch(url.get_secret_value(), file, _MOST_SCHEDULE_BYTES, _SCHEDULE_WITHIN_S)
                self._schedule.read(file)

    def _read_feed(self, number: int) -> str | None:
        """Returns what is wrong with it. Its last good answer then stays, and grows old."""
        urls, buffer = self._job.settings.url, io.BytesIO()
        try:
            self._downloader.fetch(urls[number].get_secret_value(), buffer, _MOST_FEED_BYTES, _FEED_WITHIN_S)
            if (content := buffer.getvalue()) != self._last.get(number, (None,))[0]:
                self._last[number] = (content, Feed(parse_feed(content), time.time()))
        except FeedError as error:
            return f"feed {number + 1}: {error}" if urls[1:] else f"the feed: {error}"
        return None


def _keep_reporting(job: Job) -> None:
    try:
        reader, has_tried_schedule = FeedReader(job), threading.Event()
    except (FeedError, ValueError, SettingsError) as error:
        while True:
            _print(Report(trouble=f"its settings: {error}"))
            time.sleep(job.settings.every_s)
    threading.Thread(target=reader.keep_reading_schedule, args=[has_tried_schedule], daemon=True).start()
    has_tried_schedule.wait(_WAIT_FOR_SCHEDULE_S)
    while True:
        due_s, cpu_before_s = time.monotonic() + job.settings.every_s, time.thread_time()
        try:
            report = reader.read_feeds()
        except Exception as error:
            report = Report(trouble=_cause(error))
        _print(report)
        rest_s = min(_REST_PER_CPU_S * (time.thread_time() - cpu_before_s), _LONGEST_REST_S)
        time.sleep(max(due_s - time.monotonic(), job.settings.every_s / 2, rest_s))


def _cause(error: Exception) -> str:
    """Of an unexpected error only the type is told, because its text may hold a key."""
    return str(error) if isinstance(error, FeedError | OSError) else f"unexpected {type(error).__name__}"


def _print(report: Report) -> None:
    sys.stdout.buffer.write(f"{report.model_dump_json()}\n".encode())
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(_NICENESS)
    threading.Thread(target=_keep_reporting, args=[pickle.load(sys.stdin.buffer)], daemon=True).start()
    sys.stdin.buffer.read()  # until the process that started it has gone, even by `kill -9`
    os._exit(0)
