"""The ser stage: blocks or windows in, scores out."""

from collections.abc import Callable, Iterable, Sequence

from hubbub_core.contracts.events import Block, BlockEvent, CandidateScores, Scored, ScoreEvent, Utterance, Window
from hubbub_core.errors import needing_extra
from hubbub_core.models.profile import Profile
from hubbub_core.settings.profiles import Profiles
from hubbub_ser.backend import Backend
from hubbub_ser.blocks.scorer import BlockScorer
from hubbub_ser.remembering_backend import RememberingBackend
from hubbub_ser.scorer import Scorer, Scores
from hubbub_ser.utterances import UtterancePicker


class SerStage:
    def __init__(
        self,
        profile: Profile,
        backend: Backend,
        picker: UtterancePicker | None = None,
        profiles_now: Callable[[], Profiles] | None = None,
    ) -> None:
        """`profiles_now` may give other profiles at any time, if they have the models of the first."""
        self._picker, self._backend = picker, RememberingBackend(backend)
        self._scorer, self._profiles = new_scorer(profile, self._backend), Profiles(profile)
        self._profiles_now = profiles_now or (lambda: self._profiles)
        self._candidate: Scorer | None = None

    def process(self, events: Iterable[BlockEvent]) -> list[ScoreEvent]:
        """One event out for each one in, in order. The blocks of all cameras share the model calls."""
        if (profiles := self._profiles_now()) is not self._profiles:
            self._switch(profiles)
        events = list(events)
        passed = [e for e in events if isinstance(e, Block | Window) and e.samples is not None]
        scores = iter(self._scorer.score(passed))
        tried = (
            self._candidate.score([e for e in passed if profiles.candidate_for(e.camera)]) if self._candidate else []
        )
        self._backend.forget()
        candidate_scores = iter(tried)
        return [
            Scored(
                e.camera,
                e.start_sample,
                e.end_sample,
                e.level_db,
                {} if e.samples is None else next(scores),
                profiles.live.model_version,
                e.level_dbfs,
                _for_its_rules(it, {} if e.samples is None else next(candidate_scores))
                if (it := profiles.candidate_for(e.camera))
                else None,
            )
            if isinstance(e, Block | Window)
            else e
            for e in events
        ]

    def process_each(self, events: Sequence[BlockEvent]) -> list[list[ScoreEvent | Utterance]]:
        """With a picker, also the utterances that each event ends."""
        pairs = zip(events, self.process(events), strict=True)
        return [self._picker.among(event, result) if self._picker else [result] for event, result in pairs]

    def forget(self, camera: str) -> None:
        for holder in (self._scorer, self._candidate, self._picker):
            if holder:
                holder.forget(camera)

    def _switch(self, profiles: Profiles) -> None:
        self._profiles, candidate = profiles, profiles.candidate
        self._scorer.adapt(profiles.live.adaptation)
        self._backend.models = candidate.models if candidate else ()
        self._candidate = (self._candidate or new_scorer(candidate, self._backend)) if candidate else None
        if self._candidate and candidate:
            self._candidate.adapt(candidate.adaptation)


def _for_its_rules(candidate: Profile, scores: Scores) -> CandidateScores:
    read = {name for rule in candidate.rules.values() for name in (rule.score, rule.shared_with)}
    return CandidateScores(candidate.model_version, {name: it for name, it in scores.items() if name in read})


def new_scorer(profile: Profile, backend: Backend) -> Scorer:
    if profile.screener:
        return BlockScorer(backend, profile.screener, profile)
    with needing_extra("thesis"):
        from hubbub_ser.windows.scorer import WindowScorer
    assert profile.window_model
    return WindowScorer(backend, profile.window_model, profile.classes)
