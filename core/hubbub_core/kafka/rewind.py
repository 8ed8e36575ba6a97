"""How far back a partition must be read to put a stage exactly where it was."""

import time
from collections import deque
from dataclasses import dataclass, field

# Its old audio then lies so far back that reading from there would slow every recovery down.
_FORGET_SILENT_CAMERA_MS = 120_000


@dataclass(slots=True)
class _Trail:
    steps: deque[tuple[int, int]] = field(default_factory=deque)  # the end sample and offset of recent audio
    seen_ms: int = 0  # by the broker's clock
    read_s: float = 0  # by ours


class Rewind:
    """Of one partition."""

    def __init__(self, memory_samples: int) -> None:
        self._memory_samples = memory_samples
        self._trails: dict[str, _Trail] = {}
        self._now_ms = 0

    def note(self, camera: str, end_sample: int | None, offset: int, arrived_ms: int) -> int:
        """Returns the offset of the oldest audio that the stage still remembers of this camera."""
        trail = self._trails.setdefault(camera, _Trail())
        trail.seen_ms = self._now_ms = arrived_ms
        trail.read_s, steps = time.monotonic(), trail.steps
        if end_sample is not None and (not steps or end_sample > steps[-1][0]):
            steps.append((end_sample, offset))
            while steps[0][0] < end_sample - self._memory_samples:
                steps.popleft()
        return steps[0][1] if steps else offset

    def offset(self, position: int) -> int:
        """Where to start, so as to go on from `position`."""
        recent = (it for it in self._trails.values() if self._now_ms - it.seen_ms < _FORGET_SILENT_CAMERA_MS)
        return min((trail.steps[0][1] for trail in recent if trail.steps), default=position)

    def forget(self, unread_for_s: float) -> list[str]:
        gone = [camera for camera, trail in self._trails.items() if time.monotonic() - trail.read_s > unread_for_s]
        for camera in gone:
            del self._trails[camera]
        return gone
