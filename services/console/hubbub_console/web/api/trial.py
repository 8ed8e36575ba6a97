"""The API's trial report."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import BaseModel

from hubbub_console.evidence.downloads import table
from hubbub_console.trial.counts import Row
from hubbub_console.trial.curves import Point
from hubbub_console.trial.report import Report, Wanted
from hubbub_console.web.access import TheConsole
from hubbub_console.web.api.records import CSV, download

router = APIRouter()


@router.get("/report")
def report(console: TheConsole, wanted: Annotated[Wanted, Query()]) -> Report:
    """Hours, alarms and verdicts; thresholds for a budget; and the candidate against the live profile."""
    return console.reports.get(wanted, console.settings)


@router.get("/report.csv", **CSV)
def report_csv(console: TheConsole, wanted: Annotated[Wanted, Query()]) -> Response:
    """The report's `rows`: for the fleet, each train and each camera, in all and for each kind."""
    return _csv("report.csv", Row, report(console, wanted).rows)


@router.get("/thresholds.csv", **CSV)
def thresholds_csv(console: TheConsole, wanted: Annotated[Wanted, Query()]) -> Response:
    """The report's `curves`: how many alarms each threshold would have raised."""
    return _csv("thresholds.csv", Point, report(console, wanted).curves)


def _csv[AnyRow: BaseModel](name: str, model: type[AnyRow], rows: Sequence[AnyRow]) -> Response:
    return download(name, table(model, lambda last: [] if last else rows))
