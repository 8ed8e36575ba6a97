"""The settings of the systems that are told of events."""

import base64
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from hubbub_core.contracts.kinds import Kind, Severity
from hubbub_core.settings.servers import TlsSettings, http_url
from hubbub_core.settings.types import AsWord, AsWords, Section, reveal

_SHORTEST_WEBHOOK_KEY_BYTES = 24  # as Standard Webhooks asks
_OUR_HEADERS = ("content-type", "content-length", "host", "webhook-id", "webhook-timestamp", "webhook-signature")

Events = Annotated[
    frozenset[Annotated[Literal["alarms", "incidents", "fleet", "health", "crew", "escalations"], AsWord]], AsWords
]


class ReceiverSettings(TlsSettings):
    name: str  # what a receiver is still owed is kept under this name
    url: SecretStr
    events: Events = Field(frozenset(["alarms"]), min_length=1)
    kinds: Annotated[frozenset[Annotated[Kind, AsWord]], AsWords] = Field(frozenset(Kind), min_length=1)
    least_severity: Annotated[Severity, AsWord] = Severity.LOW
    trains: Annotated[frozenset[str], AsWords, Field(min_length=1)] | None = None

    def lets_through(self, data: dict[str, Any]) -> bool:
        """Given an event's data. Only `trains` holds back an event with no kind. The fleet's summary always passes."""
        if self.trains is not None and "train" in data and data["train"] not in self.trains:
            return False
        severities = list(Severity)[list(Severity).index(self.least_severity) :]
        kinds = [Kind(it) for it in data.get("kinds") or filter(None, [data.get("kind")])]
        return not kinds or any(it in self.kinds and it.facts.severity in severities for it in kinds)

    @field_validator("name")
    @classmethod
    def _can_name_a_group(cls, name: str) -> str:
        if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
            raise ValueError("expected up to 64 plain letters and digits, with . _ or - but no space")
        return name

    @field_validator("trains")
    @classmethod
    def _without_spaces(cls, trains: frozenset[str] | None) -> frozenset[str] | None:
        return trains and frozenset(map(str.strip, trains))


class HeaderSettings(Section):
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    headers_env: dict[str, str] = Field(default_factory=dict)  # for each header, the variable that holds its value

    def revealed_headers(self) -> dict[str, str]:
        """By their names in small letters. Raises a ValueError that quotes no value."""
        values = {name: reveal(it) for name, it in self.headers.items()}
        headers = {}
        for name, value in (values | {name: reveal(None, it) for name, it in self.headers_env.items()}).items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or name.lower() in _OUR_HEADERS:
                raise ValueError(
                    f"a header's name must be letters, digits and -, and none of {', '.join(_OUR_HEADERS)}"
                )
            if value is None:
                raise ValueError(f"headers_env: {name}: its environment variable is not set")
            if not re.fullmatch(r"[ -~]*", value := value.strip()):
                raise ValueError(f"the header {name} must be one line of ASCII")
            headers[name.lower()] = value
        return headers


class WebhookSettings(HeaderSettings, ReceiverSettings):
    secret: SecretStr | None = None
    secret_env: str | None = None
    body: str | None = None
    content_type: str = Field("application/json", pattern=r"^[\w.+-]+/[\w.+-]+(;[ -~]*)?$")  # of `body`

    @property
    def key(self) -> bytes | None:
        """None if it has no secret. Raises a ValueError that quotes nothing of the secret."""
        if self.secret is None and self.secret_env is None:
            return None
        if (secret := reveal(self.secret, self.secret_env)) is None:
            raise ValueError("secret_env names an environment variable that is not set")
        try:
            key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
        except ValueError:
            key = b""
        if len(key) < _SHORTEST_WEBHOOK_KEY_BYTES:
            raise ValueError("the secret must be 24 bytes or more in base64, as from `openssl rand -base64 32`")
        return key

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: SecretStr) -> SecretStr:
        return SecretStr(http_url(url.get_secret_value()))

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        secrets = (self.secret is not None) + (self.secret_env is not None)
        if secrets > 1 or not (secrets or self.body):  # a system that needs its own body cannot check our signature
            raise ValueError("give either secret or secret_env")
        if self.body is None and "content_type" in self.model_fields_set:
            raise ValueError("content_type needs a body")
        return self


class MqttSettings(ReceiverSettings):
    events: Events = Field(frozenset(["alarms", "incidents", "fleet"]), min_length=1)
    username: str | None = None
    password: SecretStr | None = None
    password_env: str | None = None
    topic: str = Field("hubbub", pattern=r"^[^+#$/\x00]([^+#\x00]*[^+#/\x00])?$")

    @field_validator("url")
    @classmethod
    def _is_a_broker(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not re.fullmatch(r"mqtts?://([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?/?", text) or urlsplit(text).port == 0:
            raise ValueError("expected mqtts://host:port or mqtt://host:port; the login has settings of its own")
        return SecretStr(text)

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        passwords = (self.password is not None) + (self.password_env is not None)
        if passwords > (self.username is not None):
            raise ValueError("give a username, with either password or password_env")
        if (self.ca_file or self.cert_file) and not self.url.get_secret_value().startswith("mqtts"):
            raise ValueError("ca_file and cert_file need an mqtts:// address")
        return self
