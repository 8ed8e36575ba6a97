"""Reads settings from YAML and the environment. Errors name the file and the key, and never quote a value."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

import pydantic_settings
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import SettingsError
from hubbub_core.settings.receivers import MqttSettings, WebhookSettings
from hubbub_core.settings.schema import ENVIRONMENT_PREFIX, CameraSettings, Settings
from hubbub_core.settings.servers import TlsSettings
from hubbub_core.settings.types import Section

_SECTIONS = {name: type(it.default) for name, it in Settings.model_fields.items() if isinstance(it.default, Section)}
_LISTS: dict[str, type[Section]] = {"cameras": CameraSettings, "webhooks": WebhookSettings, "mqtt": MqttSettings}
_KEYS = {None: Settings.model_fields} | {name: it.model_fields for name, it in (_SECTIONS | _LISTS).items()}
_VARIABLES = [key.upper() for key in (*_KEYS[None], *(f"{name}__{key}" for name in _SECTIONS for key in _KEYS[name]))]

MAX_FILE_BYTES = 16 * 2**20

Files = dict[Path, bytes]


def load_settings(
    path: Path | None = None,
    *,
    needs_passwords: bool = True,
    words: Mapping[str, bool] | None = None,
    files: Files | None = None,
) -> Settings:
    """Paths in the file are relative to the file's folder.

    A service that never logs in to a camera need not be given the cameras' passwords. `words` are
    switches of that section, which win over the file and the environment. Each file that is read is put into `files`.
    """
    _refuse_misspelt_variables()
    values, places = _read_files(path, {} if files is None else files) if path else ({}, [])
    for key in values.keys() - Settings.model_fields.keys():
        raise SettingsError(f"{path}: {_unknown((key,))}")
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise SettingsError("; ".join(_describe(problem, path, places) for problem in error.errors()[:5])) from None
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"{ENVIRONMENT_PREFIX}* in the environment: {error}; it must be JSON") from None
    for index, camera in enumerate(settings.cameras):
        if needs_passwords and camera.lacks_password:
            place = _place(("cameras", index), path, places)
            raise SettingsError(f"{place}: password_env names an environment variable that is not set")
    settings = settings.model_copy(update={"words": settings.words.model_copy(update=words)})
    for index, fault in _asked_for_in_vain(settings):
        raise SettingsError(f"{_place(('cameras', index, 'kinds'), path, places)}: {fault}")
    base = path.parent if path else Path()
    models = {key: _name_or_folder(getattr(settings.words, key), base) for key in ("model", "abuse_model")}
    named: dict[str, object] = {
        "profile": _name_or_folder(settings.profile, base),
        "words": settings.words.model_copy(update=models),
    }
    named["candidate"] = settings.candidate and _name_or_folder(settings.candidate, base)
    return _anchored(settings, base, ()).model_copy(update=named)


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise SettingsError(f"{path}: a settings file may be {MAX_FILE_BYTES // 2**20} MB at most")
    return content


def _read_files(path: Path, files: Files) -> tuple[dict[str, Any], list[str]]:
    """Also returns where each camera stands, if they come from a spreadsheet."""
    from hubbub_core.settings.reading.yaml_file import parse_yaml  # slow to import

    def read(file: Path) -> bytes:
        files[file] = b""  # so that a missing file is watched too
        files[file] = read_limited(file)
        return files[file]

    values = parse_yaml(read(path), path)
    if not isinstance(name := values.get("cameras"), str):
        return values, []
    if not re.fullmatch(r"[^\0@]*\.(csv|tsv|txt|xlsx?|ods)", name, re.IGNORECASE):  # or it may be a URL with a password
        raise SettingsError(f"{path}: cameras: expected a list of cameras, or the name of a CSV file")
    from hubbub_core.settings.reading.camera_list import parse_camera_list

    table = path.parent / os.path.expanduser(name)  # noqa: PTH111
    cameras = parse_camera_list(read(table), table)
    return values | {"cameras": list(cameras.values())}, [f"{table}, line {line}" for line in cameras]


def _name_or_folder(name: str, base: Path) -> str:
    folder = base / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for an unknown user
    is_path = folder.is_dir() or name.endswith(".profile.json")
    return str(folder) if is_path else name


def _asked_for_in_vain(settings: Settings) -> Iterator[tuple[int, str]]:
    """A kind that a camera names must not stay silent because its switch is off."""
    switches = {kind: kind.facts.switch for kind in Kind if kind.facts.switch}
    for index, camera in enumerate(settings.cameras):
        if camera.enabled and "kinds" in camera.model_fields_set:
            for kind in sorted(camera.kinds.intersection(switches).difference(settings.speech_rules(camera).kinds)):
                yield index, f"{kind} needs {switches[kind]} set to true"


def _anchored[Part](value: Part, base: Path, location: tuple[str, ...]) -> Part:
    """With every path that no variable set made relative to `base`."""
    anchored: Any = value
    if isinstance(value, Path) and not _variable(location):
        anchored = base / value
    elif isinstance(value, list):
        anchored = [_anchored(entry, base, location) for entry in value]
    elif isinstance(value, BaseModel) and (not isinstance(value, CameraSettings) or value.ca_file):
        fields = {key: _anchored(it, base, (*location, key)) for key, it in value}
        anchored = value.model_construct(value.model_fields_set, **fields)
    return cast(Part, anchored)


def _refuse_misspelt_variables() -> None:
    """Only near misses: Kubernetes and users have variables of their own with our prefix."""
    for variable, value in os.environ.items():
        name = variable.upper().removeprefix(ENVIRONMENT_PREFIX)
        ours = variable.upper().startswith(ENVIRONMENT_PREFIX) and not value.startswith("tcp://")
        if ours and name not in _VARIABLES and (close := get_close_matches(name, _VARIABLES, 1, 0.85)):
            raise SettingsError(f"{variable}: no such setting; did you mean {ENVIRONMENT_PREFIX}{close[0]}?")


def _variable(location: tuple[int | str, ...]) -> str | None:
    """The environment variable that sets this key, if one does."""
    names = (ENVIRONMENT_PREFIX + "__".join(map(str, location[:depth])).upper() for depth in (2, 1))
    return next((name for name in names if os.environ.get(name)), None)


def _place(location: tuple[int | str, ...], path: Path | None, camera_places: list[str]) -> str:
    if camera_places and len(location) > 1 and location[0] == "cameras" and not _variable(location):
        return ": ".join([camera_places[int(location[1])], *map(str, location[2:3])])
    return f"{_variable(location) or path}: {_key(location)}"


def _describe(problem: ErrorDetails, path: Path | None, camera_places: list[str]) -> str:
    location = problem["loc"]
    source = _variable(location) or path
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f"{source}: {_unknown(location)}"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected keys and values, such as " + ", ".join(_known(str(location[0]))[:2])
    return f"{_place(location, path, camera_places)}: {message}"


def _unknown(location: tuple[int | str, ...]) -> str:
    *section, name = location
    if not re.fullmatch(r"[\w -]+", str(name)):  # more likely half of a URL or a password than a key
        return f"{_key(section) or 'top level'}: a key that is no name. Is a space missing after a colon?"
    known = _known(str(section[0]) if section else None)
    close = get_close_matches(str(name).lower(), known, 1)
    advice = f"did you mean {close[0]}?" if close else f"the settings here are {', '.join(known)}"
    return f"{_key(location)}: no such setting; {advice}"


def _known(section: str | None) -> list[str]:
    return sorted(_KEYS[section], key=lambda key: key in TlsSettings.model_fields)  # the main ones first


def _key(location: Iterable[int | str]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
