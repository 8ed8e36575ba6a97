"""What a recording's own bytes say about it, where FFmpeg would stop early or say nothing."""

import re
import uuid
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

MOST_PARTS = 100_000
_SCAN_BYTES = 2**20
_ASF_HEADER = uuid.UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_LONGEST_HEADER_BYTES = 64
# How a file begins: the bytes to search for, how far into the file they lie, and the whole pattern.
# Each has eight fixed bytes or more, so that none turns up by chance in the audio.
_HEADERS = [
    (mark, offset, re.compile(pattern, re.DOTALL))
    for mark, offset, pattern in (
        (b"WAVE", 8, rb"(?:RIFF|RF64)....WAVE"),
        (b"AVI LIST", 8, rb"RIFF....AVI LIST"),
        (b"riff.\x91\xcf\x11", 0, rb"riff\.\x91\xcf\x11"),
        (b"AIF", 8, rb"FORM....AIF[FC]"),
        (b"caff", 0, rb"caff\0\x01\0\0desc"),
        (b".snd", 0, rb"\.snd\0\0......\0\0\0"),
        (b"fLaC", 0, rb'fLaC[\0\x80]\0\0"'),
        (b"OggS\0\x02", 0, rb"OggS\0\x02\0{8}"),
        (b"FLV\x01", 0, rb"FLV\x01.\0\0\0\t"),
        (b"ftyp", 4, rb"\0\0\0.ftyp[ -~]{4}"),
        (b"\x1aE\xdf\xa3", 0, rb"\x1aE\xdf\xa3.{0,40}(?:matroska|webm)"),
        (_ASF_HEADER, 0, re.escape(_ASF_HEADER)),
    )
]
_UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # programs that write to a pipe put this much or more
_LONGEST_OGG_PAGE_BYTES = 65_307
_OGG_TRACKS_WITHIN_BYTES = 512  # each track of one recording has a first page, and these follow each other


@dataclass(frozen=True, slots=True)
class Part:
    """A range of a file's bytes that holds one recording. Offsets count from its start."""

    path: Path
    start: int
    size: int
    is_whole_file: bool = False

    def read(self, offset: int, count: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start + offset)
            return file.read(max(min(count, self.size - offset), 0))

    @property
    def has_known_header(self) -> bool:
        head = self.read(0, _LONGEST_HEADER_BYTES)
        return any(pattern.match(head) for _, _, pattern in _HEADERS)

    def is_cut_short(self) -> bool | None:
        """By its own marks, since FFmpeg takes the length of these formats from what is left. None if it has none."""
        head = self.read(0, 4_096)
        if head.startswith(b"RIFF"):
            return self.size < int.from_bytes(head[4:8], "little") < _UNKNOWN_RIFF_SIZE
        if head.startswith(_ASF_HEADER):
            properties = head.partition(_ASF_FILE_PROPERTIES)[2]
            is_live = properties[72:73] and properties[72] & 1  # then its size was not known when it was written
            return not is_live and self.size < int.from_bytes(properties[24:32], "little")
        if head.startswith(b"OggS"):
            tail = self.read(max(self.size - _LONGEST_OGG_PAGE_BYTES, 0), _LONGEST_OGG_PAGE_BYTES)
            page = tail[tail.rfind(b"OggS\0") :]
            closes_stream = len(page) > 27 and page[5] & 4
            return not closes_stream or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
        return None

    def has_tags_at(self, offset: int) -> bool:
        """Whether a chunk or a tag begins there, as may after the audio of a WAV or an AIFF."""
        head = self.read(offset, 16).removeprefix(b"\0")  # chunks are padded to an even length
        if head.startswith((b"ID3", b"APETAGEX")):
            return True
        sizes = (int.from_bytes(head[4:8], "little"), int.from_bytes(head[4:8], "big"))
        return bool(re.match(rb"[A-Za-z_][\w ]{3}", head)) and min(sizes) <= self.size - offset


def split_joined(path: Path) -> list[Part]:
    """One part, or several where whole recordings of one format were put end to end. MOST_PARTS and one at most."""
    whole = Part(path, 0, path.stat().st_size, is_whole_file=True)
    head, starts = whole.read(0, _LONGEST_HEADER_BYTES), [0]
    for mark, offset, pattern in (it for it in _HEADERS if it[2].match(head)):
        least_bytes, last = _OGG_TRACKS_WITHIN_BYTES if head.startswith(b"OggS") else 1, 0
        for scanned in range(0, whole.size, _SCAN_BYTES):
            data, at = whole.read(scanned, _SCAN_BYTES + _LONGEST_HEADER_BYTES), -1
            while 0 <= (at := data.find(mark, at + 1 + offset) - offset) < _SCAN_BYTES and len(starts) <= MOST_PARTS:
                if pattern.match(data, at):
                    starts += [scanned + at] if scanned + at - last >= least_bytes else []
                    last = scanned + at
    parts = [Part(path, start, end - start) for start, end in pairwise([*starts, whole.size])]
    return parts if len(parts) > 1 else [whole]
