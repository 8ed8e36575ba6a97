"""The one interface to whatever is told of events."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

from hubbub_core.settings.receivers import ReceiverSettings


class DeliveryError(Exception):
    """An output has not taken an event. The text says why, and holds no secret."""


class State(NamedTuple):
    """What is now true of a train or a camera."""

    train: str | None
    body: bytes  # empty once it has left the settings


States = Mapping[tuple[Literal["trains", "cameras"], str], State]


class Output(ABC):
    name: str  # what it is still owed is kept under this name
    label: str  # in logs and metrics
    events: Collection[str]  # as in a webhook's settings, and also `shadow-alarms` and `actions`
    senders = 1  # how many events it is sent at once
    keeps_order = False  # of all events. Otherwise only the events of one alarm or one camera keep their order
    longest_retry_s = 30.0

    @abstractmethod
    def send(self, event_id: str, body: bytes) -> None:
        """Returns once the event has been taken. It may block, and any exception means that it is tried again."""

    def wants(self, data: dict[str, Any]) -> bool:
        """Given the data of one of its `events`."""
        return True

    def show_states(self, states: Callable[[], States]) -> None:  # noqa: B027
        """For an output that keeps them for its own clients. It is given all, again and again, and never waits."""

    def connect(self) -> None:  # noqa: B027
        """The queue calls this before the first event. It never waits or fails."""

    def disconnect(self) -> None:  # noqa: B027
        """The queue calls this when it has no more use for the output."""


class Receiver(Output):
    """An output that is listed in the settings, and so can be added, changed and removed while Hubbub runs."""

    def __init__(self, settings: ReceiverSettings, label: str) -> None:
        self.settings, self.name, self.label, self.events = settings, settings.name, label, settings.events

    def wants(self, data: dict[str, Any]) -> bool:
        return self.settings.lets_through(data)
