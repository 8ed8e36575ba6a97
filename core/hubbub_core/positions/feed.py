"""Finds our trains in GTFS-Realtime messages. It has no I/O and no clock."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from google.protobuf.message import DecodeError
from google.transit.gtfs_realtime_pb2 import FeedMessage, TripUpdate, VehicleDescriptor, VehiclePosition

from hubbub_core.contracts.notices import Position
from hubbub_core.positions.download import FeedError
from hubbub_core.positions.schedule import Schedule, Stop
from hubbub_core.settings.fleet import MatchBy

_MOST_ENTITIES = 50_000
_LONGEST_TEXT = 200
_MILLISECONDS_FROM = 10**11  # in seconds, that would be the year 5138
_COUPLED = re.compile(r"[+,]")  # between the names of units that run as one vehicle
_NOT_CALLED_AT = TripUpdate.StopTimeUpdate.SKIPPED


class Feed(NamedTuple):
    message: FeedMessage
    changed_unix_s: float  # when it was first fetched with this content


class Findings(NamedTuple):
    positions: dict[str, Position]  # by train
    ambiguous: list[str]  # the trains whose name fits several vehicles. A wrong position is worse than none
    vehicle_count: int


@dataclass(slots=True)
class _Vehicle:
    """What the feeds say of one vehicle."""

    unix_s: float
    position: VehiclePosition
    update: TripUpdate | None


def parse_feed(content: bytes) -> FeedMessage:
    """Raises FeedError."""
    message = FeedMessage()
    try:
        message.ParseFromString(content)
    except DecodeError:
        message.Clear()
    if not message.HasField("header"):
        raise FeedError("it is not GTFS-Realtime in protocol buffers")
    if len(message.entity) > _MOST_ENTITIES:
        raise FeedError(f"it has over {_MOST_ENTITIES:,} entities")
    return message


def find_trains(
    feeds: Sequence[Feed], trains: Mapping[str, str], match_by: MatchBy | None, schedule: Schedule
) -> Findings:
    """`trains` are by what the feed calls them."""
    wanted = {_key(name): train for name, train in trains.items()}
    matches: dict[str, dict[str, list[_Vehicle]]] = defaultdict(lambda: defaultdict(list))  # by train and vehicle
    vehicles = list(_vehicles(feeds))
    for vehicle in vehicles:
        for name in wanted.keys() & _names(vehicle.position, match_by):
            matches[wanted[name]][_identity(vehicle.position.vehicle)].append(vehicle)
    positions = {
        train: _position(max(reports, key=lambda it: it.unix_s), schedule)
        for train, (reports, *others) in ((train, list(found.values())) for train, found in matches.items())
        if not others
    }
    return Findings(positions, sorted(matches.keys() - positions.keys()), len(vehicles))


def _vehicles(feeds: Sequence[Feed]) -> Iterator[_Vehicle]:
    """A metro with no satellite fix may publish trip updates alone, and they too tell the line and the next stop."""
    entities = [(feed, it) for feed in feeds for it in feed.message.entity if not it.is_deleted]
    updates: dict[str, list[tuple[Feed, TripUpdate]]] = defaultdict(list)  # by vehicle
    of_trip: dict[str, TripUpdate] = {}
    for feed, update in ((feed, it.trip_update) for feed, it in entities if it.HasField("trip_update")):
        if update.trip.schedule_relationship not in (update.trip.CANCELED, update.trip.DELETED):
            updates[_identity(update.vehicle)].append((feed, update))
            of_trip[update.trip.trip_id] = update
    placed = {""}
    for feed, position in ((feed, it.vehicle) for feed, it in entities if it.HasField("vehicle")):
        placed.add(name := _identity(position.vehicle))
        trip, own = position.trip.trip_id, [it for _, it in updates.get(name, ()) if name]
        # Trips that run at a fixed frequency share one id, so the vehicle's own update goes first.
        same = next((it for it in own if it.trip.trip_id == trip), None) if trip else None
        found = same or (of_trip.get(trip) if trip and not _identity(of_trip.get(trip, position).vehicle) else None)
        unix_s = _measured_unix_s(position.timestamp, feed)
        yield _Vehicle(unix_s, position, found if trip else _current_trip(own, unix_s))
    for name in updates.keys() - placed:
        feed, first = updates[name][0]
        if current := _current_trip([it for _, it in updates[name]], _measured_unix_s(first.timestamp, feed)):
            position = VehiclePosition(trip=current.trip, vehicle=current.vehicle)
            yield _Vehicle(_measured_unix_s(current.timestamp, feed), position, current)


def _current_trip(updates: Sequence[TripUpdate], unix_s: float) -> TripUpdate | None:
    """A feed also lists the trips that a vehicle has finished, and those that it will make later."""
    ahead = [(_due_unix_s(calls[0]), it) for it in updates if (calls := _calls_ahead(it, unix_s))]
    return min(ahead, key=lambda it: it[0])[1] if ahead else None


def _calls_ahead(update: TripUpdate, unix_s: float) -> list[TripUpdate.StopTimeUpdate]:
    calls = (it for it in update.stop_time_update if it.schedule_relationship != _NOT_CALLED_AT)
    return [it for it in calls if not 0 < _due_unix_s(it) <= unix_s]


def _due_unix_s(call: TripUpdate.StopTimeUpdate) -> int:
    return call.arrival.time or call.departure.time


def _measured_unix_s(timestamp: int, feed: Feed) -> float:
    """A fix cannot be newer than the answer that brought it. So a clock that is ahead never keeps a fix young."""
    stated = timestamp or feed.message.header.timestamp or feed.changed_unix_s
    return min(stated / 1_000 if stated >= _MILLISECONDS_FROM else stated, feed.changed_unix_s)


def _identity(vehicle: VehicleDescriptor) -> str:
    return vehicle.id or vehicle.label or vehicle.license_plate


def _names(position: VehiclePosition, match_by: MatchBy | None) -> set[str]:
    vehicle = position.vehicle
    fields = {
        "id": [vehicle.id],
        "label": [vehicle.label],
        "license_plate": [vehicle.license_plate],
        "carriage": [name for it in position.multi_carriage_details for name in (it.id, it.label)],
    }
    names = [_text(name) or "" for field, it in fields.items() if match_by in (None, field) for name in it]
    return {_key(it) for name in names for it in (name, *_COUPLED.split(name))}


def _key(name: str) -> str:
    return name.strip().casefold()


def _position(vehicle: _Vehicle, schedule: Schedule) -> Position:
    position, place = vehicle.position, vehicle.position.position
    trip = (
        position.trip if position.trip.trip_id or position.trip.route_id or not vehicle.update else vehicle.update.trip
    )
    planned_line, destination = schedule.trips.get(trip.trip_id, ("", ""))
    line = trip.route_id or planned_line or (vehicle.update.trip.route_id if vehicle.update else "")
    at_stop, next_stop = _stops(vehicle, schedule.stops_of(trip.trip_id))
    # A receiver with no fix often reports 0, 0.
    has_place = (place.latitude or place.longitude) and abs(place.latitude) <= 90 and abs(place.longitude) <= 180
    return Position(
        line=_text(schedule.line_names.get(line) or line),
        line_id=_text(line),
        destination=_text(destination),
        latitude=round(place.latitude, 5) if has_place else None,
        longitude=round(place.longitude, 5) if has_place else None,
        at_stop=_text(schedule.stop_names.get(at_stop) or at_stop),
        at_stop_id=_text(at_stop),
        next_stop=_text(schedule.stop_names.get(next_stop) or next_stop),
        next_stop_id=_text(next_stop),
        time=datetime.fromtimestamp(vehicle.unix_s, UTC),
    )


def _stops(vehicle: _Vehicle, planned: list[Stop]) -> tuple[str, str]:
    """The ids of the stop at which it stands and of its next stop. Either may be empty."""
    position, update = vehicle.position, vehicle.update
    planned_ids = dict(planned)

    def stop_of(call: TripUpdate.StopTimeUpdate) -> Stop:
        sequence = call.stop_sequence if call.HasField("stop_sequence") else None
        return Stop(sequence, call.stop_id or planned_ids.get(sequence, ""))

    calls = update.stop_time_update if update else ()
    skipped = {stop_of(it).id for it in calls if it.schedule_relationship == _NOT_CALLED_AT}
    stops = planned or [stop_of(it) for it in calls]
    sequence = position.current_stop_sequence if position.HasField("current_stop_sequence") else None
    here = position.stop_id or dict(stops).get(sequence, "") if sequence is not None else position.stop_id
    is_stopped = position.current_status == position.STOPPED_AT
    if here and not is_stopped and here not in skipped:
        return "", here
    numbered = [n for n, it in enumerate(stops) if sequence is not None and it.sequence == sequence]
    if found := numbered or [n for n, it in enumerate(stops) if here and it.id == here]:
        ahead = stops[found[0] + 1 :]
    else:
        ahead = [stop_of(it) for it in _calls_ahead(update, vehicle.unix_s)] if update else []
    return here if is_stopped else "", next((it.id for it in ahead if it.id not in skipped), "")


def _text(value: str | bytes) -> str | None:
    """The library gives bytes for a string that is not UTF-8."""
    return (value.decode(errors="replace") if isinstance(value, bytes) else value)[:_LONGEST_TEXT] or None
