"""The clips folder of `hubbub analyze`."""

from pathlib import Path

from hubbub.commands.common import complain
from hubbub_alerting.clip_file import encode_clip
from hubbub_alerting.clip_store import ClipFolder
from hubbub_alerting.clips import Clip
from hubbub_core.audio import to_seconds


class ClipSaver:
    def __init__(self, folder: Path) -> None:
        self._store = ClipFolder(folder)

    def save(self, clip: Clip, recording: Path) -> bool:
        try:
            self._store.store(encode_clip(clip, f"{recording.stem}-{to_seconds(clip.alarm.start_sample):.0f}s"))
        except OSError as error:  # the alarm matters more than its clip
            complain(f"{recording}: a clip could not be saved: {error.strerror}")
            return False
        return True
