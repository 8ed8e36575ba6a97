"""What `hubbub adapt` gains and loses at a simulated site.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.adapt CORPUS [SCENES...]

CORPUS holds the manifests. The alarms of the site's first half are judged by the truth, the profile is adapted to
their clips, and both profiles hear the second half. Each SCENES folder holds other recordings and a truth.json, on
which the adapted profiles must keep their recall. Choose a method only with `--split train`.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logit

from benchmarks.simulated_site import SCENE_S, Recurring, Scene, Site
from hubbub.cli.common import table
from hubbub.models import Model
from hubbub_core.audio.samples import Pcm, to_samples, to_seconds
from hubbub_core.clips.cutting import MARGIN_S
from hubbub_core.contracts.events import AlarmEnded
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile, load_profile
from hubbub_ingest.decoding.files import read_whole
from hubbub_ser.remembering_backend import RememberingBackend
from hubbub_training.adaptation.adapt import Adapter
from hubbub_training.adaptation.examples import LabelledClip, ScreenedClip, ended_alarms
from hubbub_training.data.truth import read_truth
from hubbub_training.evaluation.metrics import GRACE_S, LabelledIncident, Trial, measure

_RECURRING_SOUNDS, _TRAINS, _WRONG_SHARE, _FEW_VERDICTS = 5, 6, 0.1, 5


class Listener:
    """The trunk embeds each span once, however many profiles ask."""

    def __init__(self, profile_name: str) -> None:
        model, self.repository = Model.load(profile_name), load_profile(profile_name)[1]
        assert isinstance(model.profile.verifier, EpisodeVerifierConfig)
        self.profile, self.triggers = model.profile, model.profile.triggers(Sensitivity.NORMAL)
        self.backend = RememberingBackend(model.backend, [model.profile.verifier.trunk])

    def trials(self, samples: Pcm, incidents: Sequence[LabelledIncident], profiles: Sequence[Profile]) -> list[Trial]:
        screened = ScreenedClip.of(LabelledClip("", "", samples.copy, incidents), self.profile, self.backend)
        return [screened.trial(it, self.backend) for it in profiles]

    def alarms(self, trial: Trial) -> list[AlarmEnded]:
        return ended_alarms(trial.blocks, self.triggers)

    def closeness(self, samples: Pcm) -> float:
        """In log-odds above the nearest threshold."""
        [trial] = self.trials(samples, (), [self.profile])
        strengths = ((it, it.rule.strength(block.scores)) for block in trial.blocks for it in self.triggers.values())
        return max(
            (float(logit(np.clip(score, 1e-6, 1 - 1e-6)) - logit(it.raise_at)) for it, score in strengths), default=-20
        )


def cause_of(alarm: AlarmEnded, scene: Scene) -> LabelledIncident | Recurring | None:
    raised_s = to_seconds(alarm.alarm.raised_sample)
    real = (it for it in scene.incidents if it.start_s <= raised_s <= it.end_s + GRACE_S)
    return next(real, None) or next((it for it, start, end in scene.recurring if start <= raised_s <= end + 1), None)


def judged_clips(
    listener: Listener, scenes: Sequence[Scene]
) -> Iterator[tuple[LabelledClip, LabelledClip, Recurring | None]]:
    """For each alarm: its clip with the right verdict and with the wrong one, and its recurring sound."""
    for number, scene in enumerate(scenes):
        for ended in listener.alarms(*listener.trials(scene.samples, (), [listener.profile])):
            first = max(ended.alarm.start_sample - to_samples(MARGIN_S), 0)
            samples, cause = scene.samples[first : ended.end_sample + to_samples(MARGIN_S)], cause_of(ended, scene)
            span = to_seconds(ended.alarm.start_sample - first), to_seconds(ended.end_sample - first)
            clip = LabelledClip(f"{number}/{ended.alarm.id}", f"train {number % _TRAINS}", samples.copy)
            real = replace(clip, incidents=[LabelledIncident(ended.alarm.kind, *span)])
            false = replace(clip, harmless=[(0, np.inf)])
            yield (real, false, None) if isinstance(cause, LabelledIncident) else (false, real, cause)


def adapted(listener: Listener, name: str, clips: Sequence[LabelledClip]) -> Profile:
    started_s, adapter = time.process_time(), Adapter(listener.profile, listener.repository, listener.backend, clips)
    result, test = adapter.adapt(), adapter.test(Sensitivity.NORMAL)
    print(
        f"{name}: {len(clips)} clips, {sum(not it.incidents for it in clips)} judged false; "
        f"sounds of {[len(it.examples) for it in result.learnt]} alarms; {time.process_time() - started_s:.0f} CPU-s\n"
        f"  its own test: false alarms {test.before.false_alarms} to {test.after.false_alarms}, "
        f"caught {test.before.caught} to {test.after.caught}",
        flush=True,
    )
    return result.profile


def compare(title: str, listener: Listener, names: Sequence[str], trials: Sequence[Sequence[Trial]]) -> None:
    results = [measure(each, listener.triggers) for each in zip(*trials, strict=True)]
    base, kinds = results[0], list(results[0].recall_by_kind)
    rows = [
        [
            *(name, str(it.false_alarms), f"{it.false_alarms / max(base.false_alarms, 1):.2f}", f"{it.recall:.3f}"),
            f"{100 * (it.caught - base.caught) / it.incidents:+.1f}",
            *(f"{it.recall_by_kind[kind]:.2f}" for kind in kinds),
        ]
        for name, it in zip(names, results, strict=True)
    ]
    print(f"\n{title}: {base.incidents} incidents in {base.hours:.1f} hours")
    print(table([["profile", "false alarms", "of before", "recall", "points", *kinds], *rows]), flush=True)


def main(options: argparse.Namespace) -> None:
    listener, site = Listener(options.profile), Site(options.corpus, options.split, options.seed)
    site.choose_recurring(_RECURRING_SOUNDS, listener.closeness)
    count = round(3_600 * options.hours / SCENE_S)
    judged = list(judged_clips(listener, [site.scene(newcomers=False) for _ in range(count)]))
    wrong = np.random.default_rng(options.seed).choice(len(judged), round(_WRONG_SHARE * len(judged)), replace=False)
    verdicts, few = Counter[Recurring | None](), list[LabelledClip]()
    for clip, _, sound in judged:
        verdicts[sound] += 1
        few += [clip] * (not sound or verdicts[sound] <= _FEW_VERDICTS)
    sets = {
        "adapted": [it[0] for it in judged],
        "one verdict in ten wrong": [it[1] if number in wrong else it[0] for number, it in enumerate(judged)],
        f"{_FEW_VERDICTS} verdicts a sound": few,
    }
    profiles = {"shipped": listener.profile} | {name: adapted(listener, name, clips) for name, clips in sets.items()}
    names, hear = list(profiles), partial(listener.trials, profiles=list(profiles.values()))

    scenes = [site.scene(newcomers=number >= count // 2) for number in range(count)]
    trials = [hear(it.samples, it.incidents) for it in scenes]
    compare("The second half", listener, names, trials)
    compare("Its part with only new speakers and sources", listener, names, trials[count // 2 :])
    causes = [
        Counter(cause_of(it, scene) for scene, trial in zip(scenes, each, strict=True) for it in listener.alarms(trial))
        for each in zip(*trials, strict=True)
    ]
    rows = [[f"{it.label} {it.group}", str(verdicts[it]), *(str(each[it]) for each in causes)] for it in site.recurring]
    print("\nAlarms of each recurring sound in the second half")
    print(table([["sound", "judged false", *names], *rows]))

    if files := [it for folder in options.scenes for it in read_truth(folder / "truth.json").incidents.items()]:
        compare("The other scenes", listener, names, [hear(read_whole(path), incidents) for path, incidents in files])
    print(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--split", default="test")
    parser.add_argument("--profile", default="default")
    parser.add_argument("--hours", type=float, default=1.5, help="of each half (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
