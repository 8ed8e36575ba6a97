"""Applies a change of the settings while Hubbub runs."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import structlog
from pydantic import BaseModel

from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import profile_file
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service
from hubbub_core.settings.profiles import Profiles, candidate_cameras
from hubbub_core.settings.reading.loading import Files, read_limited
from hubbub_core.settings.schema import Settings

_LIVE_KEYS = ("cameras", "webhooks", "mqtt", "fleet", "gtfs", "sensitivity", "thresholds", "quiet_car_after_s")
_PROFILE_KEYS = ("profile", "candidate")  # these change at once only between profiles that have the same models
_SHOWN_KEYS = {"train", "coach", "enabled", "kinds", "quiet_car", "clips", "video", "sensitivity", "shadow"}
_SHOWN_KEYS |= {
    "events",
    "least_severity",
    "trains",
    "grace_s",
    "every_s",
    "stale_after_s",
    "match_by",
    "thresholds",
    "candidate",
}
_LOOK_EVERY_S = 0.5
_SETTLED_AFTER_S = 2  # a file that is being written changes again within this

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Reloader:
    """What a process does with new settings."""

    change: Callable[[Settings], None]  # it raises SettingsError only before it has changed anything
    audit: Callable[[str, str, str], None] = lambda what, subject, facts: None
    switch: Callable[[Profiles], None] = lambda profiles: None  # it is called after each `change`


class SettingsWatcher:
    """`load` reads the settings, and puts each file that it reads into the dictionary that it is given."""

    def __init__(self, load: Callable[[Files], Settings]) -> None:
        self._load, self._files, self._is_asked = load, Files(), False
        self.settings = load(self._files)
        self._profiles: Profiles | None = None
        with suppress(SettingsError):  # a service that needs them says what is wrong, and the others need not have them
            self._profiles = _read_profiles(self.settings, self._files)

    def start(self, service: Service, reloader: Reloader) -> None:
        """For the main thread. From now on, SIGHUP makes it read the settings at once."""
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_is_asked", True))
        service.start("settings", lambda: self._watch(service, reloader))

    def _watch(self, service: Service, reloader: Reloader) -> None:
        tried, seen, changed_s = self._files, self._files, time.monotonic()
        while not service.stopping.wait(_LOOK_EVERY_S):
            service.beat()
            if seen != (seen := {path: _content(path) for path in tried}):
                changed_s = time.monotonic()
            if self._is_asked or (seen != tried and time.monotonic() - changed_s >= _SETTLED_AFTER_S):
                self._is_asked, files = False, Files()
                try:
                    self._reload(files, reloader)
                    tried = files
                except SettingsError as error:
                    log.error("settings refused, so the old ones stay", reason=str(error))
                    reloader.audit("settings refused", "", str(error))
                    tried = seen | files
                metrics.SETTINGS_REFUSED.set(tried is not files)

    def _reload(self, files: Files, reloader: Reloader) -> None:
        loaded = self._load(files)
        for path, content in files.items():
            before = self._files.get(path, b"").rstrip()
            if before.startswith(content) and content != before and not content.endswith((b"\n", b"\r", b"\0")):
                raise SettingsError(f"{path}: it stops in the middle of a line, as if it were half written")
        if self.settings.cameras and not loaded.cameras:
            raise SettingsError("cameras: there is none left, as if the file were half written")
        profiles = self._profiles_to_switch_to(loaded, files)
        keys = _LIVE_KEYS + (_PROFILE_KEYS if profiles else ())
        new = self.settings.model_copy(update={key: getattr(loaded, key) for key in keys})
        reloader.change(new)
        changes, self.settings, self._files = list(_changes(self.settings, new)), new, files
        if old := self._profiles:
            self._profiles = profiles or replace(old, candidate_cameras=candidate_cameras(new))
            reloader.switch(self._profiles)
            if (was := old.live.model_version) != (now := self._profiles.live.model_version):
                changes.append(("", f"model: from {was} to {now}"))
        if waiting := [key for key, value in loaded if value != getattr(new, key)]:
            changes.append(("", f"{', '.join(waiting)}: the change needs a restart"))
        for subject, facts in changes:
            log.info("settings changed", subject=subject, change=facts)
            reloader.audit("settings changed", subject, facts)
        log.info("settings read", changes=len(changes))

    def _profiles_to_switch_to(self, loaded: Settings, files: Files) -> Profiles | None:
        """None if those in use must stay until a restart."""
        if not self._profiles:
            return None
        try:
            profiles = _read_profiles(loaded, files)
        except SettingsError:
            if any(getattr(loaded, key) != getattr(self.settings, key) for key in _PROFILE_KEYS):
                raise
            return None  # a folder that is gone, or being trained again, must not hold up a change of the cameras
        return profiles if profiles.live.has_models_of(self._profiles.live) else None


def _read_profiles(settings: Settings, files: Files) -> Profiles:
    """Their files are watched too, so that all services go on with the same profile when one is replaced."""
    paths = [profile_file(it) for it in (settings.profile, settings.candidate) if it]
    files.update((path, _content(path)) for path in paths)
    return Profiles.of(settings)


def _content(path: Path) -> bytes:
    with suppress(SettingsError):
        return read_limited(path)
    return b""


def _changes(old: Settings, new: Settings) -> Iterator[tuple[str, str]]:
    """Each with the camera that it concerns, if any. No secret or address is shown."""
    for key in _LIVE_KEYS + _PROFILE_KEYS:
        if not isinstance(before := getattr(old, key), list):
            if before != (after := getattr(new, key)):
                is_section, plain = isinstance(before, BaseModel), f"from {_shown(before)} to {_shown(after)}"
                yield (
                    "",
                    f"{key}: {_difference(before, after) if is_section else plain}",
                )
            continue
        olds, news = ({getattr(it, "id", None) or it.name: it for it in getattr(each, key)} for each in (old, new))
        for name in (name for name in olds | news if olds.get(name) != news.get(name)):
            change = _difference(olds[name], news[name]) if name in olds and name in news else None
            change = change or ("added" if name in news else "removed")
            yield (name, change) if key == "cameras" else ("", f"{key}: {name}: {change}")


def _difference(old: BaseModel, new: BaseModel) -> str:
    changed = ((key, before, getattr(new, key)) for key, before in old if before != getattr(new, key))
    return "; ".join(
        f"{key}: from {_shown(before)} to {_shown(after)}" if key in _SHOWN_KEYS else f"{key} changed"
        for key, before, after in changed
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={it}" for key, it in value.items()) or "none"
    return " ".join(sorted(value)) if isinstance(value, frozenset) else str(value)
