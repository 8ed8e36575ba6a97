"""Where the console finds clips. A held clip is a copy in a place that the expiry does not visit."""

from pathlib import Path
from typing import Protocol

from hubbub_core.private_files import write_durably


class Shelf(Protocol):
    """Each call raises FileNotFoundError if the clip is gone, and OSError if its store is away."""

    def read(self, name: str, *, held: bool) -> bytes: ...

    def hold(self, name: str) -> None: ...

    def release(self, name: str) -> None:
        """Deletes the held copy, if there is one."""


class FolderShelf:
    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, folder / "held"

    def read(self, name: str, *, held: bool) -> bytes:
        return ((self._held if held else self._folder) / name).read_bytes()

    def hold(self, name: str) -> None:
        write_durably(self._held / name, self.read(name, held=False))

    def release(self, name: str) -> None:
        (self._held / name).unlink(missing_ok=True)
