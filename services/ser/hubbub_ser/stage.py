"""The ser stage: blocks or windows in, scores out.

A small model scores every block that passed the gate. Where it suspects anger or fear, a larger one that
knows more voices gives a second opinion on the emotion. A profile with a window model has only that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from hubbub_core.audio import Floats, Pcm
from hubbub_core.errors import HubbubError
from hubbub_core.events import Block, BlockEvent, Scored, ScoreEvent, Window
from hubbub_core.profile import Profile, SecondOpinion
from hubbub_core.vocabulary import EMOTIONS
from hubbub_ser.backend import Backend
from hubbub_ser.features import block_features, block_waveforms
from hubbub_ser.scorer import MAX_BATCH, Context, Heard, Scorer, named_scores

_Item = TypeVar("_Item")


class SerStage:
    def __init__(self, profile: Profile, backend: Backend) -> None:
        self._profile = profile
        self._backend = backend
        self._recent: defaultdict[str, dict[int, Heard]] = defaultdict(dict)  # by camera and block index
        self._score_windows = _window_scorer(profile, backend)

    def process(self, events: Iterable[BlockEvent]) -> list[ScoreEvent]:
        """One event out for each one in, in order. The blocks of all cameras share the model calls."""
        events = list(events)
        if self._score_windows:
            passed = [e.samples for e in events if isinstance(e, Window) and e.samples is not None]
            scores = _in_batches(self._score_windows, passed)
        else:
            contexts = [context for e in events if isinstance(e, Block) and (context := self._slide(e))]
            scores = _in_batches(self._score_blocks, contexts)
        return [
            Scored(e.camera, e.start_sample, e.end_sample, e.level_db, {} if e.samples is None else next(scores))
            if isinstance(e, Block | Window)
            else e
            for e in events
        ]

    def process_each(self, events: Iterable[BlockEvent]) -> list[list[ScoreEvent]]:
        return [[event] for event in self.process(events)]

    def forget(self, camera: str) -> None:
        self._recent.pop(camera, None)

    def _slide(self, block: Block) -> Context | None:
        """The window that ends with this block, unless the gate dropped it."""
        recent, now = self._recent[block.camera], block.index
        for index in [index for index in recent if now - index >= self._profile.window_blocks]:
            del recent[index]
        if block.samples is None:
            return None
        recent[now] = Heard(block)
        return {now - index: heard for index, heard in recent.items() if index <= now}

    def _score_blocks(self, windows: Sequence[Context]) -> list[dict[str, float]]:
        profile = self._profile
        assert profile.first_opinion
        probabilities = Scorer(self._backend, profile.first_opinion, block_features, profile.window_blocks).score(
            windows
        )
        if profile.second_opinion:
            self._reconsider(profile.second_opinion, windows, probabilities)
        return named_scores(profile.classes, probabilities)

    def _reconsider(self, opinion: SecondOpinion, windows: Sequence[Context], probabilities: Floats) -> None:
        """Shares out anew among the emotions what the first model gave to speech as a whole."""
        classes = self._profile.classes
        suspicion = probabilities[:, [classes.index(name) for name in opinion.asked_about]].max(axis=1)
        asked = np.flatnonzero(suspicion >= opinion.ask_at).tolist()
        if not asked:
            return
        scorer = Scorer(self._backend, opinion, block_waveforms, self._profile.window_blocks)
        emotions = [classes.index(name) for name in EMOTIONS]
        for row, second in zip(asked, scorer.score([windows[row] for row in asked]), strict=True):
            first = probabilities[row, emotions]
            blend = first ** (1 - opinion.weight) * second[emotions] ** opinion.weight + 1e-30
            probabilities[row, emotions] = blend * (first.sum() / blend.sum())


def _window_scorer(profile: Profile, backend: Backend) -> Callable[[Sequence[Pcm]], list[dict[str, float]]] | None:
    if not profile.window_model:
        return None
    try:
        from hubbub_ser.window_scorer import WindowScorer
    except ModuleNotFoundError as error:
        raise HubbubError(f"this profile needs {error.name}: run pip install '.[thesis]' in the checkout") from None
    return WindowScorer(backend, profile.window_model, profile.classes).score


def _in_batches(
    score: Callable[[Sequence[_Item]], list[dict[str, float]]], items: Sequence[_Item]
) -> Iterator[dict[str, float]]:
    for start in range(0, len(items), MAX_BATCH):
        yield from score(items[start : start + MAX_BATCH])
