"""The errors that users can mend themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISREG


class HubbubError(Exception):
    """Bad input. The message is one line that names the cause and is safe to show."""


class UnreadableAudioError(HubbubError):
    """A file or an array that holds no audio we can use."""


class SettingsError(HubbubError):
    """A wrong setting, profile or manifest."""


def why_no_file(path: Path) -> str | None:
    """None for a file. `Path.is_file` hides the cause, such as a folder that we may not enter."""
    try:
        return None if S_ISREG(path.stat().st_mode) else "not a file"
    except FileNotFoundError:
        return "no such file"
    except OSError as error:
        return str(error.strerror).lower()


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise HubbubError(f"{error.name} is not installed: run pip install '.[{extra}]' in the checkout") from None
