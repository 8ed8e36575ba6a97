"""How far the table has got in each partition of the scores.

Faust's own offsets cannot be relied on for that: as it resumes after a rebalance it may drop what it has already
fetched. A bookmark is a row of the same table, so it is never ahead of the dossiers, and it shows such a hole.
"""

from collections.abc import MutableMapping

from hubbub_core.kafka.publisher import Received

PREFIX = "bookmark/"
_SAVE_EVERY_MESSAGES = 50


class Bookmarks:
    def __init__(self, table: MutableMapping[str, bytes]) -> None:
        self._table = table
        self._unsaved: dict[str, int] = {}

    def missed_before(self, record: Received) -> range:
        """The offsets that should have come first."""
        key = _key(record)
        return range(max(self._unsaved.get(key, 0), int(self._table.get(key, 0))), record.offset)

    def move_past(self, record: Received, *, is_routine: bool) -> None:
        """Doing a routine message again changes nothing, so its bookmark need not be saved at once."""
        key = _key(record)
        self._unsaved[key] = record.offset + 1
        if not (is_routine and 0 <= self._unsaved[key] - int(self._table.get(key, 0)) < _SAVE_EVERY_MESSAGES):
            self._table[key] = str(self._unsaved[key]).encode()


def _key(record: Received) -> str:
    return f"{PREFIX}{record.topic}/{record.partition}"
