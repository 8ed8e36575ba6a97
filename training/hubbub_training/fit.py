"""The training loop. It is seeded step by step, so a run that resumes ends where an unbroken one would."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import structlog
import torch
from torch import nn
from torch.nn import functional

from hubbub_training.batches import Batch, Lessons, batches
from hubbub_training.checkpoints import save
from hubbub_training.network import Network

_CHECKPOINT_EVERY_STEPS = 500
_WEIGHT_DECAY = 0.1

log = structlog.get_logger()


def fit(make_encoder: Callable[[], nn.Module], lessons: Lessons, steps: int, seed: int, checkpoint: Path) -> Network:
    """Trains, or goes on from the checkpoint. Returns the running average of the weights."""
    torch.manual_seed(seed)
    network = Network(make_encoder())
    average = copy.deepcopy(network).requires_grad_(False)
    optimiser = _Optimiser(network)
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {
        "network": network,
        "average": average,
        "muon": optimiser.muon,
        "adam": optimiser.adam,
    }
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        done = saved["done"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    losses = []
    for step, batch in enumerate(batches(lessons, range(done, steps), seed), done):
        losses.append(_learn(network, batch))
        optimiser.step(lessons.learning_rate * min((step + 1) / 100, 1, 1.5 * (1 - step / steps) + 0.01))
        _follow(average, network, max(1 / (step + 1), 40 / max(steps, 40)))
        if (done := step + 1) % _CHECKPOINT_EVERY_STEPS == 0 or done == steps:
            save({"done": done} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            log.info("training", step=done, of=steps, loss=round(float(np.mean(losses)), 3))
            losses.clear()
    return average.eval()


def fast_arithmetic() -> torch.autocast:
    """bfloat16 is twice as fast on a CPU that has it, and far slower on one that has not."""
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16())


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def _learn(network: Network, batch: Batch) -> float:
    torch.manual_seed(batch.seed)
    with fast_arithmetic():
        window_logits, block_logits = network(torch.from_numpy(batch.features), torch.from_numpy(batch.passed))
    targets, weights = torch.from_numpy(batch.targets), torch.from_numpy(batch.weights)
    window_loss, block_loss = (
        (functional.cross_entropy(logits.float(), targets, reduction="none") * weights).sum() / weights.sum()
        for logits in (window_logits, block_logits)
    )
    (window_loss + 0.3 * block_loss).backward()
    return window_loss.item()


class _Optimiser:
    """Muon for the hidden matrices, with which a small network learns far faster, and Adam for the rest."""

    def __init__(self, network: Network) -> None:
        self._network = network
        hidden = [weight for weight in network.parameters() if weight.ndim > 1 and len(weight) >= 32]
        # Muon takes only matrices, so it is given a flat view of each convolution.
        self._views = {weight: weight.detach().flatten(1) for weight in hidden}
        self.muon = torch.optim.Muon(
            list(self._views.values()), weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
        )
        rest = [weight for weight in network.parameters() if weight not in self._views]
        self.adam = torch.optim.AdamW(rest, weight_decay=0.01)

    def step(self, learning_rate: float) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 2)
        for weight, view in self._views.items():
            view.grad = None if weight.grad is None else weight.grad.flatten(1)
        optimisers: list[torch.optim.Optimizer] = [self.muon, self.adam]
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        self._network.zero_grad()


def _follow(average: Network, network: Network, share: float) -> None:
    for mean, current in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if mean.is_floating_point():
            mean.lerp_(current, share)
