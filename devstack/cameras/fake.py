"""A camera with the faults that real ones have, and that no real server can be made to show."""

import base64
import contextlib
import hashlib
import re
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.request import parse_http_list, parse_keqv_list

from devstack.cameras.server import PASSWORD
from devstack.cameras.tracks import FakeTrack

HANG_UP = "hang up"


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]  # with names in lower case


@dataclass
class FakeCamera:
    """`logins` are the challenges that it makes, such as `Basic`, `MD5` or `SHA-256 qop`.

    `transports` are those that it takes: `tcp`, `udp`, or `udp anyway` to answer any request with UDP.
    `interfere` may answer a request that has logged in, with a status line and headers, or with HANG_UP.
    """

    tracks: Sequence[FakeTrack] = ()
    logins: Sequence[str] = ("MD5",)
    transports: Sequence[str] = ("tcp", "udp")
    interfere: Callable[[Request], str | None] = lambda request: None
    timeout_s: int = 60
    counts_as_alive: Sequence[str] = ("OPTIONS", "GET_PARAMETER")
    needs_all_tracks: bool = False
    hangs_up_after_401: bool = False
    tls: ssl.SSLContext | None = None
    host: str = "127.0.0.1"
    port: int = 0
    nonce: str = "first"
    requests: list[Request] = field(default_factory=list)
    refused_logins: int = 0

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def url(self, password: str = PASSWORD, path: str = "live") -> str:
        return f"rtsp{'s' if self.tls else ''}://admin:{password}@{self.host}:{self.port}/{path}"

    def count(self, method: str) -> int:
        return sum(it.method == method for it in self.requests)

    def play(self, session: FakeSession, url: str) -> None:
        threading.Thread(target=session.send_packets, daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, allow_reuse_address, request_queue_size = True, False, True, 1_024

    def __init__(self, camera: FakeCamera) -> None:
        self._camera = camera
        super().__init__((camera.host, camera.port), socketserver.BaseRequestHandler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        FakeSession(self._camera, request).run()


class FakeSession:
    def __init__(self, camera: FakeCamera, link: socket.socket) -> None:
        self._camera, self.link = camera, link
        self._routes: dict[int, tuple[str, int]] = {}  # by track: the transport, and its channel or port
        self._alive_at_s, self._lock = time.monotonic(), threading.Lock()
        self._is_over = threading.Event()
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self) -> None:
        with contextlib.suppress(OSError):
            if self._camera.tls:
                self.link = self._camera.tls.wrap_socket(self.link, server_side=True)
            with self.link, self.link.makefile("rb") as stream:
                while first := stream.read(1):
                    if first == b"$":
                        stream.read(int.from_bytes(stream.read(3)[1:]))
                        self._note_sign_of_life("RTCP")
                        continue
                    method, url, _ = (first + stream.readline()).decode().split()
                    lines = iter(lambda: stream.readline().decode().strip(), "")
                    headers = {name.lower(): value for name, _, value in (it.partition(": ") for it in lines)}
                    if not self._take(Request(method, url, headers)):
                        break
        self._is_over.set()

    def send_packets(self) -> None:
        camera, started_s = self._camera, time.monotonic()
        if camera.needs_all_tracks and len(self._routes) < len(camera.tracks):
            return
        due = sorted(((it, n) for n in self._routes for it in camera.tracks[n].packets), key=lambda it: it[0].due_s)
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.bind((camera.host, 0))
            for packet, number in due:
                has_expired = time.monotonic() - self._alive_at_s > camera.timeout_s
                if self._is_over.wait(started_s + packet.due_s - time.monotonic()) or has_expired:
                    return
                rtp, (transport, place) = packet.as_rtp(), self._routes[number]
                if transport == "udp":
                    udp.sendto(rtp, (self.link.getpeername()[0], place))
                else:
                    self._write(b"$" + bytes([place]) + len(rtp).to_bytes(2) + rtp)

    def _take(self, request: Request) -> bool:
        """Whether the connection stays open."""
        camera = self._camera
        camera.requests.append(request)
        answer = self._refusal(request) or camera.interfere(request) or self._answer(request)
        if answer == HANG_UP:
            return False
        head, _, body = answer.partition("\n\n")
        lines = [*f"RTSP/1.0 {head}".splitlines(), f"CSeq: {request.headers['cseq']}", f"Content-Length: {len(body)}"]
        self._write("\r\n".join([*lines, "", body]).encode())
        if request.method == "PLAY" and head.startswith("200"):
            camera.play(self, request.url)
        return request.method != "TEARDOWN" and not (camera.hangs_up_after_401 and head.startswith("401"))

    def _answer(self, request: Request) -> str:
        self._note_sign_of_life(request.method)
        if request.method == "DESCRIBE":
            tracks = [line for n, it in enumerate(self._camera.tracks) for line in (*it.lines, f"a=control:track={n}")]
            return f"200 OK\nContent-Base: {request.url}/\n\n" + "\r\n".join(["v=0", "s=-", "t=0 0", *tracks, ""])
        if request.method != "SETUP":
            return "200 OK"
        asked, offered = request.headers["transport"], self._camera.transports
        transport = "tcp" if "TCP" in asked else "udp"
        if transport == "tcp" and "udp anyway" in offered:
            asked = "RTP/AVP;unicast;client_port=0-0"
        elif not any(it.startswith(transport) for it in offered):
            return "461 Unsupported Transport"
        self._routes[int(request.url.rpartition("=")[2])] = (transport, int(re.findall(r"=(\d+)", asked)[0]))
        return f"200 OK\nSession: 77;timeout={self._camera.timeout_s}\nTransport: {asked}"

    def _refusal(self, request: Request) -> str | None:
        camera, given = self._camera, request.headers.get("authorization", "")
        if not camera.logins or (request.method == "OPTIONS" and not self._routes):
            return None
        scheme, _, rest = given.partition(" ")
        fields = parse_keqv_list(parse_http_list(rest)) if scheme == "Digest" else {}
        is_right = any(_is_right(it, request, given, fields) for it in camera.logins)
        if is_right and fields.get("nonce", camera.nonce) == camera.nonce:
            return None
        camera.refused_logins += bool(given) and not is_right
        challenges = (f"WWW-Authenticate: {_challenge(it, camera.nonce, is_stale=is_right)}" for it in camera.logins)
        return "\n".join(["401 Unauthorized", *challenges])

    def _note_sign_of_life(self, method: str) -> None:
        if method == "PLAY" or method in self._camera.counts_as_alive:
            self._alive_at_s = time.monotonic()

    def _write(self, data: bytes) -> None:
        with self._lock:
            self.link.sendall(data)


def _challenge(login: str, nonce: str, *, is_stale: bool) -> str:
    algorithm, *options = login.split()
    if not algorithm.startswith(("MD", "SHA")):
        return f'{algorithm} realm="a, \\"b\\""'
    extras = ', qop="auth,auth-int", opaque="x"' * ("qop" in options) + ", stale=TRUE" * is_stale
    return f'Digest realm="coach, 3", nonce="{nonce}", algorithm={algorithm}{extras}'


def _is_right(login: str, request: Request, given: str, fields: dict[str, str]) -> bool:
    algorithm, *options = login.split()
    if algorithm == "Basic":
        return given == "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
    if fields.get("algorithm") != algorithm or fields["uri"] != request.url:
        return False

    def digest(*parts: str) -> str:
        name = algorithm.removesuffix("-sess").replace("-", "", 1).replace("-", "_")
        return hashlib.new(name.lower(), ":".join(parts).encode()).hexdigest()

    secret = digest("admin", "coach, 3", PASSWORD)
    secret = digest(secret, fields["nonce"], fields["cnonce"]) if algorithm.endswith("-sess") else secret
    counted = [fields["nc"], fields["cnonce"], "auth"] if "qop" in options and fields["opaque"] == "x" else []
    return fields["response"] == digest(secret, fields["nonce"], *counted, digest(request.method, request.url))
