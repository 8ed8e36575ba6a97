"""The settings of the trains: when one counts as out of reach, and the feed that says where each is."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from hubbub_core.settings.receivers import HeaderSettings
from hubbub_core.settings.servers import TlsSettings, http_url
from hubbub_core.settings.types import AsWord, Section, UserPath

_FIELD = re.compile(r"\{([^{}]+)\}")

MatchBy = Literal["id", "label", "license_plate", "carriage"]
SecretUrl = Annotated[SecretStr, AfterValidator(lambda it: SecretStr(http_url(it.get_secret_value())))]


def _as_list(value: object) -> object:
    return value.split() if isinstance(value, str) else value


class FleetSettings(Section):
    grace_s: float = Field(60, ge=1, le=3_600)  # for how long a train or a camera is gone before that is told


class GtfsSettings(TlsSettings, HeaderSettings):
    url: Annotated[list[SecretUrl], BeforeValidator(_as_list), NoDecode] = Field([], max_length=20)  # it may hold a key
    every_s: float = Field(10, ge=1, le=3_600)
    stale_after_s: float = Field(120, gt=0, le=3_600)
    vehicle: str = "{train}"  # what the feed calls a train
    match_by: Annotated[MatchBy, AsWord] | None = None
    schedule_url: SecretUrl | None = None
    schedule_file: UserPath | None = None

    def vehicle_of(self, train: str, labels: Mapping[str, str]) -> str | None:
        """What the feed calls the train of a camera with these labels. None if the camera lacks one that is needed."""
        values = {**labels, "train": train}
        if not values.keys() >= set(_FIELD.findall(self.vehicle)):
            return None
        return _FIELD.sub(lambda it: values[it[1]], self.vehicle)

    @field_validator("vehicle")
    @classmethod
    def _differs_between_trains(cls, vehicle: str) -> str:
        if not _FIELD.search(vehicle):
            raise ValueError("expected {train} or a label's name between braces, such as 'metro:{train}' or '{unit}'")
        return vehicle
