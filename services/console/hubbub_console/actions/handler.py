"""Carries out actions, whether they come from a page, the API or the actions topic."""

import queue
import time
import uuid
from collections.abc import Sequence
from http import HTTPStatus

from hubbub_console.actions.on_alarms import AlarmActions
from hubbub_console.fleet.trains import Trains
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store.audit import Actor, Audit
from hubbub_console.store.cameras import Cameras
from hubbub_console.store.database import Database
from hubbub_console.store.outbox import PIPELINE, Outbox
from hubbub_core.contracts import actions, notices
from hubbub_core.contracts.actions import CONSOLE_SOURCE, Action, ActionNotice

_TURN_WITHIN_S = 30  # an action that is read later is recorded, but no camera moves
_RECONNECT_EVERY_S = 60  # cameras lock the account after a few quick wrong passwords


class ActionHandler:
    def __init__(
        self,
        database: Database,
        audit: Audit,
        on_alarms: AlarmActions,
        cameras: Cameras,
        trains: Trains,
        outbox: Outbox,
    ) -> None:
        self._database, self._audit, self._outbox = database, audit, outbox
        self._on_alarms, self._cameras, self._trains = on_alarms, cameras, trains
        self.turns: queue.SimpleQueue[ActionNotice] = queue.SimpleQueue()

    def act(
        self, actor: Actor, wanted: Sequence[Action], request_id: str | None = None, own_url: str | None = None
    ) -> list[ActionNotice]:
        """All or none. The same request again does nothing more. Raises RefusedError.

        `own_url` is where the actor has reached the console.
        """
        done = [_notice_of(actor, action, request_id or str(uuid.uuid4())) for action in wanted]
        with self._database.transaction(is_news=True):
            for notice in done:
                if self._is_first_time(notice):
                    self._carry_out(notice, actor, own_url)
                    self._outbox.add(notice, [PIPELINE])
        return done

    def obey(self, notice: ActionNotice) -> None:
        """One from the topic. If it is refused, the topic is told why."""
        actor = Actor(notice.actor, notice.source)
        with self._database.transaction(is_news=True):
            if not self._is_first_time(notice):
                return
            try:
                with self._database.undone_if_it_fails():
                    self._carry_out(notice, actor, None)
            except RefusedError as refusal:
                self._audit.add(actor, f"{notice.data.verb} refused", notice.data.subject, str(refusal))
                name = uuid.uuid5(uuid.NAMESPACE_URL, f"{notice.source}\n{notice.id}\nrefused")
                reply = actions.RefusalNotice(
                    id=str(name),
                    source=CONSOLE_SOURCE,
                    subject=notice.data.subject,
                    time=notices.now(),
                    data=actions.RefusalData(action_source=notice.source, action_id=notice.id, reason=str(refusal)),
                )
                self._outbox.add(reply, [PIPELINE])

    def _is_first_time(self, notice: ActionNotice) -> bool:
        return bool(self._database.write("INSERT OR IGNORE INTO actions VALUES (NULL, ?, ?)", notice.source, notice.id))

    def _carry_out(self, notice: ActionNotice, actor: Actor, own_url: str | None) -> None:
        """Its entry in the audit log comes before those of its consequences."""
        action = notice.data
        if isinstance(action, actions.OnCamera):
            self._on_camera(notice)
        elif isinstance(action, actions.OnTrain):
            self._trains.carry_out(action, notice.time.timestamp())
        said = action.model_dump()
        facts = f"{said['minutes']:g} minutes" if "minutes" in said else said.get("verdict")
        self._audit.add(
            *(actor, action.verb, action.subject, facts or said.get("preset", "")),
            at=notice.time.timestamp(),
            note=said.get("note", ""),
        )
        if isinstance(action, actions.OnAlarm):
            self._on_alarms.carry_out(notice, own_url)

    def _on_camera(self, notice: ActionNotice) -> None:
        camera = self._cameras.get(notice.data.subject)
        match action := notice.data:
            case actions.Mute():
                self._cameras.mute(camera.id, notice.time.timestamp() + 60 * action.minutes)
            case actions.Unmute():
                self._cameras.mute(camera.id, 0)
            case actions.Turn() if action.preset not in camera.presets:
                raise RefusedError(Text("The camera has no such preset."), HTTPStatus.NOT_FOUND)
            case actions.Turn() if time.time() - notice.time.timestamp() < _TURN_WITHIN_S:
                self._database.after_commit(lambda: self.turns.put(notice))
            case actions.Reconnect() if last := self._audit.latest(camera.id, action.verb):
                if abs((notice.time - last.at).total_seconds()) < _RECONNECT_EVERY_S:
                    reason = Text("It was tried less than a minute ago. Quick tries can lock the camera's account.")
                    raise RefusedError(reason, HTTPStatus.TOO_MANY_REQUESTS)


def _notice_of(actor: Actor, action: Action, request_id: str) -> ActionNotice:
    name = uuid.uuid5(uuid.NAMESPACE_URL, f"{actor.name}\n{request_id}\n{action.model_dump_json()}")
    return ActionNotice(
        id=str(name), source=CONSOLE_SOURCE, subject=action.subject, time=notices.now(), actor=actor.name, data=action
    )
