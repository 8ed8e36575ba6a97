"""What the settings say of each camera."""

from collections.abc import Mapping
from functools import cache

from pydantic import SecretStr

from hubbub_core.profile import Profile, Trigger
from hubbub_core.settings import CameraSettings, Settings
from hubbub_core.vocabulary import Kind


class Fleet:
    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.listed = {camera.id: camera for camera in settings.cameras}
        self.model_version = profile.model_version
        self._sensitivity = settings.sensitivity
        self._triggers = cache(profile.triggers)

    def camera(self, name: str) -> CameraSettings:
        """One that is not on the list has the defaults: a list that is out of date must not hide an incident."""
        return self.listed.get(name) or CameraSettings.model_construct(id=name, url=SecretStr(""))

    def is_expected(self, name: str) -> bool:
        return name in self.listed and self.listed[name].enabled

    def triggers(self, name: str) -> Mapping[Kind, Trigger]:
        camera = self.camera(name)
        return self._triggers(camera.sensitivity or self._sensitivity, camera.kinds if camera.enabled else ())
