"""The authorization code flow with PKCE. Authlib speaks the protocol and checks the tokens."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import httpx2
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from starlette.requests import Request

from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.sign_on.claims import Claims
from hubbub_core.settings.sign_on import DISCOVERY_PATH, SignOnSettings

TIMEOUT_S = 10
_NAME = "sso"
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]

log = structlog.get_logger()


class Provider:
    """It is asked only while somebody signs on, and on no thread. So its outage delays no other request."""

    def __init__(self, settings: SignOnSettings) -> None:
        self._settings, self._secret = settings, settings.secret()
        self._logins = StarletteIntegration(_NAME)  # those under way, each kept in its browser's cookie
        scopes = dict.fromkeys(["openid", *" ".join(settings.scopes).replace(",", " ").split()])
        self._options = {
            "scope": " ".join(scopes),
            "code_challenge_method": "S256",
            "verify": settings.ssl_context(),
            "timeout": None,
        }

    async def begin(self, request: Request, callback_url: str, kept: Mapping[str, str], *, must_ask: bool) -> str:
        """Returns where to send the browser. With `must_ask`, the provider asks for a login even if it has one."""
        async with self._client() as client:
            login = await client.create_authorization_url(callback_url, **({"prompt": "login"} if must_ask else {}))
            await client.save_authorize_data(request, redirect_uri=callback_url, kept=dict(kept), **login)
        return str(login["url"])

    async def kept_for(self, request: Request) -> dict[str, str]:
        """What `begin` was given for the login that this callback belongs to."""
        if not (login := await self._logins.get_state_data(request.session, request.query_params.get("state"))):
            stale = Text("That login is out of date, or it began in another browser. Please try again.")
            raise RefusedError(stale, HTTPStatus.BAD_REQUEST)
        return dict(login["kept"])

    async def finish(self, request: Request) -> Claims:
        async with self._client() as client:
            audience = {"aud": {"essential": True, "value": self._settings.client_id}}
            token = await client.authorize_access_token(request, claims_options=audience)
            if "id_token" not in token:
                raise ValueError("the provider sent no ID token")
            claims = Claims(self._settings, (token["userinfo"], *await _in_access_token(client, token)))
            if not (claims.role and claims.name) and "userinfo_endpoint" in client.server_metadata:
                try:
                    claims = replace(claims, sources=(*claims.sources, await client.userinfo(token=token)))
                except httpx2.HTTPError as error:  # Entra's is on another host, which a firewall may block
                    log.warning("the provider's userinfo cannot be read", reason=self._cause(error))
            return claims

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[StarletteOAuth2App]:
        """A new one each time: its first request shows whether the provider is up, and it has the current keys."""
        issuer = self._settings.issuer
        client = StarletteOAuth2App(
            self._logins,
            _NAME,
            client_id=self._settings.client_id,
            client_secret=self._secret,
            server_metadata_url=f"{issuer}{DISCOVERY_PATH}",
            client_kwargs=dict(self._options),
        )
        try:
            async with asyncio.timeout(TIMEOUT_S):
                metadata = await client.load_server_metadata()
                if str(metadata.get("issuer")).rstrip("/") != issuer:
                    raise ValueError(f"the provider calls itself {metadata.get('issuer')}, but sso.issuer is {issuer}")
                methods = metadata.get("token_endpoint_auth_methods_supported", ())
                if self._secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
                    client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
                yield client
        except (TimeoutError, httpx2.TransportError) as error:
            log.error("the sign-on provider does not answer", issuer=issuer, reason=self._cause(error))
            reason = Text("The sign-on provider does not answer. Try again, or log in with a password.")
            raise RefusedError(reason, HTTPStatus.SERVICE_UNAVAILABLE) from None
        # An answer that is not what the protocol says can raise any of the last five.
        except (
            AuthlibBaseError,
            JoseError,
            httpx2.HTTPError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            RuntimeError,
        ) as error:
            log.error("single sign-on failed", issuer=issuer, reason=self._cause(error))
            reason = Text("Single sign-on failed: %(cause)s", cause=self._cause(error))
            raise RefusedError(reason, HTTPStatus.FORBIDDEN) from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, httpx2.HTTPStatusError):
            return f"{error.request.url} answered with status {error.response.status_code}"
        cause = f"no answer within {TIMEOUT_S} s" if isinstance(error, TimeoutError) else str(error) or repr(error)
        return (cause.replace(self._secret, "…") if self._secret else cause)[:300]  # a provider may quote it


async def _in_access_token(client: StarletteOAuth2App, token: Mapping[str, Any]) -> list[dict[str, Any]]:
    """By default Keycloak puts roles only there. They count if the provider has signed them for this user."""
    with suppress(JoseError, ValueError, KeyError):  # to most providers it is no JWT, or not one for us to read
        claims = jwt.decode(
            token["access_token"], KeySet.import_key_set(await client.fetch_jwk_set()), _ALGORITHMS
        ).claims
        if all(claims.get(key) == token["userinfo"][key] for key in ("iss", "sub")):
            return [claims]
    return []
