"""The output that publishes to an MQTT broker."""

import json
import secrets
import sys
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from hubbub_core.delivery.output import DeliveryError, Receiver, States
from hubbub_core.errors import SettingsError
from hubbub_core.settings.receivers import MqttSettings
from hubbub_core.settings.types import reveal

_KEEPALIVE_S = 10  # the broker publishes the last will after one and a half times this
_ANSWER_WITHIN_S = 10
_ONLINE, _OFFLINE = b"online", b"offline"


class Mqtt(Receiver):
    """An event is taken once the broker has acknowledged it at QoS 1. MQTT 5 also tells when it refuses one."""

    senders, longest_retry_s = 16, 4

    def __init__(self, settings: MqttSettings, process: str) -> None:
        super().__init__(settings, f"mqtt {settings.name}")
        self._topic, self._status_topic = settings.topic, f"{settings.topic}/status/{process}"
        self._url, self._trouble = urlsplit(settings.url.get_secret_value()), "it is not connected yet"
        self._answers: dict[int, tuple[float, ReasonCode]] = {}  # by the message's number, with when each came
        self._retained: dict[tuple[str, str], bytes] = {}  # what this connection has been given of the states
        self._changed = threading.Condition()
        client = Client(
            CallbackAPIVersion.VERSION2, f"hubbub-{secrets.token_hex(8)}", protocol=MQTTProtocolVersion.MQTTv5
        )
        password = reveal(settings.password, settings.password_env)
        if settings.password_env and password is None:
            raise SettingsError(f"mqtt: {settings.name}: password_env names an environment variable that is not set")
        client.username_pw_set(settings.username, password)
        if self._url.scheme == "mqtts":
            client.tls_set_context(settings.ssl_context())
        client.will_set(self._status_topic, _OFFLINE, qos=1, retain=True)
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_message, client.on_publish = self._on_status, self._on_publish
        self._client = client

    def connect(self) -> None:
        port = self._url.port or (8883 if self._url.scheme == "mqtts" else 1883)
        self._client.connect_async(self._url.hostname or "", port, _KEEPALIVE_S)
        self._client.loop_start()

    def disconnect(self) -> None:
        self._client.on_message = None
        self._client.disconnect(ReasonCode(14, "Disconnect with will message"))

    def send(self, event_id: str, body: bytes) -> None:
        event = json.loads(body)
        what, data = event["type"].removeprefix("hubbub."), event["data"]
        place = "/".join(_level(data.get(it)) for it in ("train", "camera"))
        self._publish(f"{self._topic}/events/{what.replace('.', '/')}/{place}", body, retain=False)
        if what == "camera.state":
            self._publish(f"{self._topic}/cameras/{_level(data['camera'])}", json.dumps(data).encode(), retain=True)

    def show_states(self, states: Callable[[], States]) -> None:
        """Each new connection gets them all, because the broker may have lost them. An empty one deletes its topic."""
        retained = self._retained
        for (sort, name), state in states().items() if self._client.is_connected() else ():
            comes_as_event = sort == "cameras" and "health" in self.events and state.body
            if retained.get((sort, name)) != state.body and not comes_as_event and self.wants({"train": state.train}):
                self._client.publish(f"{self._topic}/{sort}/{_level(name)}", state.body, qos=1, retain=True)
                retained[sort, name] = state.body

    def _publish(self, topic: str, payload: bytes, *, retain: bool) -> None:
        with self._changed:
            if not self._changed.wait_for(self._client.is_connected, 1):
                raise DeliveryError(self._trouble)
        sent_s, number = time.monotonic(), self._client.publish(topic, payload, qos=1, retain=retain).mid
        with self._changed:
            # Numbers are used again, so an older answer belongs to a message that nobody waited for.
            if not self._changed.wait_for(lambda: self._answers.get(number, (-1,))[0] >= sent_s, _ANSWER_WITHIN_S):
                raise DeliveryError(f"the broker has not answered for {_ANSWER_WITHIN_S} s")
            if (answer := self._answers.pop(number)[1]).is_failure:
                raise DeliveryError(f"the broker refused it: {answer}")

    def _on_connect(self, client: Client, _: Any, __: Any, answer: ReasonCode, ___: Any) -> None:
        with self._changed:
            self._retained = {}
            self._trouble = f"the broker refused the login: {answer}" if answer.is_failure else "the connection is lost"
            self._changed.notify_all()
        if not answer.is_failure:
            client.publish(self._status_topic, _ONLINE, retain=True)
            client.subscribe(self._status_topic)

    def _on_connect_fail(self, *_: Any) -> None:
        self._trouble = f"cannot connect: {sys.exc_info()[1]}"  # the library calls this as it handles the error

    def _on_status(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Another replica, or an old connection of this one, has left its will."""
        if message.payload == _OFFLINE:
            client.publish(self._status_topic, _ONLINE, retain=True)

    def _on_publish(self, _: Client, __: Any, number: int, answer: ReasonCode, ___: Any) -> None:
        with self._changed:
            self._answers[number] = (time.monotonic(), answer)
            self._changed.notify_all()


def _level(name: str | None) -> str:
    """A name may hold /, + or #, which mean something in a topic."""
    return quote(name, safe="") if name else "-"
