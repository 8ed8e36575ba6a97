"""MPEG-TS that arrives in RTP packets, as encoders send it. FFmpeg takes it apart."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from hubbub_core.errors import UnreadableAudioError

_OPTIONS = {"analyzeduration": "1000000", "fpsprobesize": "0", "scan_all_pmts": "0"}
_HUNG_AFTER_S = 5


class _Reader:
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._rest = filter(None, parts), b""

    def read(self, size: int) -> bytes:
        data = self._rest or next(self._parts, b"")
        self._rest = data[size:]
        return data[:size]


def open_mpeg_ts(parts: Iterator[bytes]) -> InputContainer:
    """Blocks while FFmpeg looks at the first second. The stream ends when `parts` does, which must not raise."""
    return av.open(cast(BinaryIO, _Reader(parts)), "r", "mpegts", container_options=_OPTIONS)


class MpegTsAudio:
    """FFmpeg pulls its input, so it runs in a thread. That thread works only while `decode` waits for it."""

    def __init__(self) -> None:
        self.codec = "MPEG-TS"
        self._batches: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        self._wants_more: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._frames: list[av.AudioFrame] = []
        self._failure: str | None = None
        threading.Thread(target=self._run, name="MPEG-TS", daemon=True).start()

    def decode(self, payloads: list[bytes]) -> list[av.AudioFrame]:
        if not self._failure:
            self._batches.put(payloads)
            try:
                self._wants_more.get(timeout=_HUNG_AFTER_S)
            except queue.Empty:
                self._failure = "its MPEG-TS made the decoder hang"
        if self._failure:
            raise UnreadableAudioError(self._failure)
        frames, self._frames = self._frames, []
        return frames

    def close(self) -> None:
        self._batches.put([])

    def _parts(self) -> Iterator[bytes]:
        while batch := self._batches.get():
            yield b"".join(batch)
            self._wants_more.put(None)

    def _run(self) -> None:
        try:
            # Whatever goes wrong here is this camera's fault, and must not end the process.
            with suppress(Exception), open_mpeg_ts(self._parts()) as container:
                tracks = [it for it in container.streams.audio if it.codec_context is not None]
                for track in sorted(tracks, key=lambda it: not it.codec_context.sample_rate)[:1]:
                    self.codec = f"{track.codec_context.name} in MPEG-TS"
                    for packet in container.demux(track):
                        with suppress(av.FFmpegError):
                            self._frames += packet.decode()
        finally:
            self._failure = "its MPEG-TS track holds no audio that can be decoded"
            self._wants_more.put(None)
