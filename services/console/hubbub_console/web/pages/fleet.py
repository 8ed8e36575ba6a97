"""The pages of the fleet and of one train."""

from functools import partial

from fastapi import APIRouter, Request
from fastapi.responses import Response

from hubbub_console.store import search
from hubbub_console.store.alarms import AlarmFilter
from hubbub_console.store.cameras import Camera
from hubbub_console.web.access import TheConsole, Viewer
from hubbub_console.web.render import render
from hubbub_core.contracts.vocabulary import MicrophoneProblem

_LATEST_ALARMS = 10
router = APIRouter()


@router.get("/fleet")
def fleet(request: Request, console: TheConsole, visitor: Viewer, q: str = "", view: str = "") -> Response:
    """A search, or the view `cameras`, lists cameras. Otherwise only those that need attention or have no train."""
    cameras, terms = [visitor.sees(it) for it in console.cameras.all()], search.terms(q, {})
    show = partial(render, request, "fleet.html", q=q, every_camera=cameras)
    if terms:
        described = ((camera, camera.words()) for camera in cameras)
        cameras = [it for it, words in described if all(any(one in words for one in term) for term in terms)]
    if terms or view == "cameras":
        return show(cameras=cameras, trains=[])
    listed = [
        it for it in cameras if it.faulty or it.failed or it.state == "clipping" or _needs_setting(it) or not it.train
    ]
    return show(cameras=listed, trains=console.trains.all())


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


def _needs_setting(camera: Camera) -> bool:
    """Most cameras have a narrow band, and it costs little."""
    return any(it is not MicrophoneProblem.NARROW_BAND for it in camera.problems)
