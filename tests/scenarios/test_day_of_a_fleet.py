"""A day of a metro with 120 trains and 800 microphones, in quick time, under `run` and under `serve`.

A script stands in for the cameras and the models. All else is real: the list, alerting, the console, the feed's
reader, Mosquitto, and under `serve` Kafka, MinIO and two replicas of alerting that share each train.
"""

import json
import os
import re
import threading
from contextlib import ExitStack, closing

import pytest

from devstack.console import logged_in
from devstack.deployment import WebhookReceiver
from devstack.process import wait_until
from devstack.servers.gtfs import FeedServer, feed_of, vehicle
from devstack.servers.mqtt import Mosquitto
from hubbub_core.contracts.events import StateChanged
from hubbub_core.contracts.vocabulary import CameraState
from tests.scenarios.conftest import Camera
from tests.scenarios.drivers import Run, Serve

TRAINS = [str(number) for number in range(9701, 9821)]
IN_DEPOT, IN_TUNNEL, BROKEN, ALARMING, MUTED = TRAINS[-20:], "9702", "9703", "9713", "9714"
GRACE_S = 4
CHAT_BODY = (
    '{"text": "{{ kind }} on train {{ train }}, line {{ position.line }}, next stop {{ position.next_stop }}", '
    '"latitude": {{ position.latitude }}, "age_s": {{ position.age_s | round }}, "depot": "{{ labels.Cotxera }}"}'
)


class Metro:
    """Its cameras, as the list has them and as ingest reports them."""

    def __init__(self, table):
        coaches = {train: range(1, 8 if number < 80 else 7) for number, train in enumerate(TRAINS)}
        self.places = {f"{train}-{coach}": (train, coach) for train in TRAINS for coach in coaches[train]}
        self.table, self._states, self._lock, self._is_over = table, {}, threading.Lock(), threading.Event()
        self.save_list()

    def save_list(self):
        """As a spreadsheet in Catalan saves it."""
        rows = [f"{name};rtsp://127.0.0.1:9/{name};{it[0]};{it[1]};Sagrera" for name, it in self.places.items()]
        text = "\r\n".join(["Càmeres de la flota;;;;", "", "ID;URL;Train;Coach;Cotxera", *rows, ""])
        self.table.write_bytes(text.encode("cp1252"))

    def set(self, state, *names):
        """Of cameras, or of whole trains."""
        chosen = [name for name, (train, _) in self.places.items() if name in names or train in names]
        with self._lock:
            self._states |= dict.fromkeys(chosen, CameraState(state))
            self.driver.hear([StateChanged(name, CameraState(state)) for name in chosen])

    def swap(self, old, new):
        self.set("unreachable", old)
        self.places[new] = self.places.pop(old)
        self.save_list()

    def scream(self, name):
        with self._lock:
            Camera(self.driver, name).hears(("scream", 2), ("quiet", 15))

    def start(self, driver):
        self.driver = driver
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    def close(self):
        self._is_over.set()

    def _keep_reporting(self):
        """In place of the audio, without which alerting would call the cameras unheard."""
        while not self._is_over.wait(5):
            with self._lock:
                self.driver.hear([StateChanged(*it) for it in self._states.items() if it[1] != "unreachable"])


