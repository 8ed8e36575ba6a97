"""The default recipe: from a manifest to a calibrated model repository.

The verifier's head is trained once without each fold of the sources. What it then scores on that fold chooses the
thresholds, so that they hold for sources that are new. The head that is kept is trained on all folds.
"""

import dataclasses
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import structlog
import torch
from tqdm import tqdm

from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import Profile, profile_path
from hubbub_training.data import manifest
from hubbub_training.data.labels import CLASS_OF_KIND, CLASSES
from hubbub_training.data.manifest import Recording
from hubbub_training.data.sources import Sources
from hubbub_training.data.split import source_folds
from hubbub_training.evaluation.calibrate import calibrated
from hubbub_training.evaluation.metrics import Result, measure
from hubbub_training.export.repository import stamp_version
from hubbub_training.recipes.checkpoints import fingerprint, save
from hubbub_training.recipes.default.examples import Examples
from hubbub_training.recipes.default.models import (
    SCREENER,
    VERIFIER,
    Plan,
    earlier_screener,
    export_trunk,
    save_reference,
    train_screener,
    train_verifier_head,
)
from hubbub_training.recipes.default.screener import WINDOW_BLOCKS
from hubbub_training.recipes.default.verifier_head import EmbeddedSpans, choose_spans
from hubbub_training.recipes.default.workers import Workers, read_clips
from hubbub_training.recipes.hardware import training_device
from hubbub_training.recipes.whisper import load_encoder
from hubbub_training.simulation.scenes import TRAINING

_FOLD_COUNT = 3

log = structlog.get_logger()


def train(sources: Sources, out: Path, plan: Plan) -> dict[Sensitivity, Result]:
    """Never opens a recording of the test split. Run it again to resume."""
    recordings = [it for it in sources.recordings if it.split != manifest.TEST]
    kinds = _kinds_to_learn(recordings, sources.name)
    folds, held_out = _folds(recordings, sources.name)
    # A wrong name is refused now, and not in an hour.
    if plan.backbone:
        load_encoder(plan.backbone)
    if plan.start_from and earlier_screener(plan.start_from)[0].resolve() == out.resolve():
        raise SettingsError(f"{out}: the model to start from would be overwritten; give another --out")
    clips = [read_clips(fold) for fold in folds]
    facts = [[(clip.label, clip.corpus, clip.group, clip.strong, len(clip.samples)) for clip in it] for it in clips]
    run = fingerprint(dataclasses.replace(plan, validation_hours=0), facts)
    profile = Profile(
        model_version="",
        denoise=plan.denoise,
        screener=SCREENER,
        verifier=VERIFIER if plan.backbone else None,
        window_blocks=WINDOW_BLOCKS,
        classes=CLASSES,
        rules={},
    )
    out.mkdir(parents=True, exist_ok=True)
    profile_path(out).unlink(missing_ok=True)  # old thresholds must never sit beside new weights

    with tempfile.TemporaryDirectory(prefix="hubbub-") as scratch, Workers(clips, plan.hours, Path(scratch)) as workers:
        log.info("mixing", hours=plan.hours)
        workers.mix_training_scenes(plan.seed, denoise=plan.denoise)
        examples = Examples.load(workers.files, training_device())
        wait_for_spans = _start_embedding(workers, examples, plan, out / f"checkpoint-{run}-spans.pt", out)
        train_screener(examples, plan, out / f"checkpoint-{run}-screener.pt", out)
        if spans := wait_for_spans():
            train_verifier_head(examples, spans, np.arange(len(spans.embeddings)), plan.seed, out)
            save_reference(spans.embeddings.cpu().numpy(), out)

        log.info("validating", hours=plan.validation_hours)
        scoring = []
        for fold in held_out:
            repository = Path(scratch) / f"fold-{fold}"
            for model in profile.models:
                shutil.copytree(out / model, repository / model)
            if spans:
                rows = np.flatnonzero(workers.fold_of_scene[spans.places[0]] != fold)
                train_verifier_head(examples, spans, rows, plan.seed, repository)
            hours = plan.validation_hours / len(held_out)
            scoring.append(workers.score_validation_scenes(fold, hours, profile, repository))
        trials_by_fold = [list(it) for it in scoring]

    trials = [trial for it in trials_by_fold for trial in it]
    profile = calibrated(profile, trials, kinds)
    profile = profile.model_copy(update={"model_version": stamp_version(out, profile.models)})
    profile_path(out).write_text(profile.model_dump_json(indent=2, exclude_none=True) + "\n")
    results = {level: measure(trials, profile.triggers(level)) for level in Sensitivity}
    record = {
        "plan": dataclasses.asdict(plan),
        "validation": {level: dataclasses.asdict(result) for level, result in results.items()},
        "folds": [
            {
                "corpora": sorted({it.corpus for it in folds[fold]} - {""}),
                "normal": dataclasses.asdict(measure(scored, profile.triggers(Sensitivity.NORMAL))),
            }
            for fold, scored in zip(held_out, trials_by_fold, strict=True)
        ],
    }
    (out / "training.json").write_text(json.dumps(record, indent=2) + "\n")
    return results


def _start_embedding(
    workers: Workers, examples: Examples, plan: Plan, checkpoint: Path, out: Path
) -> Callable[[], EmbeddedSpans | None]:
    """The trunk is frozen, so each span is embedded once, as it is served. Returns what waits for the result."""
    if not plan.backbone:
        return lambda: None
    export_trunk(examples, plan.backbone, out)
    places = choose_spans(examples, plan.seed)
    known = torch.load(checkpoint) if checkpoint.exists() else torch.zeros(0, dtype=torch.float16)
    log.info("embedding", spans=places.shape[1] - len(known))
    coming = workers.embed(places[:, len(known) :], VERIFIER, out)

    def wait() -> EmbeddedSpans:
        embeddings = torch.cat([known, *map(torch.from_numpy, tqdm(coming, "embedding", disable=None, leave=False))])
        save(embeddings, checkpoint)
        return EmbeddedSpans(places, embeddings.to(examples.device))

    return wait


def _kinds_to_learn(recordings: list[Recording], source_name: str) -> list[Kind]:
    labels = {it.label for it in recordings}
    if not (kinds := [kind for kind, name in CLASS_OF_KIND.items() if name in labels]):
        raise SettingsError(f"{source_name}: nothing to train on is labelled {', '.join(CLASS_OF_KIND.values())}")
    if unlearnt := [str(kind) for kind in CLASS_OF_KIND if kind not in kinds]:
        log.warning("no recordings to learn from, so these kinds will never alarm", kinds=unlearnt)
    return kinds


def _folds(recordings: list[Recording], source_name: str) -> tuple[list[list[Recording]], range]:
    """The folds, and which of them are held out in turn. A manifest's own validation split is the only such fold."""
    if has_own := any(it.split == manifest.VALIDATION for it in recordings):
        fold_of = {it.group: int(it.split != manifest.VALIDATION) for it in recordings}
    else:
        fold_of = source_folds(recordings, _FOLD_COUNT)
    folds = [[it for it in recordings if fold_of[it.group] == fold] for fold in sorted(set(fold_of.values()))]
    if sum(any(it.label in TRAINING.shares for it in fold) for fold in folds) < 2:
        raise SettingsError(f"{source_name}: too few groups to hold any out for validation")
    return folds, range(1 if has_own else len(folds))
