"""The state machine of one camera. It has no clock and no I/O, and both drivers run it."""

from dataclasses import dataclass, field, replace

from hubbub_alerting.liveness import TIMEOUT_S
from hubbub_alerting.policy import CameraPolicy
from hubbub_alerting.rules.state import RuleState
from hubbub_alerting.rules.tally import Listened
from hubbub_alerting.state import SavedCamera, Stream
from hubbub_core.audio.samples import to_samples, to_seconds
from hubbub_core.contracts.events import (
    AlarmEvent,
    AlarmRaised,
    AudioStopped,
    ClipDue,
    Gap,
    Said,
    Scored,
    ScoreEvent,
    StateChanged,
    Tick,
)
from hubbub_core.contracts.notices import LATE_AFTER_S
from hubbub_core.contracts.streams import OVERLAP_S, camera_under_test, spooled_name
from hubbub_core.contracts.vocabulary import CameraState, Tag

MonitorEvent = ScoreEvent | Said | StateChanged | Tick
Change = AlarmEvent | StateChanged | Gap | Listened

_FORGET_AFTER_S = 3_600
_MOST_SPOOLED = 100
_OVERLAP_SAMPLES = to_samples(OVERLAP_S)


@dataclass(slots=True)
class Decision:
    changes: list[Change] = field(default_factory=list)
    orders: list[tuple[str, ClipDue]] = field(default_factory=list)  # each with the stream that completes its audio


