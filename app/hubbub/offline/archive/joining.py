"""One audio track through consecutive files, and the place of each alarm in those files."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from hubbub.offline.alarm import Alarm
from hubbub.offline.archive.plan import LONGEST_JOINED_GAP_S, Segment
from hubbub.offline.archive.start_times import Start
from hubbub.offline.microphones import Microphones
from hubbub.offline.recent_audio import LONGEST_OVERLAP_S, RecentAudio, Stretch, repeated_samples
from hubbub.offline.recording import AnalysisConfig
from hubbub_core.audio.samples import to_samples, to_seconds
from hubbub_core.contracts.events import AlarmEvent
from hubbub_ingest.decoding.decode import Captured

_ROUNDING_S = 1.25  # most start times are cut to whole seconds, and a codec pads a little


@dataclass(frozen=True, slots=True)
class JoinedFile:
    segment: Segment
    start: Start | None
    first_sample: int = 0  # where its new audio begins in the recording
    repeated_samples: int = 0  # at its start, which the file before it had too
    gap_s: float = 0  # between the file before it and this one

    def seconds_at(self, sample: int) -> float:
        return to_seconds(sample - self.first_sample + self.repeated_samples)

    def time_at(self, sample: int) -> str | None:
        return self.start.after(self.seconds_at(sample)).isoformat(timespec="milliseconds") if self.start else None


class Recording:
    """Its audio runs straight on from file to file, also over a short gap, so that an alarm goes on too."""

    def __init__(self, config: AnalysisConfig, first: JoinedFile, track: int, *, clips: bool) -> None:
        self.files, self.track = [first], track
        name = first.segment.name if track == 1 else f"{first.segment.name}, track {track}"
        self.microphones = Microphones(config, name, clips=clips)

    def join(
        self, segment: Segment, start: Start | None, pieces: Iterator[Captured]
    ) -> tuple[bool, Iterator[Captured]]:
        """Adds the file if it follows on. Returns whether it does, and the pieces that are then to be heard."""
        end_sample, gap_s, repeated = self.microphones.end_sample, self.gap_before_s(start), 0
        if start and self.files[-1].start:
            if not -LONGEST_OVERLAP_S - _ROUNDING_S <= gap_s <= LONGEST_JOINED_GAP_S:
                return False, pieces
            if gap_s < _ROUNDING_S:
                repeated, pieces = self._find_overlap(-gap_s, pieces)
            # A recorder's clock may be corrected by a few seconds. More than that may be another camera.
            most_error_s = min(LONGEST_JOINED_GAP_S, _ROUNDING_S + self.files[-1].seconds_at(end_sample) / 2)
            if not repeated and -gap_s > most_error_s:
                return False, pieces
        self.files.append(JoinedFile(segment, start, end_sample, repeated, gap_s if gap_s > _ROUNDING_S else 0))
        return True, _without_first(repeated, pieces)

    def gap_before_s(self, start: Start | None) -> float:
        """From its end to that start: negative for an overlap, and 0 if either time is unknown."""
        last = self.files[-1]
        return (
            start.unix_s - last.start.unix_s - last.seconds_at(self.microphones.end_sample)
            if start and last.start
            else 0
        )

    def file_at(self, sample: int) -> JoinedFile:
        return self.files[max(bisect_right(self.files, sample, key=lambda it: it.first_sample) - 1, 0)]

    def alarm(self, event: AlarmEvent) -> Alarm:
        """All its times count from the start of the file in which it began."""
        alarm = Alarm.of(event, self.microphones.channel_of(event.camera))
        start_sample = to_samples(alarm.start_s)
        file = self.file_at(start_sample)

        def in_file(seconds: float) -> float:
            gaps_s = (it.gap_s for it in self.files if start_sample < it.first_sample < to_samples(seconds))
            return file.seconds_at(to_samples(seconds + sum(gaps_s)))

        return replace(
            alarm,
            start_s=file.seconds_at(start_sample),
            end_s=alarm.end_s and in_file(alarm.end_s),
            raised_s=in_file(alarm.raised_s),
            track=self.track,
            file=file.segment.name,
            start_iso=file.time_at(start_sample),
        )

    def _find_overlap(self, stated_s: float, pieces: Iterator[Captured]) -> tuple[int, Iterator[Captured]]:
        """The start times say only where to look. Audio is left out only if it has really been heard before."""
        most_samples, end_sample = to_samples(stated_s + _ROUNDING_S), self.microphones.end_sample
        taken, stretches, head_samples = [], [], 0
        for piece in pieces:
            taken.append(piece)
            stretches.append(Stretch(head_samples + piece.missed_samples, piece.channels))
            if (head_samples := stretches[-1].end_sample) >= most_samples:
                break
        head, count = RecentAudio(tuple(stretches)), max(most_samples, 1)
        channels = range(len(taken[0].channels) if taken else 1)
        tails = [self.microphones.recent.read(it, end_sample - count, end_sample) for it in channels]
        repeated = repeated_samples(
            tails, [head.read(it, 0, count) for it in channels], to_samples(stated_s - _ROUNDING_S)
        )
        return repeated if repeated < head_samples else 0, chain(taken, pieces)


def _without_first(count: int, pieces: Iterator[Captured]) -> Iterator[Captured]:
    for piece in pieces:
        if count > 0:
            skipped = max(count - piece.missed_samples, 0)
            yield Captured.of([it[skipped:] for it in piece.channels], max(piece.missed_samples - count, 0))
            count -= piece.missed_samples + len(piece.samples)
        else:
            yield piece
