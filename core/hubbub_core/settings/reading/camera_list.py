"""Reads the list of cameras from a spreadsheet that was saved as CSV. Errors name the line, and never quote a value."""

import csv
import io
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import charset_normalizer

from hubbub_core.errors import SettingsError
from hubbub_core.settings.schema import CameraSettings

_KEYS = CameraSettings.model_fields.keys() - {"labels"}
_NEEDED = {"id", "url"}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_LOOKS_SECRET = re.compile(r"pass(w|_|$)|pwd|secret|token|contrasen|contraseñ|mot_de_passe|clave|credenti")
_NUMBER_WORD = re.compile(r"_?(id|no|nr|num|number|n[º°]|#)\.?$")  # `Train no.` is surely meant as `train`
_WITH_PASSWORD = re.compile(r"://[^/@\s]*:\S*@")
_THRESHOLD_COLUMN = re.compile(r"thresholds?[_.:]+(\w+)|(\w+)_threshold")
_SWITCHES = {name for name, field in CameraSettings.model_fields.items() if field.annotation is bool}
# What spreadsheets write in Spanish, Catalan, French and Italian, and what people type. Pydantic knows the English.
_TRUE = ("verdadero", "cert", "vrai", "vero", "sí", "si", "sì", "oui", "x")
_FALSE = ("falso", "fals", "faux", "non")


def parse_camera_list(content: bytes, path: Path) -> dict[int, dict[str, Any]]:
    """Each camera's settings, by its line. An empty cell is a default, and an unknown column is a label."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SettingsError(f"{path}: this is a workbook; save it as CSV")
    if not (decoded := charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()):
        raise SettingsError(f"{path}: not a text file; save it as CSV in UTF-8")
    text = str(decoded)
    rows = _rows(text, _separator(text, path), path)
    line, titles = next((line, row) for line, row in rows if set(map(_key, row)) >= _NEEDED)
    keys = _check_header(titles, f"{path}, line {line}")
    cameras, row = {}, titles
    for line, row in rows:
        if any(row) and list(map(_key, row)) != keys:  # lists that were joined repeat their header
            cameras[line] = _camera(titles, keys, row, f"{path}, line {line}")
    if not cameras:
        raise SettingsError(f"{path}: it lists no camera")
    if len(row) < len(titles) and any(row) and not text.endswith(("\n", "\r")):
        raise SettingsError(f"{path}, line {line}: the file ends in the middle of a row, as if it were half written")
    has_trains = any("train" in it for it in cameras.values())
    for line in (line for line, it in cameras.items() if has_trains and "coach" in it and "train" not in it):
        raise SettingsError(f"{path}, line {line}: it has a coach and no train. If cells are merged, fill in each row")
    return cameras


def _key(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", title.casefold())


def _separator(text: str, path: Path) -> str:
    for line in text.splitlines()[:_HEADER_WITHIN_LINES]:
        for separator in _SEPARATORS:
            if {_key(it.strip().strip('"').strip()) for it in line.split(separator)} >= _NEEDED:
                return separator
    raise SettingsError(f"{path}: expected a header row with the columns id and url")


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error:
        raise SettingsError(
            f"{path}, line {reader.line_num}: a quotation mark is not closed, or is misplaced"
        ) from None


def _check_header(titles: list[str], where: str) -> list[str]:
    keys = list(map(_key, titles))
    for title, key in zip(titles, keys, strict=True):
        if key and keys.count(key) > 1:
            raise SettingsError(f"{where}: there are two columns called {title}")
        if _THRESHOLD_COLUMN.fullmatch(key):
            continue
        if key not in _KEYS and (close := get_close_matches(_NUMBER_WORD.sub("", key), _KEYS - {*keys}, 1, 0.8)):
            raise SettingsError(f"{where}: did you mean {close[0]} by {title}? If it is a label, give it another name")
        if key not in _KEYS and _LOOKS_SECRET.search(key):
            raise SettingsError(f"{where}: {title} would be sent with every event. Call it password, or remove it")
    return keys


def _camera(titles: list[str], keys: list[str], row: list[str], where: str) -> dict[str, Any]:
    camera: dict[str, Any] = {}
    for number, cell in ((number, cell) for number, cell in enumerate(row) if cell):
        if number >= len(keys) or not keys[number]:
            raise SettingsError(f"{where}: column {number + 1} has no title. Is a cell with a separator not in quotes?")
        key = keys[number]
        cell = cell if key == "password" else cell.replace("\N{NO-BREAK SPACE}", " ")  # or one train would become two
        if kind := _THRESHOLD_COLUMN.fullmatch(key):
            camera.setdefault("thresholds", {})[kind[1] or kind[2]] = cell.replace(",", ".")
        elif key == "thresholds":
            camera[key] = _thresholds(cell) | camera.get(key, {})
        elif key in _KEYS:
            camera[key] = _value(key, cell)
        elif _WITH_PASSWORD.search(cell):
            raise SettingsError(f"{where}: {titles[number]} holds a password, and would be sent with every event")
        else:
            camera.setdefault("labels", {})[titles[number]] = cell
    return camera


def _thresholds(cell: str) -> dict[str, str]:
    """From `bang=0.9; glass=0,95`."""
    pairs = re.split(r"[;|\n]|,(?!\d)|(?<=\d)\s+(?=[a-zA-Z])", cell)
    parts = (it.replace(":", "=").partition("=") for it in pairs if it.strip())
    return {kind.strip(): value.strip().replace(",", ".") for kind, _, value in parts}


def _value(key: str, cell: str) -> object:
    if key in _SWITCHES:
        return True if (word := cell.casefold()) in _TRUE else False if word in _FALSE else word
    if key == "kinds":
        return re.split(r"[\s,;|]+", cell.strip(",;|"))
    if key == "presets":
        pairs = (it.partition("=") for it in re.split(r"[,;|\n]", cell) if it.strip())
        return {name.strip(): token.strip() or None for name, _, token in pairs}
    return cell
