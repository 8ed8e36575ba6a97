"""The `encoder` recipe: a frozen Whisper encoder, run on the clip's own length, under a linear head."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import structlog
import torch
from torch import Tensor, nn

from hubbub_core.audio.samples import Floats, to_floats, to_samples
from hubbub_core.models.profile import Features, WindowModel
from hubbub_ser.windows.features import voice
from hubbub_training.data.folds import Fold
from hubbub_training.recipes.checkpoints import fingerprint, save
from hubbub_training.recipes.encoder.linear_head import fit_head
from hubbub_training.recipes.hardware import fast_arithmetic, has_bfloat16
from hubbub_training.recipes.study import Clips, FoldResult
from hubbub_training.recipes.whisper import MelPower, load_encoder, mean_and_deviation

_BATCH_SAMPLES = to_samples(24)
_SAVE_EVERY_CLIPS = 200

log = structlog.get_logger()


class EncoderRecipe:
    def __init__(self, backbone: str) -> None:
        self.model = WindowModel(name="hubbub_speech_encoder", features=Features.VOICE)
        self.input_shape: tuple[int, ...] = (-1,)
        self.plan: dict[str, object] = {"recipe": "encoder", "backbone": backbone}
        self._whisper = LayerSummaries(backbone)
        self._summaries: Tensor | None = None

    def learn(self, clips: Clips, fold: Fold, checkpoint: Path) -> FoldResult:
        if self._summaries is None:  # the encoder is frozen, so all folds share them
            self._summaries = self._summarise(clips, checkpoint.with_name(f"summaries-{fingerprint(self.plan)}.pt"))
        head = fit_head(self._summaries[fold.train], clips.truth[fold.train], fold.groups)
        chosen = {"layers": list(self._whisper.summarised[head.layers]), "penalty": head.penalty}
        return FoldResult(nn.Sequential(self._whisper, head), head(self._summaries[fold.test]), [], chosen)

    def _summarise(self, clips: Clips, cache: Path) -> Tensor:
        """This is nearly all the work, so each clip's result is kept, for any protocol that has the clip."""
        known: dict[str, Tensor] = torch.load(cache) if cache.exists() else {}
        keys = [hashlib.sha256(samples.tobytes()).hexdigest()[:24] for samples in clips.audio]
        waiting: defaultdict[int, dict[str, Floats]] = defaultdict(dict)  # by length
        for key, samples in zip(keys, clips.audio, strict=True):
            if key not in known:
                waveform = voice(to_floats(samples))
                waiting[len(waveform)][key] = waveform
        # Autocast would convert frozen weights anew for each batch.
        self._whisper.hold_matrices_as(torch.bfloat16 if has_bfloat16() else torch.float32)
        left = sum(map(len, waiting.values()))
        for length, waveforms in waiting.items():
            names, size = list(waveforms), _BATCH_SAMPLES // length
            for batch in (names[start : start + size] for start in range(0, len(names), size)):
                with fast_arithmetic():
                    summaries = self._whisper(torch.from_numpy(np.stack([waveforms[name] for name in batch])))
                known.update(zip(batch, summaries.half(), strict=True))
                left -= len(batch)
                if not left or len(known) % _SAVE_EVERY_CLIPS < len(batch):
                    save(known, cache)
                    log.info("encoding", clips_left=left)
        self._whisper.hold_matrices_as(torch.float32)
        return torch.stack([known[key] for key in keys]).float()


class LayerSummaries(nn.Module):
    """(clip, sample) to (clip, layer, feature): the mean and deviation over time of the middle half of the layers.

    Earlier layers know little more than the spectrum, and the last ones mostly the words.
    """

    def __init__(self, name_or_folder: str) -> None:
        super().__init__()
        encoder = load_encoder(name_or_folder).float()
        depth = len(encoder.layers)
        self.summarised = range(depth // 4 + 1, max(3 * depth // 4, 1) + 1)  # counted from 1
        self.mel_power = MelPower(encoder.config.num_mel_bins)
        self.convolutions = nn.Sequential(encoder.conv1, nn.GELU(), encoder.conv2, nn.GELU())
        self.positions = encoder.embed_positions.weight
        self.layers = encoder.layers[: self.summarised[-1]]
        self.eval().requires_grad_(False)

    def forward(self, waveforms: Tensor) -> Tensor:
        log_mel = torch.log10(self.mel_power(waveforms).clamp(min=1e-10))
        log_mel = torch.maximum(log_mel, log_mel.amax(dim=(1, 2), keepdim=True) - 8) / 4 + 1
        tokens = self.convolutions(log_mel).transpose(1, 2).float()
        tokens = tokens + self.positions[: tokens.shape[1]]
        summaries = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, None)
            if number in self.summarised:
                summaries.append(mean_and_deviation(tokens))
        return torch.stack(summaries, dim=1)

    def hold_matrices_as(self, dtype: torch.dtype) -> None:
        for module in self.layers.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
