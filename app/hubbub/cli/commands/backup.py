"""`hubbub backup`: the console's database and the held clips, in one file."""

import os
import sys
from argparse import Namespace

from hubbub.cli.clip_store import clip_store
from hubbub_console.backup.archive import write_backup
from hubbub_core.errors import HubbubError, why_no_file
from hubbub_core.settings.reading.loading import load_settings


def main(options: Namespace) -> int:
    settings = load_settings(options.config, needs_passwords=False)
    database, store, path = settings.console.database, clip_store(settings, options.clips), options.file
    if cause := why_no_file(database):
        raise HubbubError(f"{database}: {cause}; give the console's own --config")
    if str(path) == "-":
        if sys.stdout.isatty():
            raise HubbubError("a backup cannot go to a terminal; with docker compose exec, add -T")
        count, faults = write_backup(database, store, sys.stdout.buffer)
    elif path.suffix.lower() != ".zip":  # so that a slip cannot overwrite the database or the settings
        raise HubbubError(f"{path}: the name must end in .zip")
    else:
        unfinished = path.with_name(f"{path.name}.part")
        try:
            unfinished.touch(0o600)
            with unfinished.open("wb") as file:
                count, faults = write_backup(database, store, file)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    print(f"Backed up {database}, and {count} held clip(s) from the {store.label}.", file=sys.stderr)
    for fault in faults:
        print(f"hubbub: left out: {fault}", file=sys.stderr)
    return 1 if faults else 0
