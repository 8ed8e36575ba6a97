"""The Audio Spectrogram Transformer of Gong, Chung and Glass: a Vision Transformer that takes spectrograms."""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.attention import Attention
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from hubbub_core.errors import SettingsError
from hubbub_ser.windows.features import LOG_MEL_SHAPE
from hubbub_training.recipes.hardware import training_device

STRIDE_SHARE = 10 / 16  # of a patch's side, so that patches of 16 overlap by 6


class SpectrogramTransformer(nn.Module):
    """Takes (clip, band, frame), in which exactly 0 is padding or a mask. It ignores the padding on the right."""

    def __init__(self, backbone: Any, class_count: int, mean: float, deviation: float) -> None:
        """`mean` and `deviation` are those of the training spectrograms, without their padding."""
        super().__init__()
        self.backbone, self._mean, self._deviation = backbone, mean, deviation
        self.head = nn.Sequential(nn.LayerNorm(backbone.num_features), nn.Linear(backbone.num_features, class_count))

    def forward(self, spectrograms: Tensor) -> Tensor:
        backbone, is_heard = self.backbone, spectrograms != 0
        scaled = (spectrograms - self._mean) / (2 * self._deviation) * is_heard  # to a deviation of 0.5, as theirs
        patches = backbone.patch_embed.proj(scaled[:, None])  # (clip, width, row, column)
        tokens = backbone.norm_pre(backbone._pos_embed(patches.permute(0, 3, 2, 1).flatten(1, 2)))
        is_used = self._used_tokens(is_heard)
        # The result is the same without the tokens that every clip ignores. A GPU would lose more by counting them.
        if self.training and tokens.is_cpu:
            count = int(is_used.sum(dim=1).max())
            tokens, is_used = tokens[:, :count].to(patches.dtype), is_used[:, :count]
        mask = torch.where(is_used, 0.0, -1e4).to(tokens.dtype)[:, None, None]
        for block in backbone.blocks:
            tokens = block(tokens, attn_mask=mask)
        if prefix_count := backbone.num_prefix_tokens:  # the class token, and DeiT's distillation token
            summary = backbone.norm(tokens[:, :prefix_count]).mean(dim=1)
        else:
            summary = (backbone.norm(tokens) * is_used[..., None]).sum(dim=1) / is_used.sum(dim=1, keepdim=True)
        logits: Tensor = self.head(summary)
        return logits

    def _used_tokens(self, is_heard: Tensor) -> Tensor:
        """(clip, token): the prefix tokens, and each column of patches that begins before the padding does."""
        projection = self.backbone.patch_embed.proj
        rows, columns = _grid(projection)
        frames, patches = (torch.arange(it, device=is_heard.device) for it in (LOG_MEL_SHAPE[1], rows * columns))
        last_frame = (is_heard.float().amax(dim=1) * frames).amax(dim=1, keepdim=True)
        first_frames = projection.stride[1] * (patches // rows)
        return functional.pad(first_frames, (self.backbone.num_prefix_tokens, 0)) <= last_frame


def load_backbone(name_or_folder: str) -> Any:
    """Changed to take one channel in overlapping patches, which it numbers column by column."""
    source = f"local-dir:{name_or_folder}" if Path(name_or_folder).is_dir() else f"hf-hub:{name_or_folder}"
    try:
        # timm adds the three colours' weights up. So does the AST's code, although its paper says that it averages.
        backbone: Any = timm.create_model(source, pretrained=True, in_chans=1, num_classes=0)
    except Exception:  # the hub's and timm's errors share no base class
        backbone = None
    if not isinstance(backbone, VisionTransformer):
        raise SettingsError(
            f"{name_or_folder}: cannot load this as a Vision Transformer in timm's format. "
            "Give --backbone a folder, or a hub name such as timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
        )
    _fit_to_spectrograms(backbone)
    for module in backbone.modules():
        if isinstance(module, Attention):
            # On a CPU, the plain form learns faster.
            module.fused_attn = training_device().type != "cpu"  # type: ignore[misc]
    return backbone


@torch.no_grad()
def _fit_to_spectrograms(backbone: Any) -> None:
    """Along each axis, the positions are cut from the picture's middle if there are enough, and else interpolated."""
    projection, picture_grid = backbone.patch_embed.proj, backbone.patch_embed.grid_size
    projection.stride = tuple(round(STRIDE_SHARE * it) for it in projection.kernel_size)
    prefix_count = backbone.pos_embed.shape[1] - picture_grid[0] * picture_grid[1]
    positions = backbone.pos_embed[:, prefix_count:].unflatten(1, picture_grid).permute(0, 3, 1, 2)
    for axis, had, wanted in zip((2, 3), picture_grid, _grid(projection), strict=True):
        positions = positions.narrow(axis, had // 2 - wanted // 2, wanted) if wanted <= had else positions
    positions = functional.interpolate(positions, _grid(projection), mode="bilinear").permute(0, 3, 2, 1).flatten(1, 2)
    backbone.pos_embed = nn.Parameter(torch.cat([backbone.pos_embed[:, :prefix_count], positions], dim=1))
    backbone.dynamic_img_size = False


def _grid(projection: nn.Conv2d) -> tuple[int, ...]:
    """The rows and columns of patches in a spectrogram."""
    axes = zip(LOG_MEL_SHAPE, projection.kernel_size, projection.stride, strict=True)
    return tuple((length - side) // stride + 1 for length, side, stride in axes)
