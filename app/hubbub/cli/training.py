"""The arguments of `hubbub train`, `hubbub adapt` and `hubbub evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from hubbub.cli.types import count, positive
from hubbub_core.settings.address import local_path

# The flags that only some recipes take, with their defaults there.
RECIPE_FLAGS: dict[str, dict[str, Any]] = {
    "default": {
        "steps": 20_000,
        "hours": 100,
        "start_from": None,
        "seed": 0,
        "backbone": "openai/whisper-small",
        "denoise": False,
        "validation_hours": 24,
    },
    "thesis": {"epochs": 50, "seed": 7, "cells": ["ensemble"], "search": None},
    "ast": {"epochs": 200, "seed": 0, "backbone": "timm/deit_tiny_patch16_224.fb_in1k", "folds": (None, 1)},
    "encoder": {"seed": 0, "backbone": "openai/whisper-medium", "folds": (None, 1)},
}
_FOLD_COUNTS = {"random": 10, "speakers": 6, "languages": 2}


def add_training_commands(commands: Any, model: argparse.ArgumentParser, sensitivity: argparse.ArgumentParser) -> None:
    corpora = argparse.ArgumentParser(add_help=False)
    for flag, effect in {"--corpora": "use only these corpora", "--leave-out": "use none of these corpora"}.items():
        corpora.add_argument(flag, type=_words, action="extend", default=[], metavar="NAME,...", help=effect)

    train = commands.add_parser("train", parents=[corpora], help="train a model on labelled recordings")
    train.add_argument(
        "sources", nargs="+", type=local_path, metavar="SOURCE", help="a CSV manifest, or a public corpus's folder"
    )
    train.add_argument("--recipe", choices=list(RECIPE_FLAGS), default="default", help="(%(default)s)")
    train.add_argument("--out", type=local_path, default=Path("trained"), metavar="FOLDER", help="(%(default)s)")
    train.add_argument("--country", type=str.upper, metavar="ISO", help="whose electricity it uses, such as ESP")

    def add_recipe_flag(flag: str, effect: str, **how: Any) -> None:
        name = flag.removeprefix("--").replace("-", "_")
        defaults = {recipe: flags[name] for recipe, flags in RECIPE_FLAGS.items() if name in flags}
        takers = (f"{recipe}: {it}" if type(it) in (int, str) else recipe for recipe, it in defaults.items())
        train.add_argument(flag, default=argparse.SUPPRESS, help=f"{effect} ({', '.join(takers)})", **how)

    add_recipe_flag("--seed", "of all that is random", type=count)
    add_recipe_flag("--backbone", "the pretrained model: a hub name, a folder, or for default, none")
    add_recipe_flag("--steps", "of training", type=count)
    add_recipe_flag("--start-from", "go on from this model's screener", metavar="PROFILE")
    add_recipe_flag("--hours", "of scenes to train on", type=positive)
    add_recipe_flag("--denoise", "feed the model denoised audio", action="store_true")
    add_recipe_flag("--validation-hours", "of scenes to choose thresholds on", type=positive)
    add_recipe_flag("--epochs", "at most", type=_at_least_one)
    add_recipe_flag(
        "--cells", "of the grid: ids such as 3.2, all, or by default, ensemble", type=_words, metavar="ID,..."
    )
    add_recipe_flag("--search", "random draws, in place of published hyperparameters", type=_at_least_one, metavar="N")
    add_recipe_flag("--folds", "only measure, over speakers:N, languages, or the papers' random:N", type=_folds)

    adapt = commands.add_parser("adapt", parents=[model, sensitivity], help="learn your trains' harmless sounds")
    adapt.add_argument(
        "sources", nargs="+", type=local_path, metavar="SOURCE", help="the console's export, or a CSV manifest"
    )
    adapt.add_argument("--out", type=local_path, required=True, metavar="FOLDER", help="a new folder for the profile")
    adapt.add_argument("--json", action="store_true", help="print the figures as JSON")

    evaluate = commands.add_parser("evaluate", parents=[model, corpora], help="measure a model on labelled recordings")
    evaluate.add_argument(
        "labels",
        type=local_path,
        metavar="LABELS",
        help="a CSV manifest, an export, a JSON file, or a public corpus's folder",
    )
    evaluate.add_argument("--split", help="the manifest's split to use (test, if it has one)")
    evaluate.add_argument("--plot", type=local_path, metavar="FILE.png", help="save the trade-off as a picture")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")


def _words(text: str) -> list[str]:
    if not (words := text.lower().replace(",", " ").split()):
        raise argparse.ArgumentTypeError("it is empty")
    return words


def _at_least_one(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("it must be a whole number, 1 or more")
    return int(text)


def _folds(text: str) -> tuple[str, int]:
    kind, _, number = text.lower().partition(":")
    if kind not in _FOLD_COUNTS or (number and (kind == "languages" or not number.isdecimal() or int(number) < 2)):
        raise argparse.ArgumentTypeError("give speakers:N, random:N or languages, where N is 2 or more")
    return kind, int(number or _FOLD_COUNTS[kind])
