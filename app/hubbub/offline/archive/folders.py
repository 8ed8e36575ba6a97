"""Finds the recordings in a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hubbub_core.clips.store import CLIP_NAMES

# A file with one of these suffixes must be readable.
_RECORDING_SUFFIX = re.compile(
    r"\.(wave?|bwf|rf64|w64|flac|aif[fc]?|caf|au|mp[234]|m4[av]|aac|ac3|amr|og[agv]|opus|wm[av]|asf|mk[av]|webm|mov|3gp"
    r"|avi|flv|m?2?ts|mpe?g|ps|mxf|dav|[ua]l|m?ulaw|alaw|pcm[ua]?|g7\d\d[ua]?|sw)",
    re.IGNORECASE,
)
# These are not opened. A playlist would have its segments analysed twice. Any other suffix is tried.
_OTHER_SUFFIX = re.compile(
    r"\.(jpe?g|png|gif|bmp|webp|thm|txt|log|md|csv|tsv|json|xml|ya?ml|ini|html?|pdf|docx?|xlsx?|srt|vtt|md5|sha\d*"
    r"|db|sqlite|idx|exe|dll|zip|gz|7z|rar|m3u8?|mpd|ffconcat|pls|sdp)",
    re.IGNORECASE,
)
_SYSTEM_NAME = re.compile(r"\..*|@eaDir|#recycle|\$RECYCLE\.BIN|System Volume Information|__MACOSX", re.DOTALL)


@dataclass(slots=True)
class FolderContents:
    candidates: list[Path] = field(default_factory=list)  # in the order in which a person would sort them
    skipped: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def has_recording_suffix(path: Path) -> bool:
    return bool(_RECORDING_SUFFIX.fullmatch(path.suffix))


def search_folder(folder: Path, clips_folder: Path | None) -> FolderContents:
    """At any depth, and through links. It leaves out hidden files, and the clips that we saved in `clips_folder`."""
    contents, clips_folder = FolderContents(), clips_folder and clips_folder.resolve()
    for path in _files_in(folder, set(), contents.failures):
        if _OTHER_SUFFIX.fullmatch(path.suffix):
            contents.skipped.append(path)
        elif not (CLIP_NAMES.fullmatch(path.name) and path.parent.resolve() == clips_folder):
            contents.candidates.append(path)
    return contents


def _files_in(folder: Path, seen: set[Path], failures: list[str]) -> Iterator[Path]:
    """Yields a file once, however many links lead to it."""
    try:
        real_folder = folder.resolve()
        with os.scandir(folder) as listing:
            entries = [it for it in listing if not _SYSTEM_NAME.fullmatch(it.name)]
    except OSError as error:
        failures.append(f"{folder}: {str(error.strerror).lower()}")
        return
    seen.add(real_folder)
    for entry in sorted(entries, key=lambda it: (it.is_symlink(), _natural_order(it.name))):
        path = folder / entry.name
        real = Path(os.path.realpath(path)) if entry.is_symlink() else real_folder / entry.name
        if real in seen:
            continue
        seen.add(real)
        if path.is_dir():
            yield from _files_in(path, seen, failures)
        elif path.is_file() or not path.exists():  # a pipe would never end
            yield path


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """Puts 2 before 10."""
    return [int(it) if n % 2 else it.casefold() for n, it in enumerate(re.split(r"([0-9]+)", name))], name
