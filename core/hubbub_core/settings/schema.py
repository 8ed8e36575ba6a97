"""What users can set. `reading.loading` reads it."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from hubbub_core.contracts.kinds import SPEECH_KINDS, Kind
from hubbub_core.contracts.vocabulary import Sensitivity
from hubbub_core.models.profile import DEFAULT_PROFILE
from hubbub_core.settings.address import Address, check_trust, parse_address, parse_fingerprint
from hubbub_core.settings.fleet import FleetSettings, GtfsSettings
from hubbub_core.settings.receivers import MqttSettings, WebhookSettings
from hubbub_core.settings.servers import (
    ConsoleSettings,
    IngestSettings,
    KafkaSettings,
    MonitorSettings,
    S3Settings,
    TritonSettings,
    http_url,
)
from hubbub_core.settings.sign_on import SignOnSettings
from hubbub_core.settings.speech_rules import SpeechRules
from hubbub_core.settings.types import AsWord, AsWords, Section, UserPath, reveal
from hubbub_core.settings.words import WordSettings

ENVIRONMENT_PREFIX = "HUBBUB_"
MOST_CAMERAS = 100_000

Label = Annotated[str, Field(max_length=500)]
SensitivityWord = Annotated[Sensitivity, AsWord]
KindWord = Annotated[Kind, AsWord]
KindWords = Annotated[frozenset[KindWord], AsWords]


def _are_for_scores(thresholds: dict[Kind, float]) -> dict[Kind, float]:
    for kind in sorted(SPEECH_KINDS.intersection(thresholds)):
        raise ValueError(f"{kind} has no threshold, because no score raises it")
    return thresholds


Thresholds = Annotated[dict[KindWord, Annotated[float, Field(gt=0, lt=1)]], AfterValidator(_are_for_scores)]


class CameraSettings(Section):
    id: str = Field(min_length=1, max_length=200)
    url: SecretStr
    username: str | None = None
    password: SecretStr | None = None
    password_env: str | None = None
    ca_file: UserPath | None = None
    fingerprint: Annotated[str, AfterValidator(parse_fingerprint)] | None = None
    train: str | None = None
    coach: str | None = None
    enabled: bool = True
    kinds: KindWords = frozenset(Kind)
    quiet_car: bool = False
    clips: bool = True
    video: bool = False
    video_url: SecretStr | None = None
    sensitivity: SensitivityWord | None = None
    thresholds: Thresholds = Field(default_factory=dict)
    shadow: bool = False
    candidate: bool = False  # whether it is one of those on which the candidate profile runs
    presets: dict[str, str] = Field(default_factory=dict)  # what operators call each view, and its ONVIF token
    preset_on_alarm: str | None = None
    ptz_url: Annotated[str, AfterValidator(http_url)] | None = None
    ptz_profile: str = "Profile_1"
    labels: dict[Label, Label] = Field(default_factory=dict, max_length=50)  # they travel with its events

    @classmethod
    def unlisted(cls, name: str) -> CameraSettings:
        """It has the defaults: a list that is out of date must not hide an incident."""
        return cls.model_construct(id=name, url=SecretStr(""))

    @property
    def address(self) -> Address:
        return self._logged_in(self.url.get_secret_value())

    @property
    def video_address(self) -> Address | None:
        """Where its clips' pictures come from. On a Hikvision, the sub-stream of the channel in `url`."""
        if not (self.video and self.clips):
            return None
        sub_stream = re.sub(r"(?i)(/Streaming/Channels/\d+0)1\b", r"\g<1>2", self.url.get_secret_value())
        return self._logged_in(reveal(self.video_url) or sub_stream)

    @property
    def lacks_password(self) -> bool:
        return self.enabled and self.password_env is not None and self.password_env not in os.environ

    def _logged_in(self, url: str) -> Address:
        password = reveal(self.password, self.password_env)
        return parse_address(url, self.username, password, ca_file=self.ca_file, fingerprint=self.fingerprint)

    @field_validator("url", "video_url")
    @classmethod
    def _is_an_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            parse_address(url.get_secret_value())
        return url

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if self.password_env is not None and self.password is not None:
            raise ValueError("give password or password_env, not both")
        if self.video_url is not None and "video" not in self.model_fields_set:
            raise ValueError("video_url needs video: true")
        if (video := self.video_address) and video.microphone is not None:
            raise ValueError("a microphone has no video; give video_url")
        if self.preset_on_alarm is not None and self.preset_on_alarm not in self.presets:
            raise ValueError("preset_on_alarm must be one of the names in presets")
        if self.presets and self.address.microphone is not None and not self.ptz_url:
            raise ValueError("a microphone cannot turn; give ptz_url")
        check_trust(filter(None, (self.address, video)))
        return self