@pytest.mark.parametrize("how", ["run", pytest.param("serve", marks=pytest.mark.slow)])
def test_a_day_of_a_fleet(request, tmp_path, how):
    def log():
        return "\n".join(it.log()[-2_000:] for it in processes)

    def told(count):
        """The next events of the fleet. The broker and the webhook get the same, and no others."""

        def on_bus():
            found = (it for it in list(bus) if re.match("hubbub/events/(train|camera|fleet)/", it.topic))
            return {(event := json.loads(it.payload))["id"]: event for it in found}

        wait_until(lambda: min(len(centre.taken), len(on_bus())) >= len(seen) + count, log)
        new, seen[:] = centre.taken[len(seen) :], centre.taken
        assert (len(new), on_bus()) == (count, {it["id"]: it for it in seen})
        return [(it["type"].removeprefix("hubbub."), it["subject"], it["data"].get("state")) for it in new]

    def published(topic):
        return json.loads(wait_until(lambda: [it for it in bus if it.topic == f"hubbub/{topic}"], log)[-1].payload)

    def deaf_count():
        return int((re.findall(r'count high">(\d+) deaf', desk.get("/").text) or [0])[0])

    with ExitStack() as stack:
        # The import.
        metro, seen = Metro(tmp_path / "cameras.csv"), []
        centre = stack.enter_context(WebhookReceiver("centre", events=["fleet"]).start())
        chat = stack.enter_context(WebhookReceiver("chat", events=["incidents"], body=CHAT_BODY).start())
        broker, feed = stack.enter_context(Mosquitto(tmp_path).start()), stack.enter_context(FeedServer("key"))
        feed.answers["/vehicles"] = feed_of(*(vehicle(it) for it in TRAINS if it not in IN_DEPOT))
        bus = broker.subscribe()
        settings = {
            "cameras": os.fspath(metro.table),
            "fleet": {"grace_s": GRACE_S},
        }
        settings |= {"gtfs": feed.settings | {"stale_after_s": 3_600}}
        settings |= {"webhooks": [centre.settings, chat.settings], "mqtt": [broker.settings]}
        if how == "run":
            driver = stack.enter_context(closing(Run(tmp_path, **settings).start()))
            alerting, processes, desk = [driver], [driver], driver.desk
        else:
            settings |= request.getfixturevalue("servers").settings(prefix="day", partitions=3)
            deployment = stack.enter_context(request.getfixturevalue("deploy")(**settings))
            second = deployment.add("alerting", "second")
            driver = stack.enter_context(closing(Serve(deployment)))
            second.wait_until_ready()
            assert len({deployment.cluster.partition_of(f"{IN_TUNNEL}-{coach}") for coach in range(1, 8)}) == 3
            alerting, processes = [driver, second], list(deployment.start("console").replicas.values())
            desk = logged_in(deployment.console_url, deployment.first_password()).as_program("desk")
        stack.enter_context(closing(metro)).start(driver)
        assert (len(desk.api("trains")), len(desk.api("cameras"))) == (120, 800)

        # Hubbub starts before the trains do, which is one event. The morning is another.
        metro.set("unreachable", *TRAINS)
        assert told(1) == [("fleet.summary", "fleet", None)]
        metro.set("listening", *(it for it in TRAINS if it not in IN_DEPOT))
        assert told(1) == [("fleet.summary", "fleet", None)]
        assert (seen[-1]["data"]["out_of_reach"], deaf_count()) == (IN_DEPOT, 0)

        # A tunnel.
        metro.set("stalled", IN_TUNNEL)
        metro.set("unreachable", IN_TUNNEL)
        assert told(1) == [("train.state", IN_TUNNEL, "out of reach")]
        assert (seen[-1]["data"]["position"]["next_stop"], deaf_count()) == ("Urgell", 0)
        assert "1 train is on a line, and is out of reach" in desk.get("/").text
        metro.set("listening", IN_TUNNEL)
        assert told(1) == [("train.state", IN_TUNNEL, "listening")]

        # A broken microphone, and the camera that takes its place.
        metro.set("flat", f"{BROKEN}-4")
        assert (told(1), deaf_count()) == ([("camera.failed", f"{BROKEN}-4", "flat")], 1)
        assert (seen[-1]["data"]["coach"], seen[-1]["data"]["labels"]) == ("4", {"Cotxera": "Sagrera"})
        metro.swap(f"{BROKEN}-4", f"{BROKEN}-4b")
        metro.set("listening", f"{BROKEN}-4b")
        assert (told(1), deaf_count()) == ([("camera.removed", f"{BROKEN}-4", "unreachable")], 0)

        # An incident, while another train is muted and the feed has stopped answering.
        desk.act("mute_train", train=MUTED, minutes=30).raise_for_status()
        assert told(1) == [("train.state", MUTED, "listening")]
        wait_until(lambda: all('"mute_train"' in it.log() for it in alerting), log)
        feed.answers["/vehicles"] = lambda _: threading.Event().wait(30)
        metro.scream(f"{MUTED}-1")
        metro.scream(f"{ALARMING}-3")
        message = wait_until(lambda: chat.taken, log)[0]
        assert message.pop("age_s") > GRACE_S
        text = f"scream on train {ALARMING}, line L1, next stop Urgell"
        assert message == {"text": text, "latitude": 41.38, "depot": "Sagrera"}
        for what in ("alarm/raised", "alarm/ended", "incident/opened"):
            position = published(f"events/{what}/{ALARMING}/{ALARMING}-3")["data"]["position"]
            assert (position["line"], position["longitude"], position["next_stop"]) == ("L1", 2.16, "Urgell")
        driver.wait_for(f"{MUTED}-1", "shadow_alarm_raised")
        assert all(it in desk.get("/").text for it in ("next stop Urgell", "It has had 1 alarm meanwhile"))
        assert not [it for it in bus if f"/{MUTED}-1" in it.topic]

        # The night.
        desk.act("out_of_service", train=ALARMING).raise_for_status()
        assert told(1) == [("train.state", ALARMING, "out of service")]
        metro.set("unreachable", *TRAINS)
        asleep = [it for it in TRAINS if it not in (*IN_DEPOT, ALARMING)]
        assert (sorted(told(99)), deaf_count()) == ([("train.state", it, "out of reach") for it in asleep], 0)
        assert "119 trains are out of reach" in desk.get("/").text

        # A client that connects now is given the state of each train.
        wait_until(lambda: published(f"trains/{asleep[-1]}")["state"] == "out of reach", log)
        late = broker.subscribe()
        wait_until(lambda: sum("/trains/" in it.topic for it in late) == 120, log)
        states = {it["train"]: it for it in (json.loads(it.payload) for it in late if "/trains/" in it.topic)}
        assert (states[ALARMING]["state"], states[BROKEN]["failed_cameras"]) == ("out of service", [])
        assert f"{BROKEN}-4b" in states[BROKEN]["cameras"]
        assert told(0) == []
