"""What a command does before its work. Light to import."""

from argparse import Namespace
from pathlib import Path

from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.settings.reading.loading import Files, load_settings
from hubbub_core.settings.schema import Settings


def settings_with_flags(
    options: Namespace, path: Path | None = None, *, needs_passwords: bool = True, files: Files | None = None
) -> Settings:
    """A flag wins over the environment, and that over the file."""
    flags: dict[str, object] = {"profile": options.profile} if options.profile else {}
    if word := getattr(options, "sensitivity", None):
        flags["sensitivity"] = Sensitivity(word)
    named = getattr(options, "kinds", None) or ()  # to name a kind is to switch it on
    abuse = getattr(options, "abuse", False) or Kind.ABUSE in named
    words = abuse or getattr(options, "words", False) or Kind.KEYWORD in named
    switches = {name: True for name, is_on in (("enabled", words), ("abuse", abuse)) if is_on}
    return load_settings(path, needs_passwords=needs_passwords, words=switches, files=files).model_copy(update=flags)
