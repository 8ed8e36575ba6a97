"""What the recipes share of a pretrained Whisper: its front end and its encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, WhisperFeatureExtractor, WhisperModel

from hubbub_core.errors import SettingsError

_FRAME_SAMPLES, _HOP_SAMPLES = 400, 160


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
        with torch.autocast(waveforms.device.type, enabled=False):
            margin = (_FRAME_SAMPLES - _HOP_SAMPLES) // 2
            padded = functional.pad(waveforms[:, None], (margin, margin), "reflect")
            return self.mel @ functional.conv1d(padded, self.dft, stride=_HOP_SAMPLES) ** 2


def load_encoder(name_or_folder: str, attention: str = "eager") -> Any:
    try:
        # Another kind of model would load too, with random weights.
        if AutoConfig.from_pretrained(name_or_folder).model_type != "whisper":
            raise ValueError
        return WhisperModel.from_pretrained(name_or_folder, attn_implementation=attention).get_encoder()
    except OSError, ValueError:
        raise SettingsError(
            f"{name_or_folder}: cannot load this Whisper model. Give --backbone a name on the "
            "Hugging Face hub, or a folder"
        ) from None


def mean_and_deviation(tokens: Tensor) -> Tensor:
    mean = tokens.mean(dim=1, keepdim=True)
    return torch.cat([mean[:, 0], ((tokens - mean) ** 2).mean(dim=1).sqrt()], dim=1)
