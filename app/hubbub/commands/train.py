"""`hubbub train`: a model from a manifest."""

from argparse import Namespace

from hubbub.commands.evaluate import results_table
from hubbub.commands.setup import needing_extra
from hubbub_core.logs import configure_logging


def main(options: Namespace) -> int:
    with needing_extra("train"):
        from hubbub_training.opinions import Plan
        from hubbub_training.recipe import train
    configure_logging()
    plan = Plan(steps=options.steps, seed=options.seed, denoise=options.denoise)
    backbone = None if options.backbone == "none" else options.backbone
    results = train(options.manifest, options.out, plan, backbone, options.validation_hours)
    print(f"On scenes of the validation groups, which also chose the thresholds:\n\n{results_table(results)}")
    print(f"\nUse it with --profile {options.out}")
    return 0
