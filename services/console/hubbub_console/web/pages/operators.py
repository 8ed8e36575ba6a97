"""The pages that every user can open."""

import time
from datetime import timedelta
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import Response

from hubbub_console.console import Console
from hubbub_console.store import search
from hubbub_console.store.alarms import PAGE, AlarmFilter
from hubbub_console.store.audit import Entry
from hubbub_console.web.access import TheConsole, Viewer, Visitor
from hubbub_console.web.api import alarms as api
from hubbub_console.web.render import from_query, render
from hubbub_core.contracts import notices

_OUTAGES_SHOWN_FOR_S = 12 * 3_600
_OUTCOME_SHOWN_FOR = timedelta(minutes=15)
router = APIRouter()


@router.get("/")
def live(request: Request, console: TheConsole) -> Response:
    outages = console.outages.between(time.time() - _OUTAGES_SHOWN_FOR_S, time.time())
    trains, muted = {it.id: it for it in console.trains.all()}, console.cameras.muted()
    return render(request, "live.html", live=console.incidents.live(), trains=trains, muted=muted, outages=outages)


@router.get("/alarms")
def history(request: Request, console: TheConsole) -> Response:
    found = console.alarms.find(wanted := from_query(AlarmFilter, request))
    last = found[-1] if len(found) == PAGE else None
    # Where Hubbub was off, the lack of alarms means nothing.
    since, until = last.raised if last else wanted.since, found[0].raised if wanted.after and found else wanted.until
    outages = console.outages.between(since.timestamp() if since else 0, (until or notices.now()).timestamp())
    return render(
        request,
        "history.html",
        alarms=found,
        wanted=wanted,
        query=query_of(wanted, "after"),
        last=last,
        outages=outages,
    )


def query_of(wanted: search.Filter, page_field: str) -> str:
    return urlencode(wanted.model_dump(mode="json", exclude_none=True, exclude={page_field}))


@router.get("/alarms/{alarm_id}")
def alarm(request: Request, console: TheConsole, visitor: Viewer, alarm_id: str) -> Response:
    details, incident = api.alarm(console, alarm_id), console.incidents.get(alarm_id)
    name = details.alarm.camera
    return render(
        request,
        "alarm.html",
        **dict(details),
        incident=incident,
        clips={it.id: console.clips.get(it.id) for it in incident.alarms},
        is_live=console.listening.is_live(details.alarm),
        link_expires=console.links.open_until(incident.id),
        link_reaches_phones=console.links.can_reach_phones(str(request.base_url)),
        camera=visitor.sees(console.cameras.get(name)) if console.cameras.knows(name) else None,
        turn=_last_turn(console, visitor, name),
    )


@router.get("/camera")
def camera(request: Request, console: TheConsole, visitor: Viewer, id: str) -> Response:
    asked = console.audit.latest(id, "test_alarm")
    return render(
        request,
        "camera.html",
        camera=visitor.sees(console.cameras.get(id)),
        alarms=console.alarms.find(AlarmFilter.model_validate({"camera": id}), 15),
        history=api.camera_history(console, visitor, id),
        turn=_last_turn(console, visitor, id),
        asked=asked,
        test_alarm=asked and console.alarms.test_alarm(id, asked.at),
    )


def _last_turn(console: Console, visitor: Visitor, camera: str) -> Entry | None:
    entry = console.audit.latest(camera, "turn", "turned", "not turned")
    return visitor.reads([entry])[0] if entry and notices.now() - entry.at < _OUTCOME_SHOWN_FOR else None
