"""What a GTFS schedule adds to a feed: the names of lines and stops, and the order of a trip's stops."""

import csv
import io
import zipfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from hubbub_core.positions.download import FeedError

_MOST_TABLE_BYTES = 512 * 2**20


class Stop(NamedTuple):
    sequence: int | None  # its number within the trip
    id: str


class Schedule:
    """It is empty until it is read. Another thread may use it meanwhile, because the names come before the stops."""

    def __init__(self) -> None:
        self.stop_names: dict[str, str] = {}
        self.line_names: dict[str, str] = {}
        self.trips: dict[str, tuple[str, str]] = {}  # the id of each one's line, and its destination
        self._stop_times: tuple[list[str], dict[str, array[int]]] = ([], {})

    def stops_of(self, trip: str) -> list[Stop]:
        """In their order."""
        stop_ids, by_trip = self._stop_times
        numbers = by_trip.get(trip, ())
        return sorted(Stop(it, stop_ids[index]) for it, index in zip(numbers[::2], numbers[1::2], strict=True))

    def read(self, file: Path | IO[bytes]) -> None:
        """From a GTFS zip file. Raises FeedError."""
        try:
            with zipfile.ZipFile(file) as archive:
                if not (stops := dict(_rows(archive, "stops", "stop_id", "stop_name"))):
                    raise FeedError("it has no stops.txt")
                self.stop_names = stops
                routes = _rows(archive, "routes", "route_id", "route_short_name", "route_long_name")
                self.line_names = {route: short or long for route, short, long in routes}
                trips = _rows(archive, "trips", "trip_id", "route_id", "trip_headsign")
                self.trips = {trip: (route, destination) for trip, route, destination in trips}
                self._read_stop_times(archive)
        except OSError as error:
            raise FeedError(error.strerror) from None
        except zipfile.BadZipFile, zlib.error, csv.Error, EOFError, RuntimeError, ValueError, OverflowError:
            raise FeedError("it is not a GTFS zip file, or it is damaged") from None

    def _read_stop_times(self, archive: zipfile.ZipFile) -> None:
        """A large city has millions of rows, so each is kept as two numbers."""
        indexes: dict[str, int] = {}
        by_trip: dict[str, array[int]] = defaultdict(lambda: array("I"))
        for trip, sequence, stop in _rows(archive, "stop_times", "trip_id", "stop_sequence", "stop_id"):
            by_trip[trip].extend((int(sequence), indexes.setdefault(stop, len(indexes))))
        self._stop_times = (list(indexes), by_trip)


def _rows(archive: zipfile.ZipFile, table: str, *columns: str) -> Iterator[list[str]]:
    """A table or a column that is missing is empty. Some publishers put the tables in a folder."""
    for entry in [it for it in archive.infolist() if PurePosixPath(it.filename).name == f"{table}.txt"][:1]:
        if entry.file_size > _MOST_TABLE_BYTES:
            raise FeedError(f"its {table}.txt is over {_MOST_TABLE_BYTES // 2**20} MB")
        with io.TextIOWrapper(archive.open(entry), "utf-8-sig", "replace", newline="") as text:
            rows = csv.reader(text, skipinitialspace=True)
            titles = [title.strip() for title in next(rows, [])]
            places = [titles.index(it) if it in titles else len(titles) for it in columns]
            for row in filter(any, rows):
                yield [row[place].strip() if place < len(row) else "" for place in places]
