"""What people need to know of the fleet's health: the events of the fleet topic. The console sends them."""

from typing import Literal

from hubbub_core.contracts.notices import Data, Notice, Position, StateData, Time
from hubbub_core.contracts.vocabulary import TrainState


class TrainData(Data):
    train: str
    state: TrainState
    since: Time | None
    """When it entered this state. For `out of reach`, that is before the period of grace."""
    detail: str
    """The state as a sentence in English."""
    muted_until: Time | None
    """Until then its alarms page nobody."""
    muted_alarms: int
    """How many alarms its present or its last mute has kept from paging."""
    cameras: list[str]
    failed_cameras: list[str]
    labels: dict[str, str]
    """Those that all its cameras share."""
    page: str | None
    position: Position | None = None


class SummaryData(Data):
    """The state of the whole fleet. A train or a camera that is in none of the lists is in order."""

    detail: str
    """The counts as a sentence in English."""
    train_count: int
    camera_count: int
    out_of_reach: list[str]
    out_of_service: list[str]
    failed_cameras: list[str]
    page: str | None


class TrainStateNotice(Notice):
    """A train has gone out of reach or out of service, or is heard again. Or its mute has begun or ended."""

    type: Literal["hubbub.train.state"] = "hubbub.train.state"
    data: TrainData


class CameraFailedNotice(Notice):
    """A camera has been deaf for the period of grace, and its train's absence does not explain that."""

    type: Literal["hubbub.camera.failed"] = "hubbub.camera.failed"
    data: StateData


class CameraRecoveredNotice(Notice):
    """A camera that had failed is heard again. Or the fault was Hubbub's, and is over while the train is away."""

    type: Literal["hubbub.camera.recovered"] = "hubbub.camera.recovered"
    data: StateData


class CameraRemovedNotice(Notice):
    """A camera that had failed is no longer in the settings."""

    type: Literal["hubbub.camera.removed"] = "hubbub.camera.removed"
    data: StateData


class FleetSummaryNotice(Notice):
    """It takes the place of many events that are due at once, as at a start or when a part of Hubbub is down."""

    type: Literal["hubbub.fleet.summary"] = "hubbub.fleet.summary"
    data: SummaryData


CameraFaultNotice = CameraFailedNotice | CameraRecoveredNotice | CameraRemovedNotice
FleetNotice = TrainStateNotice | CameraFaultNotice | FleetSummaryNotice
