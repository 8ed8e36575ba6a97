"""The profiles that the settings name: the live one, and a candidate that runs in shadow beside it."""

from dataclasses import dataclass
from typing import Self

from hubbub_core.contracts.streams import camera_of
from hubbub_core.errors import SettingsError
from hubbub_core.models.profile import Profile, load_profile
from hubbub_core.settings.schema import Settings


@dataclass(frozen=True, slots=True, eq=False)
class Profiles:
    live: Profile
    candidate: Profile | None = None
    candidate_cameras: frozenset[str] = frozenset()  # empty for all

    @classmethod
    def of(cls, settings: Settings, live: Profile | None = None) -> Self:
        """Reads the candidate, and the live profile unless it is given. Raises SettingsError."""
        live = live or load_profile(settings.profile)[0]
        candidate = load_profile(settings.candidate)[0] if settings.candidate else None
        if candidate and not candidate.has_models_of(live):
            raise SettingsError(
                f"candidate: {settings.candidate} has other models than the live profile. Only a profile that "
                "`hubbub adapt` made from the same models can run beside it; compare others with `hubbub evaluate`"
            )
        return cls(live, candidate, candidate_cameras(settings))

    def candidate_for(self, stream: str) -> Profile | None:
        is_chosen = not self.candidate_cameras or camera_of(stream) in self.candidate_cameras
        return self.candidate if is_chosen else None


def candidate_cameras(settings: Settings) -> frozenset[str]:
    return frozenset(it.id for it in settings.cameras if it.candidate)
