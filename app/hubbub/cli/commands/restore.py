"""`hubbub restore`: puts back what `hubbub backup` saved."""

import sys
from argparse import Namespace
from contextlib import nullcontext

from hubbub.cli.clip_store import clip_store
from hubbub_console.backup.restoring import stage_restore
from hubbub_core.runtime.logs import configure_logging
from hubbub_core.settings.reading.loading import load_settings


def main(options: Namespace) -> int:
    configure_logging("error")
    settings = load_settings(options.config, needs_passwords=False)
    database, store = settings.console.database, clip_store(settings, options.clips)
    with nullcontext(sys.stdin.buffer) if str(options.file) == "-" else options.file.open("rb") as backup:
        staged = stage_restore(backup, database, store)
    print(f"Restored {staged.alarm_count} alarm(s), and put {staged.clips_put_back} held clip(s) back.")
    print(f"A console that is running on {database} restarts now. Any other uses them from its next start.")
    for name in staged.clips_missing:
        print(f"hubbub: warning: the held clip {name} is in neither the backup nor the {store.label}", file=sys.stderr)
    return 0