class ClipSettings(Section):
    folder: UserPath = Path("clips")
    outbox: UserPath = Path("outbox")
    keep_hours: float = Field(72, gt=0, allow_inf_nan=False)
    unlisted: bool = False  # whether live audio from a camera that is not in `cameras` may be stored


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
    candidate: str | None = None  # a profile that runs in shadow beside it
    sensitivity: SensitivityWord = Sensitivity.NORMAL
    thresholds: Thresholds = Field(default_factory=dict)
    quiet_car_after_s: float = Field(30, gt=0, le=3_600)
    words: WordSettings = WordSettings()
    clips: ClipSettings = ClipSettings()
    cameras: list[CameraSettings] = []
    kafka: KafkaSettings = KafkaSettings()
    triton: TritonSettings = TritonSettings()
    s3: S3Settings = S3Settings()
    webhooks: list[WebhookSettings] = []
    mqtt: list[MqttSettings] = []
    fleet: FleetSettings = FleetSettings()
    gtfs: GtfsSettings = GtfsSettings()
    ingest: IngestSettings = IngestSettings()
    console: ConsoleSettings = ConsoleSettings()
    sso: SignOnSettings = SignOnSettings()
    monitor: MonitorSettings = MonitorSettings()

    @field_validator("cameras", mode="before")
    @classmethod
    def _are_not_too_many(cls, cameras: object) -> object:
        if isinstance(cameras, list) and len(cameras) > MOST_CAMERAS:
            raise ValueError(f"there may be {MOST_CAMERAS:,} at most")
        return cameras

    @field_validator("cameras")
    @classmethod
    def _ids_differ(cls, cameras: list[CameraSettings]) -> list[CameraSettings]:
        _refuse_repeats("cameras have the id", [camera.id for camera in cameras])
        return cameras

    def speech_rules(self, camera: CameraSettings) -> SpeechRules:
        kinds = (camera.kinds & self.words.kinds) | ({Kind.QUIET_CAR} if camera.quiet_car else set())
        return SpeechRules(
            kinds if camera.enabled else (), camera.sensitivity or self.sensitivity, self.quiet_car_after_s
        )

    def thresholds_of(self, camera: CameraSettings) -> dict[Kind, float]:
        """What the camera says comes first, so its own sensitivity sets the fleet's thresholds aside."""
        return ({} if camera.sensitivity else self.thresholds) | camera.thresholds

    def page_of(self, camera: str, alarm_id: str | None = None) -> str | None:
        """The address of the alarm's page in the console, or else of the camera's."""
        return self.address_of(f"alarms/{alarm_id}" if alarm_id else f"camera?id={quote(camera, safe='')}")

    def address_of(self, page: str) -> str | None:
        """None where the settings do not tell at which address a browser reaches the console."""
        return (url := self.console.public_url) and f"{url.rstrip('/')}/{page}"

    @property
    def needs_s3(self) -> bool:
        """Clips from before they were switched off must still expire."""
        return bool(self.s3.access_key or not self.cameras or any(camera.clips for camera in self.cameras))

    @field_validator("webhooks")
    @classmethod
    def _names_differ(cls, webhooks: list[WebhookSettings]) -> list[WebhookSettings]:
        _refuse_repeats("webhooks have the name", [webhook.name for webhook in webhooks])
        return webhooks

    @field_validator("mqtt")
    @classmethod
    def _all_names_differ(cls, brokers: list[MqttSettings], others: ValidationInfo) -> list[MqttSettings]:
        _refuse_repeats("receivers have the name", [it.name for it in (*others.data.get("webhooks", ()), *brokers)])
        return brokers

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # the environment wins over the file


def _refuse_repeats(what: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {what} {name!r}")
