"""Reads an utterance in two ways at once: its likeliest words, and the likeliest cry.

In noise and echo a lone "Help!" is seldom the likeliest reading, so a transcript alone misses half the cries.
"""

import functools
import heapq
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hubbub_core.audio.samples import Floats
from hubbub_core.settings.phrases import fold
from hubbub_words.phrasebook import CLAUSE_ENDS, Phrasebook
from hubbub_words.whisper import Tokens, Whisper

_GUESSES = 10
_LONGEST_CRY_TOKENS = 14
_CREDIT_A_LETTER = 0.3
_HOPELESS, _HOPELESS_URGING = -9.5, -5.5  # likelihoods
# A second of speech says little of its language.
_LANGUAGE_WEIGHT, _LEAST_FOR_LANGUAGE = 0.3, -1.0
_CLAUSE_END = re.compile(f" ?[{CLAUSE_ENDS}]+")
_PART_OF_A_CRY = re.compile(r"[\w ¡,'-]+")


@dataclass(frozen=True, slots=True)
class Reading:
    transcript: str = field(repr=False)
    is_cut_off: bool
    language: str
    confidence: float  # the mean log probability of the transcript's tokens
    cry: str | None  # the phrase
    cry_likelihood: float  # on the same scale as _Guess.likelihood


@dataclass(frozen=True, slots=True)
class _Guess:
    language: str
    tokens: Tokens = field(repr=False)
    log_chance: float
    length: int = 0  # after the prompt
    folded: str = field(default="", repr=False)

    @property
    def likelihood(self) -> float:
        """A longer phrase is less likely only for being longer, and is also harder to mistake."""
        return self.log_chance + _CREDIT_A_LETTER * sum(map(len, set(self.folded.split())))

    def then(self, token: int, log_chance: float, folded: str = "") -> _Guess:
        tokens = (*self.tokens, token)
        return _Guess(self.language, tokens, self.log_chance + log_chance, self.length + 1, self.folded + folded)


class Reader:
    def __init__(self, whisper: Whisper, phrasebooks: Mapping[str, Phrasebook]) -> None:
        self._whisper, self._phrasebooks = whisper, phrasebooks
        texts = whisper.vocabulary()
        self._clause_ends = [whisper.end, *(token for token, text in enumerate(texts) if _CLAUSE_END.fullmatch(text))]
        spellings = {token: fold(text) for token, text in enumerate(texts) if _PART_OF_A_CRY.fullmatch(text)}
        self._spellings = {it: _those_for(book.words, spellings, whisper) for it, book in phrasebooks.items()}
        self._next_tokens = functools.lru_cache(10_000)(self._tokens_after)

    def read(self, audio: Floats, most_tokens: int) -> Reading:
        whisper, hearing = self._whisper, self._whisper.hear(audio)
        prompts = {language: whisper.prompt(language) for language in self._phrasebooks}
        chances = hearing.what_follows([(whisper.start,), *prompts.values()])[0]
        language = max(whisper.languages, key=lambda it: chances[whisper.languages[it]])
        guesses = [
            _Guess(it, prompt, max(_LANGUAGE_WEIGHT * float(chances[whisper.languages[it]]), _LEAST_FOR_LANGUAGE))
            for it, prompt in prompts.items()
        ]
        likeliest, is_whole = _Guess(language, whisper.prompt(language), 0), False
        cries: list[tuple[float, str]] = []
        while guesses or not is_whole:
            rows = hearing.what_follows([it.tokens for it in (guesses if is_whole else [*guesses, likeliest])])
            cries += [cry for guess, row in zip(guesses, rows, strict=False) if (cry := self._ended(guess, row))]
            longer = [it for guess, row in zip(guesses, rows, strict=False) for it in self._longer(guess, row)]
            guesses = heapq.nlargest(_GUESSES, longer, key=lambda guess: guess.likelihood)
            if not is_whole:
                token = int(rows[-1][: whisper.end + 1].argmax())
                likeliest = likeliest.then(token, float(rows[-1][token]))
                is_looping = likeliest.tokens[-2:] == likeliest.tokens[-4:-2]
                is_whole = token == whisper.end or is_looping or likeliest.length >= most_tokens
        likelihood, phrase = max(cries, default=(-math.inf, None))
        is_cut_off = likeliest.length >= most_tokens and likeliest.tokens[-1] != whisper.end
        transcript = whisper.text(likeliest.tokens)
        return Reading(transcript, is_cut_off, language, likeliest.log_chance / likeliest.length, phrase, likelihood)

    def _ended(self, guess: _Guess, follows: Floats) -> tuple[float, str] | None:
        """How likely the guess is as a whole clause, if it is a cry."""
        if not (phrase := self._phrasebooks[guess.language].cry(guess.folded)):
            return None
        ends = float(np.logaddexp.reduce(follows[self._clause_ends]))
        stays_a_cry = float(np.logaddexp.reduce(follows[self._next_tokens(guess.language, guess.folded)], initial=ends))
        # Where Whisper expects other words to follow, the phrase is only how something else begins.
        return guess.likelihood + ends + stays_a_cry, phrase

    def _longer(self, guess: _Guess, follows: Floats) -> list[_Guess]:
        if guess.length >= _LONGEST_CRY_TOKENS:
            return []
        tokens, spellings = self._next_tokens(guess.language, guess.folded), self._spellings[guess.language]
        hopeful = tokens[follows[tokens] > _HOPELESS - guess.likelihood].tolist()
        longer = (guess.then(token, float(follows[token]), spellings[token]) for token in hopeful)
        # Common words such as "oh" and "no" are half heard everywhere, and would crowd the phrases out.
        is_only_urging = self._phrasebooks[guess.language].is_only_urging
        return [it for it in longer if it.likelihood > _HOPELESS_URGING or not is_only_urging(it.folded)]

    def _tokens_after(self, language: str, folded: str) -> NDArray[np.intp]:
        book, spellings = self._phrasebooks[language], self._spellings[language].items()
        adds = ((token, more) for token, more in spellings if more != " " or not folded.endswith(" "))
        return np.array([token for token, more in adds if book.could_become_a_cry(folded + more)], np.intp)


def _those_for(words: Collection[str], spellings: Mapping[int, str], whisper: Whisper) -> dict[int, str]:
    """The tokens that can spell these words. A word begins as Whisper would begin it, and not letter by letter."""
    usual = (fold(whisper.first_piece(f" {form}")) for word in words for form in (word, word.capitalize()))
    beginnings, letters = {" ", *usual, *(f" {word}" for word in words)}, " ".join(words)
    return {
        token: folded
        for token, folded in spellings.items()
        if (folded in beginnings if folded.startswith(" ") else folded in letters)
    }
