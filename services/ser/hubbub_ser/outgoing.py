"""Prepares ser's scores for Kafka, which keeps them for hours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from hubbub_core.contracts.events import BlockEvent, Scored, ScoreEvent, Utterance
from hubbub_core.contracts.stage import Stage
from hubbub_core.contracts.vocabulary import SOUNDS, SPEECH_SCORE, talk_share

Result = ScoreEvent | Utterance


class OutgoingScores:
    """Where a camera's emotion kinds are off, only the sounds' scores are left."""

    def __init__(self, stage: Stage[BlockEvent, Result], wants_emotion: Callable[[str], bool]) -> None:
        self._stage, self._wants_emotion = stage, wants_emotion

    def process_each(self, events: Sequence[BlockEvent]) -> list[list[Result]]:
        results = self._stage.process_each(events)
        return [[self._prepared(it) if isinstance(it, Scored) else it for it in each] for each in results]

    def forget(self, camera: str) -> None:
        self._stage.forget(camera)

    def _prepared(self, block: Scored) -> Scored:
        if not block.scores or self._wants_emotion(block.camera):
            return block
        scores = _of_sounds(block.scores) | {SPEECH_SCORE: max(talk_share(block.scores), 0)}
        candidate = block.candidate and replace(block.candidate, scores=_of_sounds(block.candidate.scores))
        return replace(block, scores=scores, candidate=candidate)


def _of_sounds(scores: Mapping[str, float]) -> dict[str, float]:
    return {it: scores[it] for it in SOUNDS if it in scores}
