"""The `thesis` recipe: trains cells of the grid, and serves them as one ensemble."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import structlog
import torch
from sklearn.metrics import f1_score
from sklearn.model_selection import ParameterGrid, ParameterSampler, StratifiedGroupKFold

from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import Ensemble, Features, WindowModel
from hubbub_ser.backend import MAX_BATCH, Backend
from hubbub_ser.onnx_backend import OnnxBackend
from hubbub_ser.windows.aggregation import aggregate
from hubbub_ser.windows.features import CEPSTRA_SHAPE
from hubbub_training.data.corpora import CREMAD, RAVDESS
from hubbub_training.data.manifest import TEST, TRAIN, VALIDATION, Recording
from hubbub_training.data.sources import Sources
from hubbub_training.evaluation.pictures import save_learning_curves
from hubbub_training.export.repository import export_window_model
from hubbub_training.recipes.checkpoints import fingerprint
from hubbub_training.recipes.epochs import History
from hubbub_training.recipes.thesis.data import Examples, make_examples, read_noises, thesis_splits
from hubbub_training.recipes.thesis.grid import CNN_CHOICES, PUBLISHED, SVM_CHOICES, Cell, Hyperparameters
from hubbub_training.recipes.thesis.members import Cnn, Svm, Together, fit_svm

MODEL_NAME = "hubbub_thesis"
THRESHOLDS = (0.5, 0.7)
_SEARCH_DRAWS, _SEARCH_FOLDS = 10, 3

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Plan:
    epochs: int
    seed: int
    search_draws: int | None  # None: a cell is searched only if the thesis does not give its hyperparameters


@dataclass(frozen=True, slots=True)
class CellResult:
    """On the test speakers of the cell's own corpora."""

    hyperparameters: Hyperparameters
    accuracy: float
    f1_disruptive: float
    f1_other: float


@dataclass(frozen=True, slots=True)
class Outcome:
    cells: dict[str, CellResult]
    ensemble_f1: dict[str, dict[str, float]]  # by corpus, then by aggregation and threshold


def train(sources: Sources, out: Path, cells: list[Cell], plan: Plan) -> Outcome:
    """Run it again to resume. The test speakers are only ever scored."""
    clips = thesis_splits(sources.recordings)
    cells = _possible(cells, clips, sources)
    noises = read_noises(sources.recordings, plan.seed) if any(cell.is_noisy for cell in cells) else []
    needed = {corpus for cell in cells for corpus in cell.corpora}
    examples = make_examples([it for it in clips if it.corpus in needed], noises, plan.seed)

    trainer = _Trainer(plan, out)
    members, results, histories = [], {}, {}
    for cell in cells:
        learn_from = examples.of(cell.corpora, TRAIN, with_noisy=cell.is_noisy)
        if len(set(learn_from.is_disruptive)) < 2:
            raise SettingsError(
                f"{sources.name}: cell {cell.id} needs both disruptive and other emotions to learn from"
            )
        log.info("cell", id=cell.id, clips=len(learn_from))
        chosen = trainer.choose(cell, learn_from)
        member, histories[cell.id] = trainer.fit(cell, learn_from, examples.of(cell.corpora, VALIDATION), chosen)
        members.append(member)
        test = examples.of(cell.corpora, TEST)
        votes = _votes(member, test)
        f1_other, f1_disruptive = f1_score(test.is_disruptive, votes, labels=[0, 1], average=None, zero_division=0)
        results[cell.id] = CellResult(chosen, float(np.mean(votes == test.is_disruptive)), f1_disruptive, f1_other)

    ensemble = Ensemble(
        cnns=tuple(cell.id for cell in cells if cell.is_cnn), svms=tuple(cell.id for cell in cells if not cell.is_cnn)
    )
    model = WindowModel(name=MODEL_NAME, features=Features.CEPSTRA, ensemble=ensemble)
    export_window_model(out, model, Together(members), CEPSTRA_SHAPE, classes=(), denoise=True)
    outcome = Outcome(results, ensemble_f1(model, OnnxBackend(out, [MODEL_NAME]), examples))
    save_learning_curves({name: it for name, it in histories.items() if it}, out / "learning-curves.png")
    held_out = {split: sorted(set(examples.speaker[examples.split == split])) for split in (VALIDATION, TEST)}
    record = {"plan": asdict(plan), "left_out": sorted(sources.left_out), "speakers": held_out, **asdict(outcome)}
    (out / "training.json").write_text(json.dumps(record, indent=2) + "\n")
    return outcome


