"""`hubbub analyze`: the alarms in recordings."""

import dataclasses
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from hubbub.cli.common import check_output, complain, table, with_progress
from hubbub.cli.flags import settings_with_flags
from hubbub.models import Model
from hubbub.offline.alarm import Alarm, alarms_as_csv
from hubbub.offline.archive.joining import Recording
from hubbub.offline.archive.plan import ArchiveOptions, Plan, Segment, make_plan
from hubbub.offline.archive.series import Findings, SeriesAnalysis, skipped_note
from hubbub.offline.archive.start_times import parse_zone
from hubbub.offline.parallel import core_count, on_every_core
from hubbub.offline.pipeline import Event
from hubbub.offline.recording import AnalysisConfig, clock
from hubbub_core.clips.cutting import Clip
from hubbub_core.contracts.events import Scored
from hubbub_core.contracts.kinds import Kind
from hubbub_core.errors import HubbubError
from hubbub_core.runtime.private_files import write_durably

_STANDARD_OUTPUT = Path("-")


def main(options: Namespace) -> int:
    archive = ArchiveOptions(
        join=options.join,
        name_pattern=options.name_pattern,
        time_zone=None if options.time_zone is None else parse_zone(options.time_zone),
        start_from=options.start_from,
    )
    return analyze_plan(options, make_plan(options.files, archive, options.clips))


def analyze_plan(options: Namespace, plan: Plan) -> int:
    """A bad file does not stop the others."""
    # A pipe can be read only by this process.
    paths = [segment.path for series in plan.series for segment in series]
    are_plain = all(path.is_file() or not path.exists() for path in paths)
    job = _Job(options, is_shared_out=len(plan.series) > 1 and core_count() > 1 and are_plain)
    for message in (*plan.failures, *(f"warning: {it}" for it in plan.warnings)):
        complain(message)
    total, sections, lost_a_clip = Findings(skipped=plan.skipped, failures=plan.failures), list[object](), False
    for outcome in on_every_core(job.analyze, plan.series) if job.is_shared_out else map(job.analyze, plan.series):
        total.add(outcome.findings)
        sections += outcome.sections
        lost_a_clip |= outcome.lost_a_clip
        for alarm in outcome.findings.alarms if options.json else []:
            print(json.dumps(alarm.as_dict()), flush=True)

    if total.skipped:
        complain(skipped_note(total.skipped))
    if total.file_count and not (options.json or options.scores or options.csv == _STANDARD_OUTPUT):
        _print_table(total, is_joined=getattr(options, "join", False))
    if options.csv == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(alarms_as_csv(total.alarms))
    elif options.csv and total.file_count:  # an empty one would pass for a quiet day
        write_durably(options.csv, alarms_as_csv(total.alarms))
    if job.report:
        job.report.write(options.report, sections, total)
    return 1 if total.failures or lost_a_clip or not total.file_count else 0


@dataclasses.dataclass(slots=True)
class _Outcome:
    findings: Findings = dataclasses.field(default_factory=Findings)
    sections: Sequence[object] = ()  # of the report
    lost_a_clip: bool = False


class _Job:
    def __init__(self, options: Namespace, is_shared_out: bool) -> None:
        self._options, self.is_shared_out = options, is_shared_out
        if options.csv == _STANDARD_OUTPUT and (options.json or options.scores):
            raise HubbubError("with --json or --scores, --csv needs the name of a file")
        if options.csv not in (None, _STANDARD_OUTPUT):
            check_output(options.csv, [".csv"])
        settings = settings_with_flags(options, options.config, needs_passwords=False)
        quiet_car = options.quiet_car or Kind.QUIET_CAR in (options.kinds or ())
        self._config = AnalysisConfig.of(
            Model.load(settings.profile), settings, options.kinds or list(Kind), quiet_car=quiet_car
        )
        self.report = None
        if options.report:
            from hubbub.offline.report import Report  # slow to import

            check_output(options.report, [".html", ".htm"])
            self.report = Report(self._config.model.profile, self._config.triggers, settings.sensitivity)
        self._folder = None
        if options.clips:
            from hubbub.offline.clip_saver import ClipSaver  # likewise

            self._folder = ClipSaver(options.clips)

    def __reduce__(self) -> tuple[type[Self], tuple[Namespace, bool]]:
        return type(self), (self._options, self.is_shared_out)

    def analyze(self, series: Sequence[Segment]) -> _Outcome:
        outcome, sections = _Outcome(), self.report.new_sections() if self.report else None

        def on_event(recording: Recording, event: Event) -> None:
            if sections:
                sections.add(recording, event)
            if isinstance(event, Scored):
                if self._options.scores and event.scores:
                    print(json.dumps(_window(recording, event)))
            elif isinstance(event, Clip) and self._folder:
                outcome.lost_a_clip |= not self._folder.save(event, recording)

        outcome.findings = findings = SeriesAnalysis(
            self._config,
            clips=bool(self._folder or self.report),
            on_two_cores=core_count() > 1 and not self.is_shared_out,
            on_event=on_event,
            with_progress=with_progress,
        ).run(series)
        for message in (*findings.failures, *(f"warning: {it}" for it in findings.warnings)):
            complain(message)
        outcome.sections = sections.as_shown(findings.warnings) if sections else ()
        return outcome


def _window(recording: Recording, block: Scored) -> dict[str, object]:
    file = recording.file_at(block.start_sample)
    return {
        "file": file.segment.name,
        "start_s": file.seconds_at(block.start_sample),
        "end_s": file.seconds_at(block.end_sample),
        "level_db": round(block.level_db, 1),
        **{score: round(value, 4) for score, value in block.scores.items()},
        "track": recording.track,
        "channel": recording.microphones.channel_of(block.camera),
        "start_time": file.time_at(block.start_sample),
    }


def _print_table(findings: Findings, *, is_joined: bool) -> None:
    alarms = findings.alarms
    columns: dict[str, Callable[[Alarm], str]] = {
        "file": lambda it: it.file or "",
        "kind": lambda it: f"{it.kind} ({it.matched})" if it.matched else it.kind,
        "score": lambda it: f"{it.score:.2f}",
        "start": lambda it: clock(it.start_s),
        "end": lambda it: clock(it.end_s or 0),
        "raised": lambda it: clock(it.raised_s),
    }
    if any(it.track > 1 for it in alarms):
        columns["track"] = lambda it: str(it.track)
    if any(it.channel > 1 for it in alarms):
        columns["channel"] = lambda it: str(it.channel)
    if any(it.start_time for it in alarms):
        columns["time"] = lambda it: it.start_time.isoformat(" ", "seconds") if it.start_time else ""
    if alarms:
        print(table([list(columns), *([cell(it) for cell in columns.values()] for it in alarms)]), end="\n\n")
    joined = f", joined into {_counted(findings.file_count - findings.join_count, 'recording')}" if is_joined else ""
    print(f"{_counted(len(alarms), 'alarm')} in {_counted(findings.file_count, 'file')}{joined}")


def _counted(count: int, thing: str) -> str:
    return f"{count or 'no'} {thing}{'' if count == 1 else 's'}"
