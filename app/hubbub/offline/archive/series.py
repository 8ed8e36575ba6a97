"""Analyses one series of files. A bad file does not stop the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hubbub.offline.alarm import Alarm
from hubbub.offline.archive.joining import JoinedFile, Recording
from hubbub.offline.archive.plan import Segment
from hubbub.offline.archive.start_times import Start
from hubbub.offline.pipeline import Event
from hubbub.offline.recording import AnalysisConfig
from hubbub_core.contracts.events import AlarmEnded
from hubbub_core.errors import HubbubError, UnreadableAudioError
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.decoding.files import AudioFile


class FileWarning(NamedTuple):
    path: Path
    text: str

    def __str__(self) -> str:
        return f"{self.path}: {self.text}"


@dataclass(slots=True)
class Findings:
    alarms: list[Alarm] = field(default_factory=list)  # by file, and then in the order in which they were raised
    file_count: int = 0  # of those that were analysed
    join_count: int = 0
    skipped: list[Path] = field(default_factory=list)  # files from a folder that turned out to be no recordings
    warnings: list[FileWarning] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, more: Findings) -> None:
        self.alarms += more.alarms
        self.file_count += more.file_count
        self.join_count += more.join_count
        self.skipped += more.skipped
        self.warnings += more.warnings
        self.failures += more.failures


@dataclass(slots=True)
class SeriesAnalysis:
    """It is used once."""

    config: AnalysisConfig
    clips: bool = False
    on_two_cores: bool = False
    on_event: Callable[[Recording, Event], None] = lambda recording, event: None
    with_progress: Callable[[AudioFile, Iterator[Captured]], Iterator[Captured]] = lambda file, pieces: pieces
    survives_bugs: bool = True  # a bug that one file brings out must not cost the other files their alarms
    _findings: Findings = field(default_factory=Findings)
    _open: dict[int, Recording] = field(default_factory=dict)  # by track
    _warned: dict[int, set[str]] = field(default_factory=dict)  # likewise

    def run(self, series: Sequence[Segment]) -> Findings:
        findings = self._findings
        for segment in series:
            self._guarded(segment, self._read)
        self._guarded(series[-1], lambda _: self._finish(list(self._open)))
        order = {segment.name: index for index, segment in enumerate(series)}
        findings.alarms.sort(key=lambda it: (order[it.file or ""], it.raised_s, it.track, it.channel, it.kind))
        return findings

    def _guarded(self, segment: Segment, work: Callable[[Segment], None]) -> None:
        try:
            work(segment)
        except HubbubError as error:
            if segment.may_be_no_recording and isinstance(error, UnreadableAudioError):
                self._findings.skipped.append(segment.path)
            else:
                self._findings.failures.append(str(error))
            self._finish(list(self._open))
        except Exception as error:
            if isinstance(error, BrokenPipeError) or not self.survives_bugs:
                raise
            self._findings.failures.append(
                f"{segment.name}: it could not be analysed, through a fault in Hubbub: {error!r}"
            )
            if self._open:
                self._guarded(segment, lambda _: self._finish(list(self._open)))

    def _read(self, segment: Segment) -> None:
        first_warning, track = len(self._findings.warnings), 0
        with AudioFile(segment.path, mixed=False) as file:
            start = segment.start(file)
            for track, pieces in enumerate(file.tracks(), 1):
                self._hear(segment, start, track, self.with_progress(file, pieces))
        self._finish([it for it in self._open if it > track])
        self._findings.file_count += 1
        texts = [*file.warnings, *([start.warning] if start and start.warning else [])]
        self._findings.warnings[first_warning:first_warning] = [FileWarning(segment.path, it) for it in texts]

    def _hear(self, segment: Segment, start: Start | None, track: int, pieces: Iterator[Captured]) -> None:
        if recording := self._open.get(track):
            gap_s, last = recording.gap_before_s(start), recording.files[-1].segment
            is_joined, pieces = recording.join(segment, start, pieces)
            if not is_joined:
                self._finish([track])
            if track == 1:
                self._findings.join_count += is_joined
                if is_joined and recording.files[-1].gap_s:
                    self._warn(segment, f"{gap_s:.1f} s before it were not recorded")
                elif not is_joined and gap_s < 0:
                    advice = "" if segment.facts.start else ". If their tags are wrong, give --start-from name"
                    self._warn(segment, f"not joined: it begins {-gap_s:.0f} s before {last.path.name} ends{advice}")
        if track not in self._open:
            self._open[track] = Recording(self.config, JoinedFile(segment, start), track, clips=self.clips)
            self._warned[track] = set()
        recording = self._open[track]
        self._take(recording, recording.microphones.hear(pieces, on_two_cores=self.on_two_cores))

    def _finish(self, tracks: Iterable[int]) -> None:
        for recording in map(self._open.pop, tracks):
            self._take(recording, recording.microphones.finish())

    def _take(self, recording: Recording, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, AlarmEnded):
                self._findings.alarms.append(recording.alarm(event))
            self.on_event(recording, event)
        warned, prefix = self._warned[recording.track], f"track {recording.track}: " * (recording.track > 1)
        for text in (it for it in recording.microphones.warnings if it not in warned):
            warned.add(text)
            self._warn(recording.files[-1].segment, prefix + text)

    def _warn(self, segment: Segment, text: str) -> None:
        self._findings.warnings.append(FileWarning(segment.path, text))


def skipped_note(paths: Sequence[Path]) -> str:
    """Names their suffixes, so that a user notices a format that was not understood."""
    suffixes = sorted({it.suffix.lower() or "no suffix" for it in paths})
    counted = "1 file that is no recording" if len(paths) == 1 else f"{len(paths)} files that are no recordings"
    return f"skipped {counted} ({', '.join(suffixes[:12])}{', …' * (len(suffixes) > 12)})"
