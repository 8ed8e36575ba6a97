"""The RTSP connection to a camera: requests and their answers, with the login and any redirects."""

import re
import socket
import ssl
import time
from urllib.parse import SplitResult, unquote_to_bytes, urljoin, urlsplit

from hubbub_core.contracts.vocabulary import CameraState
from hubbub_core.settings.address import Address
from hubbub_ingest.errors import DeafError
from hubbub_ingest.rtsp.login import Login, choose, parse_challenges
from hubbub_ingest.rtsp.messages import NOT_RTSP, Message, StreamParser
from hubbub_ingest.rtsp.tls import connect_tls

TIMEOUT_S = 5.0
MOST_REDIRECTS = 5
_PORTS = {"rtsp": 554, "rtsps": 322}
_READ_BYTES = 2**16
_MOST_BYTES_AT_ONCE = 2**20  # so that one camera that floods cannot starve the others
_MOST_BYTES_BEFORE_AN_ANSWER = 2**23  # some cameras send their first pictures before they answer PLAY


class Connection:
    """`describe` and `ask` block for TIMEOUT_S at each step, and never past the deadline. All raise DeafError."""

    def __init__(self, address: Address, deadline_s: float) -> None:
        self._address, self._deadline_s = address, deadline_s
        self._credentials: tuple[str, str] | None = None
        self._other_host: str | None = None  # where a redirect has led that must not get the password
        self._login: Login | None = None
        self._is_logged_in = self._was_refused = self._has_answered = False
        self.session_id, self._sequence = "", 0
        self._open(urlsplit(address.secret_url.encode().decode("latin-1"), allow_fragments=False))

    @property
    def is_encrypted(self) -> bool:
        return isinstance(self.socket, ssl.SSLSocket)

    def describe(self) -> Message:
        """Follows redirects, so `url` may change."""
        for _ in range(MOST_REDIRECTS + 1):
            try:
                answer = self.ask("OPTIONS", self.url)  # some cameras expect this first, and some refuse it
            except HungUpError:
                self._connect_anew()
                answer = Message(None, ())
            if not _is_redirect(answer):
                answer = self.ask("DESCRIBE", self.url, {"Accept": "application/sdp"})
            if not _is_redirect(answer):
                return answer
            self._follow(answer.header("location"))
        raise DeafError(f"the camera redirects more than {MOST_REDIRECTS} times")

    def ask(self, method: str, url: str, headers: dict[str, str] | None = None) -> Message:
        """Logs in if the camera wants that. A wrong password is sent only once."""
        answer = self._exchange(method, url, headers)
        for _ in range(1 if self._is_logged_in else 2):
            if answer.status == 401:
                self.accept_challenge(answer)
                answer = self._exchange(method, url, headers)
                self._is_logged_in |= answer.status != 401
        return answer

    def accept_challenge(self, refusal: Message) -> None:
        """Prepares the login that a 401 asks for, unless that would be a second try of a password that failed."""
        offered = parse_challenges(value for name, value in refusal.headers if name == "www-authenticate")
        challenge = choose(offered)
        if self._login and not self._is_logged_in and not (challenge and challenge.is_stale):
            raise DeafError("the camera refused the username or the password", CameraState.WRONG_PASSWORD)
        if self._other_host and not self._credentials:
            raise DeafError(
                f"the camera redirects to {self._other_host}, which asks for a login. A password is never sent on to "
                "another host, so give that host's address as the camera's url"
            )
        if not self._credentials:
            raise DeafError("the camera asks for a username and a password", CameraState.WRONG_PASSWORD)
        if challenge:
            self._login = Login(challenge, *self._credentials)
        elif not self._is_logged_in:
            names = ", ".join(it.name for it in offered[:3]) or "none named"
            raise DeafError(f"the camera's kind of login is not supported ({names}); choose digest with MD5 or SHA-256")

    def send(self, method: str, url: str, headers: dict[str, str] | None = None) -> None:
        self._sequence += 1
        fields = {"CSeq": str(self._sequence), "User-Agent": "Hubbub"} | (headers or {})
        if self.session_id:
            fields["Session"] = self.session_id
        if self._login:
            fields["Authorization"] = self._login.authorization(method, url)
        lines = [f"{method} {url} RTSP/1.0", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        self.write("\r\n".join(lines).encode("latin-1"))

    def write(self, data: bytes) -> None:
        try:
            self.socket.sendall(data)
        except OSError as error:
            raise _broken(error) from None

    def read_waiting(self) -> None:
        """Gives `parser` all that has come. The socket must not be blocking by now."""
        parts, size, is_encrypted = [], 0, self.is_encrypted
        try:
            while size < _MOST_BYTES_AT_ONCE:
                parts.append(part := self.socket.recv(_READ_BYTES))
                size += len(part)
                # A short read has emptied a plain socket, which saves a call. TLS gives one record at a time.
                if not part or (len(part) < _READ_BYTES and not is_encrypted):
                    break
        except BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
            pass
        except OSError as error:
            if not size:
                raise _broken(error) from None
        if parts and not size:
            raise DeafError("the stream ended")
        self.parser.feed(b"".join(parts))

    def take_answers(self) -> list[Message]:
        """A request of the camera's own, which some send to see whether we are there, is answered here."""
        messages, self.parser.messages = self.parser.messages, []
        for request in (it for it in messages if it.status is None):
            self.write(f"RTSP/1.0 200 OK\r\nCSeq: {request.header('cseq')}\r\n\r\n".encode("latin-1"))
        return [it for it in messages if it.status is not None]

    def close(self) -> None:
        self.socket.close()

    def _open(self, place: SplitResult) -> None:
        if place.username:
            user, password = (unquote_to_bytes(it or "").decode("latin-1") for it in (place.username, place.password))
            self._credentials = (re.sub(r"[\r\n]", "", user), password)
        self._place = place._replace(netloc=place.netloc.rpartition("@")[2])
        self.url = self._place.geturl()
        self._login, self._is_logged_in, self._was_refused, self._sequence = None, False, False, 0
        self._connect()

    def _connect(self) -> None:
        host, scheme = self._place.hostname or "", self._place.scheme

        def connect() -> socket.socket:
            return socket.create_connection((host, self._place.port or _PORTS[scheme]), self._patience_s())

        try:
            self.socket = connect_tls(connect, host, self._address) if scheme == "rtsps" else connect()
        except TimeoutError:
            raise DeafError(f"no answer within {TIMEOUT_S:.0f} s") from None
        except socket.gaierror, UnicodeError:
            raise DeafError("its host name is not known") from None
        except OSError as error:
            raise DeafError(str(error.strerror)) from None
        self.parser = StreamParser()

    def _connect_anew(self) -> None:
        self.close()
        self._connect()

    def _exchange(self, method: str, url: str, headers: dict[str, str] | None) -> Message:
        was_refused, self._was_refused = self._was_refused, False
        try:
            self.send(method, url, headers)
            answer = self._wait_for_answer()
        except HungUpError:
            if not was_refused or self.session_id:
                raise
            # Some cameras close the connection after each refusal, even the 401 that asks for a login.
            self._connect_anew()
            return self._exchange(method, url, headers)
        self._was_refused = not answer.is_ok
        return answer

    def _follow(self, location: str) -> None:
        try:
            there = urlsplit(urljoin(self.url, location.replace(" ", "%20")), allow_fragments=False)
            is_usable = there.scheme in _PORTS and there.hostname and there.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise DeafError("the camera redirects to something that is no RTSP address")
        if self.is_encrypted and there.scheme != "rtsps":
            raise DeafError("the camera redirects from rtsps:// to rtsp://, which is not encrypted")
        if there.hostname != self._place.hostname:
            self._credentials, self._other_host = None, re.sub(r"[^\w.:-]", "?", there.hostname or "")[:100]
        self.close()
        self._open(there)

    def _wait_for_answer(self) -> Message:
        until_s, size = time.monotonic() + self._patience_s(), 0
        try:
            while not (answers := self.take_answers()):
                if (left_s := until_s - time.monotonic()) <= 0:
                    raise TimeoutError
                self.socket.settimeout(left_s)
                if not (more := self.socket.recv(_READ_BYTES)):
                    raise HungUpError("the camera hung up" if self._has_answered else NOT_RTSP)
                if (size := size + len(more)) > _MOST_BYTES_BEFORE_AN_ANSWER:
                    raise DeafError("the camera sends much, and no answer")
                self.parser.feed(more)
        except TimeoutError:
            raise HungUpError("the camera stopped answering" if self._has_answered else NOT_RTSP) from None
        except OSError as error:
            raise _broken(error) from None
        self._has_answered = True
        return answers[-1]

    def _patience_s(self) -> float:
        if (left_s := self._deadline_s - time.monotonic()) <= 0:
            raise DeafError("the camera answers too slowly")
        return min(left_s, TIMEOUT_S)


class HungUpError(DeafError):
    """The connection ended, or a request got no answer."""


def _is_redirect(answer: Message) -> bool:
    return 300 <= (answer.status or 0) < 400 and bool(answer.header("location"))


def _broken(error: OSError) -> HungUpError:
    return HungUpError(f"the connection broke: {error.strerror or 'timed out'}")
