"""Where clips are kept, until they expire."""

import re
from pathlib import Path
from typing import Protocol

from hubbub_alerting.clip_file import ClipFile
from hubbub_core.private_files import make_private_folder, write_durably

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
