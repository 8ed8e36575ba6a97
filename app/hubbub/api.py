"""The Python API."""

import functools
import os
import warnings
from collections.abc import Collection, Iterable
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hubbub.pipeline import Event, Model
from hubbub.recording import Alarm, Analysis, ended_alarms
from hubbub_core.address import local_path
from hubbub_core.audio import SAMPLE_RATE_HZ
from hubbub_core.errors import HubbubError, SettingsError, UnreadableAudioError
from hubbub_core.events import AlarmEvent
from hubbub_core.profile import DEFAULT_PROFILE
from hubbub_core.vocabulary import Kind, Sensitivity
from hubbub_ingest.convert import MOST_CHANNELS, Converter, scale_to_floats
from hubbub_ingest.decode import Captured
from hubbub_ingest.files import PIECE_S, AudioFile

_Choice = TypeVar("_Choice", bound=StrEnum)
_default_model = functools.cache(lambda: Model.load(DEFAULT_PROFILE))


class AudioWarning(UserWarning):
    """The audio was analysed, but it is truncated, flat, clipped or otherwise amiss."""


def analyze(
    source: str | os.PathLike[str] | ArrayLike,
    sample_rate_hz: int = SAMPLE_RATE_HZ,
    *,
    sensitivity: Sensitivity | str = Sensitivity.NORMAL,
    kinds: Collection[Kind | str] = tuple(Kind),
    profile: str | Path = DEFAULT_PROFILE,
) -> list[Alarm]:
    """The alarms in a file, or in an array as `Detector.feed` takes it. Bad input raises `HubbubError`."""
    if not isinstance(source, str | os.PathLike):
        detector = Detector(sample_rate_hz, sensitivity=sensitivity, kinds=kinds, profile=profile)
        return ended_alarms([*detector._hear(source), *detector._finish()])
    analysis = _analysis(sensitivity, kinds, profile)
    with AudioFile(local_path(source)) as file:
        alarms = ended_alarms(analysis.hear_all(file.pieces()))
    for warning in (*file.warnings, *analysis.warnings):
        warnings.warn(f"{file.path}: {warning}", AudioWarning, stacklevel=2)
    return alarms


class Detector:
    """Listens to one stream. Each alarm comes twice: when it is raised, with no `end_s`, and when it ends."""

    def __init__(
        self,
        sample_rate_hz: int = SAMPLE_RATE_HZ,
        *,
        sensitivity: Sensitivity | str = Sensitivity.NORMAL,
        kinds: Collection[Kind | str] = tuple(Kind),
        profile: str | Path = DEFAULT_PROFILE,
    ) -> None:
        self._converter = Converter(int(sample_rate_hz))
        self._analysis = _analysis(sensitivity, kinds, profile)
        self._is_finished = False
        self._warned: set[str] = set()

    def feed(self, samples: ArrayLike) -> list[Alarm]:
        """Any number of floats from -1 to 1, uint8, int16 or int32. Mono, or a column per channel."""
        return _alarms(self._hear(samples))

    def finish(self) -> list[Alarm]:
        """Judges the last samples and ends what is open."""
        return _alarms(self._finish())

    def _hear(self, samples: ArrayLike) -> list[Event]:
        if self._is_finished:
            raise HubbubError("this detector has finished; make a new one for a new stream")
        channels, step = _channels(samples), PIECE_S * self._converter.rate_hz
        events: list[Event] = []
        for start in range(0, channels.shape[1], step):
            piece = self._converter.convert(scale_to_floats(channels[:, start : start + step]))
            events += [event for event in self._analysis.hear(Captured(piece)) if isinstance(event, AlarmEvent)]
        invalid = ["NaN or infinite samples count as silence"] if self._converter.invalid_samples else []
        for warning in {*invalid, *self._analysis.warnings} - self._warned:
            self._warned.add(warning)
            warnings.warn(warning, AudioWarning, stacklevel=3)
        return events

    def _finish(self) -> list[Event]:
        if self._is_finished:
            return []
        self._is_finished = True
        return [*self._analysis.hear(Captured(self._converter.flush())), *self._analysis.finish()]


def _analysis(sensitivity: str, kinds: Collection[str], profile: str | Path) -> Analysis:
    model = _default_model() if profile == DEFAULT_PROFILE else Model.load(profile)
    wanted = [_choice(Kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    return Analysis(model, model.profile.triggers(_choice(Sensitivity, sensitivity), wanted), "recording")


def _choice(choices: type[_Choice], word: str) -> _Choice:
    try:
        return choices(word)
    except ValueError:
        raise SettingsError(f"{choices.__name__.lower()} {word!r} is not one of {', '.join(choices)}") from None


def _channels(samples: ArrayLike) -> np.ndarray:
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "int16", "int32"):
        raise UnreadableAudioError(f"samples must be floats, uint8, int16 or int32, not {array.dtype.name}")
    if array.ndim not in (1, 2):
        raise UnreadableAudioError(f"samples must have one or two dimensions, not {array.ndim}")
    if array.dtype.kind == "f" and array.size and max(array.max(), -array.min()) > 100:
        finite = np.abs(array[np.isfinite(array)])
        if np.count_nonzero(finite > 2) > finite.size / 2:  # clipping these would leave nothing to hear
            raise UnreadableAudioError("float samples must lie from -1 to 1; these look like unscaled integers")
    # A second axis this long cannot be channels, so the array has a row per channel, as librosa loads it.
    return array[None] if array.ndim == 1 else array if array.shape[1] > MOST_CHANNELS else array.T


def _alarms(events: Iterable[Event]) -> list[Alarm]:
    return [Alarm.of(event) for event in events if isinstance(event, AlarmEvent)]
