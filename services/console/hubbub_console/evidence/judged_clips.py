"""The sound of the judged alarms, with a manifest for `hubbub adapt` and `hubbub evaluate`, as one download."""

import math
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath

import numpy as np

from hubbub_console.evidence.clips import Clips
from hubbub_console.evidence.downloads import Pipe
from hubbub_console.refusal import RefusedError
from hubbub_console.store.alarms import Alarm, Alarms
from hubbub_console.store.audit import Actor, Audit
from hubbub_console.trial.records import TrialRecords
from hubbub_core.audio.samples import Pcm, to_samples, to_seconds
from hubbub_core.clips.encoding import decode_sound, encode_wav
from hubbub_core.contracts.actions import Verdict
from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.spreadsheet import as_csv

_COLUMNS = ("path", "label", "group", "start_s", "end_s", "alarm", "camera", "alarm_kind", "occasion", "listened_s")
_AROUND_S = 2  # an alarm's sound may begin a little before it, and die away after it
_OCCASION_S = 10

Span = tuple[float, float]  # in Unix time


@dataclass(slots=True)
class _Sound:
    """One camera's clips that overlap, joined."""

    start_at: float
    parts: list[Pcm]
    names: dict[str, str]  # of the clips, by their alarms

    @property
    def end_at(self) -> float:
        return self.start_at + to_seconds(sum(map(len, self.parts)))


def judged_clips(alarms: Alarms, clips: Clips, records: TrialRecords, audit: Audit, actor: Actor) -> Iterator[bytes]:
    """A zip file. No audio is in it twice, and every alarm in it has a verdict. left-out.csv names the rest."""
    pipe, rows, left_out, used = Pipe(), list[tuple[object, ...]](), dict[str, str](), list[Alarm]()
    with zipfile.ZipFile(pipe, "w") as archive:
        judged = sorted(alarms.judged_since(time.time() - 2 * clips.keep_s), key=lambda it: (it.camera, it.start))
        for camera, own in groupby(judged, lambda it: it.camera):
            for sound in _sounds(list(own), clips, left_out):
                for alarm_id in sound.names:
                    audit.add(actor, "clip exported", alarm_id)
                    left_out[alarm_id] = "it overlaps an alarm that has no verdict, or one about words"
                samples = np.concatenate(sound.parts)
                for span, inside in _judged_parts(sound, alarms.heard_between(camera, sound.start_at, sound.end_at)):
                    if name := next((sound.names[it.id] for it in inside if it.id in sound.names), None):
                        path, (first, end) = (
                            f"clips/{PurePath(name).stem}.wav",
                            (to_samples(it - sound.start_at) for it in span),
                        )
                        archive.writestr(path, encode_wav(samples[first:end]))
                        rows, used = rows + _rows(path, span, inside), used + inside
                        yield pipe.take()
        listened_s = _seconds_stood_for(used, alarms, records, clips.keep_s) / max(len({row[0] for row in rows}), 1)
        manifest = [_COLUMNS, *((*row, round(listened_s, 3) or "") for row in rows)]
        archive.writestr("manifest.csv", as_csv(manifest).encode("utf-8-sig"))
        for alarm in used:
            left_out.pop(alarm.id, None)
        if left_out:
            archive.writestr("left-out.csv", as_csv([("alarm", "reason"), *left_out.items()]))
    yield pipe.take()


def _sounds(judged: list[Alarm], clips: Clips, left_out: dict[str, str]) -> Iterator[_Sound]:
    sound = None
    for alarm in judged:
        if alarm.kind in SPEECH_KINDS:
            left_out[alarm.id] = "its verdict is about words or talk, and says nothing of the sound"
        elif clips.get(alarm.id).can_be_played:
            try:
                clip, content = clips.read(alarm.id)
            except RefusedError as refusal:
                left_out[alarm.id] = str(refusal)
                continue
            assert clip.start
            assert clip.name
            if not sound or clip.start.timestamp() > sound.end_at:
                yield from filter(None, [sound])
                sound = _Sound(clip.start.timestamp(), [], {})
            sound.parts.append(decode_sound(content)[to_samples(sound.end_at - clip.start.timestamp()) :])
            sound.names[alarm.id] = clip.name
    yield from filter(None, [sound])


def _judged_parts(sound: _Sound, heard: list[Alarm]) -> Iterator[tuple[Span, list[Alarm]]]:
    """What is left when all is cut out that may be an incident and cannot be labelled as one, with its alarms."""
    whole = (sound.start_at, sound.end_at)
    labelled = [it for it in heard if it.verdict and it.kind not in SPEECH_KINDS and _is_raised_in(it, whole)]
    real = [_span(it, _AROUND_S) for it in labelled if it.verdict is Verdict.REAL]
    unsure = (
        it for it in heard if it not in labelled and it.verdict is not Verdict.FALSE and it.kind is not Kind.QUIET_CAR
    )
    cuts = [part for it in unsure for part in _without(_span(it, _AROUND_S), real)]
    for part in _without(whole, cuts):
        yield part, [it for it in labelled if _is_raised_in(it, part)]


def _rows(path: str, part: Span, inside: list[Alarm]) -> list[tuple[object, ...]]:
    real = [_span(it) for it in inside if it.verdict is Verdict.REAL]
    # The cameras of one train hear the same voices, and must not end up on both sides of a split.
    train = inside[0].train or inside[0].camera
    rows: list[tuple[object, ...]] = []
    for it in inside:
        is_real, span = it.verdict is Verdict.REAL, _span(it)
        if is_real or _without(span, real) == [span]:  # a false alarm during a real incident was only of the wrong kind
            start_s, end_s = (round(min(max(at, part[0]), part[1]) - part[0], 3) for at in span)
            occasion = f"{train} {it.raised.timestamp() // _OCCASION_S:.0f}"
            label, group = it.kind if is_real else "none", f"{inside[0].raised:%Y-%m-%d} {train}"
            rows.append((path, label, group, start_s, end_s, it.id, it.camera, it.kind, occasion))
    return rows


def _seconds_stood_for(used: list[Alarm], alarms: Alarms, records: TrialRecords, keep_s: float) -> float:
    """The time listened, less the share of the alarms that are not in the export."""
    now = time.time()
    since_at = max(min([now - keep_s, *(it.start.timestamp() for it in used)]), records.first_at() or now)
    if not used or min(it.raised.timestamp() for it in used) < since_at:  # some alarm is older than the records
        return 0
    return records.seconds_listened(since_at, now) * len(used) / max(alarms.count_of_sounds_since(since_at), len(used))


def _span(alarm: Alarm, margin_s: float = 0) -> Span:
    end_at = alarm.end.timestamp() if alarm.end else math.inf
    return alarm.start.timestamp() - margin_s, end_at + margin_s


def _is_raised_in(alarm: Alarm, span: Span) -> bool:
    return span[0] - 0.01 <= alarm.start.timestamp() and alarm.raised.timestamp() <= span[1] + 0.01


def _without(span: Span, cuts: list[Span]) -> list[Span]:
    parts = [span]
    for cut_start, cut_end in cuts:
        halves = (half for start, end in parts for half in ((start, min(end, cut_start)), (max(start, cut_end), end)))
        parts = [(start, end) for start, end in halves if start < end]
    return parts
