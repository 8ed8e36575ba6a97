"""Where a train is, from feeds as agencies really publish them, and from feeds that are broken."""

import gzip
import io
import os
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devstack.process import wait_until
from devstack.servers.gtfs import TABLES, FeedServer, feed_of, schedule_zip, vehicle
from hubbub_core.positions import reader
from hubbub_core.positions.download import FeedError
from hubbub_core.positions.feed import Feed, find_trains, parse_feed
from hubbub_core.positions.reader import FeedReader
from hubbub_core.positions.schedule import Schedule
from hubbub_core.positions.tracker import Job, PositionTracker
from hubbub_core.runtime.service import Service
from hubbub_core.settings.fleet import GtfsSettings
from hubbub_core.settings.schema import Settings

NOW_S = 1_800_000_000
SANTS = "Plaça de Sants, andana 1"
OURS = {"9713": "9713"}


def read_schedule(content):
    (schedule := Schedule()).read(io.BytesIO(content))
    return schedule


def find(*entities, trains=OURS, match_by=None, schedule=None, timestamp=NOW_S):
    feed = Feed(parse_feed(feed_of(*entities, timestamp=timestamp)), NOW_S)
    return find_trains([feed], trains, match_by, schedule or read_schedule(schedule_zip()))


def update(*calls, trip="t1", **fields):
    return {"trip_update": {"trip": {"trip_id": trip, "route_id": "r1"}, "stop_time_update": calls} | fields}


def call(stop, in_s, **fields):
    return {"stop_id": stop, "arrival": {"time": NOW_S + in_s}} | fields


def test_a_position_has_names_from_the_schedule_and_ids_without_it():
    named, bare = (
        find(vehicle("9713", trip=trip), schedule=schedule).positions["9713"]
        for trip, schedule in (({"trip_id": "t1"}, None), ({"route_id": "r1"}, Schedule()))
    )
    assert (named.line, named.destination, named.next_stop, named.next_stop_id) == ("L1", "Fondo", "Urgell", "s2")
    assert (bare.line, bare.next_stop, bare.latitude, bare.longitude) == ("r1", "s2", 41.38, 2.16)


OWN = {"vehicle": {"id": "v-9713", "label": "9713"}}
UNPLANNED = {"trip": {"trip_id": "extra"}}


@pytest.mark.parametrize(
    ("entities", "stops"),
    [
        ([vehicle("9713", current_status="INCOMING_AT")], (None, "Urgell")),
        ([vehicle("9713", current_status="STOPPED_AT")], ("Urgell", SANTS)),
        ([vehicle("9713", current_status="STOPPED_AT", stop_id="s3")], (SANTS, None)),
        ([vehicle("9713", stop_id=None, current_stop_sequence=20)], (None, "Urgell")),
        ([vehicle("9713", stop_id=None, current_stop_sequence=9, current_status="STOPPED_AT")], ("Espanya", "Urgell")),
        ([vehicle("9713", stop_id=None)], (None, None)),
        ([vehicle("9713"), update(call("s2", 9, schedule_relationship="SKIPPED"))], (None, SANTS)),
        ([vehicle("9713", stop_id=None), update(call("s1", -60), call("s2", 40))], (None, "Urgell")),
        (
            [vehicle("9713", current_status="STOPPED_AT", **UNPLANNED), update(call("s1", 50), trip="extra")],
            ("Urgell", "Espanya"),
        ),
        ([vehicle("9713", stop_id=None), update(call("s3", 40), vehicle={"id": "another"})], (None, None)),
        (
            [
                update(call("s1", 900), trip="later", **OWN),
                update(call("s2", -60), call("s3", 30), **OWN),
                update(call("s1", -900), trip="finished", **OWN),
            ],
            (None, SANTS),
        ),
    ],
)
def test_the_next_stop_comes_from_the_vehicle_its_trip_s_update_or_the_schedule(entities, stops):
    position = find(*entities).positions["9713"]
    assert (position.at_stop, position.next_stop) == stops


