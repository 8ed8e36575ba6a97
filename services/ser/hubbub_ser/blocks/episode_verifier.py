"""A verifier that gathers evidence over an episode: a run of blocks in which the screener suspects one thing.

Every few blocks its trunk embeds the latest span, and its head judges all of the episode's recent embeddings.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hubbub_core.audio.samples import Floats
from hubbub_core.models.profile import EpisodeVerifierConfig, Profile
from hubbub_ser.backend import Backend, infer_alike
from hubbub_ser.blocks.features import span_waveform, stack_by_age
from hubbub_ser.blocks.screener import Screened
from hubbub_ser.blocks.verifier import blend

# For one block of all cameras. One core answers as many in about the half second that a block lasts.
MOST_QUESTIONS_AT_ONCE = 16
# What a suspicion may score before its first verdict: too low to raise an alarm, and high enough to date its start.
_UNVERIFIED_SCORE = 0.45


@dataclass(slots=True, eq=False)
class _Episode:
    suspicion: int  # its place in the config, where the most urgent come first
    first_index: int
    last_index: int
    suspect_blocks: int = 0
    embeddings: dict[int, Floats] = field(default_factory=dict)  # by block index
    verdict: Floats | None = None
    mistaken_classes: set[str] = field(
        default_factory=set
    )  # its last span holds a harmless sound that is taken for these
    is_settled: bool = False  # it has raised an alarm at every sensitivity, so further questions would change nothing


class EpisodeVerifier:
    def __init__(self, backend: Backend, config: EpisodeVerifierConfig, profile: Profile) -> None:
        self._backend, self._config, self._classes = backend, config, profile.classes
        self.adaptation = profile.adaptation
        # (suspicion, class): 1 for the classes that make up each suspicion
        self._members = np.array([np.isin(profile.classes, it.classes) for it in config.suspicions], np.float32)
        self._ask_at = np.array([it.ask_at for it in config.suspicions])
        self._episodes: defaultdict[str, dict[int, _Episode]] = defaultdict(dict)  # by camera and suspicion

    def verify(self, screened: Sequence[Screened]) -> list[Floats]:
        """A verdict decides whether its camera asks again. So the cameras ask together, one block each at a time."""
        results = [it.probabilities for it in screened]
        strengths = (np.stack(results)[:, None] * self._members).sum(axis=2)
        strengths[strengths < self._ask_at] = -1
        rounds: defaultdict[int, list[int]] = defaultdict(list)
        seen: Counter[str] = Counter()
        for row in np.flatnonzero(strengths.max(axis=1) >= 0).tolist():
            rounds[seen[screened[row].block.camera]].append(row)
            seen[screened[row].block.camera] += 1
        for rows in rounds.values():
            suspects = [(screened[row], self._extend(screened[row], int(strengths[row].argmax()))) for row in rows]
            self._ask([(it, episode) for it, episode in suspects if self._is_due(episode)])
            for row, (it, episode) in zip(rows, suspects, strict=True):
                results[row] = self._judge(it, episode)
        return results

    def forget(self, camera: str) -> None:
        self._episodes.pop(camera, None)

    def _extend(self, it: Screened, suspicion: int) -> _Episode:
        episodes, now = self._episodes[it.block.camera], it.block.index
        episode = episodes.get(suspicion)
        if not (episode and self._goes_on(episode, now)):
            episode = episodes[suspicion] = _Episode(suspicion, now, now)
        episode.last_index = now
        episode.suspect_blocks += 1
        return episode

    def _goes_on(self, episode: _Episode, now: int) -> bool:
        """A long episode starts afresh on the absolute grid, so that a stage that rewinds soon agrees again."""
        length = self._config.episode_blocks
        is_too_long = now // length > -(-episode.first_index // length)
        return 0 <= now - episode.last_index <= self._config.every_blocks and not is_too_long

    def _is_waiting(self, episode: _Episode) -> bool:
        """The first moment of a sound says too little, and many suspicions pass by themselves."""
        return episode.suspect_blocks < self._config.suspicions[episode.suspicion].after_blocks

    def _is_due(self, episode: _Episode) -> bool:
        is_fresh = episode.embeddings and episode.last_index - max(episode.embeddings) < self._config.every_blocks
        return not (is_fresh or episode.is_settled or self._is_waiting(episode))

    def _ask(self, due: list[tuple[Screened, _Episode]]) -> None:
        """In a storm of questions, the urgent and then the strongest go first. The rest are due again next block."""
        if not due:
            return
        config = self._config
        due.sort(key=lambda it: (it[1].suspicion, -self._strength(it[0].probabilities, it[1])))
        del due[MOST_QUESTIONS_AT_ONCE:]
        spans = np.stack([span_waveform(it.block, it.earlier, config.span_blocks) for it, _ in due])
        by_age = []
        # Half precision, as in training. It also drops the last digit, which may depend on the size of the batch.
        embeddings = self._backend.infer(config.trunk, spans).astype(np.float16)
        for (_, episode), embedding in zip(due, embeddings, strict=True):
            episode.embeddings[episode.last_index] = embedding
            episode.mistaken_classes = self.adaptation.mistaken_classes(embedding) if self.adaptation else set()
            now = episode.last_index
            by_age.append({(now - index) // config.every_blocks: it for index, it in episode.embeddings.items()})
        verdicts = infer_alike(self._backend, config.head, stack_by_age(by_age, config.episode_spans))
        for (_, episode), verdict in zip(due, verdicts, strict=True):
            episode.verdict = verdict

    def _judge(self, it: Screened, episode: _Episode) -> Floats:
        if episode.verdict is not None:
            blended = blend(it.probabilities, episode.verdict, self._config.weight)
            blended = self._without(episode.mistaken_classes, blended) if episode.mistaken_classes else blended
            sure_at = self._config.suspicions[episode.suspicion].sure_at
            episode.is_settled = sure_at is not None and self._strength(blended, episode) >= sure_at
            return blended
        strength = self._strength(it.probabilities, episode)
        # Where a storm left it unasked, the screener decides alone: a false alarm is better than a late one.
        if strength <= _UNVERIFIED_SCORE or not self._is_waiting(episode):
            return it.probabilities
        members = self._members[episode.suspicion]
        others = it.probabilities * (1 - members) + np.float32(1e-12)
        held = it.probabilities * members * (_UNVERIFIED_SCORE / strength)
        return np.asarray(held + others * ((1 - _UNVERIFIED_SCORE) / others.sum()))

    def _without(self, classes: set[str], probabilities: Floats) -> Floats:
        """Their share goes to the likeliest harmless class, so that no other kind of alarm gains from it."""
        kept = np.where(np.isin(self._classes, list(classes)), 0, probabilities)
        kept[np.where(self._members.any(axis=0), -1, kept).argmax()] += probabilities.sum() - kept.sum()
        return kept

    def _strength(self, probabilities: Floats, episode: _Episode) -> float:
        return float((probabilities * self._members[episode.suspicion]).sum())
