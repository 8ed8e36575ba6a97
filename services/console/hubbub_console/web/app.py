"""The web application: its routes, its guards, and how it says no."""

import hashlib
import sqlite3
import threading
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hubbub_console.console import Console
from hubbub_console.language.translation import Text, language, preferred_language, translated
from hubbub_console.refusal import RefusedError, UnconfirmedError
from hubbub_console.web import api
from hubbub_console.web.access import viewer
from hubbub_console.web.api import alarms, media, records, trains, trial, users
from hubbub_console.web.pages import accounts, actions, admins, crew, fleet, learning, operators, sign_on
from hubbub_console.web.render import is_from_script, render

MAX_REQUEST_BYTES = 256 * 2**10
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # a clip must not outlive its expiry in a browser's cache
}
_STATIC = {"Cache-Control": "no-cache"}


def make_app(console: Console, stopping: threading.Event) -> FastAPI:
    app = FastAPI(title="Hubbub console", version="1", description=api.__doc__ or "", openapi_url=None)
    app.state.console, app.state.stopping = console, stopping
    app.state.provider = None
    if console.settings.sso.issuer:
        from hubbub_console.sign_on.provider import Provider  # slow to import

        app.state.provider = Provider(console.settings.sso)
    for router in (alarms.router, media.router, records.router, trains.router, trial.router, users.router):
        app.include_router(router, prefix="/api/v1", dependencies=[Depends(viewer)])
    for router in (operators.router, fleet.router, learning.router, actions.router, admins.router, accounts.router):
        app.include_router(router, dependencies=[Depends(viewer)], include_in_schema=False)
    for router in (accounts.open_router, sign_on.router, crew.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (RefusedError, HTTPException, RequestValidationError, ValidationError, sqlite3.OperationalError):
        app.add_exception_handler(kind, _refuse)

    secret, settings = console.accounts.cookie_secret(), console.settings.console
    app.add_middleware(
        SessionMiddleware,
        secret_key=secret,
        # Browsers share cookies between the ports of one host, and two consoles must not log each other out.
        session_cookie=f"hubbub-{hashlib.sha256(secret.encode()).hexdigest()[:8]}",
        max_age=None,
        https_only=bool(settings.cert_file or settings.behind_https),
    )
    app.add_middleware(_Guard)
    return app


class _Guard:
    """Refuses a large request before reading it, notes the browser's language, and adds the security headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    _HEADERS | (_STATIC if scope["path"].startswith("/static/") else {})
                )
            await send(message)

        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            declared_bytes = int(Headers(scope=scope).get("content-length", 0))
            if declared_bytes <= MAX_REQUEST_BYTES:
                message = await receive()
                if (received_bytes := received_bytes + len(message.get("body", b""))) <= MAX_REQUEST_BYTES:
                    return message
            raise HTTPException(413, f"A request may be {MAX_REQUEST_BYTES // 2**10} kB at most.")

        language.set(preferred_language(Headers(scope=scope).get("accept-language", "")))
        await self._app(scope, receive_within_limit, send_with_headers)


def _refuse(request: Request, error: Exception) -> Response:
    status, reason = _status_and_reason(error)
    needs_login = status == HTTPStatus.UNAUTHORIZED
    question = {"confirm": error.token} if isinstance(error, UnconfirmedError) else {}
    if is_from_script(request):
        return JSONResponse({"detail": translated(reason), **question}, status)
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": str(reason)}, status, {"WWW-Authenticate": "Bearer"} if needs_login else None)
    if needs_login:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", HTTPStatus.SEE_OTHER)
    if isinstance(error, sqlite3.OperationalError):
        request.state.visitor = None  # the page's header would need the database
    # A browser without the script is asked the question on a page of its own.
    fields = [*request.state.form.multi_items(), *question.items()] if question else []
    return render(request, "error.html", status, reason=reason, fields=fields)


def _status_and_reason(error: Exception) -> tuple[int, Text | str]:
    if isinstance(error, RefusedError):
        return error.status, error.reason
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError | ValidationError):
        # Without the input, which may be a password.
        return 422, "; ".join(f"{(*it['loc'], 'input')[len(it['loc']) - 1]}: {it['msg']}" for it in error.errors()[:5])
    return 507, Text("The console cannot use its database: %(cause)s.", cause=error)