@pytest.mark.parametrize(
    "names",
    [
        {"vehicle": {"id": "9713"}},
        {"vehicle": {"id": "7", "license_plate": " 9713 "}},
        {"vehicle": {"label": "9701+9713"}},
        {"multi_carriage_details": [{"label": "9701"}, {"id": "9713"}]},
    ],
)
def test_a_train_is_found_by_any_name_of_its_vehicle(names):
    assert find(vehicle("other", **names), vehicle("97130"), vehicle("1-9713")).positions.keys() == {"9713"}


def test_a_name_that_fits_two_vehicles_places_the_train_nowhere_until_the_settings_choose():
    both = vehicle("9713"), vehicle("bus", vehicle={"id": "9713"}, stop_id="s1")
    assert find(*both)[:2] == ({}, ["9713"])
    assert find(*both, match_by="label").positions["9713"].next_stop == "Urgell"


def test_a_column_of_the_list_can_say_what_the_feed_calls_a_train():
    settings = GtfsSettings(vehicle="metro:{Unit no.}")
    assert [settings.vehicle_of("9713", it) for it in ({"Unit no.": "4"}, {})] == ["metro:4", None]
    with pytest.raises(ValueError, match="between braces"):
        GtfsSettings(vehicle="unit")


@pytest.mark.parametrize(
    ("own", "of_feed", "age_s"),
    [(NOW_S - 40, NOW_S, 40), (0, NOW_S - 7, 7), (0, 0, 0), (1_000 * (NOW_S - 5), 0, 5), (2**64 - 1, NOW_S, 0)],
)
def test_a_fix_is_dated_by_its_vehicle_then_by_its_feed_and_never_in_the_future(own, of_feed, age_s):
    position = find(vehicle("9713", timestamp=own), timestamp=of_feed).positions["9713"]
    assert NOW_S - position.time.timestamp() == age_s


@pytest.mark.parametrize("place", [(0, 0), (float("nan"), 2), (91, 2), (41, float("inf"))])
def test_an_impossible_place_is_left_out_and_the_stop_stays(place):
    position = find(vehicle("9713", position={"latitude": place[0], "longitude": place[1]})).positions["9713"]
    assert (position.latitude, position.longitude, position.next_stop) == (None, None, "Urgell")


