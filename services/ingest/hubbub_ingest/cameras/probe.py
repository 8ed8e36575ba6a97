"""Listens to one camera for a moment, and says what it sends or what is wrong."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import numpy as np

from hubbub_core.audio.samples import Pcm, power_to_db, to_floats, to_seconds
from hubbub_core.contracts.vocabulary import CameraState, MicrophoneProblem
from hubbub_core.settings.address import Address
from hubbub_ingest.cameras.source import open_source
from hubbub_ingest.errors import DeafError
from hubbub_ingest.health import SignalWatch
from hubbub_ingest.microphone_check import check_microphone
from hubbub_ingest.rtsp.workarounds import Workarounds

_ADVICE = {
    CameraState.FLAT: "the stream carries silence; is the microphone plugged in and unmuted?",
    CameraState.CLIPPING: "turn the microphone's gain down",
}
_READ_EVERY_S = 0.25
_MOST_AT_ONCE = 200
_SPARE_S = 10  # beyond the time to listen, for a camera that is slow to start
_NO_NEW_TRY_AFTER_S = 20


@dataclass(frozen=True, slots=True)
class Findings:
    state: CameraState
    detail: str
    audio: str = ""  # the codec, rate and channels. It and the rest are known only if audio came
    heard_s: float = 0
    level_db: float = 0
    peak_db: float = 0
    checks: dict[MicrophoneProblem, bool] = field(default_factory=dict)  # as `check_microphone` gives them

    @property
    def problems(self) -> list[MicrophoneProblem]:
        return [problem for problem, is_found in self.checks.items() if is_found]


def probe(address: Address, listen_s: float) -> Findings:
    """Ends within a minute more than it listens. A wrong password is sent once only, so it cannot lock the account."""
    workarounds, started_s = Workarounds(), time.monotonic()
    while True:
        try:
            return _listen(address, workarounds, listen_s)
        except _SilentError as error:
            if workarounds.are_plain or time.monotonic() - started_s > _NO_NEW_TRY_AFTER_S:  # every way has been tried
                return Findings(error.state, error.detail)
        except DeafError as error:
            return Findings(error.state, error.detail)


def probe_all(addresses: Sequence[Address], listen_s: float) -> list[Findings]:
    """Many at once, with the findings in their order.

    A recorder has one account for all its channels. So each login is first tried on one channel alone.
    """
    logins = [urlsplit(it.secret_url).netloc for it in addresses]
    first_with = {login: number for number, login in reversed(list(enumerate(logins)))}
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        firsts = {login: pool.submit(probe, addresses[number], listen_s) for login, number in first_with.items()}

        def findings_of(number: int) -> Findings:
            first = firsts[logins[number]].result()
            if number == first_with[logins[number]]:
                return first
            if first.state is CameraState.WRONG_PASSWORD:
                return Findings(first.state, "not tried, because this device has just refused the same login")
            return probe(addresses[number], listen_s)

        return list(pool.map(findings_of, range(len(addresses))))


class _SilentError(DeafError):
    """The camera played, and sent no packet."""


def _listen(address: Address, workarounds: Workarounds, listen_s: float) -> Findings:
    source, pieces, heard_s = open_source(address, workarounds), list[Pcm](), 0.0
    deadline_s = time.monotonic() + listen_s + _SPARE_S
    try:
        while heard_s < listen_s:
            if time.monotonic() > deadline_s:
                detail = f"only {heard_s:.1f} s of audio came in {listen_s + _SPARE_S:.0f} s"
                return Findings(CameraState.STALLED, detail)
            time.sleep(_READ_EVERY_S)
            pieces += (piece.samples for piece in source.read(time.monotonic()))
            heard_s = to_seconds(sum(map(len, pieces)))
        return _judge(np.concatenate(pieces), source.summary, source.warning)
    except DeafError as error:
        is_silent = error.state is not CameraState.UNREACHABLE and not workarounds.has_given_packets
        raise _SilentError(error.detail, error.state) if is_silent else error from None
    finally:
        source.close()


def _judge(samples: Pcm, audio: str, warning: str) -> Findings:
    floats, heard_s = to_floats(samples), to_seconds(len(samples))
    level_db, peak_db = power_to_db(float(floats.var())), power_to_db(float(np.abs(floats).max()) ** 2)
    state = SignalWatch(patience_s=0.6 * heard_s).hear(samples)
    return Findings(state, _ADVICE.get(state, warning), audio, heard_s, level_db, peak_db, check_microphone(samples))