def ensemble_f1(model: WindowModel, backend: Backend, examples: Examples) -> dict[str, dict[str, float]]:
    """Tables 5.9 and 5.10, from the exported model."""
    assert model.ensemble
    tables = {}
    for corpus in (RAVDESS, CREMAD):
        if test := examples.of([corpus], TEST):
            scores = aggregate(model.ensemble, backend.infer(model.name, test.cepstra))
            tables[corpus] = {
                f"{aggregation} at {threshold}": f1_score(test.is_disruptive, score >= threshold, zero_division=0)
                for aggregation, score in scores.items()
                for threshold in THRESHOLDS
            }
    return tables


def _possible(cells: list[Cell], clips: list[Recording], sources: Sources) -> list[Cell]:
    """A corpus that is left out on purpose takes its own cells with it. One that is just missing is refused."""
    present = {(it.corpus, it.split) for it in clips}
    for cell in cells:
        for corpus in cell.corpora:
            for split in (TRAIN, TEST):
                if corpus not in sources.left_out and (corpus, split) not in present:
                    raise SettingsError(
                        f"{sources.name}: cell {cell.id} needs the {split} speakers of {corpus}, "
                        "under their original file names"
                    )
    possible = [cell for cell in cells if not sources.left_out.issuperset(cell.corpora)]
    if not possible:
        raise SettingsError(f"{sources.name}: the corpora of these cells are all left out")
    if skipped := [cell.id for cell in cells if cell not in possible]:
        log.warning("their corpora are left out, so these cells are too", cells=skipped)
    return possible


@torch.no_grad()
def _votes(member: Cnn | Svm, examples: Examples) -> np.ndarray:
    batches = torch.from_numpy(examples.cepstra).split(MAX_BATCH)
    return torch.cat([member.answer(batch) >= 0.5 for batch in batches]).numpy()


@dataclass(frozen=True, slots=True)
class _Trainer:
    plan: Plan
    out: Path

    def fit(
        self, cell: Cell, learn_from: Examples, validation: Examples | None, chosen: Hyperparameters
    ) -> tuple[Cnn | Svm, History]:
        epochs, seed = self.plan.epochs, self.plan.seed
        if not cell.is_cnn:  # it takes seconds, and needs no checkpoint
            return Svm(cell.columns, fit_svm(cell.columns, learn_from, chosen, seed)), []
        checkpoint = self._path(cell, learn_from, validation, chosen)
        return Cnn.fit(cell.columns, learn_from, validation, chosen, epochs=epochs, seed=seed, checkpoint=checkpoint)

    def choose(self, cell: Cell, learn_from: Examples) -> Hyperparameters:
        """The thesis's random search: the best mean accuracy over three folds of the training clips."""
        if self.plan.search_draws is None and cell.id in PUBLISHED:
            return PUBLISHED[cell.id]
        choices = CNN_CHOICES if cell.is_cnn else SVM_CHOICES
        draws = min(self.plan.search_draws or _SEARCH_DRAWS, len(ParameterGrid(choices)))
        candidates: list[Hyperparameters] = list(ParameterSampler(choices, draws, random_state=self.plan.seed))
        if len(candidates) == 1:
            return candidates[0]
        return max(candidates, key=lambda candidate: self._accuracy(cell, learn_from, candidate))

    def _accuracy(self, cell: Cell, examples: Examples, candidate: Hyperparameters) -> float:
        saved = self._path(cell, examples, None, candidate).with_suffix(".accuracy")
        if saved.exists() and (text := saved.read_text()):
            return float(text)
        # TESS and SAVEE have too few speakers to fold by. There, a clip at least stays with its noisy copy.
        groups = examples.speaker if len(set(examples.speaker)) >= _SEARCH_FOLDS else examples.clip
        accuracies = []
        for kept, held in StratifiedGroupKFold(_SEARCH_FOLDS).split(groups, examples.is_disruptive, groups):
            member, _ = self.fit(cell, examples.rows(kept), None, candidate)
            accuracies.append(np.mean(_votes(member, examples.rows(held)) == examples.is_disruptive[held]))
            self._path(cell, examples.rows(kept), None, candidate).unlink(missing_ok=True)
        accuracy = float(np.mean(accuracies))
        log.info("searched", id=cell.id, accuracy=round(accuracy, 3), **candidate)
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(repr(accuracy))
        return accuracy

    def _path(self, cell: Cell, learn_from: Examples, validation: Examples | None, chosen: Hyperparameters) -> Path:
        data = [(zlib.crc32(it.cepstra.data), it.is_disruptive.tolist()) for it in (learn_from, validation) if it]
        name = fingerprint(self.plan.epochs, self.plan.seed, sorted(chosen.items()), data)
        return self.out / f"checkpoint-{cell.id}-{name}.pt"
