"""Where clips are kept, until they expire."""

import os
import re
from pathlib import Path
from typing import Protocol

from hubbub_alerting.clips import Clip
from hubbub_core.errors import SettingsError

# Expiry touches nothing else, because users may keep other files in the folder.
_OUR_FILES = re.compile(r".*-[0-9a-f]{20}\.wav(\.part)?")


class ClipStore(Protocol):
    def store(self, clip: Clip, label: str) -> str:
        """Returns the clip's location once it is durable. Storing it again is harmless. Raises OSError."""

    def expire(self, stored_before_unix_s: float) -> int:
        """Deletes older clips, and says how many."""


class ClipFolder:
    """Files that only their owner can read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(f"{folder}: cannot make the clips folder: {error.strerror}") from None
        if not os.access(folder, os.W_OK):
            raise SettingsError(f"{folder}: cannot write to the clips folder")

    def store(self, clip: Clip, label: str) -> str:
        name = re.sub(r"[^\w.-]+", "_", label, flags=re.ASCII).lstrip(".-")[-150:]
        path = self._folder / f"{name}-{clip.alarm.kind}-{clip.alarm.id}.wav"
        unfinished = path.with_suffix(".wav.part")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # it may have been tidied away since
        unfinished.touch(0o600)
        with unfinished.open("wb") as file:
            file.write(clip.wav_bytes())
            file.flush()
            os.fsync(file.fileno())
        return str(unfinished.replace(path))

    def expire(self, stored_before_unix_s: float) -> int:
        ours = [path for path in self._folder.glob("*.wav*") if _OUR_FILES.fullmatch(path.name)]
        expired = [path for path in ours if path.stat().st_mtime < stored_before_unix_s]
        for path in expired:
            path.unlink(missing_ok=True)
        return len(expired)
