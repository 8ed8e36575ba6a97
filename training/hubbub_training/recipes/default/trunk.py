"""The verifier's trunk: the first layers of Whisper, frozen, as an embedding of a span of audio.

Whisper has heard far more voices and languages than any corpus of emotions holds.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hubbub_training.recipes.whisper import MelPower, load_encoder

SPAN_BLOCKS = 4
_POOLED_LAYERS = (2, 4, 6)  # counted from 1. Six layers of Whisper-small are 46 MB in 8 bits
_TOKENS = 25 * SPAN_BLOCKS
_MEAN_POWER, _FAINTEST_POWER = 0.1, 1e-7  # speech as Whisper knows it, and 60 dB under that


class Trunk(nn.Module):
    """(span, sample) waveforms, with the noise floor at an RMS of 1, to (span, embedding).

    The embedding is the mean of some layers' tokens, weighted by amplitude, and then each block's level.
    """

    def __init__(self, name_or_folder: str) -> None:
        super().__init__()
        encoder = load_encoder(name_or_folder).float()
        self._token_shape = (encoder.config.d_model,)
        self.mel_power = MelPower(encoder.config.num_mel_bins)
        self.whisper = _WhisperLayers(encoder)

    def forward(self, waveforms: Tensor) -> Tensor:
        power = self.mel_power(waveforms).transpose(1, 2)
        # Each span is brought to one level, so that no camera's gain takes it out of Whisper's range.
        power = power / (power.mean(dim=(1, 2), keepdim=True) + 1e-6)
        # No sum runs over a middle axis, which ONNX Runtime would round differently for a batch of one.
        token_power = power.flatten(1).unflatten(1, (_TOKENS // 2, -1)).mean(dim=2)
        shares = ((token_power + 1e-4).log() / 2).softmax(dim=1)[:, None]
        outputs = self.whisper(torch.log10(power * _MEAN_POWER + _FAINTEST_POWER) / 4 + 1)
        parts = [(shares @ functional.layer_norm(tokens, self._token_shape))[:, 0] for tokens in outputs]
        levels = torch.log10(waveforms.unflatten(1, (SPAN_BLOCKS, -1)).square().mean(dim=2) + 1).clamp(max=3)
        return torch.cat([*parts, levels], dim=1)


class _WhisperLayers(nn.Module):
    positions: Tensor

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.first, self.second = _as_linear(encoder.conv1), _as_linear(encoder.conv2)
        self.register_buffer("positions", encoder.embed_positions.weight[:_TOKENS].detach().clone())
        self.layers = nn.ModuleList(_Layer(layer) for layer in encoder.layers[: _POOLED_LAYERS[-1]])

    def forward(self, spectra: Tensor) -> list[Tensor]:
        frames = functional.gelu(self.first(_with_neighbours(spectra, 1)))
        tokens = functional.gelu(self.second(_with_neighbours(frames, 2))) + self.positions
        tokens = (tokens[:, ::2] + tokens[:, 1::2]) / 2  # half as many cost half as much, and tell nearly as much
        outputs = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens)
            if number in _POOLED_LAYERS or number == len(self.layers):
                outputs.append(tokens)
        return outputs


class _Layer(nn.Module):
    """One layer of Whisper's encoder, with one product for queries, keys and values."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention = layer.self_attn
        parts = (attention.q_proj, attention.k_proj, attention.v_proj)
        biases = [torch.zeros(it.out_features) if it.bias is None else it.bias for it in parts]
        self._head_shape = (3, attention.num_heads, attention.head_dim)
        self.attention_norm, self.feed_norm = layer.self_attn_layer_norm, layer.final_layer_norm
        self.attention_in = _linear(torch.cat([it.weight for it in parts]), torch.cat(biases))
        self.attention_out, self.feed_in, self.feed_out = attention.out_proj, layer.fc1, layer.fc2

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.attention_in(self.attention_norm(tokens)).reshape(-1, int(tokens.shape[1]), *self._head_shape)
        attended = functional.scaled_dot_product_attention(*(it.transpose(1, 2) for it in heads.unbind(2)))
        tokens = tokens + self.attention_out(attended.transpose(1, 2).flatten(2))
        fed: Tensor = tokens + self.feed_out(functional.gelu(self.feed_in(self.feed_norm(tokens))))
        return fed


def _as_linear(convolution: nn.Conv1d) -> nn.Linear:
    """As a matrix product it takes the same 8-bit kernel as the other layers."""
    assert convolution.bias is not None
    return _linear(convolution.weight.transpose(1, 2).flatten(1), convolution.bias)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], weight.shape[0])
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear


def _with_neighbours(frames: Tensor, stride: int) -> Tensor:
    padded = functional.pad(frames, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2:stride], padded[:, 1:-1:stride], padded[:, 2::stride]], dim=2)
