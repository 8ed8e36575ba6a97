"""One RTSP session: sets up the tracks that are wanted, plays them, and keeps the session alive."""

import re
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.settings.address import Address
from hubbub_ingest.errors import DeafError
from hubbub_ingest.rtsp.connection import Connection, HungUpError
from hubbub_ingest.rtsp.description import Track, is_absolute, parse_description, resolve
from hubbub_ingest.rtsp.messages import Message
from hubbub_ingest.rtsp.udp import EMPTY_RECEIVER_REPORT, UdpPorts
from hubbub_ingest.rtsp.workarounds import KeepAlive, Workarounds

LONGEST_OPENING_S = 20
_MOST_TRIES = 4
_USUAL_SESSION_TIMEOUT_S = 60
_KEEP_ALIVES_PER_TIMEOUT = 3
_PROVING_KEEP_ALIVES = 2 * _KEEP_ALIVES_PER_TIMEOUT
_UNSUPPORTED_TRANSPORT = 461
_REASONS = {
    401: "this user may not do that",
    403: "it forbids this address or user",
    453: "it has no bandwidth left, or too many viewers",
    _UNSUPPORTED_TRANSPORT: "it offers no transport that Hubbub has, which are TCP and unicast UDP",
    503: "it is busy, or has too many viewers",
}

# Given all the tracks, the ones that could serve, best first. Raises DeafError if there is none.
ChooseTracks = Callable[[list[Track]], list[Track]]


class _TryAgainError(DeafError):
    """The workarounds have changed, and a new connection may do better."""


def open_session(address: Address, choose: ChooseTracks, workarounds: Workarounds) -> Session:
    """Blocks until the camera plays, for LONGEST_OPENING_S at most. Raises DeafError."""
    deadline_s = time.monotonic() + LONGEST_OPENING_S
    for _ in range(_MOST_TRIES - 1):
        with suppress(_TryAgainError):
            return Session(Connection(address, deadline_s), choose, workarounds)
    return Session(Connection(address, deadline_s), choose, workarounds)


