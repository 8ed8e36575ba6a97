"""What the settings and the operators say of each camera."""

import time
from collections.abc import Mapping
from functools import cache

from hubbub_core.actions import ActionNotice, Mute, Unmute
from hubbub_core.audio import to_seconds
from hubbub_core.drill import drilled_camera
from hubbub_core.events import Said, Scored
from hubbub_core.notices import LATE_AFTER_S
from hubbub_core.profile import Profile, Trigger
from hubbub_core.settings import CameraSettings, Settings
from hubbub_core.speech_rules import SpeechRules
from hubbub_core.vocabulary import Kind, Sensitivity, Tag


class Fleet:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.listed = {camera.id: camera for camera in settings.cameras}
        self.model_version = profile.model_version
        self._settings = settings
        self._triggers = cache(profile.triggers)
        self._mutes: dict[str, tuple[float, float]] = {}

    def camera(self, name: str) -> CameraSettings:
        if drilled := drilled_camera(name):
            place = self.camera(drilled).model_dump(include={"id", "url", "train", "coach"})
            return CameraSettings.model_construct(**place, sensitivity=Sensitivity.NORMAL)
        return self.listed.get(name) or CameraSettings.unlisted(name)

    def is_expected(self, name: str) -> bool:
        return name in self.listed and self.listed[name].enabled

    def triggers(self, name: str) -> Mapping[Kind, Trigger]:
        camera = self.camera(name)
        triggers = self._triggers(
            camera.sensitivity or self._settings.sensitivity, camera.kinds if camera.enabled else ()
        )
        if drilled_camera(name) and Kind.SCREAM not in triggers:  # any score at all then proves the path
            return {kind: Trigger(it.rule, raise_at=0) for kind, it in list(triggers.items())[:1]}
        return triggers

    def speech_rules(self, name: str) -> SpeechRules:
        return SpeechRules() if drilled_camera(name) else self._settings.speech_rules(self.camera(name))

    def obey(self, notice: ActionNotice) -> None:
        if isinstance(action := notice.data, Mute | Unmute):
            minutes = action.minutes if isinstance(action, Mute) else 0
            self.mute(action.camera, notice.time.timestamp(), notice.time.timestamp() + 60 * minutes)

    def mute(self, camera: str, from_unix_s: float, until_unix_s: float) -> None:
        self._mutes[camera] = (from_unix_s, until_unix_s)

    def live_tags(self, block: Scored | Said) -> frozenset[Tag]:
        """A mute goes by when the sound was made, so a late alarm from before it still pages."""
        heard_s, is_drill = to_seconds(block.end_sample), drilled_camera(block.camera) is not None
        muted_from_s, muted_until_s = self._mutes.get(block.camera, (0, 0))
        tags = {
            Tag.LATE: time.time() - heard_s > LATE_AFTER_S and not is_drill,
            Tag.SHADOW: self.camera(block.camera).shadow,
            Tag.MUTED: muted_from_s <= heard_s < muted_until_s,
            Tag.TEST: is_drill,
        }
        return frozenset(tag for tag, applies in tags.items() if applies)
