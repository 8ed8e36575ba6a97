"""When a recording began, according to its tags."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

# The most trustworthy first: editing a file changes its creation_time, and leaves the first two alone.
_KEYS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "date")
_DATE_AND_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)[T ](\d\d)\D(\d\d)\D(\d\d)([.,]\d+)? ?(Z|[+-][\d:]+)?")
_EARLIEST_YEAR = 2001  # a clock that was never set starts in 1904, 1970 or 2000


def start_in_tags(tags: Mapping[str, str], rate_hz: int) -> datetime | None:
    """Takes the tags as FFmpeg names them. The result is naive if the tag has no time zone."""
    tags = {key.lower(): value.strip() for key, value in tags.items()}
    if "time_reference" in tags and (start := _broadcast_wave_start(tags, rate_hz)):
        return start
    return next((start for key in _KEYS if (start := _parse(tags.get(key, "")))), None)


def _broadcast_wave_start(tags: Mapping[str, str], rate_hz: int) -> datetime | None:
    """BWF has a local date and time, and a count of samples since midnight that may follow another clock."""
    stated = _parse(f"{tags.get('date')} {tags.get('creation_time')}")
    midnight, count = _parse(f"{tags.get('date')} 00:00:00"), tags["time_reference"]
    if not (midnight and count.isdecimal() and 0 < int(count) < 86_400 * rate_hz):
        return stated
    counted = midnight + timedelta(seconds=int(count) / rate_hz)
    return counted if not stated or stated == midnight or abs(counted - stated) < timedelta(seconds=2) else stated


def _parse(text: str) -> datetime | None:
    if (parts := _DATE_AND_TIME.match(text.replace("UTC", "Z"))) and _EARLIEST_YEAR <= int(parts[1]) < 2100:
        with suppress(ValueError):
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}{}".format(*parts.groups("")))
    return None
