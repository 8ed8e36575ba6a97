"""Whisper, as something that can be asked what follows any words in one piece of audio."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor

from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Floats, to_samples
from hubbub_words.pretrained import in_eight_bits, loading

Tokens = tuple[int, ...]

_TOKEN_SAMPLES = 320
_SHORTEST_SAMPLES = to_samples(3)
# Whisper expects 30 s. A few tokens from across the silence that follows stand for it, at a twentieth of the cost.
_SILENT_TOKENS = 50


class Whisper:
    def __init__(self, name_or_folder: str) -> None:
        with loading("words.model", name_or_folder, "a multilingual Whisper model"):
            if AutoConfig.from_pretrained(name_or_folder).model_type != "whisper":
                raise ValueError  # it would load, with random weights
            model: Any = WhisperForConditionalGeneration.from_pretrained(name_or_folder, dtype=torch.float32)
            processor = WhisperProcessor.from_pretrained(name_or_folder)
            self.languages: dict[str, int] = {
                name.strip("<|>"): token for name, token in model.generation_config.lang_to_id.items()
            }
            self._model = in_eight_bits(model)
        self._features, self._tokenizer = processor.feature_extractor, processor.tokenizer
        self.start, self.end, *self._task = self._tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", "<|endoftext|>", "<|transcribe|>", "<|notimestamps|>"]
        )

    def prompt(self, language: str) -> Tokens:
        return (self.start, self.languages[language], *self._task)

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def first_piece(self, text: str) -> str:
        return self.text(self._tokenizer.encode(text, add_special_tokens=False)[:1])

    def vocabulary(self) -> list[str]:
        """The text of each token before `end`."""
        return list(self._tokenizer.backend_tokenizer.decode_batch([[token] for token in range(self.end)]))

    @torch.inference_mode()
    def hear(self, audio: Floats) -> Hearing:
        encoder = self._model.model.encoder
        heard = max(len(audio), _SHORTEST_SAMPLES) // _TOKEN_SAMPLES
        silence = torch.linspace(heard, encoder.config.max_source_positions - 1, _SILENT_TOKENS)
        positions = torch.cat([torch.arange(heard), silence.long()])
        spectra = self._features(
            audio, sampling_rate=SAMPLE_RATE_HZ, max_length=len(positions) * _TOKEN_SAMPLES, return_tensors="pt"
        ).input_features
        states = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(spectra)))).transpose(1, 2)
        states = states + encoder.embed_positions.weight[positions]
        for layer in encoder.layers:
            states = layer(states, None)
        return Hearing(self._model, encoder.layer_norm(states))


class Hearing:
    """All the guesses at one utterance form a tree, so that they share the audio, their beginnings and each pass."""

    def __init__(self, model: Any, audio: Tensor) -> None:
        self._model, self._audio = model, audio
        self._nodes: dict[Tokens, int] = {}
        self._cache: Any = None
        self._follows: dict[Tokens, Floats] = {}

    def what_follows(self, guesses: Sequence[Tokens]) -> list[Floats]:
        """For each guess, the log probability of every token. Ask about a guess before any that is longer."""
        if unknown := list(dict.fromkeys(guess for guess in guesses if guess not in self._follows)):
            self._follows |= zip(unknown, self._decode(unknown), strict=True)
        return [self._follows[guess] for guess in guesses]

    @torch.inference_mode()
    def _decode(self, guesses: Sequence[Tokens]) -> Floats:
        first = len(self._nodes)
        lineages = {guess[:length]: None for guess in guesses for length in range(1, len(guess) + 1)}
        new = [node for node in lineages if node not in self._nodes]
        self._nodes |= {node: number for number, node in enumerate(new, first)}
        unseen = np.full((len(new), len(self._nodes)), -np.inf, np.float32)
        for row, node in zip(unseen, new, strict=True):
            row[[self._nodes[node[:length]] for length in range(1, len(node) + 1)]] = 0
        answer = self._model.model.decoder(
            input_ids=torch.tensor([[node[-1] for node in new]]),
            position_ids=torch.tensor([[len(node) - 1 for node in new]]),
            attention_mask=torch.from_numpy(unseen)[None, None],
            encoder_hidden_states=self._audio,
            past_key_values=self._cache,
            use_cache=True,
        )
        self._cache = answer.past_key_values
        states = answer.last_hidden_state[0, [self._nodes[guess] - first for guess in guesses]]
        log_chances: Floats = self._model.proj_out(states).log_softmax(dim=1).numpy()
        return log_chances
