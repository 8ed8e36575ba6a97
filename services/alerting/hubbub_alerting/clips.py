"""Cuts each alarm's evidence out of the unprocessed audio."""

import io
import wave
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hubbub_core.audio import REWIND_S, SAMPLE_RATE_HZ, Pcm, to_samples
from hubbub_core.events import AlarmEnded, AlarmEvent, AlarmRaised, AudioChunk, AudioStopped, TimedOut

MARGIN_S = 10
LONGEST_CLIP_S = 600

ClipEvent = AudioChunk | AudioStopped | TimedOut | AlarmEvent


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    alarm: AlarmRaised
    start_sample: int
    samples: Pcm
    gaps: tuple[tuple[int, int], ...]  # ranges of audio time that were not heard, and are silence here

    def wav_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE_HZ, len(self.samples), "NONE", ""))
            file.writeframes(self.samples.tobytes())
        return buffer.getvalue()


def clip_range(alarm: AlarmRaised, end_sample: int | None) -> tuple[int, int]:
    """The audio time that an alarm's clip covers. While the alarm has no end, as much as it could."""
    start = alarm.start_sample - to_samples(MARGIN_S)
    latest = start + to_samples(LONGEST_CLIP_S)
    return start, latest if end_sample is None else min(end_sample + to_samples(MARGIN_S), latest)


def cut_clip(alarm: AlarmRaised, end_sample: int | None, chunks: Iterable[AudioChunk]) -> Clip:
    wanted = clip_range(alarm, end_sample)
    parts = [part for chunk in chunks if len((part := chunk.between(*wanted)).samples)]
    start = heard_until = parts[0].start_sample
    samples, gaps = np.zeros(parts[-1].end_sample - start, np.int16), []
    for part in parts:
        if part.start_sample > heard_until:
            gaps.append((heard_until, part.start_sample))
        samples[part.start_sample - start : part.end_sample - start] = part.samples
        heard_until = part.end_sample
    return Clip(alarm, start, samples, tuple(gaps))


class ClipRecorder:
    """One camera's recent audio. It holds only what a clip could still need."""

    def __init__(self) -> None:
        self._chunks: deque[AudioChunk] = deque()
        self._waiting: dict[AlarmRaised, int | None] = {}  # each alarm, and its end once known

    def process(self, events: Iterable[ClipEvent]) -> list[Clip]:
        """Give it a batch's audio together with the alarms that the batch led to."""
        stopped_at = -1
        for event in events:
            if isinstance(event, AudioChunk):
                self._chunks.append(event)
            elif isinstance(event, AudioStopped):
                stopped_at = event.end_sample
            elif isinstance(event, TimedOut) and self._chunks:
                stopped_at = self._chunks[-1].end_sample
            elif isinstance(event, AlarmRaised):
                self._waiting[event] = None
            elif isinstance(event, AlarmEnded) and event.alarm in self._waiting:
                self._waiting[event.alarm] = event.end_sample
        if not self._chunks:
            return []

        heard_until = self._chunks[-1].end_sample
        clips = []
        for alarm, end in list(self._waiting.items()):
            # When the audio stops, the clip is cut at once: the camera may never come back.
            if heard_until >= clip_range(alarm, end)[1] or stopped_at >= alarm.raised_sample:
                clips.append(cut_clip(alarm, self._waiting.pop(alarm), self._chunks))
        needed = min([heard_until - to_samples(REWIND_S), *(clip_range(a, None)[0] for a in self._waiting)])
        while self._chunks[0].end_sample <= needed:
            self._chunks.popleft()
        return clips
