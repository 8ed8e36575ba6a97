"""`hubbub demo`: a bundled recording through the real pipeline."""

import sys
from argparse import Namespace
from pathlib import Path

from hubbub.cli.commands.analyze import analyze_plan
from hubbub.cli.flags import settings_with_flags
from hubbub.offline.archive.names import NameFacts
from hubbub.offline.archive.plan import ArchiveOptions, Plan, Segment
from hubbub_core.contracts.kinds import Kind

RECORDING = Path(__file__).parents[2] / "demo.ogg"


def main(options: Namespace) -> int:
    print("A synthetic carriage: talk, a door chime, a scream, breaking glass and a shot.\n", file=sys.stderr)
    status = analyze_plan(
        options, Plan([[Segment(RECORDING.name, RECORDING, NameFacts(RECORDING.name), ArchiveOptions())]])
    )
    if options.console:
        from hubbub.live.demo import show_console  # slow to import

        sys.stdout.flush()
        settings = settings_with_flags(options, options.config, needs_passwords=False)
        show_console(settings, RECORDING, options.kinds or list(Kind))
    return status
