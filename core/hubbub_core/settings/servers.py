"""The settings of the services, and of the servers that they reach."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from hubbub_core.errors import SettingsError
from hubbub_core.settings.types import AsWord, Section, UserPath, reveal


def _host_and_port(text: str) -> str:
    parts = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(\d{1,5})", text.strip(), re.ASCII)
    if not parts or not 0 < int(parts[1]) < 2**16:
        raise ValueError("expected host:port, with no scheme before it")
    return parts[0]


def _hosts_and_ports(text: str) -> str:
    return ",".join(map(_host_and_port, text.strip(", ").split(",")))


def _joined(value: object) -> object:
    return ",".join(value) if isinstance(value, list) and all(isinstance(it, str) for it in value) else value


def http_url(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", url):
        raise ValueError("expected an address such as https://host:port")
    return url


def read_secret(setting: str, path: Path | None) -> str | None:
    """Only when it is needed: a service that has no use for a secret is not given its file."""
    try:
        return path.read_text("utf-8-sig", "replace").strip() if path else None
    except OSError as error:
        raise SettingsError(f"{setting}: {path}: {error.strerror}") from None


class TlsSettings(Section):
    ca_file: UserPath | None = None  # in place of the system's authorities
    cert_file: UserPath | None = None  # for a server that asks who we are
    key_file: UserPath | None = None

    def ssl_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise SettingsError(f"{self.ca_file}: {_why_not_pem(error)}") from None
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise SettingsError(f"{self.cert_file} or its key: {_why_not_pem(error)}") from None
        return context

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


def _why_not_pem(error: OSError) -> str:
    return "expected PEM, with no passphrase" if isinstance(error, ssl.SSLError) else str(error.strerror)


class _SwitchedTls(TlsSettings):
    tls: bool | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.cert_file) if self.tls is None else self.tls


class KafkaSettings(_SwitchedTls):
    brokers: Annotated[str, BeforeValidator(_joined), AfterValidator(_hosts_and_ports)] = "localhost:9092"
    prefix: str = "hubbub"
    partitions: int = Field(12, ge=1, le=10_000)
    replication: int | None = Field(None, ge=1, le=9)  # the broker's default
    sasl_mechanism: Annotated[Literal["plain", "scram-sha-256", "scram-sha-512"], AsWord] = "scram-sha-512"
    username: str | None = None
    password: SecretStr | None = None
    password_file: UserPath | None = None

    def revealed_password(self) -> str | None:
        return reveal(self.password) or read_secret("kafka.password_file", self.password_file)

    @field_validator("prefix")
    @classmethod
    def _can_start_a_topic_name(cls, prefix: str) -> str:
        if not re.fullmatch(r"\w([\w.-]{0,98}\w)?", prefix, re.ASCII):
            raise ValueError("expected letters and digits, with . _ or - between them")
        if prefix.endswith(".replay"):
            raise ValueError("a prefix that ends in .replay is kept for replays")
        return prefix

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if (self.username is None) != (self.password is None and self.password_file is None):
            raise ValueError("give both username and password, or neither")
        return self


class TritonSettings(_SwitchedTls):
    address: Annotated[str, AfterValidator(_host_and_port)] = "localhost:8001"
    timeout_s: float = Field(5, gt=0, le=30)
    expect_gpu: bool = False  # Triton itself falls back to the CPU without a word


class S3Settings(TlsSettings):
    url: Annotated[str, AfterValidator(http_url)] = "http://localhost:9000"
    bucket: str = "hubbub"
    region: str | None = None
    credentials: Annotated[Literal["keys", "assume-role", "aws-environment", "aws-file", "aws-iam"], AsWord] = "keys"
    credentials_url: Annotated[str, AfterValidator(http_url)] | None = None  # where a role's keys are asked for
    role_arn: str | None = None
    access_key: str | None = None
    access_key_file: UserPath | None = None
    secret_key: SecretStr | None = None
    secret_key_file: UserPath | None = None
    session_token: SecretStr | None = None

    def revealed_keys(self) -> tuple[str | None, str | None]:
        """The access key and the secret key."""
        return (
            self.access_key or read_secret("s3.access_key_file", self.access_key_file),
            reveal(self.secret_key) or read_secret("s3.secret_key_file", self.secret_key_file),
        )

    @model_validator(mode="after")
    def _nothing_is_given_in_vain(self) -> Self:
        if self.role_arn and self.credentials != "assume-role":
            raise ValueError("role_arn needs credentials: assume-role")
        if self.session_token and self.credentials != "keys":
            raise ValueError("session_token needs credentials: keys")
        return self

    @field_validator("url")
    @classmethod
    def _is_only_a_server(cls, url: str) -> str:
        if not re.fullmatch(r"\w+://[^/@?#]+/?", url):
            raise ValueError("expected only the scheme, host and port; the bucket and the keys have their own settings")
        return url

    @field_validator("bucket")
    @classmethod
    def _is_a_bucket_name(cls, bucket: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket) or re.search(r"\.[.-]|-\.", bucket):
            raise ValueError("expected 3 to 63 small letters and digits, with . or - between them")
        return bucket


class IngestSettings(Section):
    replicas: int = Field(1, ge=1)
    replica: int = Field(0, ge=0)
    spool: UserPath = Path("spool")
    spool_minutes: float = Field(15, gt=0, le=24 * 60)

    @model_validator(mode="after")
    def _is_one_of_the_replicas(self) -> Self:
        if self.replica >= self.replicas:
            raise ValueError("replica counts from 0, and must be less than replicas")
        return self


class ConsoleSettings(Section):
    enabled: bool = True  # under `hubbub run`
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, lt=2**16)
    database: UserPath = Path("console.sqlite")
    escalate_after_s: float = Field(60, gt=0, allow_inf_nan=False)
    url: Annotated[str, AfterValidator(http_url)] | None = None  # at which the crew's phones reach it
    crew_link_minutes: float = Field(30, gt=0, le=24 * 60)
    cert_file: UserPath | None = None
    key_file: UserPath | None = None
    behind_https: bool = False  # a proxy in front of it ends TLS
    trusted_proxies: Annotated[str, BeforeValidator(_joined)] = ""  # whose X-Forwarded-For is believed

    @property
    def public_url(self) -> str | None:
        """None where the settings do not tell at which address a browser reaches it."""
        is_known = self.enabled and self.port and self.host != "0.0.0.0" and ":" not in self.host
        return self.url or (f"http{'s' if self.cert_file else ''}://{self.host}:{self.port}" if is_known else None)


class MonitorSettings(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, lt=2**16)  # each service has a default of its own; 0 takes any free one
    stuck_after_s: float = Field(60, ge=30, allow_inf_nan=False)