class CameraMonitor:
    """It decides the camera's alarms, its state, its gaps and when its clips are due."""

    def __init__(self, camera: str, policy: CameraPolicy, state: SavedCamera, *, is_replay: bool = False) -> None:
        self.camera, self.state, self.is_replay, self._policy = camera, state, is_replay, policy
        self.mismatch: str | None = None  # how ser's settings differ from alerting's
        self._is_refusing = False

    @property
    def status(self) -> StateChanged | None:
        """None unless it is a live camera that is in the settings or has lately been heard."""
        is_heard = not (self.state.present.rules.is_silent or camera_under_test(self.camera) or self.is_replay)
        if is_heard or self._is_expected:
            return self.state.liveness.shown or StateChanged(self.camera, CameraState.UNHEARD, "not heard yet")
        return None

    @property
    def can_be_forgotten(self) -> bool:
        return self.state.silent_s > _FORGET_AFTER_S and not self._is_expected

    def take(self, event: MonitorEvent, now_unix_s: float) -> Decision:
        """Changes the state. Audio that it has had before changes nothing. The time only decides what is `late`."""
        self._decision, self._now_unix_s = Decision(), now_unix_s
        if isinstance(event, Tick):
            self._pass_time(event.elapsed_s)
        elif event.camera == self.camera:
            self._take_present(event)
        elif isinstance(event, Scored | Said | AudioStopped):
            self._take_spooled(replace(event, camera=self.camera))
        return self._decision

    @property
    def _is_expected(self) -> bool:
        return self.camera in self._policy.expected and not self.is_replay

    @property
    def _is_flat(self) -> bool:
        return (shown := self.state.liveness.shown) is not None and shown.state is CameraState.FLAT

    def _take_present(self, event: ScoreEvent | Said | StateChanged) -> None:
        state, changes = self.state, self._decision.changes
        heard_until = state.present.rules.applied_until_sample
        if isinstance(event, StateChanged):
            state.silent_s = 0
            changes += state.liveness.report(event)
        elif isinstance(event, Gap):
            if event.is_spooled and event.end_sample > heard_until:
                self._await_spooled(event.end_sample)
        elif isinstance(event, Scored) and self._must_refuse(event):
            state.silent_s = 0
            self._announce(state.present, [*state.present.rules.time_out()])
            changes += state.liveness.show(StateChanged(self.camera, CameraState.UNHEARD, self.mismatch or ""))
        else:
            self._apply(state.present, event)
            if state.present.rules.applied_until_sample > heard_until:
                state.silent_s = 0
                changes += state.liveness.hear(self.camera)

    def _await_spooled(self, end_sample: int) -> None:
        """What was the present becomes a past, with its open alarms: the spooled audio continues them."""
        state = self.state
        awaited = [it for it in state.spooled if not it.is_finished][-_MOST_SPOOLED:]
        state.spooled = [*awaited, replace(state.present, end_sample=end_sample)]
        state.present = Stream(RuleState(applied_until_sample=end_sample))
        if not awaited:  # otherwise the link may be too slow to send any past, and then the gaps must be told
            state.spool_silent_s = 0

    def _take_spooled(self, event: Scored | Said | AudioStopped) -> None:
        self.state.spool_silent_s = 0
        for past in self.state.spooled if not (isinstance(event, Scored) and self._must_refuse(event)) else ():
            if event.end_sample <= past.end_sample + _OVERLAP_SAMPLES:
                return self._apply(past, event)
            if isinstance(event, Scored):  # the spool has moved on to a later past
                self._stop_waiting(past)
                past.rules.applied_until_sample = max(past.rules.applied_until_sample, past.end_sample)
        return None

    def _apply(self, stream: Stream, event: Scored | Said | AudioStopped) -> None:
        if isinstance(event, Scored):
            self._tell_gap(stream, min(event.start_sample, stream.end_sample or event.start_sample))
        alarms = self._policy.rules(self.camera).apply(stream.rules, event, self._tags(event.end_sample))
        if isinstance(event, Scored) and not (self.is_replay or (stream is self.state.present and self._is_flat)):
            rules, candidate = self._policy.rules(self.camera), self._policy.candidate_rules(self.camera)
            self._decision.changes += stream.tally.hear(event, rules, stream.rules, candidate)
        if event.end_sample > stream.end_sample > 0:  # the present has heard this audio too
            twins = [it for it in alarms if isinstance(it, AlarmRaised) and it.kind in stream.raised_by_present]
            alarms = [it for it in alarms if (it if isinstance(it, AlarmRaised) else it.alarm) not in twins]
            for twin in twins:
                stream.rules.alarms.pop(twin.kind, None)
        self._announce(stream, alarms)

    def _announce(self, stream: Stream, alarms: list[AlarmEvent]) -> None:
        self._decision.changes += [*alarms, *stream.tally.close()] if stream.rules.is_silent else alarms
        for alarm in (it for it in alarms if isinstance(it, AlarmRaised) and stream is self.state.present):
            for past in (it for it in self.state.spooled if alarm.start_sample < it.end_sample + _OVERLAP_SAMPLES):
                past.raised_by_present |= {alarm.kind}
        name = self.camera if stream is self.state.present else spooled_name(self.camera)
        due = stream.clips.take_due(alarms, stream.rules) if alarms or stream.clips.waiting else []
        self._decision.orders += [(name, it) for it in due if self._policy.camera(self.camera).clips]

    def _tell_gap(self, stream: Stream, end_sample: int) -> None:
        """Gaps are found here, at the end of the pipeline, so it does not matter where the audio was lost."""
        if 0 < (start := max(stream.rules.applied_until_sample, stream.gap_told_until_sample)) < end_sample:
            self._decision.changes.append(Gap(self.camera, start, end_sample))
            stream.gap_told_until_sample = end_sample

    def _pass_time(self, elapsed_s: float) -> None:
        state = self.state
        # While the present is silent too, the link is down again, and the past may still come.
        state.spool_silent_s += elapsed_s if state.silent_s == 0 else 0
        state.silent_s += elapsed_s
        if state.silent_s > TIMEOUT_S and not self.is_replay:
            self._announce(state.present, [*state.present.rules.time_out()])
            self._decision.changes += state.liveness.time_out(self.camera)
            self.mismatch = None
        for past in state.spooled if state.spool_silent_s > TIMEOUT_S else ():
            self._stop_waiting(past)
        if state.spool_silent_s > _FORGET_AFTER_S:
            state.spooled.clear()

    def _stop_waiting(self, past: Stream) -> None:
        self._tell_gap(past, past.end_sample)
        self._announce(past, [*past.rules.time_out()])
        past.rules.recent.clear()

    def _must_refuse(self, block: Scored) -> bool:
        """Another profile's scores would raise false alarms and miss real ones."""
        ours = self._policy.profile.model_version
        is_ours = block.model_version == ours
        if block.scores or (is_ours and self._is_refusing):
            can_judge = not block.scores or self._policy.can_judge(self.camera, block.scores)
            self._is_refusing = not (can_judge or is_ours)
            what = "other kinds for this camera" if is_ours else f"another profile than alerting ({ours})"
            is_alike = can_judge and (is_ours or not block.model_version)
            self.mismatch = None if is_alike else f"ser has {what}; give all the services the same settings"
        return self._is_refusing

    def _tags(self, heard_sample: int) -> frozenset[Tag]:
        """A mute goes by when the sound was made, so a late alarm from before it still pages."""
        heard_s, is_test = to_seconds(heard_sample), camera_under_test(self.camera) is not None
        tags = {
            Tag.LATE: self._now_unix_s - heard_s > LATE_AFTER_S and not is_test,
            Tag.SHADOW: self._policy.camera(self.camera).shadow,
            Tag.MUTED: self._policy.is_muted(self.camera, heard_s),
            Tag.TEST: is_test,
        }
        return frozenset(tag for tag, applies in tags.items() if applies and not self.is_replay)
