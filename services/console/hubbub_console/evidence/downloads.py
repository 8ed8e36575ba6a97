"""Zip and CSV files that are sent as they are made, so that no audio is ever put into a temporary file."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from hubbub_core.spreadsheet import as_csv


class Pipe(io.RawIOBase):
    """What a zip file has written, until it is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(self._parts[-1])

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def table[Row: BaseModel](model: type[Row], page_after: Callable[[Row | None], Sequence[Row]]) -> Iterator[bytes]:
    """A CSV file of every page. `page_after` is given the last row of the page before."""
    yield as_csv([[name for name, field in model.model_fields.items() if not field.exclude]]).encode("utf-8-sig")
    last = None
    while rows := page_after(last):
        yield as_csv(map(_cell, row.model_dump(mode="json").values()) for row in rows).encode()
        last = rows[-1]


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value
