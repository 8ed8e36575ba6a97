"""What users can set. `settings_file` reads it."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from hubbub_core.address import Address, parse_address
from hubbub_core.profile import DEFAULT_PROFILE
from hubbub_core.vocabulary import Kind, Sensitivity

ENVIRONMENT_PREFIX = "HUBBUB_"


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


SensitivityWord = Annotated[Sensitivity, BeforeValidator(_word)]
KindWord = Annotated[Kind, BeforeValidator(_word)]
KindWords = Annotated[frozenset[KindWord], BeforeValidator(_words)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class CameraSettings(_Section):
    id: str = Field(min_length=1, max_length=200)
    url: SecretStr
    username: str | None = None
    password: SecretStr | None = None
    password_env: str | None = None
    train: str | None = None
    coach: str | None = None
    enabled: bool = True
    kinds: KindWords = frozenset(Kind)
    clips: bool = True
    sensitivity: SensitivityWord | None = None

    @property
    def address(self) -> Address:
        password = None if self.password is None else self.password.get_secret_value()
        if self.password_env is not None:
            password = os.environ.get(self.password_env)
        return parse_address(self.url.get_secret_value(), self.username, password)

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: SecretStr) -> SecretStr:
        parse_address(url.get_secret_value())
        return url

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if self.password_env is not None and self.password is not None:
            raise ValueError("give password or password_env, not both")
        if self.enabled and self.password_env is not None and self.password_env not in os.environ:
            raise ValueError("password_env names an environment variable that is not set")
        _ = self.address
        return self


class ClipSettings(_Section):
    folder: Path = Path("clips")
    keep_hours: float = Field(72, gt=0, allow_inf_nan=False)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        env_prefix=ENVIRONMENT_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )

    profile: str = DEFAULT_PROFILE
    sensitivity: SensitivityWord = Sensitivity.NORMAL
    clips: ClipSettings = ClipSettings()
    cameras: list[CameraSettings] = []

    @field_validator("cameras")
    @classmethod
    def _ids_differ(cls, cameras: list[CameraSettings]) -> list[CameraSettings]:
        for name, count in Counter(camera.id for camera in cameras).items():
            if count > 1:
                raise ValueError(f"{count} cameras have the id {name!r}")
        return cameras

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # the environment wins over the file
