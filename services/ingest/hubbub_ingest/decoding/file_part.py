"""Opens and decodes one recording: a whole file, a part of a joined one, or a pipe."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import av
from av.container import InputContainer

from hubbub_core.audio.samples import to_seconds
from hubbub_core.errors import UnreadableAudioError
from hubbub_ingest.decoding.decode import Captured, TrackDecoder
from hubbub_ingest.decoding.file_layout import Part
from hubbub_ingest.decoding.file_tags import start_in_tags
from hubbub_ingest.decoding.timestamps import LEAP_S

PIECE_S = 8
_CONFIRM_S = 4  # longer than any one packet, so that a stray timestamp is outvoted
_OPTIONS = {"protocol_whitelist": "file,subfile"}  # a playlist in disguise may not reach the network
# Few and large packets spare Python's time, and FFmpeg would search megabytes of PCM for another codec.
_WAV_OPTIONS = {"max_size": str(2**15), "probesize": str(2**15)}
# Only its name tells what a file without a header holds. FFmpeg would take it for 44.1 kHz.
_HEADERLESS = {
    **dict.fromkeys((".ul", ".ulaw", ".mulaw", ".pcmu", ".g711u"), ("mulaw", "G.711 µ-law")),
    **dict.fromkeys((".al", ".alaw", ".pcma", ".g711a"), ("alaw", "G.711 A-law")),
    ".sw": ("s16le", "16-bit PCM"),
    ".uw": ("u16le", "unsigned 16-bit PCM"),
    ".sb": ("s8", "8-bit PCM"),
    ".ub": ("u8", "unsigned 8-bit PCM"),
}
_HEADERLESS_OF_ANY_KIND = (".g711", ".g726", ".pcm", ".raw")
_SAMPLES_IN_A_CHUNK = ("wav", "w64", "aiff", "caf", "au")  # formats whose audio ends where the header says
_HAVE_A_TRUE_LENGTH = ("mov", "matroska", "flac", "flv", *_SAMPLES_IN_A_CHUNK)  # the others' is a guess
_LEAST_UNREAD_BYTES = 4_096


class NoFurtherAudioError(UnreadableAudioError):
    """The rest of a file holds only tracks that are read elsewhere."""


class PartReader:
    """Reads one audio track. Opens at once and decodes lazily. Raises UnreadableAudioError, with only the cause."""

    def __init__(
        self,
        path: Path,
        part: Part | None,
        *,
        mixed: bool,
        track_index: int | None = None,
        taken_ids: Collection[int] = (),
    ) -> None:
        """A pipe has no `part`. Without `track_index`, it reads the first audio track whose id is not taken."""
        self._path, self.part, self.taken_ids = path, part, taken_ids
        self.warnings: list[str] = []
        self._container = container = self._open()
        decodable = [it for it in container.streams.audio if it.codec_context is not None]
        # A track with no rate is listed and never comes, as MPEG-TS allows.
        tracks = [it for it in decodable if it.codec_context.sample_rate] or decodable
        tracks = [it for it in tracks if it.id not in taken_ids and track_index in (None, it.index)]
        if not tracks:
            with container:
                raise (NoFurtherAudioError if taken_ids else UnreadableAudioError)(self._why_no_track(path))
        if track_index is None and (unsupported := len(container.streams.audio) - len(decodable)):
            self.warnings.append(f"{unsupported} of its audio tracks cannot be decoded: the codec is not supported")
        self._track, self._format = tracks[0], container.format.name.partition(",")[0]
        self._further_tracks = {it.index: it.id for it in tracks[1:]}
        self.channel_count = self._track.codec_context.layout.nb_channels
        self._start_s = (container.start_time or 0) / av.time_base
        self.decoder = TrackDecoder(
            container, self._track, piece_s=PIECE_S, start_s=self._start_s, confirm_s=_CONFIRM_S, mixed=mixed
        )
        self.duration_s = self._track_duration_s() or (container.duration or 0) / av.time_base or None
        self.heard_samples = self.missed_samples = 0
        self.is_cut_short = False

    def tagged_start(self) -> datetime | None:
        return start_in_tags(self._track.metadata | self._container.metadata, self._track.codec_context.sample_rate)

    def further_tracks(self) -> dict[int, int]:
        """The id of each track that runs beside this one, by its index. Ask once `pieces` is spent."""
        if not (self._further_tracks and (rest := self.unread_rest()) and self.part):
            return self._further_tracks
        # A track that begins only after this one has ended is its continuation.
        beside: dict[int, int] = {}
        with self._open() as container, suppress(av.FFmpegError):
            for packet in container.demux(*(container.streams[index] for index in self._further_tracks)):
                if (packet.pos or 0) >= rest.start - self.part.start or len(beside) == len(self._further_tracks):
                    break
                beside |= {packet.stream_index: self._further_tracks[packet.stream_index]} if packet.size else {}
        return dict(sorted(beside.items()))

    def pieces(self) -> Iterator[Captured]:
        try:
            for piece in self.decoder.pieces(self._past_the_stated_end()):
                self.heard_samples += len(piece.samples)
                self.missed_samples += piece.missed_samples
                yield piece
            self.is_cut_short = self._ends_early()
        except av.FFmpegError:
            self.is_cut_short = True
        except UnreadableAudioError:
            if not self.heard_samples:
                raise
            self.is_cut_short = True
        if not self.heard_samples:
            raise UnreadableAudioError(
                "its audio is damaged" if self.decoder.bad_packets else "its audio track is empty"
            )

    def unread_rest(self) -> Part | None:
        """What follows the last audio of an MPEG-TS file, if that is much. It may have another codec or track."""
        part, last = self.part, self.decoder.last_packet
        if not (part and last and last.pos and self._format == "mpegts"):
            return None
        rest = Part(part.path, part.start + last.pos + 188, part.size - last.pos - 188)
        bytes_per_s = last.pos / max(to_seconds(self.heard_samples + self.missed_samples), 1)
        return rest if rest.size > max(2 * bytes_per_s, 2 * _LEAST_UNREAD_BYTES) else None

    def close(self) -> None:
        self._container.close()

    def _open(self) -> InputContainer:
        path, part, url, form, options = self._path, self.part, f"file:{self._path}", None, _OPTIONS
        if part and not part.is_whole_file:
            url = f"subfile,,start,{part.start},end,{part.start + part.size},,:{url}"
        if part and part.read(8, 4) == b"WAVE":
            options = options | _WAV_OPTIONS
        if path.suffix.lower() in _HEADERLESS and not (part and part.has_known_header):
            (form, name), options = _HEADERLESS[path.suffix.lower()], options | {"sample_rate": "8000"}
            self.warnings.append(f"it has no header, so its name was taken to mean {name}, mono, at a rate of 8000 Hz")
        try:
            return av.open(url, "r", form, container_options=options)
        except FileNotFoundError, PermissionError:
            raise
        except av.FFmpegError, OSError:
            if part and part.read(4, 4) == b"ftyp":
                raise UnreadableAudioError(
                    "this MP4 is truncated before its index, so none of it can be read"
                ) from None
            raise UnreadableAudioError(_why_unknown(path, "not an audio file, or its header is damaged")) from None

    def _why_no_track(self, path: Path) -> str:
        if self._container.streams.audio:
            return "its audio codec is not supported"
        is_video = self._container.streams.video and self._container.format.name != "tty"  # tty: any plain text
        return _why_unknown(path, "it has video but no audio track" if is_video else "not an audio file")

    def _track_duration_s(self) -> float | None:
        if self._track.duration and self._track.time_base:
            return float(self._track.duration * self._track.time_base)
        # In Matroska the container's length is its longest track's, and a tag says where this one ends.
        if end := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", self._track.metadata.get("DURATION", "")):
            return 3600 * int(end[1]) + 60 * int(end[2]) + float(end[3]) - self._start_s
        return None

    def _past_the_stated_end(self) -> Iterator[bytes]:
        """A recorder that loses power leaves the length in its header as it last wrote it."""
        part, last = self.part, self.decoder.last_packet
        if not (part and last and last.pos is not None and self._format in _SAMPLES_IN_A_CHUNK):
            return
        end = last.pos + last.size
        if part.size - end < _LEAST_UNREAD_BYTES or part.has_tags_at(end):
            return
        self.warnings.append("its header understates its length, and the audio past that was analysed too")
        codec = self._track.codec_context
        step = 24 * 1_024 * codec.layout.nb_channels if codec.name.startswith("pcm_") else max(last.size, 256)
        yield from (part.read(offset, step) for offset in range(end, part.size, step))

    def _ends_early(self) -> bool:
        """Whether the file is truncated. If its audio ends early for another reason, this warns of that."""
        if not (part := self.part):
            return False
        end_s = max(to_seconds(self.heard_samples + self.missed_samples), self.decoder.end_timestamp_s)
        lacking_s = (self.duration_s or 0) - end_s
        if (is_cut_short := part.is_cut_short()) is not None:
            return is_cut_short
        if self._format == "mp3":  # its length is true only if it has a header, and then so is its bit rate
            bits_per_s = self._track.codec_context.bit_rate or 0
            return lacking_s > LEAP_S and bits_per_s * (end_s + lacking_s) / 8 > 1.01 * part.size
        lists_packets = self._format == "mov" and "pcm_" not in self._track.codec_context.name  # PCM lists samples
        if lists_packets and self._track.frames > 1.1 * self.decoder.packets + 20 and lacking_s <= LEAP_S:
            self.warnings.append("its edit list hides a part of its audio, which was not analysed")
        if self._container.streams.video and not self._track_duration_s():
            if self._format in _HAVE_A_TRUE_LENGTH and lacking_s > 2:
                self.warnings.append(f"its audio ends {lacking_s:.1f} s early: it stopped, or the file is truncated")
            return False
        return self._format in _HAVE_A_TRUE_LENGTH and lacking_s > LEAP_S


def _why_unknown(path: Path, cause: str) -> str:
    if path.suffix.lower() in _HEADERLESS_OF_ANY_KIND:
        return "it has no header to say what it holds; name it .ul for G.711 µ-law, .al for A-law, or convert it to WAV"
    return cause