@given(changes=st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_feed_is_refused_or_gives_positions_that_can_be_sent(changes):
    content = bytearray(feed_of(vehicle("9713"), update(call("s2", 9), **OWN), timestamp=NOW_S))
    for place, value in changes:
        content[place % len(content)] = value
    with suppress(FeedError):
        found = find_trains([Feed(parse_feed(bytes(content)), NOW_S)], OURS, None, Schedule())
        assert all(it.model_dump_json() for it in found.positions.values())


def test_a_schedule_is_read_as_agencies_save_it():
    stops = "\ufeffstop_name, stop_id \r\n\r\nUrgell, s2\r\nshort\r\n"
    schedule = read_schedule(schedule_zip("gtfs/", stops=stops, routes="route_id,route_long_name\nr1,Red\n"))
    position = find(vehicle("9713"), schedule=schedule).positions["9713"]
    assert (position.line, position.next_stop) == ("Red", "Urgell")
    for content in (b"<html>", schedule_zip(stop_times=TABLES["stop_times"] + "t1,s1,x\n"), schedule_zip(stops="")):
        with pytest.raises(FeedError):
            read_schedule(content)


@pytest.fixture
def server():
    with FeedServer("hunter2") as server:
        server.answers["/vehicles"] = feed_of(vehicle("9713"))
        yield server


def answer(status=200, pieces=(), **headers):
    def send(request):
        request.send_response(status)
        for name, value in headers.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        for piece in pieces:
            request.wfile.write(piece)
            time.sleep(0.05)

    return send


@pytest.mark.parametrize(
    ("broken", "says"),
    [
        (answer(503, Retry_After="3600"), "it answered 503"),
        (b"<html>Please log in</html>", "not GTFS-Realtime"),
        (feed_of({}) * 50_001, "over 50,000 entities"),
        (b"", "not GTFS-Realtime"),
        (answer(pieces=[b"\n"] * 100), "takes over"),
        (answer(pieces=[gzip.compress(bytes(20 * 2**20), 1)], Content_Encoding="gzip"), "over 16 MB"),
        (answer(pieces=[b"\n"], Content_Length="99"), "ProtocolError"),
        (answer(302, Location="/vehicles?key=hunter2"), "ResponseError"),
    ],
    ids=range(8),
)
def test_a_feed_that_breaks_is_told_of_without_its_key_and_its_last_fixes_stay(server, monkeypatch, broken, says):
    monkeypatch.setattr(reader, "_FEED_WITHIN_S", 0.3 if says == "takes over" else 20)
    feeds = FeedReader(Job(GtfsSettings(**server.settings | {"url": f"{server.url}/vehicles?key=hunter2"}), OURS))
    good = feeds.read_feeds()
    server.answers["/vehicles"] = broken
    report = feeds.read_feeds()
    assert (good.trouble, report.positions.keys(), report.positions) == (None, {"9713"}, good.positions)
    assert says in report.trouble
    assert "hunter2" not in report.trouble


def test_the_key_does_not_follow_a_redirect_to_another_server_and_one_dead_feed_hides_no_other(server):
    with FeedServer() as other:
        other.answers["/vehicles"] = answer(pieces=[gzip.compress(feed_of(vehicle("9713")))], Content_Encoding="gzip")
        server.answers["/vehicles"] = answer(302, Location=f"{other.url}/vehicles")
        urls = {"url": [f"{server.url}/none", f"{server.url}/vehicles"]}
        report = FeedReader(Job(GtfsSettings(**server.settings | urls), OURS)).read_feeds()
    assert (report.positions.keys(), report.trouble, other.keys_seen) == ({"9713"}, "feed 1: it answered 404", [None])


def test_an_address_that_cannot_be_used_is_not_quoted():
    with pytest.raises(FeedError, match=r"^its url is not valid$"):
        FeedReader(Job(GtfsSettings(url="http://☃_.example.org/?key=hunter2"), OURS))


def test_a_feed_that_knows_none_of_the_trains_is_told_of(server):
    assert "none of its 1 vehicles" in FeedReader(Job(GtfsSettings(**server.settings), {"1": "1"})).read_feeds().trouble


def test_an_address_with_a_key_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("HUBBUB_GTFS__URL", "https://feed.example.org/vehicles?key=a,b")
    assert [it.get_secret_value()[-3:] for it in Settings(gtfs={"every_s": 5}).gtfs.url] == ["a,b"]


@contextmanager
def tracking(settings):
    tracker, service = PositionTracker(), Service("test")
    tracker.change_settings(settings)
    tracker.start(service)
    try:
        yield tracker
    finally:
        service.stop()
        service.join()


def readers():
    found = (it.info for it in psutil.process_iter(["ppid", "cmdline"]))
    return [it for it in found if it["ppid"] == os.getpid() and reader.__name__ in (it["cmdline"] or ())]


def test_a_fix_grows_old_when_its_train_leaves_the_feed_and_the_reader_follows_the_settings(server):
    cameras = [{"id": it, "url": "mic:", "train": it} for it in ("9713", "old", "ancient")]
    made_s = {"9713": time.time(), "old": time.time() - 300, "ancient": time.time() - 4_000}
    server.answers["/vehicles"] = feed_of(*(vehicle(name, timestamp=int(it)) for name, it in made_s.items()))
    with tracking(Settings(cameras=cameras, gtfs=server.settings)) as tracker:
        first = wait_until(lambda: tracker.position_of("9713"), lambda: tracker.trouble)
        assert (first.stale, tracker.position_of("old").stale, tracker.position_of("ancient")) == (False, True, None)
        server.answers["/vehicles"] = b"<html>"
        wait_until(lambda: tracker.trouble, "the trouble")
        assert tracker.position_of("9713").age_s > first.age_s

        tracker.change_settings(Settings(cameras=cameras, gtfs=server.settings | {"headers_env": {"Key": "UNSET"}}))
        wait_until(lambda: "variable is not set" in tracker.trouble, lambda: tracker.trouble)
        assert len(readers()) == 1
        tracker.change_settings(Settings(cameras=cameras))
        wait_until(lambda: not (readers() or tracker.trouble), "the reader to end")
        assert tracker.position_of("9713") is None
