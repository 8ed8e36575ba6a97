"""Hears quarrels, screams, bangs and breaking glass.

>>> import hubbub
>>> for alarm in hubbub.analyze("carriage.wav"):
...     print(alarm.kind, alarm.raised_s)
"""

from typing import TYPE_CHECKING

from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.errors import HubbubError

if TYPE_CHECKING:
    from hubbub.api import AudioWarning, Detector, analyze, write_csv
    from hubbub.offline.alarm import Alarm

__all__ = ["Alarm", "AudioWarning", "Detector", "HubbubError", "Kind", "Sensitivity", "analyze", "write_csv"]


def __getattr__(name: str) -> object:
    """Loads numpy and the models' runtime on first use, so that `hubbub --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'hubbub' has no attribute {name!r}")
    from hubbub import api

    return getattr(api, name)
