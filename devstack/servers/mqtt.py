"""A real Mosquitto on loopback, with TLS and a login, and a client that keeps all that it is sent."""

import getpass
import subprocess
import threading
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from devstack.certificates import Certificates
from devstack.process import TOOLS, Process, free_port, installed

PASSWORD = "hunter2"


class Mosquitto(Process):
    """Its one user may write under `hubbub/` only."""

    def __init__(self, folder: Path) -> None:
        port, self._certificates = free_port(), Certificates(folder)
        subprocess.run([installed("mosquitto_passwd"), "-b", "-c", folder / "users", "hubbub", PASSWORD], check=True)
        (folder / "rights").write_text("user hubbub\ntopic readwrite hubbub/#\n")
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file users\nacl_file rights\nlistener {port} 127.0.0.1\n"
            f"certfile {self._certificates.cert}\nkeyfile {self._certificates.key}\n"
        )
        program = TOOLS / "sbin/mosquitto"
        super().__init__(
            "mosquitto", folder, port, [program if program.exists() else installed("mosquitto"), "-c", "mosquitto.conf"]
        )
        login = {"username": "hubbub", "password": PASSWORD, "ca_file": str(self._certificates.ca)}
        self.settings = {"name": "bus", "url": f"mqtts://127.0.0.1:{port}", **login}

    def subscribe(self) -> list[MQTTMessage]:
        """The list grows as messages come, until the broker stops."""
        messages, client, is_ready = (
            list[MQTTMessage](),
            Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False),
            threading.Event(),
        )

        def keep(_: Client, __: Any, message: MQTTMessage) -> None:
            messages.append(message)

        client.username_pw_set("hubbub", PASSWORD)
        client.tls_set(str(self._certificates.ca))
        client.on_message, client.on_subscribe = keep, lambda *_: is_ready.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("hubbub/#", qos=1)
        client.loop_start()
        is_ready.wait(60)
        return messages
