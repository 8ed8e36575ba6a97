"""The errors that users can mend themselves."""

from collections.abc import Iterator
from contextlib import contextmanager


class HubbubError(Exception):
    """Bad input. The message is one line that names the cause and is safe to show."""


class UnreadableAudioError(HubbubError):
    """A file or an array that holds no audio we can use."""


class SettingsError(HubbubError):
    """A wrong setting, profile or manifest."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise HubbubError(f"{error.name} is not installed: run pip install '.[{extra}]' in the checkout") from None
