"""What `hubbub run` tells the world: one JSON object a line, on standard output."""

import json

from hubbub_core.notices import AlarmNotice, HealthNotice

_EVENTS = {
    "hubbub.alarm.raised": "alarm_raised",
    "hubbub.alarm.ended": "alarm_ended",
    "hubbub.alarm.clip_stored": "clip_stored",
    "hubbub.camera.state": "camera_state",
    "hubbub.camera.gap": "gap",
    "hubbub.clip.lost": "clip_lost",
}


def announce(notice: AlarmNotice | HealthNotice) -> None:
    print(json.dumps({"event": _EVENTS[notice.type]} | notice.data.model_dump(mode="json")), flush=True)
