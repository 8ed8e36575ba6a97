"""The arguments of `hubbub train` and `hubbub evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from hubbub.cli_types import count, positive
from hubbub_core.address import local_path

DEFAULT_TRAINING_STEPS = 22_000


def add_training_commands(commands: Any, model: argparse.ArgumentParser) -> None:
    train = commands.add_parser("train", help="train and calibrate a model on labelled recordings")
    train.add_argument("manifest", type=local_path, metavar="MANIFEST", help="a CSV file: path, label, group")
    train.add_argument("--out", type=local_path, default=Path("trained"), metavar="FOLDER", help="(%(default)s)")
    train.add_argument("--steps", type=count, default=DEFAULT_TRAINING_STEPS, help="(%(default)s)")
    train.add_argument("--seed", type=count, default=0, help="(%(default)s)")
    train.add_argument(
        "--backbone",
        default="openai/whisper-tiny",
        help="the Whisper behind the second opinion: a hub name, a folder, or none (%(default)s)",
    )
    train.add_argument("--denoise", action="store_true", help="feed the model denoised audio")
    train.add_argument(
        "--validation-hours", type=positive, default=24, help="of scenes to choose thresholds on (%(default)s)"
    )

    evaluate = commands.add_parser("evaluate", parents=[model], help="measure a model on labelled recordings")
    evaluate.add_argument("labels", type=local_path, metavar="LABELS", help="a CSV manifest, or a JSON file")
    evaluate.add_argument("--split", help="the manifest's split to use (test, if it has one)")
    evaluate.add_argument("--plot", type=local_path, metavar="FILE.png", help="save the trade-off as a picture")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")
