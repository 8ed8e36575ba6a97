"""A running service: its threads, how it waits for other servers, and what it tells a probe."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable

import structlog

from hubbub_core.errors import HubbubError
from hubbub_core.runtime import metrics

_RETRY_S = (0.25, 0.5, 1)
_REMIND_EVERY_S = 60
_WAITING_GRACE_S = 3  # once told to stop, how much longer a server may keep us waiting
_STOPPING_LIMIT_S = 9  # Docker kills after 10

log = structlog.get_logger()


class Abandoned(BaseException):
    """The service must stop and a server is still away. Whatever was not acknowledged is done again later."""


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: None)  # a closed terminal must not end the listening


class Service:
    def __init__(
        self, name: str, stuck_after_s: float = 60, timeout_s: float = math.inf, needs: Iterable[str] = ("kafka",)
    ) -> None:
        """`timeout_s` is how long `retry` goes on. For `needs`, see `depend_on`."""
        self._timeout_s = timeout_s
        self.name = name
        self.stuck_after_s = stuck_after_s
        self.stopping = threading.Event()
        self.stall: str | None = None  # set while work waits and none gets done
        self.delay: str | None = None  # the same, but sooner: not ready, and not yet worth a restart
        self._stopped_s: float | None = None
        self._beats_s: dict[str, float] = {}
        self._outages: dict[str, tuple[str, float]] = {}  # the reason, and when it was last logged
        self._reached: set[str] = set()
        self._vital = list(needs)
        self._threads: list[threading.Thread] = []
        self._has_failed = False

    def start(self, name: str, loop: Callable[[], None], *, may_end: bool = False) -> threading.Thread:
        """`loop` calls `beat` as it goes, and returns once `stopping` is set. If it fails, the service ends.

        The service also ends if the loop returns early, unless it `may_end`.
        """
        self._beats_s[name] = time.monotonic()
        self._threads.append(threading.Thread(target=self._guard, args=(loop, may_end), name=name, daemon=True))
        self._threads[-1].start()
        return self._threads[-1]

    def beat(self) -> None:
        if (name := threading.current_thread().name) in self._beats_s:
            self._beats_s[name] = time.monotonic()

    def stop(self) -> None:
        self._stopped_s = self._stopped_s or time.monotonic()
        self.stopping.set()

    def fail(self, error: BaseException | None) -> None:
        self._has_failed = True
        log.critical("failed", reason=str(error), exc_info=not isinstance(error, HubbubError) and error)
        self.stop()

    def join(self) -> int:
        """Waits for the stop, and returns the exit status."""
        while not self.stopping.is_set():
            time.sleep(0.1)  # not Event.wait: a signal handler that sets the event could deadlock with it
        deadline_s = time.monotonic() + _STOPPING_LIMIT_S
        for thread in self._threads:
            thread.join(max(deadline_s - time.monotonic(), 0))
        log.info("stopped", unfinished=[thread.name for thread in self._threads if thread.is_alive()])
        return int(self._has_failed)

    def retry[Result](
        self, dependency: str, attempt: Callable[[], Result], errors: type[Exception] | tuple[type[Exception], ...]
    ) -> Result:
        """Tries until it works. Waiting is progress enough for liveness: a restart would not bring a server back."""
        failures, deadline_s = 0, time.monotonic() + self._timeout_s
        while True:
            try:
                result = attempt()
            except errors as error:
                if time.monotonic() > deadline_s:
                    raise
                self.report_down(dependency, error)
                self.keep_waiting()
                time.sleep(_RETRY_S[min(failures, len(_RETRY_S) - 1)])
                failures += 1
            else:
                self.report_up(dependency)
                return result

    def keep_waiting(self) -> None:
        self.beat()
        if self._stopped_s and time.monotonic() - self._stopped_s > _WAITING_GRACE_S:
            raise Abandoned

    def depend_on(self, dependency: str) -> None:
        """No alarm gets through without it. That is not so of S3 or a webhook receiver."""
        self._vital.append(dependency)

    def report_down(self, dependency: str, why: object) -> None:
        reason, now_s = str(why)[:300] or type(why).__name__, time.monotonic()
        if dependency not in self._outages or now_s - self._outages.get(dependency, ("", 0))[1] > _REMIND_EVERY_S:
            self._outages[dependency] = (reason, now_s)
            metrics.DEPENDENCY_UP.labels(dependency).set(0)
            log.error("waiting", dependency=dependency, reason=reason)

    def report_up(self, dependency: str) -> None:
        if self._outages.pop(dependency, None) or dependency not in self._reached:
            self._reached.add(dependency)
            metrics.DEPENDENCY_UP.labels(dependency).set(1)
            log.info("available", dependency=dependency)

    def is_down(self, dependency: str) -> bool:
        return dependency in self._outages

    @property
    def is_waiting(self) -> bool:
        return any(name in self._outages for name in self._vital)

    def why_waiting(self) -> list[str]:
        reasons = {name: "not reached yet" for name in self._vital if name not in self._reached}
        reasons |= {name: reason for name, (reason, _) in self._outages.copy().items() if name in self._vital}
        return [f"{name}: {reason}" for name, reason in reasons.items()] + [*filter(None, [self.delay])]

    def why_stuck(self) -> list[str]:
        now_s = time.monotonic()
        hung = [name for name, beat_s in list(self._beats_s.items()) if now_s - beat_s > self.stuck_after_s]
        return [f"{name}: hung for over {self.stuck_after_s:.0f} s" for name in hung] + [*filter(None, [self.stall])]

    def _guard(self, loop: Callable[[], None], may_end: bool) -> None:
        try:
            loop()
        except Abandoned:
            pass
        except Exception as error:
            self.fail(error)
        finally:
            self._beats_s.pop(threading.current_thread().name, None)
            if not may_end:
                self.stop()
