"""`hubbub password`: a new console password, for an admin who has lost theirs."""

from argparse import Namespace

from hubbub_console.refusal import RefusedError
from hubbub_console.store.accounts import Accounts
from hubbub_console.store.audit import Actor, Audit
from hubbub_console.store.database import Database
from hubbub_core.errors import HubbubError, why_no_file
from hubbub_core.settings.reading.loading import load_settings


def main(options: Namespace) -> int:
    path = load_settings(options.config, needs_passwords=False).console.database
    if cause := why_no_file(path):
        raise HubbubError(f"{path}: {cause}; give the console's own --config")
    accounts = Accounts(database := Database(path), Audit(database))
    try:
        print(accounts.reset(Actor("command line"), options.user))
    except RefusedError:
        local = [it.name for it in accounts.users() if not it.is_from_provider]
        raise HubbubError(f"no user {options.user} with a password; there are {', '.join(local)}") from None
    return 0
