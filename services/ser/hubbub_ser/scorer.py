"""What the ser stage asks of a model."""

from collections.abc import Sequence
from typing import Protocol

from hubbub_core.audio.samples import Floats
from hubbub_core.contracts.events import Block, Window
from hubbub_core.contracts.vocabulary import DISRUPTIVE_EMOTIONS, DISRUPTIVE_SCORE
from hubbub_core.models.adaptation import Adaptation

Scores = dict[str, float]


class Scorer(Protocol):
    def score(self, pieces: Sequence[Block | Window]) -> list[Scores]:
        """One result for each piece. They have all passed the gate, and each camera's are in order of time."""

    def adapt(self, adaptation: Adaptation | None) -> None:
        """Goes on with another adaptation of the same models, and forgets nothing that it has heard."""

    def forget(self, camera: str) -> None:
        """Drops all that is remembered of that camera."""


def named_scores(classes: Sequence[str], probabilities: Floats) -> list[Scores]:
    rows = [dict(zip(classes, row, strict=True)) for row in probabilities.tolist()]
    return [row | {DISRUPTIVE_SCORE: sum(row.get(emotion, 0.0) for emotion in DISRUPTIVE_EMOTIONS)} for row in rows]
