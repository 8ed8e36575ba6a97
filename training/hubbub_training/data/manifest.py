"""Reads a CSV list of labelled recordings, as a spreadsheet saves it."""

import csv
import io
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import SettingsError, why_no_file
from hubbub_training.data.labels import CLASS_OF_KIND, KIND_OF_CLASS, LABELS

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
_COLUMNS = ("path", "label", "group", "corpus", "split", "strong", "start_s", "end_s")
# An alarm's kind may stand for its class, and `none` is a recording in which nothing happens.
_LABEL_OF_WORD = {label: label for label in LABELS} | {"none": "background"}
_LABEL_OF_WORD |= {str(kind): name for kind, name in CLASS_OF_KIND.items()}
_LABEL_OF_WORD[Kind.DISRUPTIVE] = "anger"  # it stands for any of four emotions, so it is learnt as a faint one
_STRONG = dict.fromkeys(["", "1", "1.0", "true", "yes"], True) | dict.fromkeys(["0", "0.0", "false", "no"], False)
_SEX = {"f": "f", "female": "f", "woman": "f", "m": "m", "male": "m", "man": "m"}


@dataclass(frozen=True, slots=True)
class Recording:
    path: Path
    label: str
    group: str
    corpus: str
    split: str
    strong: bool
    start_s: float
    end_s: float  # infinite: to the end of the file
    language: str = ""
    sex: str = ""  # f or m, where it is known
    is_disruptive: bool = False  # it was labelled with that kind
    # These are for the console's export.
    alarm: str = ""
    occasion: str = ""  # the alarms of one train at one moment share it
    listened_s: float | None = None  # the share of the microphones' time that its file stands for

    @property
    def kind(self) -> Kind | None:
        """Of the incident that it is. A faintly acted emotion is none."""
        return Kind.DISRUPTIVE if self.is_disruptive else KIND_OF_CLASS.get(self.label) if self.strong else None


def read_manifest(path: Path) -> list[Recording]:
    """Refuses a missing file, an unknown label, or a group that is in two splits."""
    recordings = []
    for line, row in _rows(path):
        try:
            if not (
                row.get("alarm") and row["start_s"] and row["start_s"] == row["end_s"]
            ):  # version 0.1 exported such
                recordings.append(_recording(row, path.parent))
        except ValueError as error:
            raise SettingsError(f"{path}, line {line}: {error}") from None
    if not recordings:
        raise SettingsError(f"{path}: it lists no recordings")
    refuse_leaks(recordings, str(path))
    return recordings


def refuse_leaks(recordings: Iterable[Recording], source: str) -> None:
    splits = defaultdict(set)
    for recording in recordings:
        splits[f"the group {recording.group!r}"].add(recording.split)
        splits[f"the file {recording.path}"].add(recording.split)
    for name, found in splits.items():
        if len(found) > 1:
            raise SettingsError(f"{source}: {name} is in both {' and '.join(sorted(found))}")


def plain(name: str) -> str:
    """One spelling of a corpus's or a language's name, so that CREMA-D is cremad."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            for _, cells in rows:  # a title may stand above the header
                header = [cell.lower().replace(" ", "_") for cell in cells]
                if {"path", "label"} <= set(header):
                    _check_header(path, header)
                    return [(line, _row(path, line, header, cells)) for line, cells in rows if any(cells)]
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError, csv.Error:
        raise SettingsError(f"{path}: not a CSV file in UTF-8; save it as 'CSV UTF-8'") from None
    raise SettingsError(f"{path}: no header row with the columns path and label")


def _check_header(path: Path, header: list[str]) -> None:
    for name in header:
        if name in _COLUMNS and header.count(name) > 1:
            raise SettingsError(f"{path}: there are two columns called {name}")
        # Other columns are welcome, but a misspelt `split` would silently train on the test data.
        if close := get_close_matches(name, [column for column in _COLUMNS if column not in header], 1, 0.75):
            raise SettingsError(f"{path}: the column {name!r} is not known; did you mean {close[0]}?")


def _row(path: Path, line: int, header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise SettingsError(f"{path}, line {line}: it has more cells than the header")
    return dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells, strict=False))


def _recording(row: dict[str, str], folder: Path) -> Recording:
    path = folder / Path(row["path"].replace("\\", "/")).expanduser()
    if cause := why_no_file(path):
        raise ValueError(f"{cause}: {path}" if row["path"] else "the path is empty")
    start_s, end_s = _seconds(row, "start_s", 0), _seconds(row, "end_s", math.inf)
    if bool(row["start_s"]) != bool(row["end_s"]):
        raise ValueError("give both start_s and end_s, or neither for the whole recording")
    if not 0 <= start_s < end_s:
        raise ValueError("start_s must be at least 0 and come before end_s")
    word = _word(row["label"], "label", list(_LABEL_OF_WORD))
    return Recording(
        path=path,
        label=_LABEL_OF_WORD[word],
        group=row["group"] or row["path"],
        corpus=row["corpus"],
        split=_word(row["split"] or TRAIN, "split", list(SPLITS)),
        strong=_STRONG[_word(row["strong"], "strong", list(_STRONG))] and word != Kind.DISRUPTIVE,
        start_s=start_s,
        end_s=end_s,
        language=plain(row.get("language", "")),
        sex=_SEX.get(plain(row.get("sex", "")), ""),
        is_disruptive=word == Kind.DISRUPTIVE,
        alarm=row.get("alarm", ""),
        occasion=row.get("occasion", "") if row.get("alarm") else "",
        listened_s=_seconds(row, "listened_s", 0) if row.get("listened_s") else None,
    )


def _word(cell: str, column: str, known: list[str]) -> str:
    word = "_".join(cell.lower().split())
    if word in known:
        return word
    close = get_close_matches(word, known, 1)
    advice = f"did you mean {close[0]}?" if close else f"it must be one of {', '.join(filter(None, known))}"
    raise ValueError(f"{column} is {cell!r}; {advice}")


def _seconds(row: dict[str, str], column: str, default: float) -> float:
    cell = row[column]
    whole, comma, fraction = cell.partition(",")
    if comma and len(fraction) == 3 and whole not in ("", "0"):
        raise ValueError(f"{column} is {cell!r}, which may mean {whole}.{fraction} or {whole}{fraction}; write one")
    try:
        return float(cell.replace(",", ".")) if cell else default
    except ValueError:
        raise ValueError(f"{column} is {cell!r}; it must be a number of seconds") from None
