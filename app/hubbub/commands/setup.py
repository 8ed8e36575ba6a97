"""What a command does before its work. Light to import."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubbub_core.errors import HubbubError
from hubbub_core.settings import Settings
from hubbub_core.settings_file import load_settings
from hubbub_core.vocabulary import Sensitivity


def settings_with_flags(options: Namespace, path: Path | None = None, *, needs_passwords: bool = True) -> Settings:
    """A flag wins over the environment, and that over the file."""
    flags: dict[str, object] = {"profile": options.profile} if options.profile else {}
    if word := getattr(options, "sensitivity", None):
        flags["sensitivity"] = Sensitivity(word)
    return load_settings(path, needs_passwords=needs_passwords).model_copy(update=flags)


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise HubbubError(f"{error.name} is not installed: run pip install '.[{extra}]' in the checkout") from None
