"""What each action does to an alarm and its incident."""

import time
import uuid
from dataclasses import dataclass
from http import HTTPStatus

from hubbub_console.evidence.clips import Clips
from hubbub_console.incidents.calls import NO_RECEIVER, TOO_LATE, Calls, Whom
from hubbub_console.incidents.events import IncidentEvents
from hubbub_console.incidents.incidents import Incident, Incidents
from hubbub_console.incidents.links import Links
from hubbub_console.language import labels
from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store.alarms import Alarm, Alarms
from hubbub_console.store.audit import Audit
from hubbub_console.store.cameras import Cameras
from hubbub_console.store.database import Database
from hubbub_console.store.verdicts import tally
from hubbub_core.contracts import actions, notices
from hubbub_core.contracts.actions import CONSOLE_SOURCE, ActionNotice, Verdict

_CALL_WITHIN_S = 3_600  # an action that is read later is recorded, but nobody is called


@dataclass
class AlarmActions:
    database: Database
    audit: Audit
    alarms: Alarms
    cameras: Cameras
    clips: Clips
    incidents: Incidents
    events: IncidentEvents
    calls: Calls
    links: Links

    def carry_out(self, notice: ActionNotice, own_url: str | None) -> None:
        """Inside a transaction, which the caller undoes if this raises RefusedError."""
        alarm = self.alarms.get(notice.data.subject)
        match action := notice.data:
            case actions.Acknowledge() | actions.Escalate() if alarm.status != "new":
                raise RefusedError(who_was_first(alarm))
            case actions.Resolve() if alarm.status == "resolved" and action.revision != alarm.revision:
                raise RefusedError(who_was_first(alarm))
            case actions.Acknowledge():
                self.alarms.update(alarm.id, status="acknowledged", owner=notice.actor, revision=alarm.revision + 1)
            case actions.Resolve():
                self._resolve(alarm, action, notice.actor)
            case actions.Escalate():
                self._escalate(alarm, notice)
            case actions.NotifyCrew():
                self._call_crew(self.incidents.get(alarm.id), action, notice, own_url)
            case actions.RevokeLink():
                self.links.revoke(alarm.incident)
            case actions.Hold():
                self._hold(alarm)
            case actions.Release():
                self.alarms.update(alarm.id, held=False)
        self.events.mark_changed(alarm.incident)

    def _resolve(self, alarm: Alarm, action: actions.Resolve, actor: str) -> None:
        self.alarms.update(
            alarm.id,
            status="resolved",
            owner=actor,
            revision=alarm.revision + 1,
            verdict=action.verdict,
            note=action.note,
            noted_at=time.time(),
        )
        tally(self.database, alarm, action.verdict)
        incident = self.incidents.get(alarm.id)
        if not incident.open_alarms:
            self.calls.withdraw(it.id for it in incident.alarms)
        if incident.verdict is Verdict.FALSE:  # there is then no reason to hear the passengers
            self.links.revoke(incident.id)

    def _escalate(self, alarm: Alarm, notice: ActionNotice) -> None:
        """Once for an incident. Once more only if that was answered, and a new kind of alarm then waits in vain."""
        incident = self.incidents.get(alarm.id)
        is_covered = incident.is_escalated or any(it.escalated and it.kind is alarm.kind for it in incident.alarms)
        for waiting in incident.alarms:
            if waiting.status == "new":
                self.alarms.update(waiting.id, escalated=True)
        if not is_covered:
            self._call("escalation", incident, notice)

    def _call_crew(
        self, incident: Incident, action: actions.NotifyCrew, notice: ActionNotice, own_url: str | None
    ) -> None:
        if notice.source == CONSOLE_SOURCE and not self.calls.receivers("crew", incident.main):
            raise RefusedError(Text("The crew was not told: no webhook is set up for that. Call them."))
        entries = self.audit.all_about(it.id for it in incident.alarms)
        is_new_note = action.note and sum(it.what == action.verb and it.note == action.note for it in entries) == 1
        is_called = any(call.state in ("waiting", "told") for call in incident.last_calls("crew"))
        if action.again or is_new_note or not is_called:
            self._call("crew", incident, notice, action.note, own_url)

    def _call(
        self, whom: Whom, incident: Incident, notice: ActionNotice, note: str = "", own_url: str | None = None
    ) -> None:
        main, name = incident.main, str(uuid.uuid5(uuid.NAMESPACE_URL, f"{notice.source}\n{notice.id}\n{whom}"))
        is_too_late = time.time() - notice.time.timestamp() >= _CALL_WITHIN_S
        if is_too_late or not self.calls.receivers(whom, main):
            self.calls.record_nobody_called(whom, name, main.id, TOO_LATE if is_too_late else NO_RECEIVER)
            return
        data = (
            main.model_dump()
            | self.cameras.labels_and_page(main.camera, main.id)
            | {"actor": notice.actor, "note": note, "position": self.events.newest_position(incident)}
        )
        if whom == "crew":
            data["link"], data["link_expires"] = self.links.make(main.id, own_url)
        head = {"id": name, "source": CONSOLE_SOURCE, "subject": main.id, "time": notices.now()}
        self.calls.make(whom, actions.CallNotice.model_validate(head | {"type": f"hubbub.call.{whom}", "data": data}))

    def _hold(self, alarm: Alarm) -> None:
        clip = self.clips.get(alarm.id)
        if clip.state == "awaited" and not self.cameras.keeps_clips(alarm.camera) and not alarm.test:
            raise RefusedError(Text("Clips are switched off for this camera."), HTTPStatus.GONE)
        if clip.state != "awaited" and not clip.can_be_played:
            raise clip.refusal()
        self.alarms.update(alarm.id, held=True)


def who_was_first(alarm: Alarm) -> Text:
    if alarm.verdict:
        verdict = labels.VERDICTS[alarm.verdict]
        return Text("%(user)s has already resolved this alarm as %(verdict)s.", user=alarm.owner, verdict=verdict)
    return Text("%(user)s has already acknowledged this alarm.", user=alarm.owner)
