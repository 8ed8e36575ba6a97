"""What several commands do alike."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from hubbub.offline.pipeline import Event
from hubbub.offline.recording import Analysis
from hubbub_core.audio.samples import to_seconds
from hubbub_core.errors import HubbubError
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.decoding.files import AudioFile


def file_events(analysis: Analysis, path: Path, *, on_two_cores: bool = False) -> Iterator[Event]:
    """With a progress bar if it takes a while on a terminal, and the file's warnings at the end."""
    with AudioFile(path) as file:
        yield from analysis.hear_all(with_progress(file, file.pieces()), on_two_cores=on_two_cores)
    analysis.warnings[:0] = file.warnings
    for warning in analysis.warnings:
        complain(f"warning: {path}: {warning}")


def with_progress(file: AudioFile, pieces: Iterator[Captured]) -> Iterator[Captured]:
    total = round(file.duration_s) if file.duration_s else None
    with tqdm(desc=file.path.name, total=total, unit="s", delay=1, disable=None, leave=False) as progress:
        for piece in pieces:
            yield piece
            progress.update(round(to_seconds(piece.missed_samples + len(piece.samples))))


def complain(message: object) -> None:
    tqdm.write(f"hubbub: {message}", sys.stderr)


def check_output(path: Path, suffixes: Sequence[str]) -> None:
    """Before the work, not after it. The suffix keeps `--report *.wav` from overwriting a recording."""
    if path.suffix.lower() not in suffixes:
        raise HubbubError(f"{path}: the name must end in {' or '.join(suffixes)}")
    path.parent.mkdir(parents=True, exist_ok=True)


def table(rows: Iterable[Sequence[str]]) -> str:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
