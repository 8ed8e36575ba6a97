"""The output that prints one JSON object a line."""

import json
import os
from collections.abc import Callable

from hubbub_core.delivery.output import DeliveryError, Output

_NAMES = {"alarm.clip_stored": "clip_stored", "camera.gap": "gap"}  # the others only lose their dots


class StandardOutput(Output):
    name = label = "standard output"
    events = ("alarms", "shadow-alarms", "health", "incidents", "fleet")
    keeps_order = True
    longest_retry_s = 2

    def __init__(self, on_closed: Callable[[], None] = lambda: None) -> None:
        self._on_closed = on_closed
        self._unwritten = b""  # of a line that a full disk cut short

    def send(self, event_id: str, body: bytes) -> None:
        self._unwritten = self._unwritten or f"{json.dumps(line_of(body))}\n".encode()
        try:
            while self._unwritten:  # not through sys.stdout, whose lock a blocked write would hold at exit
                self._unwritten = self._unwritten[os.write(1, self._unwritten) :]
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                self._on_closed()
            raise DeliveryError(error.strerror) from None


def line_of(body: bytes) -> dict[str, object]:
    event = json.loads(body)
    what, data = event["type"].removeprefix("hubbub."), event["data"]
    # Under another name, so that a program which pages for each `alarm_raised` does not for these.
    prefix = "shadow_" if what.startswith("alarm.") and (data["muted"] or data["shadow"]) else ""
    data.pop("curves", None)
    return {"event": prefix + _NAMES.get(what, what.replace(".", "_")), **data}
