"""Clips that are cut and not yet in S3. On disk they outlast the half hour for which Kafka keeps their audio."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from hubbub_alerting.clip_file import ClipFile
from hubbub_core.private_files import make_private_folder, write_durably


@dataclass(frozen=True, slots=True)
class Parcel:
    clip: ClipFile
    replay_id: str | None
    version: Literal[1] = 1


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._folder = make_private_folder(folder, "outbox")
        for unfinished in self._folder.glob("*.clip.part"):
            unfinished.unlink(missing_ok=True)

    def knows(self, alarm_id: str, replay_id: str | None) -> bool:
        """Whether it holds that clip, or did."""
        path = self._path(alarm_id, replay_id)
        return path.exists() or path.with_suffix(".done").exists()

    def retire(self, path: Path) -> None:
        """Leaves an empty receipt: the clip's order may be read again after its audio has expired."""
        path.replace(path.with_suffix(".done")).write_bytes(b"")

    def drop_receipts(self, before_unix_s: float) -> None:
        for receipt in self._folder.glob("*.done"):
            if (status := receipt.stat()).st_size or status.st_mtime < before_unix_s:
                receipt.unlink()

    def _path(self, alarm_id: str, replay_id: str | None) -> Path:
        return self._folder / f"{uuid.uuid5(uuid.NAMESPACE_URL, f'{replay_id}/{alarm_id}')}.clip"

    def add(self, parcel: Parcel) -> None:
        write_durably(self._path(parcel.clip.alarm.id, parcel.replay_id), msgspec.msgpack.encode(parcel))

    def oldest_first(self) -> list[Path]:
        return sorted(self._folder.glob("*.clip"), key=lambda path: path.stat().st_mtime)

    def read(self, path: Path) -> Parcel | None:
        """None if the file is damaged."""
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=Parcel)
        except msgspec.DecodeError:
            return None
