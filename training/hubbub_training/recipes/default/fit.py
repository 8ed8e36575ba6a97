"""The training loop. It is seeded step by step, so a run that resumes ends where an unbroken one would."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import structlog
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from hubbub_training.recipes.checkpoints import save
from hubbub_training.recipes.hardware import fast_arithmetic

_CHECKPOINT_EVERY_S = 120
_LOG_EVERY_STEPS = 500
_WEIGHT_DECAY = 0.1

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Schedule:
    steps: int
    seed: int
    learning_rate: float
    uses_muon: bool  # for the hidden matrices. A small network learns far faster with it, and a wide one too slowly


def fit[Network: nn.Module](
    make_network: Callable[[], Network],
    batch_loss: Callable[[Network, np.random.Generator], Tensor],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path | None = None,
) -> Network:
    """Trains, or goes on from the checkpoint. Returns the running average of the weights, on the CPU."""
    steps = schedule.steps
    torch.manual_seed(schedule.seed)
    network = make_network().to(device).train()
    average = copy.deepcopy(network).requires_grad_(False)
    optimiser = _Optimiser(network, schedule.uses_muon)
    parts: list[nn.Module | torch.optim.Optimizer] = [network, average, *optimiser.parts]
    done = 0
    if checkpoint and checkpoint.exists():
        done, states = torch.load(checkpoint, device)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    averaged, current = ([it for it in of.state_dict().values() if it.is_floating_point()] for of in (average, network))
    losses, saved_at_s = [], time.monotonic()
    for step in range(done, steps):
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(rng.integers(2**31))
        with fast_arithmetic(device.type):
            loss = batch_loss(network, rng)
        loss.backward()
        losses.append(loss.detach())
        optimiser.step(schedule.learning_rate * min(20 * (step + 1) / steps, 1, 1.5 * (1 - step / steps) + 0.01))
        get_ema_multi_avg_fn(1 - max(1 / (step + 1), 20 / max(steps, 20)))(averaged, current, None)
        if (done := step + 1) % _LOG_EVERY_STEPS == 0 or done == steps:
            log.info("training", step=done, of=steps, loss=round(torch.stack(losses).mean().item(), 3))
            losses.clear()
        if checkpoint and (done == steps or time.monotonic() - saved_at_s >= _CHECKPOINT_EVERY_S):
            save((done, [part.state_dict() for part in parts]), checkpoint)
            saved_at_s = time.monotonic()
    return average.cpu().eval()


class _Optimiser:
    def __init__(self, network: nn.Module, uses_muon: bool) -> None:
        self._network = network
        hidden = [weight for weight in network.parameters() if uses_muon and weight.ndim > 1 and len(weight) >= 32]
        # Muon takes only matrices, so it is given a flat view of each convolution.
        self._views = {weight: weight.detach().flatten(1) for weight in hidden}
        others = [weight for weight in network.parameters() if weight not in self._views]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, weight_decay=_WEIGHT_DECAY, fused=True)]
        if views := list(self._views.values()):
            self.parts.append(torch.optim.Muon(views, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"))

    def step(self, learning_rate: float) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 2)
        for weight, view in self._views.items():
            view.grad = None if weight.grad is None else weight.grad.flatten(1)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()
        self._network.zero_grad()
