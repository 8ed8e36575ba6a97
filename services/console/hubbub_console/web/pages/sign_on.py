"""Logging in through the operator's own identity provider."""

from http import HTTPStatus
from typing import TYPE_CHECKING

import structlog
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse, Response

from hubbub_console.console import Console
from hubbub_console.language.translation import LANGUAGES, Text, language
from hubbub_console.refusal import RefusedError
from hubbub_console.sign_on.claims import Claims
from hubbub_console.web.access import TheConsole, address_of
from hubbub_console.web.pages.accounts import MUST_ASK, login_form
from hubbub_console.web.render import on_this_site

if TYPE_CHECKING:
    from hubbub_console.sign_on.provider import Provider

_LONGEST_NEXT = 500  # it waits in the cookie, which holds 4 kB

log = structlog.get_logger()
router = APIRouter()


@router.get("/login/sso")
async def begin(request: Request, console: TheConsole, next: str = "/", lang: str = "") -> Response:
    settings, lang = console.settings.console, lang if lang in LANGUAGES else ""
    language.set(lang or language.get())
    own_url = settings.url or request.base_url.replace(scheme="https" if settings.behind_https else request.url.scheme)
    callback_url = f"{str(own_url).rstrip('/')}/login/sso/callback"
    kept = {"next": next if len(next) <= _LONGEST_NEXT else "/", "lang": lang}
    try:
        url = await _provider(request).begin(request, callback_url, kept, must_ask=MUST_ASK in request.session)
    except RefusedError as refusal:
        return login_form(request, refusal, **kept)
    return RedirectResponse(url, HTTPStatus.SEE_OTHER)


@router.get("/login/sso/callback")
async def finish(request: Request, console: TheConsole) -> Response:
    kept = {"next": "/", "lang": ""}
    try:
        kept = await _provider(request).kept_for(request)
        language.set(kept["lang"] or language.get())
        claims = await _provider(request).finish(request)
        request.session[MUST_ASK] = True  # so that a user who is refused can try another account
        request.session["key"] = await run_in_threadpool(_log_in, console, claims, address_of(request), kept["lang"])
    except RefusedError as refusal:
        return login_form(request, refusal, **kept)
    del request.session[MUST_ASK]
    return RedirectResponse(on_this_site(kept["next"]), HTTPStatus.SEE_OTHER)


def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if not provider:
        raise RefusedError(Text("Single sign-on is not set up."), HTTPStatus.NOT_FOUND)
    return provider


def _log_in(console: Console, claims: Claims, address: str, lang: str) -> str:
    """Returns the new session's key."""
    name = claims.name or claims.sources[0]["sub"]
    if not claims.role:
        console.accounts.refuse_sign_on(claims.subject, name, address)
        # What an admin needs in order to correct roles_claim or roles.
        names = sorted({name for source in claims.sources for name in source})
        log.warning("a user has no role", user=name, claims=names, role_values=claims.role_values[:50])
        reason = Text("You have no role in Hubbub: %(cause)s. Ask your administrator.", cause=claims.why_no_role())
        raise RefusedError(reason, HTTPStatus.FORBIDDEN)
    lasts_s = 3_600 * console.settings.sso.session_hours
    name, key = console.accounts.sign_on(claims.subject, name, claims.role, address, lasts_s)
    if lang:
        console.accounts.choose_language(name, lang)
    return key
