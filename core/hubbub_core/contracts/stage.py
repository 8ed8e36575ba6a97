"""What a driver may expect of vad, ser and words."""

from collections.abc import Sequence
from typing import Protocol


class Stage[Taken, Given](Protocol):
    """A stage has no clock, and no I/O but its calls to a model.

    It remembers a limited past of each stream. So a driver restores it by feeding that past to a new stage.
    """

    def process_each(self, events: Sequence[Taken]) -> Sequence[Sequence[Given]]:
        """Returns, for each event in turn, the events that it leads to.

        The result does not depend on how the events are split into calls, or on the other streams in a call. Audio
        that it has had before changes nothing. It blocks only while a model runs or cannot be reached. Any event that
        the wire format accepts is valid input, so an exception is a bug and ends the process.
        """

    def forget(self, camera: str) -> None:
        """Drops all that it holds of that stream, and gives nothing out. An unknown stream is no error."""
