"""The ser stage: blocks in, scores out.

A small model scores every block that passed the gate. Where it suspects anger or fear, a larger one that
knows more voices gives a second opinion on the emotion.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hubbub_core.audio import Floats
from hubbub_core.events import Block, BlockEvent, Scored, ScoreEvent
from hubbub_core.profile import Profile, SecondOpinion
from hubbub_core.vocabulary import DISRUPTIVE_EMOTIONS, EMOTIONS
from hubbub_ser.backend import Backend
from hubbub_ser.features import block_features, block_waveforms
from hubbub_ser.scorer import MAX_BATCH, Heard, Scorer, Window


class SerStage:
    def __init__(self, profile: Profile, backend: Backend) -> None:
        self._profile = profile
        self._backend = backend
        self._recent: defaultdict[str, dict[int, Heard]] = defaultdict(dict)  # by camera and block index

    def process(self, events: Iterable[BlockEvent]) -> list[ScoreEvent]:
        """One event out for each one in, in order. The blocks of all cameras share the model calls."""
        events = list(events)
        windows = [window for e in events if isinstance(e, Block) and (window := self._slide(e))]
        scores = self._score(windows)
        return [
            Scored(e.camera, e.start_sample, e.end_sample, e.level_db, {} if e.samples is None else next(scores))
            if isinstance(e, Block)
            else e
            for e in events
        ]

    def process_each(self, events: Iterable[BlockEvent]) -> list[list[ScoreEvent]]:
        return [[event] for event in self.process(events)]

    def forget(self, camera: str) -> None:
        self._recent.pop(camera, None)

    def _slide(self, block: Block) -> Window | None:
        """The window that ends with this block, unless the gate dropped it."""
        recent, now = self._recent[block.camera], block.index
        for index in [index for index in recent if now - index >= self._profile.window_blocks]:
            del recent[index]
        if block.samples is None:
            return None
        recent[now] = Heard(block)
        return {now - index: heard for index, heard in recent.items() if index <= now}

    def _score(self, windows: Sequence[Window]) -> Iterator[dict[str, float]]:
        profile = self._profile
        scorer = Scorer(self._backend, profile.first_opinion, block_features, profile.window_blocks)
        for start in range(0, len(windows), MAX_BATCH):
            batch = windows[start : start + MAX_BATCH]
            probabilities = scorer.score(batch)
            if profile.second_opinion:
                self._reconsider(profile.second_opinion, batch, probabilities)
            for row in probabilities.tolist():
                scores = dict(zip(profile.classes, row, strict=True))
                scores["disruptive"] = sum(scores[emotion] for emotion in DISRUPTIVE_EMOTIONS)
                yield scores

    def _reconsider(self, opinion: SecondOpinion, windows: Sequence[Window], probabilities: Floats) -> None:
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
