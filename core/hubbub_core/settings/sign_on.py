"""The settings of single sign-on."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from hubbub_core.errors import SettingsError
from hubbub_core.settings.servers import TlsSettings, http_url, read_secret
from hubbub_core.settings.types import AsWord, UserPath, reveal

DISCOVERY_PATH = "/.well-known/openid-configuration"


def _issuer(url: str) -> str:
    parts = urlsplit(url := http_url(url))
    if parts.username or parts.query or parts.fragment:
        raise ValueError("expected the provider's address, with no login and nothing after a ? or #")
    if parts.scheme == "http" and not re.fullmatch(r"localhost|127(\.\d+){3}|::1", parts.hostname or ""):
        raise ValueError("it must begin with https://, because whoever can change its answers can log in as an admin")
    return url.removesuffix(DISCOVERY_PATH).rstrip("/")


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _one_or_many(value: object) -> object:
    """Commas do not separate, because a group's name from LDAP has some."""
    return [value] if isinstance(value, str | int) else value


_Name = Annotated[str, BeforeValidator(_number_as_text), Field(min_length=1)]
_Names = Annotated[tuple[_Name, ...], BeforeValidator(_one_or_many)]
_RoleName = Annotated[Literal["viewer", "operator", "admin"], AsWord]


class SignOnSettings(TlsSettings):
    issuer: Annotated[str, AfterValidator(_issuer)] | None = None  # it switches single sign-on on
    client_id: _Name | None = None
    client_secret: SecretStr | None = None
    client_secret_env: str | None = None
    client_secret_file: UserPath | None = None
    roles_claim: _Names = Field(("roles",), min_length=1)
    # Not plain "admin", which a provider may give to the admins of something else.
    roles: dict[_RoleName, _Names] = Field(
        {"viewer": ("hubbub-viewer",), "operator": ("hubbub-operator",), "admin": ("hubbub-admin",)}
    )
    name_claim: _Names = ("preferred_username", "email", "name")
    scopes: _Names = ("profile", "email")
    session_hours: float = Field(16, gt=0, le=24 * 31)

    def secret(self) -> str | None:
        """None for a public client. Only the console needs it."""
        given = reveal(self.client_secret, self.client_secret_env)
        secret = (given or read_secret("sso.client_secret_file", self.client_secret_file) or "").strip()
        if not secret and self.client_secret_env:
            raise SettingsError("sso.client_secret_env names an environment variable that is not set")
        if not secret and self.client_secret_file:
            raise SettingsError(f"sso.client_secret_file: {self.client_secret_file} is empty")
        return secret or None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.issuer) != bool(self.client_id):
            raise ValueError("give both issuer and client_id")
        if sum(it is not None for it in (self.client_secret, self.client_secret_env, self.client_secret_file)) > 1:
            raise ValueError("give only one of client_secret, client_secret_env and client_secret_file")
        if not any(self.roles.values()):
            raise ValueError("roles is empty, so nobody could log in")
        return self
