"""`hubbub evaluate`: recall, false alarms and delay on labelled recordings."""

import dataclasses
import json
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from hubbub.cli.common import check_output, file_events, table
from hubbub.cli.flags import settings_with_flags
from hubbub.models import Model
from hubbub.offline.recording import Analysis, AnalysisConfig
from hubbub_core.audio.samples import to_seconds
from hubbub_core.contracts.events import Scored
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.errors import SettingsError
from hubbub_training.data.sources import unpacked
from hubbub_training.data.truth import read_truth
from hubbub_training.evaluation import tradeoff
from hubbub_training.evaluation.metrics import LabelledIncident, Result, Trial, for_rules, measure

_NO_RATE = "This export does not say how long the microphones listened, so it gives no false alarms an hour."
_ONLY_ALARMS = (
    "An export holds only the sounds that raised an alarm. So recall leaves out the incidents that were missed,\n"
    "and a more sensitive setting or another model would raise false alarms that are not counted here."
)


def main(options: Namespace) -> int:
    """An unreadable recording stops it: figures that silently leave some out would mislead."""
    model = Model.load(settings_with_flags(options).profile)
    if options.plot:
        check_output(options.plot, [".png", ".svg", ".pdf"])
    with unpacked([options.labels]) as [labels]:
        chosen = {"only": options.corpora, "leave_out": options.leave_out}
        truth = read_truth(labels, options.split, kinds=model.profile.rules, **chosen)
        files = tqdm(truth.incidents.items(), unit="file", delay=1, disable=None, leave=False)
        trials = [_trial(model, path, incidents, is_export=truth.is_export) for path, incidents in files]
    if truth.listened_s:
        trials = [dataclasses.replace(it, duration_s=truth.listened_s / len(trials)) for it in trials]
    has_rate = bool(truth.listened_s) or not truth.is_export
    if options.plot and not has_rate:
        raise SettingsError(f"{options.labels}: {_NO_RATE} So there is nothing to plot")
    results = {level: measure(trials, model.profile.triggers(level)) for level in Sensitivity}
    curve = tradeoff.sweep(trials, model.profile) if has_rate and (options.plot or not options.json) else []
    if options.json:
        unknown = {} if has_rate else {"false_alarms_per_hour": None}
        print(json.dumps({level: dataclasses.asdict(result) | unknown for level, result in results.items()}))
    else:
        parts = (results_table(results, has_rate=has_rate), tradeoff.as_text(curve) if has_rate else _NO_RATE)
        print(*parts, *[_ONLY_ALARMS] * truth.is_export, sep="\n\n")
    if options.plot:
        tradeoff.save_plot(curve, results, options.plot)
    return 0


def _trial(model: Model, path: Path, incidents: list[LabelledIncident], *, is_export: bool) -> Trial:
    blocks, heard_samples, end_s = [], 0, 0.0
    scores = {name for rule in model.profile.rules.values() for name in (rule.score, rule.shared_with) if name}
    for event in file_events(Analysis(AnalysisConfig(model, {}), str(path)), path):
        if isinstance(event, Scored):
            heard_samples += event.end_sample - event.start_sample
            end_s = to_seconds(event.end_sample)
            blocks += for_rules([event], scores)
    if is_export:  # version 0.1 measured a video's length by its pictures, which may outlast its sound
        incidents = [it for it in incidents if it.start_s < end_s]
    for incident in incidents:
        if incident.start_s >= end_s:
            raise SettingsError(f"{path}: an incident starts at {incident.start_s:g} s, but it ends at {end_s:g} s")
    return Trial(to_seconds(heard_samples), incidents, blocks)


def results_table(results: Mapping[Sensitivity, Result], *, has_rate: bool = True) -> str:
    columns = list(results.values())
    rows: dict[str, list[float | None]] = {
        "recall": [it.recall for it in columns],
        **{f"  {kind}": [it.recall_by_kind[kind] for it in columns] for kind in columns[0].recall_by_kind},
        "false alarms an hour": [it.false_alarms_per_hour if has_rate else None for it in columns],
        "median delay, s": [it.median_delay_s for it in columns],
        "right kind": [it.right_kind for it in columns],
    }
    figures = [[name, *("-" if value is None else f"{value:.2f}" for value in row)] for name, row in rows.items()]
    counts = [
        ["false alarms", *(str(it.false_alarms) for it in columns)],
        ["repeats", *(str(it.repeats) for it in columns)],
    ]
    body = table([["sensitivity", *results], *figures, *counts])
    return f"{columns[0].incidents} incidents in {columns[0].hours:.2f} hours\n\n{body}"
