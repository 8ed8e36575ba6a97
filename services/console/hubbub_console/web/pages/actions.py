"""The one form with which operators act, and what it asks them first."""

from collections.abc import Iterator

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import TypeAdapter
from starlette.datastructures import FormData

from hubbub_console.actions.on_alarms import who_was_first
from hubbub_console.console import Console
from hubbub_console.language.translation import Text
from hubbub_console.refusal import require_confirmation
from hubbub_console.web.access import Operator, TheConsole
from hubbub_console.web.render import SentForm, done
from hubbub_core.contracts import actions, notices
from hubbub_core.contracts.actions import Action
from hubbub_core.contracts.vocabulary import CameraState

_ACTION: TypeAdapter[Action] = TypeAdapter(Action)
_BUTTONS: dict[str, dict[str, object]] = {
    "notify_crew_again": {"verb": "notify_crew", "again": True},
    "hold_all": {"verb": "hold"},
}
_OTHER_ALARMS = {"resolve": "also", "acknowledge": "also_new", "hold_all": "also_hold"}
router = APIRouter()


@router.post("/act")
def act(request: Request, console: TheConsole, visitor: Operator, form: SentForm) -> Response:
    """One verb, on a camera, on a train or on each of the alarms that the operator had in front of them."""
    with console.database.transaction():  # so that nothing changes between the questions and the action
        wanted = list(_still_to_do(console, visitor.user.name, _actions_of(form)))
        questions = [it for action in wanted for it in _questions(console, visitor.user.name, action)]
        require_confirmation(questions, str(form.get("confirm", "")))
        console.actions.act(visitor.actor, wanted, str(form.get("request", "")), str(request.base_url))
    return done(request, form.get("back", "/"))


def _actions_of(form: FormData) -> list[Action]:
    fields: dict[str, object] = {name: value for name, value in form.items() if value}
    verb = "resolve" if "verdict" in fields else str(fields.get("verb"))
    fields |= _BUTTONS.get(verb, {"verb": verb})
    alarms = dict.fromkeys(form.getlist("alarm") + form.getlist(_OTHER_ALARMS.get(verb, "alarm")))
    if verb == "acknowledge" and form.getlist("also_new"):  # the page's own alarm may have been taken long ago
        alarms = dict.fromkeys(form.getlist("also_new"))
    return [_ACTION.validate_python(it) for it in [fields | {"alarm": alarm} for alarm in alarms] or [fields]]


def _still_to_do(console: Console, user: str, wanted: list[Action]) -> Iterator[Action]:
    """A form that is sent again, because its answer was lost, does nothing and is not refused."""
    for action in wanted:
        if isinstance(action, actions.Acknowledge):
            if console.alarms.get(action.alarm).owner != user:
                yield action
        elif isinstance(action, actions.Resolve):
            alarm = console.alarms.get(action.alarm)
            if (alarm.owner, alarm.verdict, alarm.note) != (user, action.verdict, action.note):
                yield action.model_copy(update={"revision": alarm.revision if alarm.verdict else None})
        else:
            yield action


def _questions(console: Console, user: str, action: Action) -> Iterator[Text]:
    match action:
        case actions.Resolve():
            alarm = console.alarms.get(action.alarm)
            if alarm.verdict and (alarm.owner, alarm.verdict) != (user, action.verdict):
                yield Text("%(first)s Change the verdict?", first=who_was_first(alarm))
            elif alarm.owner not in (None, user):
                yield Text("%(first)s Resolve it in their place?", first=who_was_first(alarm))
            calls = console.incidents.get(alarm.id).last_calls("crew")
            if not alarm.verdict and any(call.state == "waiting" and call.detail for call in calls):
                yield Text("The crew has not been told yet, and resolving withdraws the call. Resolve anyway?")
        case actions.Release():
            clip = console.clips.get(action.alarm)
            if clip.state == "held" and clip.expires and clip.expires <= notices.now():
                yield Text("This is the only copy of the clip. Releasing it deletes it for ever. Release it?")
        case actions.Reconnect() if console.cameras.get(action.camera).state == CameraState.WRONG_PASSWORD:
            yield Text("A camera locks its account after a few wrong passwords. Has the password been corrected?")
