"""Evens out the directions in which embeddings vary.

The few directions that vary most tell of the speaker, the room and the camera. A head that is given them at full size
learns those, and does worse on new sources.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

_LEAST_VARIANCE = 1  # of a single feature. A direction that varies less is not magnified, for it is mostly noise


@dataclass(frozen=True, slots=True, eq=False)
class Whitening:
    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, embeddings: Tensor) -> Self:
        mean, deviation = embeddings.mean(dim=0), embeddings.std(dim=0) + 1e-4
        standard = (embeddings - mean) / deviation
        variances, directions = torch.linalg.eigh(standard.T @ standard / len(standard))
        gains = (variances.clamp(min=0) + _LEAST_VARIANCE).rsqrt()
        gains /= (variances * gains**2).mean().sqrt() + 1e-6
        return cls(mean, (directions * gains) @ directions.T / deviation[:, None])

    def apply(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) @ self.matrix

    @torch.no_grad()
    def fold_into(self, layer: nn.Linear) -> None:
        """The layer was trained on whitened embeddings. Afterwards it gives the same for plain ones."""
        layer.weight.copy_(layer.weight @ self.matrix.T.cpu())
        layer.bias.sub_(layer.weight @ self.mean.cpu())
