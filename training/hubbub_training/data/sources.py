"""The labelled recordings that a command was given: manifests and downloads, less the corpora left out."""

import re
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from hubbub_core.audio.samples import Pcm, to_samples, to_seconds
from hubbub_core.errors import HubbubError, SettingsError
from hubbub_ingest.decoding.files import read_whole
from hubbub_training.data.corpora import read_download
from hubbub_training.data.manifest import Recording, plain, read_manifest, refuse_leaks

_EXPORTED_MANIFEST = "manifest.csv"


@dataclass(frozen=True, slots=True)
class Sources:
    name: str  # for messages
    recordings: list[Recording]
    left_out: frozenset[str]  # corpora, as `plain` spells them


@contextmanager
def unpacked(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The paths, with a private folder in place of each zip file. It holds voices, and so is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="hubbub-") as folder:
        places = {path: Path(folder, str(number), path.name) for number, path in enumerate(paths)}
        try:
            yield [_unzip(it, places[it]) if it.suffix.lower() == ".zip" else it for it in paths]
        except HubbubError as error:
            raise type(error)(re.sub(rf"{re.escape(folder)}[/\\]\d+[/\\]", "", str(error))) from None


def _unzip(path: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise SettingsError(f"{path}: not a zip file that can be read; was its download cut short?") from None
    if not (manifests := sorted(folder.rglob(_EXPORTED_MANIFEST), key=lambda it: len(it.parts))):
        raise SettingsError(f"{path}: there is no {_EXPORTED_MANIFEST} in it")
    return manifests[0]


def read_sources(paths: Sequence[Path], only: Collection[str] = (), leave_out: Collection[str] = ()) -> Sources:
    name = ", ".join(map(str, paths))
    recordings: list[Recording] = []
    for path in paths:
        path = path / _EXPORTED_MANIFEST if (path / _EXPORTED_MANIFEST).is_file() else path
        listed, earlier = read_download(path) if path.is_dir() else read_manifest(path), _files(recordings)
        if twice := earlier and earlier & _files(listed):
            raise SettingsError(f"{path}: {min(twice)} was already given")
        recordings += listed
    refuse_leaks(recordings, name)

    present = {plain(it.corpus) for it in recordings}
    for corpus in (*only, *leave_out):
        if plain(corpus) not in present - {""}:  # a misspelt name would silently keep what must be left out
            known = ", ".join(sorted({it.corpus for it in recordings} - {""}))
            advice = f"there are {known}" if known else "name them in a corpus column"
            raise SettingsError(f"{name}: no corpus is called {corpus!r}; {advice}")
    kept = (set(map(plain, only)) or present) - set(map(plain, leave_out))
    if not kept:
        raise SettingsError(f"{name}: every corpus is left out")
    return Sources(name, [it for it in recordings if plain(it.corpus) in kept], frozenset(present - kept))


def read_audio(recordings: Iterable[Recording]) -> Iterator[tuple[Recording, Pcm]]:
    """File by file, so that each is decoded once."""
    by_file = defaultdict(list)
    for recording in recordings:
        by_file[recording.path].append(recording)
    for parts in tqdm(by_file.values(), "reading", disable=None, leave=False):
        yield from read_parts(parts)


def read_parts(parts: Sequence[Recording]) -> Iterator[tuple[Recording, Pcm]]:
    """Recordings that are all in one file."""
    samples = read_whole(parts[0].path)
    for it in parts:
        part = samples[to_samples(it.start_s) : to_samples(min(it.end_s, to_seconds(len(samples))))]
        if not len(part) or part.min() == part.max():
            raise SettingsError(f"{it.path}: there is only silence from {it.start_s:g} s on; nothing to learn")
        yield it, part


def _files(recordings: Iterable[Recording]) -> set[Path]:
    return {it.path.resolve() for it in recordings}
