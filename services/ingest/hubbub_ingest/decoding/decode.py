"""Decodes one audio track of something that FFmpeg has opened: a file or a sound card."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any, Self

import av
from av.container import InputContainer

from hubbub_core.audio.samples import Pcm, to_samples
from hubbub_ingest.decoding.convert import ChannelConverter, frame_channels
from hubbub_ingest.decoding.timestamps import LONG_LEAP_S, GapFinder

_MOST_BAD_PACKETS_IN_A_ROW = 500


@dataclass(frozen=True, slots=True, eq=False)
class Captured:
    samples: Pcm
    missed_samples: int = 0  # just before these
    further_channels: tuple[Pcm, ...] = ()  # only where channels are kept apart; `samples` is then the first

    @classmethod
    def of(cls, channels: Sequence[Pcm], missed_samples: int = 0) -> Self:
        return cls(channels[0], missed_samples, tuple(channels[1:]))

    @property
    def channels(self) -> tuple[Pcm, ...]:
        return self.samples, *self.further_channels


class TrackDecoder:
    """Yields pieces of about `piece_s`. When reading fails it yields what it holds, and then raises."""

    def __init__(
        self,
        container: InputContainer,
        track: av.AudioStream,
        *,
        piece_s: float,
        start_s: float | None = None,
        confirm_s: float = 0,
        mixed: bool = True,
    ) -> None:
        """`start_s` and `confirm_s` are those of GapFinder, and `mixed` that of ChannelConverter."""
        self._container, self._track, self._piece_s, self._is_mixed = container, track, piece_s, mixed
        self._fifo = av.AudioFifo()  # gathers small frames, which is far cheaper than converting each
        self._converter: ChannelConverter | None = None
        self._shape: tuple[int, str, str] | None = None
        self._missed_samples = 0
        # In a format such as MPEG-TS the clock may jump, and players then play straight on.
        self._clock_may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        self._video = container.streams.video[:1] if self._clock_may_jump else ()
        self._video_s: float | None = None
        self._video_has_leapt = False
        self.gaps: GapFinder[av.AudioFrame] = GapFinder(start_s, confirm_s, self._is_a_join)
        self.packets = self.bad_packets = self.invalid_samples = 0
        self.last_packet: av.Packet[Any] | None = None  # of those that gave audio and have a place in the file
        self.end_timestamp_s = 0.0

    def pieces(self, more: Iterable[bytes] = ()) -> Iterator[Captured]:
        """`more` is decoded after the track's own packets."""
        try:
            for frame in self._frames(more):
                time_s, duration_s = frame.time, frame.samples / frame.sample_rate
                self.end_timestamp_s = (time_s or 0) + duration_s
                for ready in self.gaps.take(frame, time_s, duration_s):
                    yield from self._gather(*ready)
        except av.FFmpegError:
            yield from self._finish()
            raise
        yield from self._finish()

    def _frames(self, more: Iterable[bytes]) -> Iterator[av.AudioFrame]:
        in_a_row, codec = 0, self._track.codec_context
        for packet in self._packets(more):
            try:
                frames, in_a_row = codec.decode(packet), 0
            except av.FFmpegError:  # one bad packet must not cost the rest
                self.bad_packets += 1
                if (in_a_row := in_a_row + 1) > _MOST_BAD_PACKETS_IN_A_ROW:
                    raise
                continue
            if frames and packet.pos is not None:
                self.last_packet = packet
            yield from (frame for frame in frames if frame.sample_rate and frame.samples)

    def _packets(self, more: Iterable[bytes]) -> Iterator[av.Packet[Any]]:
        for packet in self._container.demux(self._track, *self._video):
            if self._video and packet.stream_index != self._track.index:
                self._watch_video(packet)
            elif packet.size:
                self.packets += 1
                yield packet
        for data in chain(more, [None]):  # an empty packet makes the decoder give up what it holds
            packet = av.Packet(data)
            packet.time_base = self._track.time_base or Fraction(1)
            yield packet

    def _watch_video(self, packet: av.Packet[Any]) -> None:
        if packet.dts is not None and packet.time_base:
            time_s = packet.dts * float(packet.time_base)
            self._video_has_leapt |= self._video_s is not None and abs(time_s - self._video_s) > LONG_LEAP_S
            self._video_s = time_s

    def _is_a_join(self) -> bool:
        """If the pictures went on meanwhile, the audio is really missing."""
        has_leapt, self._video_has_leapt = self._video_has_leapt, False
        return self._clock_may_jump and (has_leapt or self._video_s is None)

    def _gather(self, frame: av.AudioFrame, missed_s: float) -> Iterator[Captured]:
        shape = (frame.sample_rate, frame.format.name, frame.layout.name)
        if shape != self._shape or missed_s:
            yield from self._drain()
            self._shape, self._converter = shape, ChannelConverter(frame.sample_rate, mixed=self._is_mixed)
            self._missed_samples += to_samples(missed_s)
        frame.pts = None
        self._fifo.write(frame)
        if self._fifo.samples >= self._piece_s * frame.sample_rate:
            yield from self._take()

    def _take(self) -> Iterator[Captured]:
        if self._converter and (frame := self._fifo.read()):
            missed, self._missed_samples = self._missed_samples, 0
            yield Captured.of(self._converter.convert(frame_channels(frame)), missed)

    def _drain(self) -> Iterator[Captured]:
        yield from self._take()
        if self._converter:
            self.invalid_samples += self._converter.invalid_samples
            yield Captured.of(self._converter.flush())
        self._fifo, self._converter = av.AudioFifo(), None

    def _finish(self) -> Iterator[Captured]:
        for ready in self.gaps.flush():
            yield from self._gather(*ready)
        yield from self._drain()
