"""Clips under `hubbub run`. The audio of an open alarm is also saved, so that its clip outlasts a crash."""

import queue
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from hubbub_alerting.clips.writer import ClipWriter
from hubbub_alerting.policy import CameraPolicy
from hubbub_core.clips.cutting import Media, clip_range
from hubbub_core.clips.folder import ClipFolder
from hubbub_core.clips.outbox import ClipOutbox
from hubbub_core.clips.recent_media import RecentMedia
from hubbub_core.contracts.events import AudioChunk, ClipDue
from hubbub_core.contracts.notices import AlarmNotice, HealthNotice
from hubbub_core.kafka.topics import Lane, Topic
from hubbub_core.kafka.wire import BadMessageError, Message, decode, encode
from hubbub_core.runtime import metrics
from hubbub_core.runtime.private_files import make_private_folder
from hubbub_core.runtime.service import Service
from hubbub_core.runtime.state_file import StateFile


class LocalClips:
    def __init__(
        self,
        policy: CameraPolicy,
        media: RecentMedia,
        state: StateFile,
        service: Service,
        tell: Callable[[AlarmNotice | HealthNotice], None],
    ) -> None:
        settings, self._media, self._state, self._service = policy.settings.clips, media, state, service
        if any(map(policy.may_store_audio, policy.expected)):
            make_private_folder(settings.folder, "clips folder")
        self._writer = ClipWriter(policy, ClipFolder(settings.folder), ClipOutbox(settings.outbox), service, tell)
        self._queue: queue.SimpleQueue[ClipDue] = queue.SimpleQueue()
        self._orders: dict[str, ClipDue] = {}  # by the alarm's id, until the clip is stored
        self._saved: dict[str, set[str]] = {}  # for each camera, its keys in the state file
        metrics.CLIPS_WAITING.set_function(lambda: len(self._orders) + self._writer.waiting)
        for key, value in state.get_all("clip/").items():
            state.put(f"clip/{key}", None)  # what is still needed is put again
            with suppress(BadMessageError):
                event = decode(value, Topic(key.partition("/")[0]), Lane.REPLAY).event
                if isinstance(event, ClipDue):
                    self.order(event)
                elif isinstance(event, Media):
                    media.add(event)

    def order(self, due: ClipDue) -> None:
        self._orders[due.alarm.id] = due
        self._state.put(_key(due), encode(Message(due)))
        self._queue.put(due)

    def ranges_of(self, camera: str, waiting: Collection[ClipDue]) -> list[tuple[int, int]]:
        """The audio that those clips of the camera need, and its clips that are ordered."""
        return [clip_range(it) for it in (*waiting, *self._orders.copy().values()) if it.camera == camera]

    def save_audio(self, camera: str, waiting: Collection[ClipDue]) -> None:
        """Saves what those ranges need, and deletes what was saved and is no longer needed."""
        needed = {_key(it): it for span in self.ranges_of(camera, waiting) for it in self._media.read(camera, *span)}
        saved = self._saved.pop(camera, set())
        for key in saved ^ needed.keys():
            self._state.put(key, partial(encode, Message(needed[key])) if key in needed else None)
        if needed:
            self._saved[camera] = set(needed)

    def run(self, has_last_order: threading.Event) -> None:
        while not (has_last_order.is_set() and self._queue.empty()):
            self._service.beat()
            with suppress(queue.Empty):
                due = self._queue.get(timeout=0.25)
                self._writer.write(due, self._media.read(due.camera, *clip_range(due)))
                self._state.put(_key(due), None)
                self._orders.pop(due.alarm.id, None)
            self._writer.tend()
        self._writer.tend(is_last=True)


def _key(event: Media | ClipDue) -> str:
    if isinstance(event, ClipDue):
        return f"clip/{Topic.CLIP_ORDERS}/{event.alarm.id}"
    return f"clip/{Topic.AUDIO if isinstance(event, AudioChunk) else Topic.VIDEO}/{event.end_sample:020}/{event.camera}"
