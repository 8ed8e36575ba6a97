"""The Learning page, which shows the trial report."""

import math
from itertools import groupby
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import Response

from hubbub_console.store.verdicts import count_false_alarms
from hubbub_console.trial.counts import Row
from hubbub_console.trial.curves import Point
from hubbub_console.trial.report import Wanted
from hubbub_console.web.access import TheConsole
from hubbub_console.web.api.alarms import Days
from hubbub_console.web.render import from_query, render

_ROWS_SHOWN = 25
router = APIRouter()


@router.get("/learning")
def learning(request: Request, console: TheConsole, days: Days = 30) -> Response:
    report = console.reports.get(wanted := from_query(Wanted, request), console.settings)

    def worst(of: str) -> list[Row]:
        rows = (it for it in report.rows if it.of == of and it.kind is None)
        return sorted(rows, key=lambda it: (-it.false, -it.unjudged))[:_ROWS_SHOWN]

    curves = {kind: [*points] for kind, points in groupby(report.curves, lambda it: it.kind)}
    lost_by_candidates = console.alarms.by_id(it for each in report.comparisons for it in each.lost[:_ROWS_SHOWN])
    return render(
        request,
        "learning.html",
        wanted=wanted,
        query=urlencode(wanted.model_dump(mode="json", exclude_defaults=True)),
        report=report,
        fleet=[it for it in report.rows if it.of == "fleet"],
        trains=[it for it in worst("train") if it.train],
        cameras=[] if wanted.camera else worst("camera"),
        charts={kind: _chart(points, report.thresholds[kind]) for kind, points in curves.items()},
        lost_by_candidates=lost_by_candidates,
        shown=_ROWS_SHOWN,
        counts=count_false_alarms(console.database, days, wanted.camera),
    )


def _chart(points: list[Point], threshold: float) -> dict[str, object]:
    """Thresholds go from left to right in log-odds, and counts upwards by their square root. Both are from 0 to 1."""
    odds = [math.log(it / (1 - it)) for it in (min(point.threshold, 0.9999) for point in points)]
    across = [(it - odds[0]) / (odds[-1] - odds[0]) for it in odds]
    most = max(1, *(it.alarms for it in points))

    def line(counts: list[int]) -> str:
        return " ".join(f"{x:.3f},{1 - math.sqrt(count / most):.3f}" for x, count in zip(across, counts, strict=True))

    now = next(number for number, it in enumerate(points) if it.threshold == threshold)
    lines = {"all": line([it.alarms for it in points]), "real": line([it.real for it in points])}
    return {"points": points, "now": points[now], "now_across": across[now], "most": most, **lines}
