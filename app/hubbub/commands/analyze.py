"""`hubbub analyze`: the alarms in recordings."""

import dataclasses
import json
from argparse import Namespace
from pathlib import Path

from hubbub.commands.common import check_output, complain, file_events, table
from hubbub.commands.setup import settings_with_flags
from hubbub.pipeline import Model
from hubbub.recording import Alarm, Analysis, clock, ended_alarms
from hubbub_alerting.clip_file import encode_clip
from hubbub_alerting.clip_store import ClipFolder, ClipStore
from hubbub_alerting.clips import Clip
from hubbub_core.address import local_path
from hubbub_core.audio import to_seconds
from hubbub_core.errors import HubbubError
from hubbub_core.events import AlarmEnded, Scored


def main(options: Namespace) -> int:
    return analyze_files(options, [(name, name) for name in options.files])


def analyze_files(options: Namespace, files: list[tuple[str, str]]) -> int:
    """Each file is the name to show and its path. A bad one does not stop the others."""
    job = _Job(options)
    rows, failures = [], 0
    for name, path in files:
        try:
            alarms = job.analyze(name, local_path(path))
        except HubbubError as error:
            failures += 1
            complain(error)
            if job.report:
                job.report.failures.append(str(error))
            continue
        rows += [_row(name, alarm) for alarm in alarms]
        for alarm in alarms if options.json else []:
            print(json.dumps({"file": name} | dataclasses.asdict(alarm)), flush=True)

    if not (options.json or options.scores) and failures < len(files):
        if rows:
            print(table([("file", "kind", "score", "start", "end", "raised"), *rows]), end="\n\n")
        print(f"{_counted(len(rows), 'alarm')} in {_counted(len(files) - failures, 'file')}")
    if job.report:
        job.report.write(options.report)
    return 1 if failures or job.lost_a_clip else 0


class _Job:
    def __init__(self, options: Namespace) -> None:
        settings = settings_with_flags(options)
        self._model = Model.load(settings.profile)
        self._triggers = self._model.profile.triggers(settings.sensitivity, options.kinds)
        self._prints_scores: bool = options.scores
        self.report = None
        if options.report:
            from hubbub.report import Report  # slow to import

            check_output(options.report, [".html", ".htm"])
            self.report = Report(self._model.profile, self._triggers, settings.sensitivity)
        self._folder = ClipFolder(options.clips) if options.clips else None
        self.lost_a_clip = False

    def analyze(self, name: str, path: Path) -> list[Alarm]:
        analysis = Analysis(self._model, self._triggers, name, clips=bool(self._folder or self.report))
        section = self.report.new_section(name) if self.report else None
        ends = []
        for event in file_events(analysis, path):
            if section:
                section.add(event)
            if isinstance(event, Scored):
                if self._prints_scores and event.scores:
                    print(json.dumps(_window(name, event)))
            elif isinstance(event, AlarmEnded):
                ends.append(event)
            elif isinstance(event, Clip) and self._folder:
                self._store(self._folder, event, path)
        if self.report and section:
            self.report.add(section, analysis.warnings)
        return ended_alarms(ends)

    def _store(self, store: ClipStore, clip: Clip, path: Path) -> None:
        try:
            store.store(encode_clip(clip, f"{path.stem}-{to_seconds(clip.alarm.start_sample):.0f}s"))
        except OSError as error:  # the alarm matters more than its clip
            self.lost_a_clip = True
            complain(f"{path}: a clip could not be saved: {error.strerror}")


def _window(name: str, block: Scored) -> dict[str, object]:
    times = {"start_s": to_seconds(block.start_sample), "end_s": to_seconds(block.end_sample)}
    scores = {score: round(value, 4) for score, value in block.scores.items()}
    return {"file": name, **times, "level_db": round(block.level_db, 1), **scores}


def _row(name: str, alarm: Alarm) -> tuple[str, ...]:
    return (name, alarm.kind, f"{alarm.score:.2f}", *map(clock, (alarm.start_s, alarm.end_s or 0, alarm.raised_s)))


def _counted(count: int, thing: str) -> str:
    return f"{count or 'no'} {thing}{'' if count == 1 else 's'}"
