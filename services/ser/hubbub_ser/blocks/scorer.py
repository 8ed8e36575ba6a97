"""A screener and its verifier, as one scorer."""

from collections.abc import Sequence

import numpy as np

from hubbub_core.contracts.events import Block, Window
from hubbub_core.models.adaptation import Adaptation
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile, ScreenerConfig, SpanVerifierConfig
from hubbub_ser.backend import Backend
from hubbub_ser.blocks.episode_verifier import EpisodeVerifier
from hubbub_ser.blocks.screener import Screener
from hubbub_ser.blocks.span_verifier import SpanVerifier
from hubbub_ser.blocks.verifier import NoVerifier, Verifier
from hubbub_ser.scorer import Scores, named_scores


class BlockScorer:
    def __init__(self, backend: Backend, screener: ScreenerConfig, profile: Profile) -> None:
        self._classes = profile.classes
        self._screener = Screener(backend, screener, profile.window_blocks)
        self._verifier = _new_verifier(backend, profile)

    def score(self, pieces: Sequence[Block | Window]) -> list[Scores]:
        screened = self._screener.screen([it for it in pieces if isinstance(it, Block)])
        return named_scores(self._classes, np.stack(self._verifier.verify(screened))) if screened else []

    def adapt(self, adaptation: Adaptation | None) -> None:
        if isinstance(self._verifier, EpisodeVerifier):
            self._verifier.adaptation = adaptation

    def forget(self, camera: str) -> None:
        self._screener.forget(camera)
        self._verifier.forget(camera)


def _new_verifier(backend: Backend, profile: Profile) -> Verifier:
    match profile.verifier:
        case EpisodeVerifierConfig() as config:
            return EpisodeVerifier(backend, config, profile)
        case SpanVerifierConfig() as config:
            return SpanVerifier(backend, config, profile)
        case None:
            return NoVerifier()
