"""What a recording's path tells: when it began, and which other files are from its camera."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from hubbub_core.errors import SettingsError

# The codes of strftime that a pattern may hold.
_CODES = {
    "Y": r"20\d\d",
    "y": r"\d\d",
    "m": r"0[1-9]|1[0-2]",
    "b": r"[A-Za-z]{3}",
    "d": r"0[1-9]|[12]\d|3[01]",
    "j": r"[0-3]\d\d",
    "H": r"[01]\d|2[0-3]",
    "I": r"0?[1-9]|1[0-2]",
    "p": r"[AaPp][Mm]",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d",
    "f": r"\d{1,6}",
    "z": r"Z|[+-](?:0\d|1[0-4]):?(?:00|30|45)",
    "s": r"\d{13}|\d{10}",
}


def _expand(expression: str) -> str:
    """Each code in a regular expression becomes a group. A code may come again, as in the time of the end."""
    numbers = iter(range(len(expression)))
    return re.sub(r"%(\w)", lambda it: f"(?P<{it[1]}{next(numbers)}>{_CODES[it[1]]})", expression)


_DATE = r"(?<!\d)%Y[-_./]?%m[-_./]?%d"
_AFTER_DATE = r"(?:[-_.T ]{0,3}| at )"
_TIME = r"%H[-_.:h]?%M[-_.:m]?%S(?:\.%f|(?P<f>\d{3}))?(?!\d)"
_IN_DATE_FOLDER = rf".*/{_DATE}/(?:.*/)?(?:(?!\d{{4}})[^/])*?(?<!\d)"
# The expressions below are compiled only when they are used, so a name without a year costs next to nothing.
# Forms that can be read in one way only. After a minus sign, digits are an offset only in ISO 8601's own form.
_USUAL_FORMS = [
    _expand(form) + r"[^/]*$"
    for form in (
        rf"{_DATE}{_AFTER_DATE}%I[-_.:]?%M[-_.:]?%S[-_\s]?%p(?![A-Za-z])",
        rf"{_DATE}T{_TIME}%z(?![^\W_])",
        rf"{_DATE}{_AFTER_DATE}{_TIME}(?:(?!-)%z(?![^\W_])|[-_ ]?(?P<z>UTC)(?![+-]\d))?",
        rf"{_DATE}(?:T%H%M|{_AFTER_DATE}%H[-.:h]%M)(?!\d)(?P<z>Z(?![^\W_]))?",
        rf"{_IN_DATE_FOLDER}%H[-_.:h]%M[-_.:m]%S(?!\d)",
    )
]
_SIX_DIGITS = _expand(rf"{_IN_DATE_FOLDER}%H%M%S(?!\d)[^/]*$")  # a time, or else a counter
_OTHER_TIMES = _expand(rf"{_DATE}(?:{_AFTER_DATE}%H[-_.:h]?%M[-_.:m]?%S)?(?!\d)|(?<!\d)%H[.:]%M[.:]%S(?!\d)")
_BLANK = "\0"
_CAMERA_NUMBER = r"(?<![a-z])(?:c|cam|camera|ch|chan|channel|mic|microphone|tr|track|car|coach|train)[-_ ]?\d\d?(?!\d)"
_NUMBERS = re.compile(rf"{_CAMERA_NUMBER}|(\d+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class NameFacts:
    series: str  # the path without its dates and times, which is the same for all segments of one camera
    start: datetime | None = None  # naive, unless the name has a time zone
    is_from_pattern: bool = False

    def split_counter(self) -> tuple[str, int | None]:
        """The series without the last number of its file name, and that number. A camera's number does not count."""
        stem_start, suffix = self.series.rfind("/") + 1, Path(self.series).suffix
        numbers = [it for it in _NUMBERS.finditer(self.series, stem_start, len(self.series) - len(suffix)) if it[1]]
        if not numbers:
            return self.series, None
        return f"{self.series[: numbers[-1].start()]}{_BLANK}{self.series[numbers[-1].end() :]}", int(numbers[-1][1])


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A user's pattern: codes of strftime, * for any text, and {camera}. It may match anywhere in a path."""
    pattern = pattern.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").removeprefix("./")
    codes = set(re.findall(r"%(.?)", pattern)) - {"%"}
    if unknown := codes - _CODES.keys():
        known = " ".join(f"%{code}" for code in _CODES)
        raise SettingsError(f"the name pattern has %{min(unknown)}; its codes may be {known}")
    has_date = codes & {"Y", "y"} and ("j" in codes or ("d" in codes and codes & {"m", "b"}))
    is_whole = "s" in codes or (has_date and ("H" in codes or codes >= {"I", "p"}))
    if not (is_whole or (not codes and "{camera}" in pattern)) or pattern.count("{camera}") > 1:
        raise SettingsError("the name pattern needs a date and a time, as in {camera}_%Y%m%d_%H%M%S")
    special = {"*": "[^/]*?", "{camera}": "(?P<camera>[^/]+?)", "%%": "[%]", "%": ""}
    tokens = re.findall(r"%.|\{camera\}|\*|.", re.sub(r"\*+", "*", pattern), re.DOTALL)
    body = "".join(special.get(it) or (it if it[0] == "%" else re.escape(it)) for it in tokens)
    end = r"(?:\.[^./]*)?$" if pattern.endswith("{camera}") else r"(?!\d)" if tokens[-1][0] == "%" else ""
    return re.compile((r"(?<!\d)" if tokens[0][0] == "%" else "") + _expand(body) + end)


