"""`hubbub demo`: a bundled recording through the real pipeline."""

import sys
from argparse import Namespace
from pathlib import Path

from hubbub.commands.analyze import analyze_files

RECORDING = Path(__file__).parents[1] / "demo.ogg"


def main(options: Namespace) -> int:
    print("A synthetic carriage: talk, a door chime, a scream, breaking glass and a shot.\n", file=sys.stderr)
    return analyze_files(options, [(RECORDING.name, str(RECORDING))])
