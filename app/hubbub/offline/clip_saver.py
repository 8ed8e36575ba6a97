"""The clips folder of `hubbub analyze`."""

from pathlib import Path

from hubbub.cli.common import complain
from hubbub.offline.archive.joining import Recording
from hubbub_core.clips.cutting import Clip
from hubbub_core.clips.encoding import encode_clip
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.runtime.private_files import make_private_folder


class ClipSaver:
    def __init__(self, folder: Path) -> None:
        self._store = ClipFolder(make_private_folder(folder, "clips folder"))

    def save(self, clip: Clip, recording: Recording) -> bool:
        alarm, path = recording.alarm(clip.alarm), recording.file_at(clip.alarm.start_sample).segment.path
        track, channel = f"-track{alarm.track}" * (alarm.track > 1), f"-channel{alarm.channel}" * (alarm.channel > 1)
        try:
            self._store.store(encode_clip(clip, f"{path.stem}{track}{channel}-{alarm.start_s:.0f}s"))
        except OSError as error:  # the alarm matters more than its clip
            complain(f"{path}: a clip could not be saved: {error.strerror}")
            return False
        return True
