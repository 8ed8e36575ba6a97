"""Turns the files and folders that a user names into series of segments to analyse."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from hubbub.offline.archive.folders import has_recording_suffix, search_folder
from hubbub.offline.archive.names import NameFacts, compile_pattern, read_names
from hubbub.offline.archive.start_times import Start, StartSource, choose_start, settle_repeated_hour
from hubbub_core.errors import HubbubError, SettingsError, UnreadableAudioError
from hubbub_core.settings.address import local_path
from hubbub_ingest.decoding.files import AudioFile

LONGEST_JOINED_GAP_S = 10
_NEAR_THE_REPEATED_HOUR_S = 3 * 3_600


@dataclass(frozen=True, slots=True, kw_only=True)
class ArchiveOptions:
    join: bool = False
    name_pattern: str | None = None
    time_zone: tzinfo | None = None  # None is this machine's
    start_from: StartSource | None = None


@dataclass(slots=True, eq=False)
class Segment:
    """One file."""

    name: str  # as it is shown
    path: Path
    facts: NameFacts
    options: ArchiveOptions
    was_named: bool = True  # by the user, and not found in a folder
    settled_start: Start | None = None  # if its neighbours had to be looked at

    @property
    def may_be_no_recording(self) -> bool:
        return not (self.was_named or has_recording_suffix(self.path))

    def start(self, file: AudioFile | None) -> Start | None:
        """Without the open file, only its name counts."""
        tagged, duration_s = (file.tagged_start(), file.duration_s or 0) if file else (None, 0)
        options = self.options
        return self.settled_start or choose_start(self.facts, tagged, duration_s, options.time_zone, options.start_from)


@dataclass(slots=True)
class Plan:
    series: list[list[Segment]] = field(default_factory=list)  # each is the files that may be joined, in order
    skipped: list[Path] = field(default_factory=list)  # files in the folders that are no recordings
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def make_plan(names: Iterable[str], options: ArchiveOptions, clips_folder: Path | None = None) -> Plan:
    """Raises SettingsError for a name pattern that is wrong or that matches no file."""
    pattern = None if options.name_pattern is None else compile_pattern(options.name_pattern)
    plan = Plan()
    files = [file for name in names for file in _find_files(name, clips_folder, plan)]
    segments = [
        Segment(name, path, facts, options, was_named)
        for (name, path, was_named), facts in zip(files, read_names([it[1] for it in files], pattern), strict=True)
    ]
    if pattern and (unmatched := [it for it in segments if not (it.facts.is_from_pattern or it.may_be_no_recording)]):
        if not any(it.facts.is_from_pattern for it in segments):
            raise SettingsError(f"the name pattern matches no file, such as {unmatched[0].path}")
        plan.warnings += [f"{it.path}: the name pattern does not match it" for it in unmatched]
    cameras = _by_camera(segments)
    for camera in cameras:
        if len(camera) > 1 and (options.join or any(_came_twice(it.start(None)) for it in camera)):
            _settle_starts(camera)
    plan.series = _series_to_join(segments, cameras) if options.join else [[it] for it in segments]
    return plan


def _find_files(name: str, clips_folder: Path | None, plan: Plan) -> list[tuple[str, Path, bool]]:
    """Each with the name to show, and whether the user named it."""
    try:
        path = local_path(name)
    except HubbubError as error:
        plan.failures.append(str(error))
        return []
    if not os.path.isdir(name):  # noqa: PTH112 - Path's own takes "" for "."
        return [(name, path, True)]
    contents = search_folder(path, clips_folder)
    plan.skipped += contents.skipped
    plan.failures += contents.failures
    if not (contents.candidates or contents.failures):
        plan.failures.append(f"{path}: there is no recording in this folder")
    return [(str(it), it, False) for it in contents.candidates]


def _by_camera(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Names are of one camera if they differ only in their times, or else only in those and a counter."""
    counts, cameras = Counter(it.facts.series for it in segments), defaultdict(list)
    for segment in segments:
        facts = segment.facts
        is_timed_series = facts.start and counts[facts.series] > 1
        cameras[facts.series if is_timed_series else facts.split_counter()[0]].append(segment)
    return list(cameras.values())


def _came_twice(start: Start | None) -> bool:
    return start is not None and start.repeated_at_unix_s is not None


def _settle_starts(camera: Sequence[Segment]) -> None:
    found: list[tuple[Segment, Start, float]] = []
    for segment in (it for it in camera if it.path.is_file()):  # a pipe can be read only once
        try:
            with AudioFile(segment.path) as file:
                segment.settled_start = segment.start(file)
            found += [(segment, segment.settled_start, file.duration_s or 0)] if segment.settled_start else []
        except UnreadableAudioError:  # its analysis will say what is wrong
            segment.settled_start = segment.start(None)
    for hour in {int(start.unix_s // 3_600) for _, start, _ in found if _came_twice(start)}:
        near = [it for it in found if abs(it[1].unix_s - 3_600 * hour) < _NEAR_THE_REPEATED_HOUR_S]
        starts = settle_repeated_hour([it[1] for it in near], [it[2] for it in near], LONGEST_JOINED_GAP_S)
        for (segment, _, _), start in zip(near, starts, strict=True):
            segment.settled_start = start


def _series_to_join(segments: list[Segment], cameras: Sequence[Sequence[Segment]]) -> list[list[Segment]]:
    """Segments with a start are put in its order. The others follow each other if their counters do."""
    series: list[list[Segment]] = []
    for camera in cameras:
        timed = {it: it.settled_start.unix_s for it in camera if it.settled_start}
        series += [sorted(timed, key=timed.__getitem__)] if timed else []
        last = None
        counted = [(it.facts.split_counter()[1], it) for it in camera if it not in timed]
        for counter, segment in sorted(counted, key=lambda it: (it[1].path.parent, it[0] or 0)):
            if last is None or counter != last + 1:
                series.append([])
            series[-1].append(segment)
            last = counter
    if len(segments) > 1 and len(series) == len(segments) and all(it.was_named for it in segments):
        return [segments]  # their names tell nothing, so the user's order counts
    return series
