"""`hubbub train`: a model, or a measurement of a recipe, from labelled recordings."""

import importlib
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from hubbub.cli.commands.evaluate import results_table
from hubbub.cli.common import table
from hubbub.cli.training import RECIPE_FLAGS
from hubbub_core.errors import SettingsError, needing_extra
from hubbub_core.runtime.logs import configure_logging
from hubbub_training.data.sources import Sources, read_sources, unpacked

if TYPE_CHECKING:
    from hubbub_training.recipes.study import Recipe, Study


def main(options: Namespace) -> int:
    own = RECIPE_FLAGS[options.recipe]
    if foreign := sorted({name for flags in RECIPE_FLAGS.values() for name in flags if name in options} - set(own)):
        raise SettingsError(f"--{foreign[0].replace('_', '-')} does not apply to the {options.recipe} recipe")
    options = Namespace(**own | vars(options))
    with needing_extra("train"), unpacked(options.sources) as paths:  # a recipe's libraries take seconds to import
        torch = importlib.import_module("torch")
        from hubbub_training.evaluation.energy import Meter

        configure_logging()
        sources = read_sources(paths, options.corpora, options.leave_out)
        torch.set_num_threads(1)  # the same weights on any number of cores
        with Meter(options.out, options.country) as meter:
            print(_RECIPES[options.recipe](options, sources))
    print(f"\n{meter}")
    return 0


def _default(options: Namespace, sources: Sources) -> str:
    from hubbub_training.recipes.default.models import Plan
    from hubbub_training.recipes.default.recipe import train

    plan = Plan(
        steps=options.steps,
        hours=options.hours,
        validation_hours=options.validation_hours,
        seed=options.seed,
        denoise=options.denoise,
        backbone=None if options.backbone == "none" else options.backbone,
        start_from=options.start_from,
    )
    results = train(sources, options.out, plan)
    heading = "On scenes of sources that were held out, which also chose the thresholds:"
    return f"{heading}\n\n{results_table(results)}\n\n{_how_to_use(options)}"


def _thesis(options: Namespace, sources: Sources) -> str:
    from hubbub_training.recipes.thesis.grid import choose_cells
    from hubbub_training.recipes.thesis.recipe import Plan, train

    plan = Plan(epochs=options.epochs, seed=options.seed, search_draws=options.search)
    outcome = train(sources, options.out, choose_cells(options.cells), plan)
    rows = [["cell", "accuracy", "F1 disruptive", "F1 other", "hyperparameters"]]
    for name, it in outcome.cells.items():
        figures = (f"{figure:.2f}" for figure in (it.accuracy, it.f1_disruptive, it.f1_other))
        rows.append([name, *figures, ", ".join(f"{key} {value}" for key, value in sorted(it.hyperparameters.items()))])
    parts = ["Each cell, on the test speakers of its own corpora:", table(rows)]
    if by_corpus := outcome.ensemble_f1:
        ways = next(iter(by_corpus.values()))
        rows = [["", *by_corpus], *([way, *(f"{it[way]:.2f}" for it in by_corpus.values())] for way in ways)]
        parts += ["F1 disruptive of all these cells together:", table(rows)]
    return "\n\n".join([*parts, _how_to_use(options)])


def _ast(options: Namespace, sources: Sources) -> str:
    from hubbub_training.recipes.ast.recipe import AstRecipe

    return _study(options, sources, lambda: AstRecipe(options.backbone, options.epochs, options.seed))


def _encoder(options: Namespace, sources: Sources) -> str:
    from hubbub_training.recipes.encoder.recipe import EncoderRecipe

    return _study(options, sources, lambda: EncoderRecipe(options.backbone))


def _study(options: Namespace, sources: Sources, load_recipe: Callable[[], Recipe]) -> str:
    from hubbub_training.data.folds import make_protocol
    from hubbub_training.recipes.study import cross_validate, train_and_export

    kind, count = options.folds
    protocol = make_protocol(sources, kind, count, options.seed)
    if kind:
        study, prefix = cross_validate(load_recipe(), protocol, options.out)
        return f"{_study_tables(study)}\n\nThe report and its pictures are {options.out / prefix}*"
    tested = train_and_export(load_recipe(), protocol, options.out)
    return f"{_study_tables(tested) if tested else 'There is no test split to measure on.'}\n\n{_how_to_use(options)}"


def _study_tables(study: Study) -> str:
    pooled = study.pooled
    measures = pooled.by_class | {"unweighted": pooled.unweighted, "weighted": pooled.weighted}
    by_class = [["", *pooled.weighted], *([name, *map("{:.3f}".format, it.values())] for name, it in measures.items())]
    by_fold = [["", "clips", "unweighted accuracy", "F1 disruptive"]]
    for name, it in ((study.folds if len(study.folds) > 1 else {}) | {"all": pooled}).items():
        by_fold.append([name, str(it.clips), f"{it.unweighted['accuracy']:.3f}", f"{it.f1_disruptive:.3f}"])
    return f"Tested on {study.protocol}.\n\n{table(by_class)}\n\n{table(by_fold)}"


def _how_to_use(options: Namespace) -> str:
    is_bare = len(options.out.parts) == 1  # a folder called thesis must not be taken for the shipped profile
    return f"Use it with --profile {'./' * is_bare}{options.out}"


_RECIPES = {"default": _default, "thesis": _thesis, "ast": _ast, "encoder": _encoder}
