"""A real RTSP server, and cameras that publish to it."""

import base64
import collections
import contextlib
import hashlib
import itertools
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np
from scipy.signal import resample_poly

from devstack.audio import RATE, frame_of
from devstack.certificates import Certificates
from devstack.process import Process, free_port, installed
from hubbub_core.audio.samples import Floats, Pcm, to_floats

PASSWORD = "p@ss/#%"


def shade_at(unix_s: float) -> int:
    """The grey of a camera's picture tells when it was taken."""
    return int(unix_s * 4) % 240


class RtspServer(Process):
    """Given certificates, it also serves rtsps:// on `tls_port`."""

    def __init__(self, folder: Path, certificates: Certificates | None = None) -> None:
        port, self.tls_port, self._publishers = free_port(), free_port(), list[Publisher]()
        hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        config: dict[str, object] = {
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if certificates:
            config |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
            config |= {"rtspServerCert": str(certificates.cert), "rtspServerKey": str(certificates.key)}
        (folder / "mediamtx.yml").write_text(json.dumps(config))
        # Variables rather than keys, because a version that lacks a protocol refuses its key.
        only_rtsp = {f"MTX_{protocol}": "no" for protocol in ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")}
        super().__init__("mediamtx", folder, port, [installed("mediamtx"), "mediamtx.yml"], only_rtsp)

    def url(self, path: str, password: str = PASSWORD) -> str:
        return f"rtsp://admin:{password}@127.0.0.1:{self.port}/{path}"

    def kill(self) -> None:
        super().kill()
        while self._publishers:
            self._publishers.pop().stop()

    def publish(
        self,
        path: str,
        background: Pcm | None,
        codec: str = "pcm_mulaw",
        rate: int = 8_000,
        video: str | None = "libx264",
        **options: str,
    ) -> Publisher:
        """`background=None` makes a camera with video only. The video `h264` has B-frames, and `libx264` none."""
        url = f"rtsp://127.0.0.1:{self.port}/{path}"
        self._publishers.append(Publisher(url, background, codec, rate, video, options))
        return self._publishers[-1]


class Publisher:
    """A camera with video, which loops its background in real time until it is given something to play."""

    def __init__(
        self, url: str, background: Pcm | None, codec: str, rate: int, video: str | None, options: dict[str, str]
    ) -> None:
        self._rate, self._stopping = rate, threading.Event()
        self._container = av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"} | options)
        tuning = {"g": "10"} | ({"bf": "2", "preset": "superfast"} if video == "h264" else {"tune": "zerolatency"})
        self._video: av.VideoStream | None = None
        if video:
            self._video = cast(av.VideoStream, self._container.add_stream(video, 5, tuning, width=64, height=64))
        self.pictures_sent: collections.deque[bytes] = collections.deque(maxlen=1_000)
        self._audio: av.AudioStream | None = None
        if background is not None:
            self._audio = cast(av.AudioStream, self._container.add_stream(codec, rate, layout="mono"))
            self._background = itertools.cycle(self._cut(background))
            self._pieces: Iterator[Floats] = self._background
        self._container.start_encoding()
        self._thread = threading.Thread(target=self._stream)
        self._thread.start()

    def play(self, samples: Pcm) -> None:
        self._pieces = itertools.chain(self._cut(samples), self._background)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _cut(self, samples: Pcm) -> list[Floats]:
        return list(resample_poly(to_floats(samples), self._rate, RATE).reshape(-1, 1, self._rate // 25))

    def _stream(self) -> None:
        started_s, self.started_unix_s = time.monotonic(), time.time()
        with contextlib.suppress(av.FFmpegError), self._container:  # the server may be killed
            for tick in itertools.count():
                if self._stopping.wait(started_s + tick / 25 - time.monotonic()):
                    return
                if self._video and tick % 5 == 0:
                    grey = np.full((64, 64, 3), shade_at(self.started_unix_s + tick / 25), np.uint8)
                    for packet in self._video.encode(av.VideoFrame.from_ndarray(grey)):
                        self.pictures_sent.append(bytes(packet))
                        self._container.mux(packet)
                if self._audio:
                    frame = frame_of(next(self._pieces), self._rate)
                    frame.pts = tick * frame.samples
                    self._container.mux(self._audio.encode(frame))
