"""The API's trains."""

from fastapi import APIRouter

from hubbub_console.fleet.trains import Train
from hubbub_console.store.audit import Entry
from hubbub_console.web.access import TheConsole

router = APIRouter()


@router.get("/trains")
def trains(console: TheConsole) -> list[Train]:
    """In the order of their names, each with its coaches and its newest position."""
    return console.trains.all()


@router.get("/trains/history")
def train_history(console: TheConsole, train: str) -> list[Entry]:
    """Its mutes, its marks, and when it was out of reach. Newest first."""
    return console.audit.of_train(console.trains.get(train).id)
