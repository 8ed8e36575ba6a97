"""A linear head on far more features than there are clips: ridge regression, made into probabilities.

Ridge regression gives, in closed form, what it would have said of each group had that group been held out. Those
answers choose the layers and the penalty and fit the probabilities, so nothing but the training clips is needed.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor, nn
from torch.nn import functional

_PENALTIES = (0.03, 0.1, 0.3, 1.0)  # beside a kernel whose diagonal is 1 on average
_BANDS = 3


class Head(nn.Module):
    """(clip, layer, feature) to logits."""

    mean: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, layers: slice, penalty: float, mean: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.layers, self.penalty = layers, penalty
        for name, value in {"mean": mean, "weight": weight, "bias": bias}.items():
            self.register_buffer(name, value.float())

    def forward(self, summaries: Tensor) -> Tensor:
        return (summaries[:, self.layers] - self.mean).flatten(1) @ self.weight + self.bias


class _Candidate(NamedTuple):
    loss: float
    layers: slice
    penalty: float
    duals: Tensor
    softmax: LogisticRegression


def fit_head(summaries: Tensor, truth: NDArray[np.intp], groups: NDArray[np.str_]) -> Head:
    mean, deviation = summaries.mean(dim=0), summaries.std(dim=0) + 1e-4
    scaled = (summaries - mean) / deviation
    bands = [slice(it[0], it[-1] + 1) for it in np.array_split(range(scaled.shape[1]), _BANDS) if len(it)]
    products = [scaled[:, band].flatten(1) @ scaled[:, band].flatten(1).T for band in bands]

    candidates = []
    for first in range(len(bands)):
        for last in range(first, len(bands)):
            layers = slice(int(bands[first].start), int(bands[last].stop))
            # The 1 stands for an intercept.
            kernel = torch.stack(products[first : last + 1]).sum(dim=0) / scaled[0, layers].numel() + 1
            candidates += [_try(kernel, layers, penalty, truth, groups) for penalty in _PENALTIES]
    best = min(candidates, key=lambda it: it.loss)

    features = scaled[:, best.layers].flatten(1)
    ridge = features.T @ best.duals / features.shape[1] / deviation[best.layers].reshape(-1, 1)
    slopes, offsets = (torch.tensor(it, dtype=torch.float32) for it in (best.softmax.coef_.T, best.softmax.intercept_))
    if slopes.shape[1] == 1:  # of two classes, scikit-learn models only the second
        slopes, offsets = functional.pad(slopes, (1, 0)), functional.pad(offsets, (1, 0))
    return Head(best.layers, best.penalty, mean[best.layers], ridge @ slopes, best.duals.sum(dim=0) @ slopes + offsets)


def held_out_answers(
    kernel: Tensor, penalty: float, targets: Tensor, groups: NDArray[np.str_]
) -> tuple[Tensor, Tensor]:
    """For each row, the answer of a ridge regression on the other groups. Also the duals of the one on all rows."""
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + penalty * torch.eye(len(kernel))))
    duals = inverse @ targets
    answers = targets - duals / inverse.diagonal()[:, None]  # each row on its own, which is all that one group allows
    names, sizes = np.unique(groups, return_counts=True)
    for name in names[(sizes > 1) & (sizes < len(groups))]:
        rows = torch.from_numpy(np.flatnonzero(groups == name))
        answers[rows] = targets[rows] - torch.linalg.solve(inverse[rows][:, rows], duals[rows])
    return answers, duals


def _try(
    kernel: Tensor, layers: slice, penalty: float, truth: NDArray[np.intp], groups: NDArray[np.str_]
) -> _Candidate:
    answers, duals = held_out_answers(kernel, penalty, functional.one_hot(torch.from_numpy(truth)).float(), groups)
    weights = compute_sample_weight("balanced", truth)
    softmax = LogisticRegression(alpha=1 / 3, max_iter=500).fit(answers.numpy(), truth, weights)
    loss = log_loss(truth, softmax.predict_proba(answers.numpy()), sample_weight=weights)
    return _Candidate(loss, layers, penalty, duals, softmax)
