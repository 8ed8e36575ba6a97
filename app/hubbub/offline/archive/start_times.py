"""When a recording began, from its name and its tags, in the right time zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import product
from typing import Literal
from zoneinfo import ZoneInfo

from hubbub.offline.archive.names import NameFacts
from hubbub_core.errors import SettingsError

StartSource = Literal["name", "tag"]

_AGREE_WITHIN_S = 2
_OFFSET_STEP_S, _LARGEST_OFFSET_S = 900, 14 * 3_600


@dataclass(frozen=True, slots=True)
class Start:
    unix_s: float
    zone: tzinfo | None  # in which its times are shown; None is this machine's
    repeated_at_unix_s: float | None = None  # the other reading of a local time that came twice, as summer time ended
    warning: str | None = None

    @property
    def readings_unix_s(self) -> tuple[float, ...]:
        return (self.unix_s,) if self.repeated_at_unix_s is None else (self.unix_s, self.repeated_at_unix_s)

    def after(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.unix_s + seconds, UTC).astimezone(self.zone)


def parse_zone(text: str) -> tzinfo:
    """A name of the IANA database, or an offset from UTC."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?", text.strip().upper() or "?"):
        size = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    for name in (text.strip(), text.strip().title()):
        try:
            return ZoneInfo(name)
        except KeyError, ValueError, OSError:
            continue
    raise SettingsError(f"{text!r} is not a time zone; give a name such as Europe/Madrid, or UTC, or +01:00")


def choose_start(
    name: NameFacts, tagged: datetime | None, duration_s: float, zone: tzinfo | None, source: StartSource | None
) -> Start | None:
    """The name wins a disagreement, because copying or exporting a recording often resets its tags."""
    by_name = _in_zone(name.start, zone) if name.start and source != "tag" else None
    by_tag = _in_zone(tagged, zone) if tagged and source != "name" else None
    if not (name.start and tagged and by_name and by_tag):
        return by_name or by_tag
    if by_tag.repeated_at_unix_s is None or by_name.repeated_at_unix_s is None:
        for name_s, tag_s in product(by_name.readings_unix_s, by_tag.readings_unix_s):
            if abs(name_s - tag_s) <= _AGREE_WITHIN_S:
                return Start(tag_s if 0 <= tag_s - name_s < 1 else name_s, by_name.zone)  # a name is cut to seconds
    is_agreed = any(abs(by_name.unix_s + it - by_tag.unix_s) <= _AGREE_WITHIN_S for it in (0, duration_s))
    if name.is_from_pattern or is_agreed:  # some recorders tag a file as they close it
        return by_name
    if zone is None and name.start.tzinfo is None and tagged.tzinfo:
        # With no time zone given, a local name beside a tag in UTC tells the recorder's.
        ahead_s = name.start.replace(tzinfo=UTC).timestamp() - by_tag.unix_s
        offset_s = round(ahead_s / _OFFSET_STEP_S) * _OFFSET_STEP_S
        if abs(ahead_s - offset_s) <= _AGREE_WITHIN_S and abs(offset_s) <= _LARGEST_OFFSET_S:
            return Start(by_tag.unix_s + ahead_s - offset_s, timezone(timedelta(seconds=offset_s)))
    said = [it.after(0).isoformat(" ", "seconds") for it in (by_name, replace(by_tag, zone=by_name.zone))]
    return replace(
        by_name, warning=f"its name says that it began at {said[0]}, and its tag at {said[1]}; the name was used"
    )


def _in_zone(time: datetime, zone: tzinfo | None) -> Start:
    if time.tzinfo:
        return Start(time.timestamp(), zone or (time.tzinfo if time.utcoffset() else None))
    first_s, second_s = (time.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first_s < second_s:
        warning = f"{time:%H:%M} came twice that night, as the clocks went back; the first was used"
        return Start(first_s, zone, second_s, warning)
    if first_s > second_s:
        return Start(first_s, zone, None, f"the clocks skipped {time:%H:%M} that night; it was read as winter time")
    return Start(first_s, zone)


def settle_repeated_hour(starts: Sequence[Start], durations_s: Sequence[float], within_s: float) -> list[Start]:
    """Takes one camera's segments. A start that came twice gets the reading at which it meets another segment."""
    readings = [(n, at_s) for n, start in enumerate(starts) for at_s in start.readings_unix_s]
    meetings = sorted(
        (error_s, earlier, later)
        for earlier, later in product(readings, readings)
        if earlier[0] != later[0] and (error_s := abs(later[1] - earlier[1] - durations_s[earlier[0]])) <= within_s
    )
    settled = {n: start.unix_s for n, start in enumerate(starts) if start.repeated_at_unix_s is None}
    followed, preceded = set[int](), set[int]()

    def is_decisive(a: int, a_s: float, b: int, b_s: float) -> bool:
        is_free = a not in followed and b not in preceded and settled.get(a, a_s) == a_s and settled.get(b, b_s) == b_s
        spans_the_change = a_s == starts[a].unix_s and b_s == starts[b].repeated_at_unix_s
        return is_free and (a in settled or b in settled or spans_the_change)

    while meeting := next(((a, b) for _, a, b in meetings if is_decisive(*a, *b)), None):
        settled.update(meeting)
        followed.add(meeting[0][0])
        preceded.add(meeting[1][0])
    return [
        Start(settled[n], start.zone) if n in settled and start.repeated_at_unix_s else start
        for n, start in enumerate(starts)
    ]
