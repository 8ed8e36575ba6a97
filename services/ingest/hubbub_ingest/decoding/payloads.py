"""Decodes the audio in RTP packets, half a second of them at a time."""

from contextlib import suppress
from typing import Protocol

import av

from hubbub_core.errors import UnreadableAudioError
from hubbub_ingest.decoding.convert import MOST_CHANNELS
from hubbub_ingest.decoding.mpeg_ts import MpegTsAudio
from hubbub_ingest.rtsp.audio_payloads import CODINGS
from hubbub_ingest.rtsp.description import MPEG_TS, Format


class PayloadDecoder(Protocol):
    codec: str  # FFmpeg's name

    def decode(self, payloads: list[bytes]) -> list[av.AudioFrame]:
        """A damaged packet is skipped. Raises UnreadableAudioError if nothing more can be decoded."""

    def close(self) -> None: ...


def can_decode(form: Format) -> bool:
    return form.encoding in CODINGS or form.encoding == MPEG_TS


def decoder_for(form: Format) -> PayloadDecoder:
    """Raises UnreadableAudioError."""
    if not can_decode(form):
        raise UnreadableAudioError(f"its audio is {form.encoding}, which cannot be decoded")
    if form.channels > MOST_CHANNELS:
        raise UnreadableAudioError(f"there are {form.channels} channels; the most is {MOST_CHANNELS}")
    try:
        return MpegTsAudio() if form.encoding == MPEG_TS else _Decoder(form)
    except ValueError, av.FFmpegError:
        raise UnreadableAudioError(f"its {form.encoding} audio is described in a way that cannot be decoded") from None


class _Decoder:
    def __init__(self, form: Format) -> None:
        self._coding = coding = CODINGS[form.encoding](form)
        context = av.CodecContext.create(coding.codec, "r")
        assert isinstance(context, av.AudioCodecContext)
        context.sample_rate, context.layout, context.thread_count = coding.rate_hz, f"{form.channels} channels", 1
        context.extradata, context.options = coding.extradata or None, dict(coding.options)
        context.open()
        self._context, self.codec = context, coding.codec

    def decode(self, payloads: list[bytes]) -> list[av.AudioFrame]:
        frames = []
        for data in filter(None, self._coding.unpack(payloads)):  # an empty packet would end the stream
            for packet in self._context.parse(data) if self._coding.needs_parser else [av.Packet(data)]:
                with suppress(av.FFmpegError):
                    frames += self._context.decode(packet)
        return frames

    def close(self) -> None:
        pass
