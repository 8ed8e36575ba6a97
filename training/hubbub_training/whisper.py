"""The first layers of a pretrained Whisper encoder, frozen, as a describer of one block.

They have heard far more voices and languages than any corpus of emotions holds.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, WhisperFeatureExtractor, WhisperModel

from hubbub_core.audio import BLOCK_SAMPLES
from hubbub_core.errors import SettingsError

LAYERS = 2  # later ones know more of the words and less of the voice
_FRAME_SAMPLES, _HOP_SAMPLES = 400, 160
_TOKENS = BLOCK_SAMPLES // _HOP_SAMPLES // 2
_FLOOR_RMS = 0.01  # puts speech at the level of what Whisper learnt from
_FAINTEST_POWER = 1e-6


class FrozenWhisper(nn.Module):
    """(block, sample) waveforms to the mean and the deviation of each feature."""

    def __init__(self, name_or_folder: str) -> None:
        super().__init__()
        encoder = load_encoder(name_or_folder)
        encoder.layers = encoder.layers[:LAYERS]
        encoder.layer_norm = nn.Identity()
        encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:_TOKENS].clone())
        encoder.config.max_source_positions = _TOKENS
        self.encoder = encoder.float()
        self.size: int = 2 * encoder.config.d_model
        self.mel_power = MelPower(encoder.config.num_mel_bins, _FLOOR_RMS)
        self.eval().requires_grad_(False)

    def forward(self, waveforms: Tensor) -> Tensor:
        log_mel = torch.log10(self.mel_power(waveforms) + _FAINTEST_POWER) / 4 + 1
        return mean_and_deviation(self.encoder(log_mel).last_hidden_state.float())


class MelPower(nn.Module):
    """Whisper's own front end, with the Fourier transform as a convolution so that ONNX can hold it."""

    dft: Tensor
    mel: Tensor

    def __init__(self, band_count: int, gain: float = 1) -> None:
        super().__init__()
        basis = torch.fft.rfft(torch.diag(torch.hann_window(_FRAME_SAMPLES))).T * gain
        filters = WhisperFeatureExtractor(feature_size=band_count).mel_filters
        self.register_buffer("dft", torch.cat([basis.real, basis.imag])[:, None].contiguous())
        self.register_buffer("mel", torch.tensor(filters.T, dtype=torch.float32).repeat(1, 2))

    def forward(self, waveforms: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            margin = (_FRAME_SAMPLES - _HOP_SAMPLES) // 2
            padded = functional.pad(waveforms[:, None], (margin, margin), "reflect")
            return self.mel @ functional.conv1d(padded, self.dft, stride=_HOP_SAMPLES) ** 2


def load_encoder(name_or_folder: str) -> Any:
    try:
        # Another kind of model would load too, with random weights.
        if AutoConfig.from_pretrained(name_or_folder).model_type != "whisper":
            raise ValueError
        return WhisperModel.from_pretrained(name_or_folder, attn_implementation="eager").get_encoder()
    except (OSError, ValueError):
        raise SettingsError(
            f"{name_or_folder}: cannot load this Whisper model. Give --backbone a name on the "
            "Hugging Face hub, or a folder"
        ) from None


def mean_and_deviation(tokens: Tensor) -> Tensor:
    mean = tokens.mean(dim=1, keepdim=True)
    return torch.cat([mean[:, 0], ((tokens - mean) ** 2).mean(dim=1).sqrt()], dim=1)
