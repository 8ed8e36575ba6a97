"""One HTML page that needs nothing else: spectrogram, score curves, alarms and playable clips."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import jinja2
import numpy as np

from hubbub.offline.alarm import Alarm
from hubbub.offline.archive.joining import Recording
from hubbub.offline.archive.series import FileWarning, Findings
from hubbub.offline.pipeline import Event
from hubbub.offline.recording import clock
from hubbub.offline.timeline import Strip, Timeline
from hubbub_core.audio.picture import spectrogram_jpeg
from hubbub_core.audio.samples import SAMPLE_RATE_HZ, Pcm, to_seconds
from hubbub_core.audio.spectrum import BAND_COUNT, BAND_HZ
from hubbub_core.clips.cutting import Clip
from hubbub_core.contracts.events import AlarmEnded, AlarmRaised, AudioChunk, Scored
from hubbub_core.contracts.kinds import Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.profile import Profile, Trigger
from hubbub_core.runtime.private_files import write_durably

_CLIP_BIT_RATE = 40_000  # as WAV, a hundred alarms would make a page of 100 MB
_HZ_TICKS = {f"{hz / 1000:g} kHz": 1 - np.searchsorted(BAND_HZ, hz) / BAND_COUNT for hz in (500, 2_000, 5_000)}


@dataclass(frozen=True, slots=True)
class Panel:
    """A stretch of time, ready to draw. The curves' x runs from 0 to 1000 and their y from 100 up to 0."""

    start_s: float
    end_s: float
    spectrogram_uri: str
    curves: dict[Kind, str]


@dataclass(frozen=True, slots=True)
class Evidence:
    alarm: Alarm
    span_s: tuple[float, float]  # in the section's overview, which runs through all its files
    panel: Panel  # its times are those of the alarm's own file
    audio_uri: str


class _Section:
    """Gathers what the page shows of one channel of one recording."""

    def __init__(self, recording: Recording, channel: int, triggers: Mapping[Kind, Trigger]) -> None:
        self.recording, self.channel = recording, channel
        self._timeline = Timeline(triggers)
        self._ends: list[AlarmEnded] = []
        self._clips: dict[AlarmRaised, tuple[Panel, str]] = {}

    def add(self, event: Event) -> None:
        if isinstance(event, AudioChunk):
            self._timeline.hear(event)
        elif isinstance(event, Scored):
            self._timeline.note(event)
        elif isinstance(event, AlarmEnded):
            self._ends.append(event)
        elif isinstance(event, Clip):
            strip = self._timeline.close_up(AudioChunk(event.alarm.camera, event.start_sample, event.samples))
            panel = _panel(strip, self.recording.file_at(event.alarm.start_sample).seconds_at)
            self._clips[event.alarm] = (panel, _data_uri("audio/mpeg", _mp3(event.samples)))

    def as_shown(self, microphone: str, warnings: list[str]) -> dict[str, object]:
        files = self.recording.files
        evidence = [
            Evidence(
                self.recording.alarm(end),
                (to_seconds(end.alarm.start_sample), to_seconds(end.end_sample)),
                *self._clips[end.alarm],
            )
            for end in sorted(self._ends, key=lambda it: it.alarm.raised_sample)
            if end.alarm in self._clips  # only a fault in Hubbub, which the page names, leaves one without
        ]
        return {
            "names": [it.segment.name for it in files],
            "microphone": microphone,
            "start_time": files[0].start and files[0].start.after(0),
            "warnings": warnings,
            "overview": _panel(self._timeline.overview(), to_seconds),
            "evidence": evidence,
        }


class Sections:
    """Of one series of files."""

    def __init__(self, triggers: Mapping[Kind, Trigger]) -> None:
        self._triggers = triggers
        self._sections: dict[tuple[Recording, str], _Section] = {}

    def add(self, recording: Recording, event: Event) -> None:
        stream = event.alarm.camera if isinstance(event, Clip) else event.camera
        if (recording, stream) not in self._sections:
            channel = recording.microphones.channel_of(stream)
            self._sections[recording, stream] = _Section(recording, channel, self._triggers)
        self._sections[recording, stream].add(event)

    def as_shown(self, warnings: Sequence[FileWarning]) -> list[dict[str, object]]:
        """A file's warnings stand in its first section."""
        sections, shown = self._sections.values(), []
        has_tracks, has_channels = (
            any(it.recording.track > 1 for it in sections),
            any(it.channel > 1 for it in sections),
        )
        for section in sections:
            labels = [f"track {section.recording.track}"] * has_tracks + [f"channel {section.channel}"] * has_channels
            paths = {it.segment.path for it in section.recording.files}
            own = [str(it) if len(paths) > 1 else it.text for it in warnings if it.path in paths]
            warnings = [it for it in warnings if it.path not in paths]
            shown.append(section.as_shown(", ".join(labels), own))
        return shown


class Report:
    def __init__(self, profile: Profile, triggers: Mapping[Kind, Trigger], sensitivity: Sensitivity) -> None:
        self._facts = {"model_version": profile.model_version, "triggers": triggers, "sensitivity": sensitivity}
        self._triggers = triggers

    def new_sections(self) -> Sections:
        return Sections(self._triggers)

    def write(self, path: Path, sections: Sequence[object], findings: Findings) -> None:
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        templates.filters["clock"] = clock
        templates.filters["time"] = lambda time: time.isoformat(" ", "seconds") if time else ""
        page = templates.get_template("report.html.jinja")
        parts = page.generate(all_kinds=Kind, sections=sections, findings=findings, hz=_HZ_TICKS, **self._facts)
        write_durably(path, (part.encode(errors="replace") for part in parts))


def _panel(strip: Strip, seconds_at: Callable[[int], float]) -> Panel:
    curves = {}
    for kind, evidence in strip.evidence.items():
        edges = np.linspace(0, 1_000, len(evidence) + 1)[1:]
        heights = np.rint(100 - 100 * evidence).astype(int)
        level = np.pad(np.diff(heights) == 0, 1)
        turns = ~(level[:-1] & level[1:])  # a point between two of its own height draws nothing
        curves[kind] = " ".join(f"{x:.1f},{y}" for x, y in zip(edges[turns], heights[turns], strict=True))
    times_s = seconds_at(strip.start_sample), seconds_at(strip.end_sample)
    return Panel(*times_s, _data_uri("image/jpeg", spectrogram_jpeg(strip.power)), curves)


def _mp3(samples: Pcm) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp3") as container:
        options = {"compression_level": "7"}  # the quick encoder
        track = container.add_stream("mp3", SAMPLE_RATE_HZ, options, layout="mono", bit_rate=_CLIP_BIT_RATE)
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate = SAMPLE_RATE_HZ
        container.mux([*track.encode(frame), *track.encode(None)])
    return buffer.getvalue()


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
