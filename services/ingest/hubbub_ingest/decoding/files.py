"""Recordings on disk."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

import numpy as np

from hubbub_core.audio.samples import Pcm, to_seconds
from hubbub_core.errors import UnreadableAudioError
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.decoding.file_layout import MOST_PARTS, Part, split_joined
from hubbub_ingest.decoding.file_part import PIECE_S as PIECE_S
from hubbub_ingest.decoding.file_part import NoFurtherAudioError, PartReader


class _TrackPart(NamedTuple):
    """A further audio track, in one part of a file."""

    part: Part
    track_index: int
    start_sample: int


@dataclass(slots=True)
class _Tally:
    """What has been read of one track."""

    heard_samples: int = 0
    missed_samples: int = 0
    invalid_samples: int = 0
    bad_packets: int = 0
    joins_s: list[float] = field(default_factory=list)

    @property
    def end_sample(self) -> int:
        return self.heard_samples + self.missed_samples

    def add(self, reader: PartReader, *, goes_on: bool = False) -> Iterator[str]:
        """Counts a spent reader, and yields its warnings. `goes_on` says that another reader takes over from it."""
        self.heard_samples += reader.heard_samples
        self.missed_samples += reader.missed_samples
        self.invalid_samples += reader.decoder.invalid_samples
        self.joins_s += reader.decoder.gaps.joins_s
        yield from reader.warnings
        if reader.is_cut_short and not goes_on:
            yield f"it is truncated, and was analysed as far as it goes ({to_seconds(self.end_sample):.1f} s)"
        elif not goes_on:
            self.bad_packets += reader.decoder.bad_packets

    def warnings(self) -> Iterator[str]:
        if self.bad_packets:
            yield f"{self.bad_packets} damaged packets were skipped"
        if self.missed_samples:
            yield f"{to_seconds(self.missed_samples):.1f} s of its audio is missing"
        if self.joins_s:
            yield f"its clock jumps by {sum(self.joins_s):.0f} s, as between joined recordings; times leave that out"
        if self.invalid_samples:
            yield f"{self.invalid_samples} samples are NaN or infinite, and count as silence"


class AudioFile:
    """Opens at once and decodes lazily. `warnings` is whole once `pieces` or `tracks` is spent.

    Recordings that were joined into one file are heard one after the other, and time runs on through them.
    """

    def __init__(self, path: Path, *, mixed: bool = True) -> None:
        """With `mixed`, the channels of a track come as one."""
        self.path, self._is_mixed = path, mixed
        self.warnings: list[str] = []
        self._has_audio = False
        self._why_no_audio = "its audio track is empty"
        self._further: defaultdict[int, list[_TrackPart]] = defaultdict(list)  # by the track's number, from 2
        try:
            parts = self._split()
            self._first, self._later = self._open_first(parts)
        except FileNotFoundError:
            raise self._refusal("no such file") from None
        except PermissionError:
            raise self._refusal("permission denied") from None
        except OSError as error:
            raise self._refusal(str(error.strerror).lower()) from None
        except UnreadableAudioError as error:
            raise self._refusal(str(error)) from None
        self.duration_s = None if self._later else self._first.duration_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._first.close()

    def tagged_start(self) -> datetime | None:
        """When it began, if a tag says so. Naive if the tag has no time zone. Ask before reading."""
        return self._first.tagged_start()

    def pieces(self) -> Iterator[Captured]:
        """The first audio track."""
        yield from self._first_track()
        self._require_audio()
        if self._further:
            self._warn(f"it has {len(self._further) + 1} audio tracks, and only the first was analysed")
        if self._is_mixed and self._first.channel_count > 2:
            self._warn(f"its {self._first.channel_count} channels were averaged, which can hide an incident on one")

    def tracks(self) -> Iterator[Iterator[Captured]]:
        """Every audio track. Each must be spent before the next is asked for."""
        yield self._first_track()
        yield from map(self._further_track, sorted(self._further))
        self._require_audio()

    def _first_track(self) -> Iterator[Captured]:
        tally, refusal = _Tally(), None
        try:
            yield from self._read(self._first, tally)
        except UnreadableAudioError as error:
            refusal = self._why_no_audio = str(error)
        while self._later:
            part, taken_ids = self._later.pop()
            try:
                yield from self._read(PartReader(self.path, part, mixed=self._is_mixed, taken_ids=taken_ids), tally)
            except NoFurtherAudioError:
                self._warn(f"its first audio track ends early, at {to_seconds(tally.end_sample):.1f} s")
            except UnreadableAudioError as error:
                self._warn(f"what follows {to_seconds(tally.end_sample):.1f} s gave no audio: {error}")
        if refusal:
            self._warn(f"its first {'part' if tally.heard_samples else 'track'} gave no audio: {refusal}")
        self._warn(*tally.warnings())

    def _read(self, reader: PartReader, tally: _Tally) -> Iterator[Captured]:
        with closing(reader):
            try:
                yield from reader.pieces()
            except UnreadableAudioError:
                self._note_further_tracks(reader, tally.end_sample)
                raise
            self._has_audio = True
            further_ids = self._note_further_tracks(reader, tally.end_sample)
            if rest := reader.unread_rest():
                self._later.append((rest, further_ids))
            self._warn(*tally.add(reader, goes_on=rest is not None))

    def _note_further_tracks(self, reader: PartReader, start_sample: int) -> frozenset[int]:
        """Returns the ids of all that were noted for this recording."""
        further = reader.further_tracks()
        if reader.part:
            for number, index in enumerate(further, 2):
                self._further[number].append(_TrackPart(reader.part, index, start_sample))
        elif further:
            self._warn(f"it has {len(further) + 1} audio tracks, and only the first can be read from a pipe")
        return frozenset([*reader.taken_ids, *further.values()])

    def _further_track(self, number: int) -> Iterator[Captured]:
        tally, warnings = _Tally(), list[str]()
        for part, index, start_sample in self._further[number]:
            try:
                with closing(PartReader(self.path, part, mixed=self._is_mixed, track_index=index)) as reader:
                    lead_samples = max(start_sample - tally.end_sample, 0)
                    for piece in reader.pieces():
                        yield replace(piece, missed_samples=piece.missed_samples + lead_samples)
                        tally.missed_samples, lead_samples = tally.missed_samples + lead_samples, 0
                    self._has_audio = True
                    warnings += tally.add(reader)
            except UnreadableAudioError as error:
                warnings.append(str(error))
        self._warn(*(f"track {number}: {it}" for it in (*warnings, *tally.warnings()) if it not in self.warnings))

    def _require_audio(self) -> None:
        if not self._has_audio:
            raise self._refusal(self._why_no_audio)

    def _split(self) -> list[Part]:
        """A pipe has no parts."""
        if self.path.is_dir():
            raise UnreadableAudioError("this is a folder; name the files in it")
        if not self.path.is_file():
            return []
        if not self.path.stat().st_size:
            raise UnreadableAudioError("the file is empty")
        if len(parts := split_joined(self.path)) > MOST_PARTS:
            raise UnreadableAudioError(f"it holds over {MOST_PARTS:,} recordings; split it")
        return parts

    def _open_first(self, parts: list[Part]) -> tuple[PartReader, list[tuple[Part, frozenset[int]]]]:
        """Also returns the parts that are left, last first, each with the ids of the tracks to pass over in it."""
        for number, part in enumerate(parts[:-1]):
            try:
                return PartReader(self.path, part, mixed=self._is_mixed), [
                    (it, frozenset()) for it in parts[:number:-1]
                ]
            except UnreadableAudioError as error:
                self._warn(f"its first part gave no audio: {error}")
        return PartReader(self.path, parts[-1] if parts else None, mixed=self._is_mixed), []

    def _warn(self, *warnings: str) -> None:
        self.warnings += [it for it in dict.fromkeys(warnings) if it not in self.warnings]

    def _refusal(self, cause: str) -> UnreadableAudioError:
        return UnreadableAudioError(f"{self.path}: {cause}")


def read_whole(path: Path) -> Pcm:
    """A short recording in one piece, with silence where audio is missing."""
    with AudioFile(path) as file:
        return np.concatenate([np.pad(piece.samples, (piece.missed_samples, 0)) for piece in file.pieces()])
