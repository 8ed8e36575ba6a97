"""The pages of the fleet and of one train."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from hubbub_console.store import search
from hubbub_console.store.alarms import AlarmFilter
from hubbub_console.web.access import TheConsole, Viewer
from hubbub_console.web.render import render

_LATEST_ALARMS = 10
router = APIRouter()


@router.get("/fleet")
def fleet(request: Request, console: TheConsole, visitor: Viewer, q: str = "", view: str = "") -> Response:
    """A search, or the view `cameras`, lists cameras. Otherwise only those that need attention or have no train."""
    cameras, terms = [visitor.sees(it) for it in console.cameras.all()], search.terms(q, {})
    if terms:
        described = ((camera, camera.words()) for camera in cameras)
        cameras = [it for it, words in described if all(any(one in words for one in term) for term in terms)]
    if terms or view == "cameras":
        return render(request, "fleet.html", cameras=cameras, trains=[], q=q)
    listed = [it for it in cameras if it.faulty or it.failed or it.state == "clipping" or not it.train]
    return render(request, "fleet.html", cameras=listed, trains=console.trains.all(), q=q)


@router.get("/train")
def train(request: Request, console: TheConsole, visitor: Viewer, id: str) -> Response:
    found = console.trains.get(id)
    cameras = {it.id: it for it in console.cameras.views(it for it in console.cameras.microphones() if it.train == id)}
    return render(
        request,
        "train.html",
        train=found,
        cameras=[visitor.sees(cameras[name]) for it in found.coaches for name in it.cameras if name in cameras],
        alarms=console.alarms.find(AlarmFilter.model_validate({"train": id}), _LATEST_ALARMS),
        history=console.audit.of_train(id),
    )
