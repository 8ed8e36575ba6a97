"""The API's downloads, audit log, erasure and retention."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from fastapi.responses import Response, StreamingResponse

from hubbub_console.evidence.case_file import Handover, case_file
from hubbub_console.evidence.downloads import table
from hubbub_console.evidence.judged_clips import judged_clips
from hubbub_console.evidence.retention import Periods
from hubbub_console.store.alarms import Alarm, AlarmFilter
from hubbub_console.store.audit import Entry, EntryFilter
from hubbub_console.web.access import Admin, TheConsole

_ROWS_AT_ONCE = 2_000
_ZIP: dict[str, Any] = {"response_class": StreamingResponse, "responses": {200: {"content": {"application/zip": {}}}}}
CSV: dict[str, Any] = {"response_class": StreamingResponse, "responses": {200: {"content": {"text/csv": {}}}}}

router = APIRouter()


@router.get("/alarms.csv", **CSV)
def alarms_csv(console: TheConsole, wanted: Annotated[AlarmFilter, Query()]) -> Response:
    """All the alarms that the filters leave, newest first."""

    def page_after(last: Alarm | None) -> list[Alarm]:
        return console.alarms.find(wanted.model_copy(update={"after": last and last.id}), _ROWS_AT_ONCE)

    return download("alarms.csv", table(Alarm, page_after))


@router.get("/audit")
def audit(console: TheConsole, _: Admin, wanted: Annotated[EntryFilter, Query()]) -> list[Entry]:
    """Up to 100, newest first. Needs an admin."""
    return console.audit.find(wanted)


@router.get("/audit.csv", **CSV)
def audit_csv(console: TheConsole, _: Admin, wanted: Annotated[EntryFilter, Query()]) -> Response:
    """All the entries that the filters leave. Needs an admin."""

    def page_after(last: Entry | None) -> list[Entry]:
        return console.audit.find(wanted.model_copy(update={"before": last and last.number}), _ROWS_AT_ONCE)

    return download("audit.csv", table(Entry, page_after))


@router.post("/export", **_ZIP)
def export(console: TheConsole, visitor: Admin) -> Response:
    """Judged clips, with a manifest for `hubbub adapt` and `hubbub evaluate`. Needs an admin."""
    console.audit.add(visitor.actor, "export")
    parts = judged_clips(console.alarms, console.clips, console.trial_records, console.audit, visitor.actor)
    return download("judged-clips.zip", parts)


@router.post("/incidents/{incident_id}/evidence", **_ZIP)
def evidence(console: TheConsole, visitor: Admin, incident_id: str, handover: Handover) -> Response:
    """Its clips, times, verdicts and access log, with their hashes. Needs an admin."""
    parts = case_file(console.incidents.get(incident_id), handover, visitor.actor, console.clips, console.audit)
    case = re.sub(r"\W+", "-", handover.case_number, flags=re.ASCII).strip("-")
    return download(f"evidence-{case}.zip", parts)


@router.delete("/alarms/{alarm_id}/clip", status_code=204)
def erase_clip(console: TheConsole, visitor: Admin, alarm_id: str) -> None:
    """Also if it is held, or still to be cut. Needs an admin."""
    console.erasure.erase_clips(visitor.actor, [alarm_id])


@router.delete("/alarms/{alarm_id}/note", status_code=204)
def erase_notes(console: TheConsole, visitor: Admin, alarm_id: str) -> None:
    """Every note about it, also in the audit log, and their copies on its incident's other alarms. Needs an admin."""
    console.erasure.erase_alarm_notes(visitor.actor, alarm_id)


@router.delete("/audit/{number}/note", status_code=204)
def erase_entry_note(console: TheConsole, visitor: Admin, number: Annotated[int, Path(ge=1, lt=2**62)]) -> None:
    """The note in that entry's detail, and its copies. Needs an admin."""
    console.erasure.erase_entry_note(visitor.actor, number)


@router.get("/retention")
def retention(console: TheConsole, _: Admin) -> Periods:
    """Needs an admin."""
    return console.retention.periods()


@router.put("/retention")
def set_retention(console: TheConsole, visitor: Admin, periods: Periods) -> Periods:
    """What is already older is deleted at once. Needs an admin."""
    console.retention.set_periods(visitor.actor, periods)
    return periods


def download(name: str, parts: Iterator[bytes]) -> Response:
    media_type = "text/csv" if name.endswith(".csv") else "application/zip"
    return StreamingResponse(parts, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)
