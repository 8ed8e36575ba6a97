"""Where clips are kept, until they expire."""

import os
import re
from pathlib import Path
from typing import Protocol

from hubbub_alerting.clip_file import ClipFile
from hubbub_core.errors import SettingsError

# Expiry touches nothing else, because users may keep other files in the folder.
OUR_FILES = re.compile(r".*-[0-9a-f]{20}\.(wav|mp4)(\.part)?")


class ClipStore(Protocol):
    def store(self, clip: ClipFile) -> str:
        """Returns the clip's location once it is durable. Storing it again is harmless. Raises OSError."""

    def expire(self, stored_before_unix_s: float) -> int:
        """Deletes older clips, and says how many."""


class ClipFolder:
    """Files that only their owner can read."""

    def __init__(self, folder: Path) -> None:
        self._folder = make_private_folder(folder, "clips folder")

    def store(self, clip: ClipFile) -> str:
        return str(write_durably(self._folder / clip.name, clip.content))

    def expire(self, stored_before_unix_s: float) -> int:
        ours = [path for path in self._folder.glob("*") if OUR_FILES.fullmatch(path.name)]
        expired = [path for path in ours if path.stat().st_mtime < stored_before_unix_s]
        for path in expired:
            path.unlink(missing_ok=True)
        return len(expired)


def make_private_folder(folder: Path, what: str) -> Path:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"{folder}: cannot make the {what}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise SettingsError(f"{folder}: cannot write to the {what}")
    return folder


def write_durably(path: Path, content: bytes) -> Path:
    """Whole or not at all, and for its owner's eyes only."""
    unfinished = path.with_name(f"{path.name}.part")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # it may have been tidied away since
    unfinished.touch(0o600)
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return unfinished.replace(path)
