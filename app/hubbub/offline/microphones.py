"""Analyses each channel of an audio track on its own, and alarms once where two channels are one microphone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from hubbub.offline.parallel import one_ahead
from hubbub.offline.pipeline import Event
from hubbub.offline.recent_audio import RecentAudio, Stretch, is_copy
from hubbub.offline.recording import Analysis, AnalysisConfig, Gated
from hubbub_core.audio.samples import Pcm, to_samples
from hubbub_core.clips.cutting import MARGIN_S, Clip
from hubbub_core.contracts.events import AlarmEnded, AlarmRaised, Scored
from hubbub_ingest.decoding.decode import Captured


@dataclass(slots=True)
class _Channel:
    index: int
    analysis: Analysis
    own_from_sample: int  # until then it was a copy of another channel
    end_sample: int = 0

    def gate(self, start_sample: int, samples: Pcm) -> Gated:
        missed_samples, self.end_sample = start_sample - self.end_sample, start_sample + len(samples)
        return self.analysis.gate(Captured(samples, missed_samples))


@dataclass(slots=True)
class _Sound:
    """The alarms that the channels of one microphone raised for one sound. The first stands for them all."""

    alarms: list[AlarmRaised]
    ends: dict[AlarmRaised, AlarmEnded] = field(default_factory=dict)


_Step = tuple[RecentAudio, list[tuple[_Channel, Gated]]]


class Microphones:
    """A channel that is a copy of another costs nothing. Once it differs, its analysis begins half a minute back."""

    def __init__(self, config: AnalysisConfig, name: str, *, clips: bool = False) -> None:
        self._config, self._name, self._wants_clips = config, name, clips
        self.recent = RecentAudio()
        self.end_sample = 0
        self._channels: dict[int, _Channel] = {}  # those that are analysed, by index
        self._streams: dict[str, _Channel] = {}  # the same, by the name that their events carry
        self._analysed_as: dict[int, _Channel] = {}  # for every channel, itself or the one that it is a copy of
        self._open_sounds: list[_Sound] = []
        self._unwanted_clips: dict[AlarmRaised, _Sound | None] = {}

    def channel_of(self, stream: str) -> int:
        """The number, from 1, of the channel whose events have this `camera`."""
        return self._streams[stream].index + 1

    @property
    def warnings(self) -> list[str]:
        """Each names its channels, unless it holds for all."""
        numbers = defaultdict(list)
        for index, channel in self._analysed_as.items():
            for warning in channel.analysis.warnings:
                numbers[warning].append(str(index + 1))
        return [
            warning
            if len(its) == len(self._analysed_as)
            else f"channel{'s' * (len(its) > 1)} {', '.join(its)}: {warning}"
            for warning, its in numbers.items()
        ]

    def hear(self, pieces: Iterable[Captured], *, on_two_cores: bool = False) -> Iterator[Event]:
        steps = map(self._gate, pieces)
        for recent, gated in one_ahead(steps) if on_two_cores else steps:
            yield from self._merge([event for channel, it in gated for event in channel.analysis.judge(*it)], recent)

    def finish(self) -> list[Event]:
        return self._merge([event for it in self._channels.values() for event in it.analysis.finish()], self.recent)

    def _gate(self, piece: Captured) -> _Step:
        new = Stretch(self.end_sample + piece.missed_samples, piece.channels)
        self.end_sample = new.end_sample
        if not len(piece.samples):
            return self.recent, []
        gated, own = [], list[_Channel]()
        for index, samples in enumerate(new.channels):
            if not (channel := self._channels.get(index)):
                if original := next((it for it in own if is_copy(new.channels[it.index], samples)), None):
                    self._analysed_as[index] = original
                    continue
                channel = self._add_channel(index, new.start_sample)
                past = (it for it in self.recent.stretches if index < len(it.channels))
                gated += [(channel, channel.gate(it.start_sample, it.channels[index])) for it in past]
            gated.append((channel, channel.gate(new.start_sample, samples)))
            own.append(channel)
        self.recent = self.recent.followed_by(new)
        return self.recent, gated

    def _add_channel(self, index: int, start_sample: int) -> _Channel:
        stream = f"{self._name}, channel {index + 1}" if index else self._name
        channel = _Channel(index, Analysis(self._config, stream, clips=self._wants_clips), start_sample)
        self._channels[index] = self._streams[stream] = self._analysed_as[index] = channel
        return channel

    def _merge(self, events: Sequence[Event], recent: RecentAudio) -> list[Event]:
        ends = {it.alarm: it for it in events if isinstance(it, AlarmEnded)}
        for alarm in sorted((it for it in events if isinstance(it, AlarmRaised)), key=lambda it: it.raised_sample):
            sound = None
            is_told = alarm in ends and ends[alarm].end_sample <= self._streams[alarm.camera].own_from_sample
            if not is_told:  # by the channel that this one was a copy of
                sound = next((it for it in self._open_sounds if self._is_same_sound(it, alarm, ends, recent)), None)
                if not sound:
                    self._open_sounds.append(_Sound([alarm]))
                    continue
                sound.alarms.append(alarm)
            if self._wants_clips:
                self._unwanted_clips[alarm] = sound
        return [told for event in events if (told := self._as_told(event))]

    def _is_same_sound(
        self, sound: _Sound, alarm: AlarmRaised, ends: dict[AlarmRaised, AlarmEnded], recent: RecentAudio
    ) -> bool:
        for other in sound.alarms:
            end = sound.ends.get(other) or ends.get(other)
            channels = self._streams[other.camera].index, self._streams[alarm.camera].index
            if (
                (other.kind, other.matched) == (alarm.kind, alarm.matched)
                and other.camera != alarm.camera
                and (end is None or end.end_sample >= alarm.start_sample)
                and recent.are_one_microphone(channels, alarm.start_sample, alarm.raised_sample)
            ):
                return True
        return False

    def _as_told(self, event: Event) -> Event | None:
        if isinstance(event, Scored):
            return event if event.end_sample > self._streams[event.camera].own_from_sample else None
        if isinstance(event, AlarmRaised):
            return event if any(it.alarms[0] == event for it in self._open_sounds) else None
        if isinstance(event, AlarmEnded):
            return self._end(event)
        if isinstance(event, Clip) and event.alarm in self._unwanted_clips:
            # It is kept after all if its sound goes on beyond the first channel's clip.
            sound = self._unwanted_clips.pop(event.alarm)
            first_end = sound and sound.ends.get(sound.alarms[0])
            end_sample = event.start_sample + len(event.samples)
            return event if first_end and end_sample > first_end.end_sample + to_samples(2 * MARGIN_S) else None
        return event

    def _end(self, event: AlarmEnded) -> AlarmEnded | None:
        if not (sound := next((it for it in self._open_sounds if event.alarm in it.alarms), None)):
            return None
        sound.ends[event.alarm] = event
        if len(ends := sound.ends.values()) < len(sound.alarms):
            return None
        self._open_sounds.remove(sound)
        return AlarmEnded(sound.alarms[0], max(it.end_sample for it in ends), max(it.peak_score for it in ends))
