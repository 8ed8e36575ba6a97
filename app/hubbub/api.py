"""The Python API."""

import functools
import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import tzinfo
from enum import StrEnum
from pathlib import Path
from typing import cast, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from hubbub.models import Model
from hubbub.offline.alarm import Alarm, alarms_as_csv
from hubbub.offline.archive.plan import ArchiveOptions, Plan, make_plan
from hubbub.offline.archive.series import Findings, SeriesAnalysis, skipped_note
from hubbub.offline.archive.start_times import StartSource, parse_zone
from hubbub.offline.microphones import Microphones
from hubbub.offline.pipeline import Event
from hubbub.offline.recording import AnalysisConfig
from hubbub_core.audio.samples import BLOCK_SAMPLES, SAMPLE_RATE_HZ, Floats, Pcm
from hubbub_core.contracts.events import AlarmEvent
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.errors import HubbubError, SettingsError, UnreadableAudioError
from hubbub_core.models.profile import DEFAULT_PROFILE
from hubbub_core.runtime.private_files import write_durably
from hubbub_core.settings.schema import Settings
from hubbub_core.settings.words import WordSettings
from hubbub_ingest.decoding.convert import MOST_CHANNELS, ChannelConverter, scale_to_floats
from hubbub_ingest.decoding.decode import Captured
from hubbub_ingest.decoding.files import PIECE_S

_PathName = str | os.PathLike[str]
_default_model = functools.cache(lambda: Model.load(DEFAULT_PROFILE))


class AudioWarning(UserWarning):
    """The audio was analysed, but it is truncated, flat, clipped or otherwise amiss."""


def analyze(
    source: _PathName | Iterable[_PathName] | ArrayLike,
    sample_rate_hz: int = SAMPLE_RATE_HZ,
    *,
    sensitivity: Sensitivity | str = Sensitivity.NORMAL,
    kinds: Collection[Kind | str] = tuple(Kind),
    profile: str | Path = DEFAULT_PROFILE,
    words: bool | Mapping[str, object] = False,
    quiet_car_after_s: float | None = None,
    join: bool = False,
    name_pattern: str | None = None,
    time_zone: str | tzinfo | None = None,
    start_from: StartSource | None = None,
) -> list[Alarm]:
    """The alarms in a file, a folder, a list of those, or an array as `Detector.feed` takes it.

    `words` switches the recogniser on, and may hold the keys of the settings' `words` section. The last four options
    are the flags of `hubbub analyze`. Bad input raises `HubbubError`, but one bad file among good ones only warns.
    """
    names = (
        [source] if isinstance(source, str | os.PathLike) else list(source) if isinstance(source, Iterator) else source
    )
    if not (isinstance(names, list | tuple) and names and all(isinstance(it, str | os.PathLike) for it in names)):
        detector = Detector(
            sample_rate_hz,
            sensitivity=sensitivity,
            kinds=kinds,
            profile=profile,
            words=words,
            quiet_car_after_s=quiet_car_after_s,
        )
        ended = [it for it in (*detector._hear(cast(ArrayLike, names)), *detector._finish()) if it.end_s is not None]
        return sorted(ended, key=lambda it: (it.raised_s, it.channel, it.kind))
    if start_from not in (None, *get_args(StartSource)):
        raise SettingsError(f"start_from {start_from!r} is not one of {', '.join(get_args(StartSource))}")
    zone = parse_zone(time_zone) if isinstance(time_zone, str) else time_zone
    options = ArchiveOptions(join=join, name_pattern=name_pattern, time_zone=zone, start_from=start_from)
    config = _config(sensitivity, kinds, profile, words, quiet_car_after_s)
    return _analyze_files(make_plan(map(os.fspath, names), options), config)


def write_csv(alarms: Iterable[Alarm], path: _PathName) -> None:
    """As `hubbub analyze --csv` writes them."""
    write_durably(Path(path), alarms_as_csv(alarms))


def _analyze_files(plan: Plan, config: AnalysisConfig) -> list[Alarm]:
    total, is_one_file = Findings(skipped=plan.skipped, failures=plan.failures), sum(map(len, plan.series)) == 1
    for series in plan.series:
        total.add(SeriesAnalysis(config, survives_bugs=not is_one_file).run(series))
    skipped = [skipped_note(total.skipped)] if total.skipped else []
    if not total.file_count:
        raise UnreadableAudioError([*total.failures, *skipped][0])
    for warning in (*total.failures, *plan.warnings, *total.warnings, *skipped):
        warnings.warn(str(warning), AudioWarning, stacklevel=3)
    return total.alarms