def read_names(paths: Sequence[Path], pattern: re.Pattern[str] | None) -> list[NameFacts]:
    """Where the pattern does not match, the usual forms are tried."""
    texts = [path.absolute().as_posix() for path in paths]
    facts = [_read_name(text, pattern) for text in texts]
    guesses = defaultdict[str, dict[int, NameFacts]](dict)
    for index, text in enumerate(texts):
        if facts[index] is None and (guess := _facts(_SIX_DIGITS, text)):
            guesses[guess.series][index] = guess
    for series in guesses.values():
        if not _look_like_counters([it.start for it in series.values() if it.start]):
            for index, guess in series.items():
                facts[index] = guess
    return [it or NameFacts(_without_times(text, None)) for it, text in zip(facts, texts, strict=True)]


def _read_name(text: str, pattern: re.Pattern[str] | None) -> NameFacts | None:
    if pattern and (match := _last_match(pattern, text)):
        usual = _read_name(text, None)
        start = _start(match) or (usual.start if usual else None)
        camera = match.groupdict().get("camera")
        folder = _without_times(text[: text.rfind("/", 0, match.start()) + 1], start)  # each train may have a cam1
        series = f"{folder}{camera}/{Path(text).suffix}" if camera else _series(match, start)
        return NameFacts(series, start, is_from_pattern=True)
    return next((facts for form in _USUAL_FORMS if (facts := _facts(form, text))), None)


def _last_match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """The file's own name is tried first, and then more and more of its folders."""
    starts = [0, *(it.end() for it in re.finditer("/", text))]
    return next((match for start in reversed(starts) if (match := pattern.search(text, start))), None)


def _facts(form: str, text: str) -> NameFacts | None:
    match = re.search(_CODES["Y"], text) and re.search(form, text)
    return NameFacts(_series(match, start), start) if match and (start := _start(match)) else None


def _start(match: re.Match[str]) -> datetime | None:
    # Of a code that comes twice, the first counts.
    values = {name[0]: value for name, value in reversed(match.groupdict().items()) if value and name != "camera"}
    if unix := values.get("s"):
        return datetime.fromtimestamp(int(unix) / 10 ** (len(unix) - 10), UTC)
    try:
        text, form = " ".join(values.values()).replace("UTC", "Z"), " ".join(f"%{code}" for code in values)
        return datetime.strptime(text, form) if values else None  # noqa: DTZ007 - the time zone is added later
    except ValueError:
        return None


def _series(match: re.Match[str], start: datetime | None) -> str:
    text = match.string
    for first, end in sorted((match.span(name) for name, value in match.groupdict().items() if value), reverse=True):
        text = f"{text[:first]}{_BLANK}{text[end:]}"
    return _without_times(text, start)


def _without_times(text: str, start: datetime | None) -> str:
    text = re.sub(_OTHER_TIMES, _BLANK, text)
    return re.sub(f"{_BLANK}[-_T/]{start:%H}/", f"{_BLANK}/", text) if start else text  # a folder for each hour


def _look_like_counters(times: list[datetime]) -> bool:
    follow_on = any((later - earlier).total_seconds() == 1 for earlier, later in pairwise(sorted(times)))
    return follow_on or all((it.hour, it.minute) == (0, 0) for it in times)