class Session:
    """Once it is open, nothing blocks."""

    def __init__(self, connection: Connection, choose: ChooseTracks, workarounds: Workarounds) -> None:
        self._connection, self._workarounds = connection, workarounds
        self.tracks: list[Track] = []  # those of the chosen that play, best first
        self._routes: dict[int, int | UdpPorts] = {}  # each track's interleaved channel or ports, by its number
        self._url, self._timeout_s, self._keep_alives = connection.url, _USUAL_SESSION_TIMEOUT_S, 0
        try:
            self._start(choose)
        except BaseException:
            self.close()
            raise
        connection.socket.setblocking(False)
        self._keep_alive_due_s = time.monotonic() + self._timeout_s / _KEEP_ALIVES_PER_TIMEOUT
        self._was_challenged = self._has_outlived_timeout = False

    @property
    def is_udp(self) -> bool:
        return any(isinstance(route, UdpPorts) for route in self._routes.values())

    def read(self, now_s: float) -> list[list[bytes]]:
        """For each of `tracks`, the RTP packets that have come since the last call. Raises DeafError at the end."""
        connection = self._connection
        connection.read_waiting()
        if connection.parser.messages:
            self._take_answers()
        if now_s >= self._keep_alive_due_s:
            self._keep_alive_due_s = now_s + self._timeout_s / _KEEP_ALIVES_PER_TIMEOUT
            self._keep_alives, self._was_challenged = self._keep_alives + 1, False
            self._keep_alive()
        interleaved, routes = connection.parser.packets, [self._routes[track.number] for track in self.tracks]
        packets = [interleaved.get(it, []) if isinstance(it, int) else it.read_waiting() for it in routes]
        interleaved.clear()
        if self._keep_alives > _PROVING_KEEP_ALIVES and any(packets):
            self._workarounds.keep_alive_has_worked = self._has_outlived_timeout = True
        return packets

    def note_failure(self) -> None:
        """Call it when the stream has ended or stalled, so that the next session can avoid the cause."""
        if self._keep_alives and not self._has_outlived_timeout:
            self._workarounds.note_end_after_keep_alive()

    def close(self) -> None:
        if self._connection.session_id:
            with suppress(DeafError, OSError):
                self._connection.socket.setblocking(False)
                self._connection.send("TEARDOWN", self._url)  # or a UDP camera would go on sending
        self._connection.close()
        for route in self._routes.values():
            if isinstance(route, UdpPorts):
                route.close()

    def _start(self, choose: ChooseTracks) -> None:
        connection, workarounds = self._connection, self._workarounds
        answer = connection.describe()
        if answer.status == 404:
            raise DeafError("the camera has no stream at this path")
        if not answer.is_ok:
            raise _refusal("describe its stream", answer)
        description = parse_description(answer.body)
        bases = (description.control, answer.header("content-base"), answer.header("content-location"))
        self._url = resolve(connection.url, next(filter(is_absolute, bases), ""))
        chosen = choose(description.tracks)
        if workarounds.skipped_tracks.issuperset(track.number for track in chosen):
            workarounds.skipped_tracks.clear()

        answers = []
        for track in description.tracks if workarounds.sets_up_all_tracks else chosen:
            # A talk-back track is left free for whoever wants to speak, unless nothing else will do.
            is_spare = track.is_send_only and self._routes and not workarounds.sets_up_all_tracks
            if not is_spare and track.number not in workarounds.skipped_tracks:
                answers.append(self._set_up(track))
        self.tracks = [track for track in chosen if track.number in self._routes]
        if not self.tracks:
            raise self._with_all_tracks(description.tracks, _refusal("set up the track", answers[0]))
        if not (answer := connection.ask("PLAY", self._url, {"Range": "npt=0.000-"})).is_ok:
            raise self._with_all_tracks(description.tracks, _refusal("play", answer))

    def _with_all_tracks(self, tracks: list[Track], refusal: DeafError) -> DeafError:
        """A refusal may mean that the camera wants them all. If that was tried, it was not the cause."""
        may_help = len(tracks) > 1 and refusal.state is not CameraState.WRONG_PASSWORD
        self._workarounds.sets_up_all_tracks = may_help and not self._workarounds.sets_up_all_tracks
        return _TryAgainError(refusal.detail) if self._workarounds.sets_up_all_tracks else refusal

    def _set_up(self, track: Track) -> Message:
        workarounds = self._workarounds
        if self._connection.is_encrypted:  # UDP would carry the sound in the clear
            transports = [False]
        else:
            transports = [self.is_udp] if self._routes else [workarounds.prefers_udp, not workarounds.prefers_udp]
        answers = []
        for over_udp in transports:
            try:
                answers.append(self._ask_for(track, over_udp))
            except HungUpError as error:
                if self._routes or workarounds.prefers_udp:
                    workarounds.skipped_tracks.add(track.number)
                if not self._routes:  # the cause may be the transport as well as the track
                    workarounds.prefers_udp = not workarounds.prefers_udp
                raise _TryAgainError(f"{error.detail} when a track was set up") from None
            if answers[-1].is_ok or answers[-1].status == 401:
                break
        return next((it for it in answers if it.status != _UNSUPPORTED_TRANSPORT), answers[0])

    def _ask_for(self, track: Track, over_udp: bool) -> Message:
        connection, channel = self._connection, 2 * len(self._routes)
        ports = UdpPorts(connection.socket) if over_udp else None
        asked = (
            f"RTP/AVP;unicast;client_port={ports.port}-{ports.port + 1}"
            if ports
            else f"RTP/AVP/TCP;unicast;interleaved={channel}-{channel + 1}"
        )
        try:
            answer = connection.ask("SETUP", resolve(self._url, track.control), {"Transport": asked})
            if answer.is_ok:
                self._routes[track.number] = self._agree(answer, answer.header("transport") or asked, ports, channel)
        finally:
            if ports and self._routes.get(track.number) is not ports:
                ports.close()
        return answer

    def _agree(self, answer: Message, transport: str, ports: UdpPorts | None, channel: int) -> int | UdpPorts:
        """The camera has the last word on the transport."""
        session_id, _, rest = answer.header("session").partition(";")
        self._connection.session_id = session_id.strip() or self._connection.session_id
        if timeout := re.search(r"timeout\s*=\s*([0-9]{1,9})", rest):
            self._timeout_s = min(int(timeout[1]), _USUAL_SESSION_TIMEOUT_S) or _USUAL_SESSION_TIMEOUT_S
        if agreed := re.search(r"interleaved=([0-9]{1,3})", transport):
            return int(agreed[1]) % 256
        if "/TCP" in transport.upper():
            return channel
        if "multicast" in transport.lower():
            raise DeafError("the camera sends by multicast only; allow unicast over TCP or UDP in it")
        if ports:
            ports.agree(transport)
            return ports
        if self._connection.is_encrypted:
            raise DeafError("the camera sends over UDP only, which rtsps:// does not encrypt")
        self._workarounds.prefers_udp = True
        raise _TryAgainError("the camera answers a request for TCP with UDP, and refuses a request for UDP")

    def _take_answers(self) -> None:
        for answer in self._connection.take_answers():
            if answer.status == 401 and self._was_challenged:  # more failed logins could lock the account
                self._workarounds.keep_alive = KeepAlive.RTCP
            elif answer.status == 401:  # the nonce has expired
                self._was_challenged = True
                self._connection.accept_challenge(answer)
                self._keep_alive()

    def _keep_alive(self) -> None:
        kind = self._workarounds.keep_alive
        if kind in (KeepAlive.OPTIONS, KeepAlive.GET_PARAMETER):
            self._connection.send(kind, self._url)
        for route in self._routes.values():
            if isinstance(route, UdpPorts):
                route.report()
            elif kind is KeepAlive.RTCP:
                head = struct.pack(">cBH", b"$", (route + 1) % 256, len(EMPTY_RECEIVER_REPORT))
                self._connection.write(head + EMPTY_RECEIVER_REPORT)


def _refusal(what: str, answer: Message) -> DeafError:
    reason = _REASONS.get(answer.status or 0)
    detail = f"the camera would not {what} (RTSP {answer.status})" + (f": {reason}" if reason else "")
    return DeafError(detail, CameraState.WRONG_PASSWORD if answer.status in (401, 403) else CameraState.UNREACHABLE)
