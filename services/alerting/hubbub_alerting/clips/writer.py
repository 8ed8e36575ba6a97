"""Gets each clip into the clip store, or tells why it is lost. Both drivers run it on a thread of its own."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import structlog

from hubbub_alerting.notice_builder import NoticeBuilder
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.clips.cutting import Media, cut_clip
from hubbub_core.clips.encoding import encode_clip
from hubbub_core.clips.outbox import ClipOutbox, CutClip
from hubbub_core.clips.store import ClipStore
from hubbub_core.contracts.events import AlarmRaised, ClipDue
from hubbub_core.contracts.notices import AlarmNotice, HealthNotice
from hubbub_core.runtime import metrics
from hubbub_core.runtime.service import Service

_RETRY_S = 2
_EXPIRE_EVERY_S = 30
_RECEIPTS_KEPT_S = 3_600
_MOST_IN_MEMORY = 100

log = structlog.get_logger()


class ClipWriter:
    """A clip that the store refuses waits in the outbox. If the disk is full too, it waits in memory."""

    def __init__(
        self,
        policy: CameraPolicy,
        store: ClipStore,
        outbox: ClipOutbox,
        service: Service,
        tell: Callable[[AlarmNotice | HealthNotice], None],
    ) -> None:
        self._policy, self._store, self._outbox, self._service, self._tell = policy, store, outbox, service, tell
        self._keep_s = 3_600 * policy.settings.clips.keep_hours
        self._in_memory: deque[CutClip] = deque()
        self._retry_due_s = self._expiry_due_s = 0.0

    @property
    def waiting(self) -> int:
        return len(self._in_memory) + len(self._outbox.oldest_first())

    @property
    def is_holding_in_memory(self) -> bool:
        """Then a crash would lose a clip that `write` has taken."""
        return bool(self._in_memory)

    def write(self, due: ClipDue, media: Collection[Media], replay_id: str | None = None) -> None:
        camera = self._policy.camera(due.camera)
        if not camera.clips:
            return None
        if replay_id is None and not self._policy.may_store_audio(due.camera):
            return self._give_up(due.alarm, replay_id, "its camera is not in the settings, and clips.unlisted is off")
        if not (clip := cut_clip(due, media)):
            return self._give_up(due.alarm, replay_id, "its audio had expired")
        file = encode_clip(clip if camera.video else replace(clip, video=()))
        if replay_id is not None:
            file = replace(file, name=f"replay-{uuid.uuid5(uuid.NAMESPACE_URL, replay_id).hex[:8]}-{file.name}")
        if not self._try_to_store(cut := CutClip(file, replay_id)):
            self._set_aside(cut)
        return None

    def tend(self, *, is_last: bool = False) -> None:
        """Stores the clips that wait, and deletes those that have expired. Call it often."""
        self._retry_due_s = 0 if is_last else self._retry_due_s
        while self._in_memory and self._try_to_store(self._in_memory[0]):
            self._in_memory.popleft()
        for path, cut_unix_s in self._outbox.oldest_first() if time.monotonic() >= self._retry_due_s else ():
            self._service.keep_waiting()
            with suppress(FileNotFoundError):  # another replica has taken it
                if (cut := self._outbox.read(path)) is None:
                    metrics.CLIPS_LOST.inc()
                    log.error("clip lost", file=str(path), reason="it is damaged")
                elif time.time() - cut_unix_s > self._keep_s:
                    self._give_up(cut.clip.alarm, cut.replay_id, "it expired before it could be stored")
                elif not self._try_to_store(cut):
                    break
                path.unlink()
        while is_last and self._in_memory:
            self._give_up((cut := self._in_memory.popleft()).clip.alarm, cut.replay_id, "it could not be stored")
        if time.monotonic() >= self._expiry_due_s:
            self._expiry_due_s = time.monotonic() + min(_EXPIRE_EVERY_S, self._keep_s)
            self._expire()

    def _try_to_store(self, cut: CutClip) -> bool:
        if time.monotonic() < self._retry_due_s:
            return False
        try:
            location = self._store.store(cut.clip)
        except OSError as error:
            self._service.report_down(self._store.label, error)
            self._retry_due_s = time.monotonic() + _RETRY_S
            return False
        self._service.report_up(self._store.label)
        self._tell(NoticeBuilder(self._policy, cut.replay_id).clip_stored(cut.clip, location))
        return True

    def _set_aside(self, cut: CutClip) -> None:
        try:
            self._outbox.add(cut)
            self._service.report_up("outbox")
        except OSError as error:
            self._service.report_down("outbox", error.strerror)
            self._in_memory.append(cut)
            if len(self._in_memory) > _MOST_IN_MEMORY:
                oldest = self._in_memory.popleft()
                self._give_up(oldest.clip.alarm, oldest.replay_id, f"it could not be stored: {error.strerror}")

    def _expire(self) -> None:
        try:
            self._outbox.tidy(time.time() - _RECEIPTS_KEPT_S)
            if count := self._store.expire(time.time() - self._keep_s):
                log.info("clips expired", count=count)
            self._service.report_up("clip expiry")
        except Exception as error:  # whatever is wrong with housekeeping, new clips must still be stored
            self._service.report_down("clip expiry", error)

    def _give_up(self, alarm: AlarmRaised, replay_id: str | None, reason: str) -> None:
        metrics.CLIPS_LOST.inc()
        log.error("clip lost", alarm=alarm.id, reason=reason)
        self._tell(NoticeBuilder(self._policy, replay_id).clip_lost(alarm, reason))
