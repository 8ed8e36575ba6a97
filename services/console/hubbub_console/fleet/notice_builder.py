"""Builds the fleet's events and its retained states, from what the console has recorded as told."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote

from hubbub_console.fleet.reach import UNWATCHED, Microphone, by_train
from hubbub_console.store.cameras import Camera, Cameras
from hubbub_console.store.trains import TrainRecord, TrainRecords
from hubbub_core.contracts import fleet, notices
from hubbub_core.contracts.actions import CONSOLE_SOURCE
from hubbub_core.contracts.vocabulary import CameraState, TrainState
from hubbub_core.delivery.output import State
from hubbub_core.positions.tracker import PositionTracker

_DETAILS = {
    TrainState.LISTENING: "it is heard",
    TrainState.DEAF: "all its cameras have failed",
    TrainState.OUT_OF_REACH: "none of its cameras can be reached",
    TrainState.OUT_OF_SERVICE: "an operator has marked it out of service",
}


class FleetNoticeBuilder:
    def __init__(self, records: TrainRecords, cameras: Cameras, positions: PositionTracker) -> None:
        self._records, self._cameras, self._positions = records, cameras, positions

    def train(self, name: str) -> fleet.TrainStateNotice:
        microphones = [it for it in self._cameras.microphones() if it.train == name]
        data = self._train(self._records.all()[name], microphones, self._cameras.failed())
        placed = data.model_copy(update={"position": self._positions.position_of(name)})
        return fleet.TrainStateNotice(**_head(name), data=placed)

    def camera(self, name: str, notice_type: type[fleet.CameraFaultNotice]) -> fleet.CameraFaultNotice:
        data = self._camera(self._cameras.get(name))
        if notice_type is fleet.CameraRemovedNotice:
            facts = {"state": CameraState.UNREACHABLE, "detail": "it is no longer in the settings"}
            data = data.model_copy(update=facts | {"deaf": True, "time": notices.now()})
        return notice_type(**_head(name), data=data)

    def summary(self) -> fleet.FleetSummaryNotice:
        microphones, records, failed = self._cameras.microphones(), self._records.all(), self._cameras.failed()
        trains = sorted(by_train(microphones))
        out_of_reach = [it for it in trains if records[it].told_state == TrainState.OUT_OF_REACH]
        data = fleet.SummaryData(
            detail=f"{len(out_of_reach)} of {len(trains)} trains are out of reach, "
            f"and {len(failed)} of {len(microphones)} cameras have failed",
            train_count=len(trains),
            camera_count=len(microphones),
            out_of_reach=out_of_reach,
            out_of_service=[it for it in trains if records[it].told_state == TrainState.OUT_OF_SERVICE],
            failed_cameras=sorted(failed),
            page=self._cameras.settings.address_of("fleet"),
        )
        return fleet.FleetSummaryNotice(**_head("fleet"), data=data)

    def states(self) -> dict[tuple[Literal["trains", "cameras"], str], State | None]:
        """None for one whose state is not settled."""
        microphones, records, failed = self._cameras.microphones(), self._records.all(), self._cameras.failed()
        states: dict[tuple[Literal["trains", "cameras"], str], State | None] = {}
        for name, members in by_train(microphones).items():
            is_known = records[name].told_state or all(it.id in failed for it in members)
            body = self._train(records[name], members, failed).model_dump_json(exclude={"position"})
            states["trains", name] = State(name, body.encode()) if is_known else None
        for camera in self._cameras.views(it for it in microphones if not it.train):
            is_settled = camera.deaf == (camera.id in failed)
            body = self._camera(camera).model_dump_json(exclude={"time"} if not camera.since else None)
            states["cameras", camera.id] = State(None, body.encode()) if is_settled else None
        return states

    def _train(self, record: TrainRecord, microphones: list[Microphone], failed: Collection[str]) -> fleet.TrainData:
        cameras, state = sorted(it.id for it in microphones), TrainState(record.told_state or TrainState.LISTENING)
        if state is TrainState.LISTENING and all(it in failed for it in cameras):
            state = TrainState.DEAF
        first, *others = (self._cameras.labels_of(it) for it in cameras)
        muted_until = datetime.fromtimestamp(record.told_muted_until, UTC) if record.told_muted_until else None
        return fleet.TrainData(
            train=record.id,
            state=state,
            since=datetime.fromtimestamp(record.told_since_at, UTC) if record.told_state else None,
            detail=_DETAILS[state] + (", and it is muted" if muted_until else ""),
            muted_until=muted_until,
            muted_alarms=self._records.count_muted_alarms(record),
            cameras=cameras,
            failed_cameras=[it for it in cameras if it in failed],
            labels={name: value for name, value in first.items() if all(it.get(name) == value for it in others)},
            page=self._cameras.settings.address_of(f"train?id={quote(record.id, safe='')}"),
        )

    def _camera(self, camera: Camera) -> notices.StateData:
        return notices.StateData(
            camera=camera.id,
            train=camera.train,
            coach=camera.coach,
            **self._cameras.labels_and_page(camera.id),
            state=CameraState.UNHEARD if camera.state == UNWATCHED else CameraState(camera.state),
            deaf=camera.deaf,
            detail=camera.detail,
            time=camera.since or notices.now(),
        )


def _head(subject: str) -> dict[str, Any]:
    return notices.live_head(subject) | {"source": CONSOLE_SOURCE}
