"""Runs a recipe for emotion in clips over the folds of a protocol, and reports on it."""

import json
import typing
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import structlog
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hubbub_core.audio.samples import Pcm
from hubbub_core.models.profile import WindowModel
from hubbub_training.data.folds import Fold, Protocol
from hubbub_training.data.manifest import plain
from hubbub_training.data.sources import read_audio
from hubbub_training.evaluation.confusion import Figures
from hubbub_training.evaluation.pictures import save_confusion, save_learning_curves
from hubbub_training.export.repository import export_window_model
from hubbub_training.recipes.checkpoints import fingerprint, save
from hubbub_training.recipes.epochs import History

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, eq=False)
class Clips:
    audio: Sequence[Pcm]
    truth: NDArray[np.intp]
    class_count: int


@dataclass(frozen=True, slots=True)
class FoldResult:
    network: nn.Module  # from features to logits
    test_logits: Tensor
    history: History
    chosen: dict[str, object]  # on the training clips alone


class Recipe(typing.Protocol):
    model: WindowModel
    input_shape: tuple[int, ...]
    plan: dict[str, object]  # all that its result depends on, beside the clips

    def learn(self, clips: Clips, fold: Fold, checkpoint: Path) -> FoldResult:
        """It must not look at the truth of the fold's test rows."""


@dataclass(frozen=True, slots=True)
class Study:
    protocol: str
    plan: dict[str, object]
    pooled: Figures  # of all the folds' test clips together
    folds: dict[str, Figures]
    chosen: dict[str, dict[str, object]]


def cross_validate(recipe: Recipe, protocol: Protocol, out: Path) -> tuple[Study, str]:
    """Exports no model. Run it again to resume. Returns the report, and how its files' names begin."""
    clips, results = _read(protocol), []
    for fold in protocol.folds:
        checkpoint = _checkpoint(recipe, clips, fold, out)
        if not (finished := checkpoint.with_suffix(f".{fingerprint(recipe.plan)}.result")).exists():
            log.info("fold", name=fold.name, of=len(protocol.folds), clips=len(fold.train))
            save(_result(recipe.learn(clips, fold, checkpoint)), finished)
        results.append(torch.load(finished))
    corpora = "+".join(sorted({plain(it.corpus) for it in protocol.recordings} - {""}))
    prefix = "-".join(filter(None, [corpora[:100], protocol.name])) + "."
    return _report(recipe, protocol, clips, results, out, prefix), prefix


def train_and_export(recipe: Recipe, protocol: Protocol, out: Path) -> Study | None:
    """The report is on the test split, if there is one."""
    clips, [fold] = _read(protocol), protocol.folds
    learnt = recipe.learn(clips, fold, _checkpoint(recipe, clips, fold, out))
    served = nn.Sequential(learnt.network, nn.Softmax(1))
    export_window_model(out, recipe.model, served, recipe.input_shape, classes=protocol.classes, denoise=False)
    if not len(fold.test):
        save_learning_curves({fold.name: learnt.history} if learnt.history else {}, out / "learning-curves.png")
        return None
    return _report(recipe, protocol, clips, [_result(learnt)], out, "")


def _read(protocol: Protocol) -> Clips:
    audio, classes = dict(read_audio(protocol.recordings)), protocol.classes
    truth = np.array([classes.index(it.label) for it in protocol.recordings])
    return Clips([audio[it] for it in protocol.recordings], truth, len(classes))


def _checkpoint(recipe: Recipe, clips: Clips, fold: Fold, out: Path) -> Path:
    data = [zlib.crc32(samples.tobytes()) for samples in clips.audio], clips.truth.tolist()
    plan = recipe.plan | {"epochs": None}  # so that a run with more epochs resumes this one
    name = fingerprint(recipe.model.name, plan, data, fold.train.tolist(), fold.groups.tolist())
    return out / f"checkpoint-{name}.pt"


def _result(learnt: FoldResult) -> dict[str, typing.Any]:
    return {"probabilities": learnt.test_logits.softmax(1), "history": learnt.history, "chosen": learnt.chosen}


def _report(
    recipe: Recipe, protocol: Protocol, clips: Clips, results: list[dict[str, typing.Any]], out: Path, prefix: str
) -> Study:
    by_name = {fold.name: result for fold, result in zip(protocol.folds, results, strict=True)}

    def figures(folds: Sequence[Fold]) -> Figures:
        truth = np.concatenate([clips.truth[fold.test] for fold in folds])
        return Figures.of(protocol.classes, truth, np.vstack([by_name[fold.name]["probabilities"] for fold in folds]))

    study = Study(
        protocol=protocol.description,
        plan=recipe.plan,
        pooled=figures(protocol.folds),
        folds={fold.name: figures([fold]) for fold in protocol.folds},
        chosen={name: it["chosen"] for name, it in by_name.items() if it["chosen"]},
    )
    (out / f"{prefix}report.json").write_text(json.dumps(asdict(study), indent=2) + "\n")
    save_confusion(study.pooled.confusion, protocol.classes, protocol.description, out / f"{prefix}confusion.png")
    histories = {name: it["history"] for name, it in by_name.items() if it["history"]}
    save_learning_curves(histories, out / f"{prefix}learning-curves.png")
    return study
