"""Reads settings from YAML and the environment. Errors name the file and the key, and never quote a value."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, cast

import pydantic_settings
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hubbub_core.errors import SettingsError
from hubbub_core.server_settings import TlsSettings, WebhookSettings
from hubbub_core.setting_types import Section
from hubbub_core.settings import ENVIRONMENT_PREFIX, CameraSettings, Settings

MAX_FILE_BYTES = 16 * 2**20
_SECTIONS = {name: type(it.default) for name, it in Settings.model_fields.items() if isinstance(it.default, Section)}
_LISTS: dict[str, type[Section]] = {"cameras": CameraSettings, "webhooks": WebhookSettings}
_KEYS = {None: Settings.model_fields} | {name: it.model_fields for name, it in (_SECTIONS | _LISTS).items()}
_VARIABLES = [key.upper() for key in (*_KEYS[None], *(f"{name}__{key}" for name in _SECTIONS for key in _KEYS[name]))]

_Part = TypeVar("_Part")


class _TextConstructor(SafeConstructor):
    """Leaves scalars as they were typed, so that coach 01 and the password 0123 keep their zeros."""


for _tag in ("int", "float", "bool", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def load_settings(path: Path | None = None, *, needs_passwords: bool = True) -> Settings:
    """Paths in the file are relative to the file's folder.

    A service that never logs in to a camera need not be given the cameras' passwords.
    """
    _refuse_misspelt_variables()
    values = _read_yaml(path) if path else {}
    for key in values.keys() - Settings.model_fields.keys():
        raise SettingsError(f"{path}: {_unknown((key,))}")
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise SettingsError("; ".join(_describe(problem, path) for problem in error.errors()[:5])) from None
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"{ENVIRONMENT_PREFIX}* in the environment: {error}; it must be JSON") from None
    for index, camera in enumerate(settings.cameras):
        if needs_passwords and camera.lacks_password:
            source = _variable(("cameras",)) or path
            raise SettingsError(
                f"{source}: cameras[{index}]: password_env names an environment variable that is not set"
            )
    base = path.parent if path else Path()
    own_profile = base / Path(settings.profile).expanduser()
    profile = str(own_profile) if own_profile.is_dir() else settings.profile
    return _anchored(settings, base, ()).model_copy(update={"profile": profile})


def _anchored(value: _Part, base: Path, location: tuple[str, ...]) -> _Part:
    """With every path that no variable set made relative to `base`."""
    anchored: Any = value
    if isinstance(value, Path) and not _variable(location):
        anchored = base / value
    elif isinstance(value, list):
        anchored = [_anchored(entry, base, location) for entry in value]
    elif isinstance(value, BaseModel) and not isinstance(value, CameraSettings):
        fields = {key: _anchored(it, base, (*location, key)) for key, it in value}
        anchored = value.model_construct(value.model_fields_set, **fields)
    return cast(_Part, anchored)


def _read_yaml(path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SettingsError(f"{path}: a settings file may be {MAX_FILE_BYTES // 2**20} MB at most")
        values = yaml.load(path.read_bytes())
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise SettingsError(f"{path}, line {error.problem_mark.line + 1}: {_syntax(error.problem)}") from None
    except YAMLError:
        raise SettingsError(f"{path}: not a text file in UTF-8 or UTF-16") from None
    if not isinstance(values or {}, dict):
        raise SettingsError(f"{path}: expected keys such as `cameras:` at the top")
    # A section whose lines are all commented out is an absent section.
    return {str(key): value for key, value in (values or {}).items() if value is not None}


def _syntax(problem: str) -> str:
    """In our own words: the parser quotes what it tripped over, and that is often a password."""
    if duplicate := re.match(r'found duplicate key "(\w+)"', problem):
        return f"duplicate key {duplicate[1]}"
    if "'\\t'" in problem:
        return "YAML allows no tabs here; indent with spaces"
    return (
        "not valid YAML here or just above. Check the indentation, that a plain space follows each colon, "
        "and that passwords and URLs are in 'single quotes'"
    )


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


def _describe(problem: ErrorDetails, path: Path | None) -> str:
    location = problem["loc"]
    source = _variable(location) or path
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f"{source}: {_unknown(location)}"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected keys and values, such as " + ", ".join(_known(str(location[0]))[:2])
    return f"{source}: {_key(location)}: {message}"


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
