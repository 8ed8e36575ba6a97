"""`hubbub adapt`: learns a site's harmless sounds from its judged clips, and writes a profile."""

import dataclasses
import json
import textwrap
from argparse import Namespace
from collections.abc import Iterator

from hubbub.cli.common import table
from hubbub.cli.flags import settings_with_flags
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import load_profile, profile_path
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_training.adaptation.adapt import Adapted, Adapter, SelfTest, write_profile
from hubbub_training.adaptation.clips import labelled_clips
from hubbub_training.adaptation.detectors import LEAST_FALSE_ALARMS
from hubbub_training.data.sources import read_sources, unpacked

_LEAST_TO_TEST = 10  # false alarms
_LEAST_REAL = 10  # with fewer caught incidents, a test says little about recall
_BETTER_BY = 0.1  # of the false alarms
_MOST_RECALL_LOST = 0.02
_MOST_WRONG_SHARE = 0.2  # of the real alarms. A greater loss is not put down to wrong verdicts


def main(options: Namespace) -> int:
    settings = settings_with_flags(options)
    base, repository = load_profile(settings.profile)
    if profile_path(options.out).exists():
        raise SettingsError(f"{options.out}: it already holds a profile. Name a new folder, so that you can go back")
    with unpacked(options.sources) as sources:
        clips = labelled_clips(read_sources(sources).recordings)
        if not clips:
            raise SettingsError(f"{options.sources[0]}: it lists no clip to learn from")
        options.out.mkdir(parents=True, exist_ok=True)
        adapter = Adapter(base, repository, OnnxBackend(repository, base.models), clips)
    adapted, test = adapter.adapt(), adapter.test(settings.sensitivity)
    write_profile(adapted.profile, repository, options.out)
    verdict, reason = _verdict(adapted, test)
    if options.json:
        facts = {"model_version": adapted.profile.model_version, "clips": len(clips), "sounds": len(adapted.learnt)}
        print(json.dumps(facts | dataclasses.asdict(test) | {"verdict": verdict, "reason": reason}))
        return 0
    print(f"{len(clips)} clips hold {adapted.false_alarms} false and {adapted.real_alarms} real alarms or near misses.")
    print(*_sounds(adapted), sep="\n")
    if test.groups > 1:
        print(f"\nEach of the {test.groups} groups, judged at {settings.sensitivity} without learning from it:")
        print(_before_and_after(test))
    print("", textwrap.fill(f"{verdict.capitalize()}. {reason}", 100), sep="\n")
    print(f"Wrote {profile_path(options.out)}, version {adapted.profile.model_version}.")
    return 0


def _sounds(adapted: Adapted) -> Iterator[str]:
    if adapted.kept:
        yield f"Harmless sounds that the profile knew, and still knows: {adapted.kept}."
    if adapted.dropped:
        yield f"Harmless sounds that it has dropped, because they hid real incidents: {adapted.dropped}."
    yield f"Harmless sounds learnt: {len(adapted.learnt)}."
    for sound in adapted.learnt:
        taken_for = " or ".join(sound.detector.classes)
        yield f"  {len(sound.examples)} false alarms, taken for {taken_for}, such as {sound.examples[0].place}"
        for alarm in sound.outvoted:
            yield f"    it sounds like them, but was judged real, so listen to it again: {alarm.place}"


def _before_and_after(test: SelfTest) -> str:
    results = (test.before, test.after)
    rows = [["", "before", "after"], ["false alarms", *(str(it.false_alarms) for it in results)]]
    rows.append(["incidents caught", *(f"{it.caught} of {it.incidents}" for it in results)])
    rows += [
        [f"  {kind}", *(f"{it.recall_by_kind[kind]:.2f}" for it in results)] for kind in test.before.recall_by_kind
    ]
    return table(rows)


def _verdict(adapted: Adapted, test: SelfTest) -> tuple[str, str]:
    before, after = test.before, test.after
    lost = before.caught - after.caught
    if test.groups < 2:
        return "not tested", "All the clips are of one group. A test needs two trains or days."
    if (too_many := lost - _MOST_RECALL_LOST * before.incidents) > 0:
        loses = f"It would have lost {lost} of {before.caught} incidents that were judged real."
        if too_many > min(sum(len(it.outvoted) for it in adapted.learnt), _MOST_WRONG_SHARE * before.caught):
            return "worse", f"{loses} Keep the profile that you have."
        return "unsure", f"{loses} That is no loss only if the verdicts that are named above are wrong."
    if before.false_alarms < _LEAST_TO_TEST:
        return (
            "too few verdicts",
            f"A test needs {_LEAST_TO_TEST} false alarms, and these clips raise {before.false_alarms}.",
        )
    if not adapted.learnt or after.false_alarms > (1 - _BETTER_BY) * before.false_alarms:
        why = f"It learns only a sound that was judged false {LEAST_FALSE_ALARMS} times, and is unlike the real alarms."
        return "no better", f"{why} Keep the profile that you have."
    unsure = " There are too few real alarms to tell what it would lose." if before.caught < _LEAST_REAL else ""
    share = 1 - after.false_alarms / before.false_alarms
    return "better", f"It raises {share:.0%} fewer false alarms.{unsure} Try it as a candidate before you switch to it."
