"""Clips that the clip store has not taken yet. On disk they outlast their audio in Kafka or in memory."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from hubbub_core.clips.store import ClipFile
from hubbub_core.runtime.private_files import write_durably


@dataclass(frozen=True, slots=True)
class CutClip:
    clip: ClipFile
    replay_id: str | None
    version: Literal[1] = 1


class ClipOutbox:
    """Replicas on one machine may share the folder, so any file may vanish at any moment."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def knows(self, alarm_id: str, replay_id: str | None) -> bool:
        """Whether it holds that clip, or did."""
        path = self._path(alarm_id, replay_id)
        return path.exists() or path.with_suffix(".done").exists()

    def leave_receipt(self, alarm_id: str, replay_id: str | None) -> None:
        """An empty file, because a clip's order may be read again after its audio has expired."""
        with suppress(OSError):
            self._path(alarm_id, replay_id).with_suffix(".done").touch(0o600)

    def tidy(self, before_unix_s: float) -> None:
        """Drops old receipts, and what a crash left half written."""
        for path, written_unix_s in self._dated("*.done") + self._dated("*.clip.part"):
            if written_unix_s < before_unix_s:
                path.unlink(missing_ok=True)

    def _path(self, alarm_id: str, replay_id: str | None) -> Path:
        return self._folder / f"{uuid.uuid5(uuid.NAMESPACE_URL, f'{replay_id}/{alarm_id}')}.clip"

    def add(self, cut: CutClip) -> None:
        write_durably(self._path(cut.clip.alarm.id, cut.replay_id), msgspec.msgpack.encode(cut))

    def oldest_first(self) -> list[tuple[Path, float]]:
        """Each with the Unix time at which it was cut."""
        return self._dated("*.clip")

    def _dated(self, pattern: str) -> list[tuple[Path, float]]:
        found = []
        for path in self._folder.glob(pattern):
            with suppress(FileNotFoundError):
                found.append((path, path.stat().st_mtime))
        return sorted(found, key=lambda it: it[1])

    def read(self, path: Path) -> CutClip | None:
        """None if the file is damaged."""
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=CutClip)
        except msgspec.DecodeError:
            return None
