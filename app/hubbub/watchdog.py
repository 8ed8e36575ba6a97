"""Speaks for a camera whose thread has hung, and so cannot say that it is deaf."""

from collections.abc import Sequence

from hubbub_core.events import AudioChunk, AudioStopped, StateChanged, TimedOut
from hubbub_core.vocabulary import CameraState
from hubbub_ingest.live import TIMEOUT_S
from hubbub_ingest.stage import IngestEvent

PATIENCE_S = 3 * TIMEOUT_S


class Watchdog:
    def __init__(self) -> None:
        self._flowing: dict[str, tuple[float, int]] = {}  # when audio last came, and the sample it ended at
        self._states: dict[str, StateChanged] = {}
        self._hung: set[str] = set()

    def check(self, events: Sequence[IngestEvent], now_s: float) -> list[IngestEvent | TimedOut]:
        """The events, and those that ingest should have sent."""
        out: list[IngestEvent | TimedOut] = []
        for event in events:
            if isinstance(event, AudioChunk):
                self._flowing[event.camera] = (now_s, event.end_sample)
                if event.camera in self._hung:
                    out.append(self._states[event.camera])
            elif isinstance(event, AudioStopped):
                self._flowing.pop(event.camera, None)
            elif isinstance(event, StateChanged):
                self._states[event.camera] = event
            self._hung.discard(event.camera)
            out.append(event)
        for camera, (heard_s, _) in self._flowing.items():
            if now_s - heard_s > PATIENCE_S and camera not in self._hung:
                self._hung.add(camera)
                out += [TimedOut(camera), StateChanged(camera, CameraState.STALLED, "the capture has hung")]
        return out

    def stop_all(self) -> list[AudioStopped]:
        """For shutting down without waiting on the cameras' sockets."""
        return [AudioStopped(camera, end_sample) for camera, (_, end_sample) in self._flowing.items()]