class Detector:
    """Listens to one stream. Each alarm comes twice: when it is raised, with no `end_s`, and when it ends."""

    def __init__(
        self,
        sample_rate_hz: int = SAMPLE_RATE_HZ,
        *,
        sensitivity: Sensitivity | str = Sensitivity.NORMAL,
        kinds: Collection[Kind | str] = tuple(Kind),
        profile: str | Path = DEFAULT_PROFILE,
        words: bool | Mapping[str, object] = False,
        quiet_car_after_s: float | None = None,
    ) -> None:
        self._converter = ChannelConverter(int(sample_rate_hz))
        self._microphones = Microphones(_config(sensitivity, kinds, profile, words, quiet_car_after_s), "recording")
        self._channel_count = 0
        self._held: list[Floats] = []
        self._fed_samples = self._heard_samples = 0  # at the stream's own rate, and at ours
        self._is_finished = False
        self._warned: set[str] = set()

    def feed(self, samples: ArrayLike) -> list[Alarm]:
        """Any number of floats from -1 to 1, uint8, int16 or int32. Mono, or a column per channel."""
        return self._hear(samples)

    def finish(self) -> list[Alarm]:
        """Judges the last samples and ends what is open."""
        return self._finish()

    def _hear(self, samples: ArrayLike) -> list[Alarm]:
        if self._is_finished:
            raise HubbubError("this detector has finished; make a new one for a new stream")
        channels, rate_hz = _channels(samples), self._converter.rate_hz
        if not channels.size:
            return []
        alarms = self._flush() if self._channel_count not in (0, len(channels)) else []
        self._channel_count = len(channels)
        self._fed_samples += channels.shape[1]
        block_end = (self._heard_samples // BLOCK_SAMPLES + 1) * BLOCK_SAMPLES
        if (self._fed_samples + 1) * SAMPLE_RATE_HZ <= block_end * rate_hz:  # nothing can happen until it is whole
            self._held.append(np.array(scale_to_floats(channels)))  # a copy: the caller may fill its buffer again
            return alarms
        for start in range(0, channels.shape[1], PIECE_S * rate_hz):
            self._held.append(scale_to_floats(channels[:, start : start + PIECE_S * rate_hz]))
            alarms += self._take_held()
        self._warn()
        return alarms

    def _take_held(self) -> list[Alarm]:
        held, self._held = self._held, []
        return self._judge(self._converter.convert(np.concatenate(held, axis=1))) if held else []

    def _flush(self) -> list[Alarm]:
        alarms = [*self._take_held(), *self._judge(self._converter.flush())]
        self._warn()
        self._converter = ChannelConverter(self._converter.rate_hz)
        return alarms

    def _judge(self, channels: list[Pcm]) -> list[Alarm]:
        self._heard_samples += len(channels[0])
        return self._alarms(self._microphones.hear([Captured.of(channels)]))

    def _alarms(self, events: Iterable[Event]) -> list[Alarm]:
        return [Alarm.of(it, self._microphones.channel_of(it.camera)) for it in events if isinstance(it, AlarmEvent)]

    def _warn(self) -> None:
        invalid = ["NaN or infinite samples count as silence"] if self._converter.invalid_samples else []
        for warning in {*invalid, *self._microphones.warnings} - self._warned:
            self._warned.add(warning)
            warnings.warn(warning, AudioWarning, stacklevel=4)

    def _finish(self) -> list[Alarm]:
        if self._is_finished:
            return []
        self._is_finished = True
        alarms = [*self._flush(), *self._alarms(self._microphones.finish())]
        self._warn()
        return alarms


def _config(
    sensitivity: str,
    kinds: Collection[str],
    profile: str | Path,
    words: bool | Mapping[str, object],
    talk_s: float | None,
) -> AnalysisConfig:
    model = _default_model() if profile == DEFAULT_PROFILE else Model.load(profile)
    wanted = [_choice(Kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    if talk_s is not None and not talk_s > 0:
        raise SettingsError("quiet_car_after_s must be more than 0")
    try:
        chosen = WordSettings.model_validate(
            {"enabled": True, **words} if isinstance(words, Mapping) else {"enabled": words}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"words.{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None
    settings = Settings.model_construct(
        sensitivity=_choice(Sensitivity, sensitivity), words=chosen, quiet_car_after_s=talk_s or 0
    )
    config = AnalysisConfig.of(model, settings, wanted, quiet_car=talk_s is not None)
    if wanted and SPEECH_KINDS.issuperset(wanted) and not config.speech.kinds:
        raise SettingsError(f"{wanted[0]} is switched off; give words or quiet_car_after_s")
    return config


def _choice[Choice: StrEnum](choices: type[Choice], word: str) -> Choice:
    try:
        return choices(word)
    except ValueError:
        raise SettingsError(f"{choices.__name__.lower()} {word!r} is not one of {', '.join(choices)}") from None


def _channels(samples: ArrayLike) -> np.ndarray:
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype.str[1:] not in ("u1", "i2", "i4"):
        raise UnreadableAudioError(f"samples must be floats, uint8, int16 or int32, not {array.dtype.name}")
    if array.ndim not in (1, 2):
        raise UnreadableAudioError(f"samples must have one or two dimensions, not {array.ndim}")
    if array.dtype.kind == "f" and array.size and max(array.max(), -array.min()) > 100:
        finite = np.abs(array[np.isfinite(array)])
        if np.count_nonzero(finite > 2) > finite.size / 2:  # clipping these would leave nothing to hear
            raise UnreadableAudioError("float samples must lie from -1 to 1; these look like unscaled integers")
    # A second axis this long cannot be channels, so the array has a row per channel, as librosa loads it.
    return array[None] if array.ndim == 1 else array if array.shape[1] > MOST_CHANNELS else array.T
