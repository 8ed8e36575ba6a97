"""Tells from some seconds of a microphone's sound which of its settings will cost alarms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Floats, Pcm, to_floats
from hubbub_core.contracts.vocabulary import MicrophoneProblem

_FRAME_SAMPLES = 512
_FRAMES_A_SECOND = SAMPLE_RATE_HZ / _FRAME_SAMPLES
_HZ = np.fft.rfftfreq(_FRAME_SAMPLES, 1 / SAMPLE_RATE_HZ)
_BAND_EDGES = np.searchsorted(_HZ, [30, 120, 250, 500, 1_000, 2_000, 3_400])
_SILENT_RANGE = 16 / 32_768  # A-law has no zero: its silence flips between -8 and 8

_QUIET_DBFS = -62
_CLIPPED_FRAME_SHARE = 0.01
_LOUD_DB = 4  # above the background, in some band
_DUCKED_DB = 3
_GATE_DB = 15
_WARBLE_DB = 12  # in any natural noise, one value in a hundred is about 8 dB above the median
_TREBLE_DROP_DB = 30
_HUM_SHARE = 0.2  # of the background's power


def check_microphone(samples: Pcm) -> dict[MicrophoneProblem, bool]:
    """Whether it has each problem. One that this audio cannot show either way is left out."""
    if len(samples) < SAMPLE_RATE_HZ // 2:
        return {}
    audio = to_floats(samples)
    frames = audio[: len(audio) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    is_silent = np.ptp(frames, axis=1) <= _SILENT_RANGE
    if is_silent.mean() > 0.95:
        return {}
    heard = frames - frames.mean(axis=1, keepdims=True)
    spectra = np.abs(np.fft.rfft(heard * np.hanning(_FRAME_SAMPLES).astype(np.float32))) ** 2 + np.float32(1e-12)
    levels_db = _db(heard.var(axis=1))
    bands_db = _db(sliding_window_view(np.add.reduceat(spectra, _BAND_EDGES, axis=1)[:, :-1], 5, axis=0).mean(axis=2))
    is_gated = _is_gated(levels_db, bands_db)
    is_quiet = np.median(levels_db) < _QUIET_DBFS and not is_gated
    # In very faint audio, the rounding of the codec would pass for these two.
    ducks = None if is_quiet or is_gated else _ducks(bands_db)
    # With automatic gain, the faintest moments are not the background.
    warbles = None if is_quiet or ducks else _stray_peaks_db(spectra[~is_silent]) > _WARBLE_DB
    found = {
        MicrophoneProblem.TOO_QUIET: is_quiet,
        MicrophoneProblem.CLIPPING: _clips(frames),
        MicrophoneProblem.AUTOMATIC_GAIN: ducks,
        MicrophoneProblem.NOISE_SUPPRESSION: is_gated or warbles,
        MicrophoneProblem.NARROW_BAND: _lacks_treble(spectra[~is_silent]),
        MicrophoneProblem.HUM: _hums(audio),
    }
    return {problem: bool(it) for problem, it in found.items() if it is not None}


def _clips(frames: Floats) -> bool:
    """Many samples lie at the very peak. That need not be full scale, if it is the amplifier that clips."""
    sizes = np.abs(frames)
    ceiling = min(float(sizes.max()), 0.99)
    at_peak = np.count_nonzero(sizes >= 0.97 * ceiling, axis=1)
    is_flat = np.count_nonzero((sizes[:, 1:] >= 0.97 * ceiling) & (np.diff(frames) == 0), axis=1) >= 3
    return ceiling > 0.1 and float(np.mean(at_peak >= 4 if ceiling == 0.99 else is_flat)) > _CLIPPED_FRAME_SHARE


def _ducks(levels_db: Floats) -> bool | None:
    """Sounds only add to the background. If it sinks during a loud one, or just after, the gain was turned down."""
    # A change of gain moves all bands alike, so a sound is found by how it changes their balance.
    above = levels_db - np.quantile(levels_db, 0.3, axis=0)
    is_loud = (above[:, 2:].max(axis=1) - np.minimum(above.min(axis=1), 0) > 2 * _LOUD_DB) & (
        above.max(axis=1) > _LOUD_DB
    )

    def within(before_s: float, after_s: float) -> np.ndarray:
        before, after = round(before_s * _FRAMES_A_SECOND), round(after_s * _FRAMES_A_SECOND)
        return np.asarray(sliding_window_view(np.pad(is_loud, (after, before)), before + after + 1).any(axis=1))

    near, calm = within(0, 0.5), ~within(0.1, 1)
    if min(is_loud.sum() * 2, calm.sum()) < _FRAMES_A_SECOND:
        return None
    sunk_db = np.quantile(levels_db[calm], 0.25, axis=0) - np.quantile(levels_db[near], 0.25, axis=0)
    return bool(sunk_db.max() > _DUCKED_DB)


def _is_gated(levels_db: Floats, bands_db: Floats) -> bool:
    """It is nearly silent between sounds, and with each sound the noise comes back in every band."""
    rises_db = (bands_db - np.quantile(bands_db, 0.1, axis=0)).min(axis=1)
    faintest_db, loud_db = np.quantile(levels_db, [0.1, 0.9])
    return bool(faintest_db < _QUIET_DBFS < loud_db - _GATE_DB and np.quantile(rises_db, 0.9) > _GATE_DB)


def _stray_peaks_db(spectra: Floats) -> float:
    """How far the peaks of the background stand out. A noise filter lets them through, and shuts out the rest."""
    levels_db = _db(spectra[:, (_HZ > 300) & (_HZ < 3_000)])
    loudness = levels_db.mean(axis=1)
    background = levels_db[loudness <= np.quantile(loudness, 0.3)]
    # Bands are levelled apart, so that a change in the colour of the noise does not count.
    bands = np.array_split(background - background.mean(axis=0), 4, axis=1)
    rest_db = np.hstack([it - it.mean(axis=1, keepdims=True) for it in bands])
    return float(np.quantile(rest_db, 0.99) - np.median(rest_db))


def _lacks_treble(spectra: Floats) -> bool:
    """The edge of a codec or a filter is far steeper than the slope of any carriage's noise."""
    levels_db = _db(spectra.mean(axis=0))
    middle_db, treble_db = (
        np.median(levels_db[(low < _HZ) & (high > _HZ)]) for low, high in ((2_000, 3_200), (4_800, 7_000))
    )
    rounding_db = _db(np.float32(_FRAME_SAMPLES * 0.375 / 12 / 32_768**2))  # all that 16 bits leave in an empty band
    return bool(middle_db - treble_db > _TREBLE_DROP_DB or treble_db < rounding_db + 2 < middle_db - 18)


def _hums(audio: Floats) -> bool | None:
    """Steady lines at the multiples of 50 or 60 Hz."""
    if len(audio) < SAMPLE_RATE_HZ:
        return None
    seconds = audio[: len(audio) // SAMPLE_RATE_HZ * SAMPLE_RATE_HZ].reshape(-1, SAMPLE_RATE_HZ)
    power = np.median(np.abs(np.fft.rfft(seconds * np.hanning(SAMPLE_RATE_HZ))[:, :4_000]) ** 2, axis=0)  # for each Hz

    def share(mains_hz: int) -> float:
        around = np.stack([power[it - 12 : it + 13] for it in range(mains_hz, 1_000, mains_hz)])
        lines, floor = around[:, 10:15].sum(axis=1), 5 * np.median(around, axis=1)
        return float((lines - floor)[lines > 6 * floor].sum() / (power[30:].sum() + 1e-20))

    return max(share(50), share(60)) > _HUM_SHARE


def _db(power: Floats | np.floating) -> Floats:
    return np.asarray(10 * np.log10(power + 1e-12))
