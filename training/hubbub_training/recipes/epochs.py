"""The papers' training loop: Adam, whole epochs, and the weights of the epoch with the lowest loss."""

import copy
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import structlog
import torch
from torch import Tensor, nn
from torch.nn import functional

from hubbub_core.errors import SettingsError
from hubbub_training.recipes.checkpoints import save
from hubbub_training.recipes.hardware import fast_arithmetic, training_device

History = list[dict[str, float]]  # for each epoch: loss and accuracy, and the same with validation_ before them
_CPU_PIECE_SIZE = 8  # a batch's gradient is added up from pieces that stay in the processor's cache, which is quicker
_CHECKPOINT_EVERY_S = 20

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class EpochSchedule:
    batches: Callable[[np.random.Generator], Iterable[tuple[Tensor, Tensor]]]  # one epoch of inputs and classes
    epochs: int
    learning_rate: float
    seed: int
    class_weights: Tensor | None = None
    validation: tuple[Tensor, Tensor] | None = None  # without it, the training figures are watched
    stop_after: int | None = None  # epochs without a lower loss
    halve_rate_after: int | None = None  # epochs without a higher accuracy


def fit_epochs(network: nn.Module, schedule: EpochSchedule, checkpoint: Path) -> History:
    """Seeded epoch by epoch, so a run that resumes ends where an unbroken one would. It ends on the CPU."""
    network.to(training_device())
    optimiser = torch.optim.Adam(network.parameters(), schedule.learning_rate, fused=True)
    patience = (schedule.halve_rate_after or schedule.epochs + 1) - 1
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "max", 0.5, patience, min_lr=1e-6)
    parts = {"network": network, "optimiser": optimiser, "plateau": plateau}
    history: History = []
    best = network.state_dict()
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu")
        history, best = saved["history"], saved["best"]
        if len(history) > schedule.epochs:
            raise SettingsError(
                f"{checkpoint}: it has had {len(history)} epochs already; for fewer, give another --out"
            )
        for name, part in parts.items():
            part.load_state_dict(saved[name])  # type: ignore[attr-defined]

    watched = "validation_" if schedule.validation else ""

    def epochs_since_best() -> int:
        return len(history) - 1 - int(np.argmin([it[f"{watched}loss"] for it in history])) if history else 0

    def is_done() -> bool:
        return len(history) == schedule.epochs or epochs_since_best() == schedule.stop_after

    saved_at_s = time.monotonic()
    while not is_done():
        history.append(_one_epoch(network, optimiser, schedule, len(history)))
        plateau.step(history[-1][f"{watched}accuracy"])
        if epochs_since_best() == 0:
            best = copy.deepcopy(network.state_dict())
        if is_done() or time.monotonic() - saved_at_s >= _CHECKPOINT_EVERY_S:
            states = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            save({"history": history, "best": best} | states, checkpoint)
            saved_at_s = time.monotonic()
        log.info("training", epoch=len(history), of=schedule.epochs, **{k: round(v, 3) for k, v in history[-1].items()})
    network.load_state_dict(best)
    network.cpu().eval()
    return history


@torch.no_grad()
def predict(network: nn.Module, inputs: Tensor) -> Tensor:
    """Logits, at the full precision in which they are served."""
    device = next(network.parameters()).device
    return torch.cat([network.eval()(piece) for piece in _pieces(inputs, device)]).cpu()


def shuffled_batches(rng: np.random.Generator, count: int, size: int) -> tuple[Tensor, ...]:
    return torch.split(torch.from_numpy(rng.permutation(count)), size)


def _one_epoch(
    network: nn.Module, optimiser: torch.optim.Optimizer, schedule: EpochSchedule, epoch: int
) -> dict[str, float]:
    rng = np.random.default_rng([schedule.seed, epoch])
    torch.manual_seed(rng.integers(2**32))
    network.train()
    device, seen = training_device(), []
    weights = None if schedule.class_weights is None else schedule.class_weights.to(device)
    for inputs, classes in schedule.batches(rng):
        for piece, truth in zip(_pieces(inputs, device), _pieces(classes, device), strict=True):
            with fast_arithmetic(device.type):
                logits = network(piece).float()
            (functional.cross_entropy(logits, truth, weights, reduction="sum") / len(inputs)).backward()
            seen.append((logits.detach(), truth))
        optimiser.step()
        optimiser.zero_grad()
    figures = _figures(*(torch.cat(column) for column in zip(*seen, strict=True)))
    if schedule.validation:
        inputs, classes = schedule.validation
        figures |= {f"validation_{name}": it for name, it in _figures(predict(network, inputs), classes).items()}
    return figures


def _pieces(batch: Tensor, device: torch.device) -> tuple[Tensor, ...]:
    return torch.split(batch, _CPU_PIECE_SIZE) if device.type == "cpu" else (batch.to(device),)


def _figures(logits: Tensor, classes: Tensor) -> dict[str, float]:
    is_right = logits.argmax(dim=1) == classes
    return {"loss": functional.cross_entropy(logits, classes).item(), "accuracy": is_right.float().mean().item()}
