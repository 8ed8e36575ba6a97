"""What the console does by itself: escalate, publish incidents and the fleet's health, keep records, turn cameras."""

import asyncio
import queue
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hubbub_console.actions.ptz import Turner
from hubbub_console.backup.restoring import stop_for_restore
from hubbub_console.console import Console
from hubbub_console.refusal import RefusedError
from hubbub_console.store.audit import HUBBUB
from hubbub_console.store.cameras import SILENT_AFTER_S
from hubbub_console.workers.sending import OutboxSender
from hubbub_core.contracts.actions import ActionNotice, Escalate, Turn
from hubbub_core.runtime.service import Service

_EVERY_S = 0.25
_CHECK_FLEET_EVERY_S, _LONGEST_FLEET_STEP_S = 1, 3
_ESCALATE_WITHIN_S = 3_600  # a console that has read last week's alarms anew must not wake anybody for them


def start_workers(console: Console, service: Service) -> None:
    keep_doing(service, "escalation", partial(_escalate, console))
    keep_doing(service, "incidents", partial(_publish_incidents, console))
    keep_doing(service, "fleet", _FleetCheck(console).run_if_due)
    keep_doing(service, "held clips", partial(_settle_held_clips, console))
    keep_doing(service, "restore", partial(stop_for_restore, console.database.path, service))
    keep_doing(service, "retention", console.retention.apply)
    keep_doing(service, "running time", console.outages.mark_running)
    keep_doing(service, "outbox", OutboxSender(console).tend)
    service.start("turning", lambda: asyncio.run(_turn_cameras(console, service)))


def keep_doing(service: Service, name: str, work: Callable[[], None]) -> None:
    """A full disk or an absent store delays it, and stops nothing else. Any other failure ends the service."""

    def loop() -> None:
        while not service.stopping.wait(_EVERY_S):
            service.retry(name, work, (OSError, sqlite3.Error))
            service.beat()

    service.start(name, loop)


def _escalate(console: Console) -> None:
    if not console.trouble:  # or an acknowledgement may be waiting unread
        for alarm in console.alarms.unanswered(console.settings.console.escalate_after_s, _ESCALATE_WITHIN_S):
            with suppress(RefusedError):  # somebody has just taken it
                if not console.alarms.get(alarm).escalated:  # with an earlier alarm of its incident
                    # The same request each time, so that after a restore a receiver sees an id that it knows.
                    console.actions.act(HUBBUB, [Escalate(alarm=alarm)], "escalation")


def _settle_held_clips(console: Console) -> None:
    console.held_copies.adopt()
    console.clips.settle()


def _publish_incidents(console: Console) -> None:
    if not console.trouble:  # or more of an incident may be waiting unread
        console.incident_events.publish_due()


class _FleetCheck:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started_s = self._last_s = time.monotonic()

    def run_if_due(self) -> None:
        console, elapsed_s = self._console, time.monotonic() - self._last_s
        if elapsed_s >= _CHECK_FLEET_EVERY_S:
            self._last_s += elapsed_s
            is_starting = not console.cameras.has_heard_alerting and self._last_s - self._started_s < SILENT_AFTER_S
            if not (console.trouble or is_starting):  # or the states that it knows may be old
                # After a long pause, nothing says for how long the present states have lasted.
                console.fleet_events.check(min(elapsed_s, _LONGEST_FLEET_STEP_S))
                console.deliveries.show_states(console.fleet_events.states)


async def _turn_cameras(console: Console, service: Service) -> None:
    """Side by side, so that a camera in a tunnel holds up no other."""
    turner = Turner()

    async def turn(notice: ActionNotice) -> None:
        action = notice.data
        assert isinstance(action, Turn)
        trouble = await turner.turn(console.cameras.listed[action.camera], action.preset)
        with suppress(sqlite3.OperationalError), console.database.transaction(is_news=True):
            console.audit.add(HUBBUB, "not turned" if trouble else "turned", action.camera, trouble or action.preset)

    async with asyncio.TaskGroup() as turning:
        while not service.stopping.is_set():
            service.beat()
            with suppress(queue.Empty):
                while True:
                    turning.create_task(turn(console.actions.turns.get_nowait()))
            await asyncio.sleep(_EVERY_S / 2)
