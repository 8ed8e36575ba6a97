"""A real console on loopback, people who use it, and alarms to show them."""

import hashlib
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import httpx

from hubbub.live.console import LocalActions, LocalConsole
from hubbub_alerting.notice_builder import NoticeBuilder
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.audio.samples import Pcm, to_samples
from hubbub_core.clips.cutting import Clip
from hubbub_core.clips.encoding import encode_clip
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.clips.recent_media import RecentMedia
from hubbub_core.contracts.actions import ActionNotice
from hubbub_core.contracts.events import AlarmEnded, AlarmRaised, Scored, StateChanged
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.notices import AlarmNotice, HealthNotice, Notice, now
from hubbub_core.contracts.vocabulary import CameraState, Tag
from hubbub_core.delivery.queue import DeliveryQueue
from hubbub_core.delivery.webhook import Webhook
from hubbub_core.models.profile import load_profile
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile
from hubbub_core.settings.schema import Settings

FROM_SCRIPT = {"X-Requested-With": "fetch"}


class Client(httpx.Client):
    def __init__(self, url: str | httpx.URL, token: str | None = None) -> None:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, trust_env=False, timeout=60)

    def csrf(self, page: str = "/account") -> str:
        return str(re.findall(r'name="csrf" value="(\w+)"', self.get(page).text)[0])

    def log_in(self, name: str, password: str, **more: str) -> httpx.Response:
        return self.post("/login", data={"csrf": self.csrf("/login"), "name": name, "password": password, **more})

    def submit(self, path: str, **fields: Any) -> httpx.Response:
        """As a browser without the console's script would."""
        return self.post(path, data={"csrf": self.csrf(), **fields})

    def submit_and_confirm(self, path: str, **fields: Any) -> httpx.Response:
        """Fails unless the console asks first."""
        token = self.post(path, data={"csrf": self.csrf(), **fields}, headers=FROM_SCRIPT).json()["confirm"]
        return self.submit(path, confirm=token, **fields)

    def api(self, path: str, **params: Any) -> Any:
        return self.get(f"/api/v1/{path}", params=params).raise_for_status().json()

    def act(self, verb: str, **fields: object) -> httpx.Response:
        return self.post("/api/v1/actions", json={"verb": verb, **fields})

    def history(self, alarm: str) -> list[str]:
        return [entry["what"] for entry in reversed(self.api(f"alarms/{alarm}")["history"])]

    def add_user(self, name: str, role: str, is_program: bool = True) -> str:
        headers = {} if "Authorization" in self.headers else {"X-CSRF-Token": self.csrf()}
        user = {"name": name, "role": role, "is_program": is_program}
        return str(self.post("/api/v1/users", json=user, headers=headers).raise_for_status().json()["secret"])

    def as_program(self, name: str, role: str = "operator") -> Client:
        return Client(self.base_url, self.add_user(name, role))


def logged_in(url: str, password: str, name: str = "admin") -> Client:
    client = Client(url)
    assert client.log_in(name, password).status_code == 303
    return client


class RunningConsole:
    """The console of `hubbub run`, told of alarms by the test."""

    def __init__(
        self,
        folder: Path,
        cameras: Iterable[dict[str, Any]] = (),
        console: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        own: dict[str, Any] = {
            "cameras": [{"url": "rtsp://admin:hunter2@127.0.0.1/live"} | camera for camera in cameras],
            "clips": {"folder": folder / "clips"},
            "console": {"port": 0, "database": folder / "console.sqlite", **(console or {})},
        }
        self.settings = Settings(**own | settings)
        policy, self._service = CameraPolicy(self.settings, load_profile("default")[0]), Service("test")
        self.builder, self.media = NoticeBuilder(policy), RecentMedia()
        self.obeyed, self.clips = list[ActionNotice](), ClipFolder(self.settings.clips.folder)
        self._local, self._state = LocalConsole(policy, self.media), StateFile(folder, "run", self._service)
        outputs = [*map(Webhook, self.settings.webhooks), LocalActions(self.obeyed.append)]
        self._queue = DeliveryQueue(outputs, self._state, self._service)
        self._local.open(self._queue)
        assert self._local.parts
        self.parts, self.url, self.password = self._local.parts, self._local.url, self._local.first_password
        if self.password:
            self.admin = logged_in(self.url, self.password)
            self.operator = self.admin.as_program("desk 1")

    def tell(self, *told: Notice | None) -> None:
        for notice in filter(None, told):
            self._local.send(notice.id, notice.as_bytes())
            if isinstance(notice, AlarmNotice | HealthNotice):
                self._queue.tell(notice)

    def report_states(self, states: dict[str, str], detail: str = "") -> None:
        changes = [StateChanged(camera, CameraState(state), detail) for camera, state in states.items()]
        self.tell(self.builder.watched(changes, now()))

    def notices(
        self,
        camera: str = "a",
        kind: str = "scream",
        ago_s: float = 0,
        tags: Iterable[Tag] = (),
        sound: Pcm | None = None,
        start_s: float = 10,
        level_dbfs: float | None = None,
    ) -> list[Any]:
        """Of one alarm. With `sound` it has ended, and has a clip in which it begins at `start_s`."""
        raised = to_samples(round(time.time() - ago_s, 3))
        name = hashlib.sha256(f"{camera}{kind}{raised}".encode()).hexdigest()[:20]
        lead_up = (Scored(camera, raised - 1, raised, 0, {kind: 0.99}),)
        facts = (name, camera, Kind(kind), 0.99, raised - to_samples(1), raised, "v1", frozenset(tags), lead_up)
        alarm = AlarmRaised(*facts, level_dbfs=level_dbfs)
        if sound is None:
            return [self.builder.tell(alarm)]
        clip = encode_clip(Clip(alarm, alarm.start_sample - to_samples(start_s), sound, ()))
        ended = self.builder.tell(AlarmEnded(alarm, raised + to_samples(2), 1))
        return [self.builder.tell(alarm), ended, self.builder.clip_stored(clip, self.clips.store(clip))]

    def alarm(self, *arguments: Any, **options: Any) -> str:
        self.tell(*(told := self.notices(*arguments, **options)))
        return str(told[0].subject)

    def close(self) -> None:
        self._local.close()
        self._service.stop()
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
