"""Adapts a profile to labelled clips, and tests the method on groups of clips that it did not learn from."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tqdm import tqdm

from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.errors import SettingsError
from hubbub_core.models.adaptation import MOST_SOUNDS, Adaptation, HarmlessSound
from hubbub_core.models.profile import (
    DEFAULT_PROFILE,
    SHIPPED_REPOSITORY,
    EpisodeVerifierConfig,
    Profile,
    profile_path,
)
from hubbub_ser.backend import Backend
from hubbub_ser.remembering_backend import RememberingBackend
from hubbub_training.adaptation.detectors import LearntSound, learn_sounds
from hubbub_training.adaptation.examples import Embedder, JudgedAlarm, LabelledClip, ScreenedClip, distinct
from hubbub_training.adaptation.reference import Reference
from hubbub_training.data.split import shuffled
from hubbub_training.evaluation.metrics import Result, measure

MOST_CLIPS = 2_000
_FOLDS = 4
# The trunk takes nearly all the time. Variations get what the clips themselves leave of this, or else the least.
_SPANS_IN_ALL, _LEAST_VARIED_SPANS = 1_400, 500
_VARIED_FIRST = 5  # false alarms of each sound
_MOST_HIDDEN_INCIDENTS = 1  # for a sound that was learnt earlier. One may be a wrong verdict


@dataclass(frozen=True, slots=True)
class Adapted:
    profile: Profile
    false_alarms: int  # in the clips, at any sensitivity
    real_alarms: int
    learnt: list[LearntSound[JudgedAlarm]]
    kept: int  # of the sounds that the profile knew before
    dropped: int


@dataclass(frozen=True, slots=True)
class SelfTest:
    groups: int
    before: Result
    after: Result


class Adapter:
    def __init__(self, base: Profile, repository: Path, backend: Backend, clips: Sequence[LabelledClip]) -> None:
        """It listens to the clips. `repository` holds the profile's models, and `backend` runs them."""
        if not isinstance(base.verifier, EpisodeVerifierConfig):
            raise SettingsError("only a profile whose verifier has a trunk can be adapted, such as the default")
        if len(clips) > MOST_CLIPS:
            raise SettingsError(f"there are {len(clips):,} clips, and adapt takes {MOST_CLIPS:,} at most at a time")
        self._base, self._backend = base, RememberingBackend(backend, [base.verifier.trunk])
        embedder = Embedder(plain := base.model_copy(update={"adaptation": None}), self._backend)
        self._reference = Reference.load(repository, base.verifier)
        self._scaling = self._reference.scaling

        def listen(clip: LabelledClip) -> tuple[ScreenedClip, list[JudgedAlarm]]:
            return (screened := ScreenedClip.of(clip, plain, backend)), embedder.judged_alarms(screened)

        heard = _on_all_cores(listen, clips, "listening")
        self._clips = [clip for clip, _ in heard]
        self._alarms = distinct([alarm for _, alarms in heard for alarm in alarms])[-MOST_CLIPS:]
        _on_all_cores(embedder.vary, self._worth_varying(embedder), "varying")

    def adapt(self) -> Adapted:
        return self._adapted(self._alarms)

    def test(self, sensitivity: Sensitivity) -> SelfTest:
        """Each group is judged by a profile that was adapted without it."""
        groups = sorted({it.clip.group for it in self._clips}, key=shuffled)
        trials = []
        for held_out in ({*groups[fold::_FOLDS]} for fold in range(min(_FOLDS, len(groups)))):
            profile = self._adapted([it for it in self._alarms if it.source.clip.group not in held_out]).profile
            trials += [it.trial(profile, self._backend) for it in self._clips if it.clip.group in held_out]
        before, triggers = [it.trial(self._base, self._backend) for it in self._clips], self._base.triggers(sensitivity)
        return SelfTest(len(groups), measure(before, triggers), measure(trials, triggers))

    def _worth_varying(self, embedder: Embedder) -> list[JudgedAlarm]:
        """A few alarms of each sound that is found without variations, then the other alarms while time allows."""
        found = [it.examples for it in learn_sounds(self._alarms, self._reference)]
        first = [it for turn in zip_longest(*(it[:_VARIED_FIRST] for it in found)) for it in turn if it]
        known = {it for examples in found for it in examples}
        rest = sorted((it for it in self._alarms if it not in first), key=lambda it: (it.is_real, it in known))
        spans, chosen = max(_SPANS_IN_ALL - sum(len(it.heard) for it in self._alarms), _LEAST_VARIED_SPANS), []
        for alarm in (*first, *rest):
            if (spans := spans - embedder.cost_in_spans(alarm)) >= 0:
                chosen.append(alarm)
        return chosen

    def _adapted(self, alarms: Sequence[JudgedAlarm]) -> Adapted:
        def hides(sound: HarmlessSound, alarm: JudgedAlarm) -> bool:
            return alarm.classes <= {*sound.classes} and bool(sound.is_in(self._scaling.directions(alarm.heard)).all())

        real, earlier = (
            [it for it in alarms if it.is_real],
            self._base.adaptation.sounds if self._base.adaptation else (),
        )
        kept = [sound for sound in earlier if sum(hides(sound, it) for it in real) <= _MOST_HIDDEN_INCIDENTS]
        learnt = [
            new
            for new in learn_sounds(alarms, self._reference)
            if not all(any(hides(sound, it) for sound in kept) for it in new.examples)
        ][: MOST_SOUNDS - len(kept)]
        sounds = (*kept, *(it.detector for it in learnt))
        adaptation, version = Adaptation(scaling=self._scaling, sounds=sounds), self._base.weights_version
        version += f"+{hashlib.sha256(adaptation.model_dump_json().encode()).hexdigest()[:8]}" if sounds else ""
        profile = self._base.model_copy(update={"model_version": version, "adaptation": adaptation if sounds else None})
        return Adapted(profile, len(alarms) - len(real), len(real), learnt, len(kept), len(earlier) - len(kept))


def write_profile(profile: Profile, repository: Path, folder: Path) -> None:
    """`repository` holds its models. They are copied only if Hubbub does not ship them."""
    is_shipped = repository == SHIPPED_REPOSITORY
    for model in () if is_shipped else profile.models:
        shutil.copytree(repository / model, folder / model, dirs_exist_ok=True)
    profile = profile.model_copy(update={"models_of": DEFAULT_PROFILE if is_shipped else None})
    unfinished = profile_path(folder).with_suffix(".part")  # a service may be watching for the file
    unfinished.write_text(profile.model_dump_json(indent=2, exclude_none=True) + "\n")
    unfinished.replace(profile_path(folder))


def _on_all_cores[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], what: str) -> list[Result]:
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8))
    try:
        return list(tqdm(pool.map(work, items), what, len(items), delay=1, disable=None, leave=False))
    finally:
        pool.shutdown(cancel_futures=True)
