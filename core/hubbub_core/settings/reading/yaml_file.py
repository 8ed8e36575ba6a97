"""Reads a YAML file as people type it. Errors name the line, and never quote a value."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hubbub_core.errors import SettingsError


class _TextConstructor(SafeConstructor):
    """Leaves scalars as they were typed, so that coach 01 and the password 0123 keep their zeros."""


for _tag in ("int", "float", "bool", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def parse_yaml(content: bytes, path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    try:
        values = yaml.load(content)
    except MarkedYAMLError as error:
        raise SettingsError(f"{path}, line {error.problem_mark.line + 1}: {_syntax(error.problem)}") from None
    except RecursionError:
        raise SettingsError(f"{path}: its lists or keys are nested too deeply") from None
    except TypeError:  # a list or a section where a key should be
        raise SettingsError(f"{path}: {_syntax('')}") from None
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
