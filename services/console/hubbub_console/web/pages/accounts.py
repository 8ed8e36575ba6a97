"""Logging in and out, one's own account, and the admin's list of users."""

import threading
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from pydantic import BaseModel

from hubbub_console.console import Console
from hubbub_console.language.translation import LANGUAGES, Text, language
from hubbub_console.refusal import RefusedError, require_confirmation
from hubbub_console.store.accounts import LONGEST_NAME, SHORTEST_PASSWORD, Role
from hubbub_console.store.audit import Actor
from hubbub_console.web.access import Admin, TheConsole, Viewer, Visitor, address_of, is_from_our_page, require_our_page
from hubbub_console.web.render import SentForm, done, is_from_script, on_this_site, render

MUST_ASK = "must_ask"  # in the session: the provider must ask who is there, though it may still know this browser
_REPEAT_SECRET_FOR_S = 300

Typed = Annotated[str, Form(max_length=1_000)]
open_router, router = APIRouter(), APIRouter()


class _UserChange(BaseModel, frozen=True):
    verb: Literal["add", "add_program", "reset", "role", "remove"]
    name: str
    role: Role = Role.VIEWER
    request: str = ""
    confirm: str = ""


# A form that is sent again, by a double click or a reload, shows the same secret and makes no other.
_secrets: dict[tuple[str, _UserChange], tuple[str, float]] = {}
_changing_users = threading.Lock()


def login_form(request: Request, refusal: RefusedError | None, next: str, lang: str, name: str = "") -> Response:
    status, problem = (refusal.status, refusal.reason) if refusal else (200, None)
    return render(request, "login.html", status, next=next, name=name, lang=lang, problem=problem)


@open_router.get("/login")
def login_page(request: Request, next: str = "/", lang: str = "") -> Response:
    language.set(lang if lang in LANGUAGES else language.get())
    return login_form(request, None, next, lang if lang in LANGUAGES else "")


@open_router.post("/login")
def log_in(
    request: Request,
    console: TheConsole,
    is_ours: Annotated[bool, Depends(is_from_our_page)],
    name: Typed = "",
    password: Typed = "",
    next: Typed = "/",
    lang: Typed = "",
) -> Response:
    language.set(lang if lang in LANGUAGES else language.get())
    try:
        require_our_page(is_ours)
        # The CSRF token stays, so that the forms in this browser's other tabs still work.
        request.session["key"] = console.accounts.log_in(Actor(name, address_of(request)), password)
    except RefusedError as refusal:
        return login_form(request, refusal, next, lang, name)
    if lang in LANGUAGES:
        console.accounts.choose_language(console.accounts.get(name).name, lang)
    return RedirectResponse(on_this_site(next), 303)


@router.post("/logout")
def log_out(request: Request, console: TheConsole, visitor: Viewer) -> Response:
    console.accounts.log_out(visitor.actor, visitor.key)
    request.session.pop("key", None)
    request.session[MUST_ASK] = True  # or the next person at this desk would get in as the last one
    return RedirectResponse("/login", 303)


@router.get("/account")
def account(request: Request) -> Response:
    return render(request, "account.html", shortest=SHORTEST_PASSWORD)


@router.post("/account")
def change_password(
    request: Request, console: TheConsole, visitor: Viewer, old: Typed = "", new: Typed = "", again: Typed = ""
) -> Response:
    try:
        if new != again:
            raise RefusedError(Text("The two new passwords differ."))
        request.session["key"] = console.accounts.change_password(visitor.actor, old, new)
    except RefusedError as refusal:
        if is_from_script(request):
            raise
        return render(request, "account.html", refusal.status, shortest=SHORTEST_PASSWORD, problem=refusal.reason)
    return done(request, "/", Text("Your password is changed."))


@router.post("/language")
def choose_language(request: Request, console: TheConsole, visitor: Viewer, lang: Typed = "") -> Response:
    console.accounts.choose_language(visitor.user.name, lang if lang in LANGUAGES else None)
    return done(request, "/account")


@router.get("/users")
def users(request: Request, console: TheConsole, _: Admin) -> Response:
    return _users_page(request, console, None)


@router.post("/users")
def change_user(request: Request, console: TheConsole, visitor: Admin, form: SentForm) -> Response:
    change = _UserChange.model_validate(dict(form))
    with _changing_users:
        for key in [key for key, (_, at_s) in _secrets.items() if time.monotonic() - at_s > _REPEAT_SECRET_FOR_S]:
            del _secrets[key]
        known, _ = _secrets.get((visitor.key, change), (None, 0))
        if not (secret := known or _carry_out(console, visitor, change)):
            return done(request, "/users", Text("Done."))
        if change.request and not known:
            _secrets[visitor.key, change] = (secret, time.monotonic())
    shown = {"for": Text("For %(name)s, shown only this once:", name=change.name).translated(), "secret": secret}
    return JSONResponse(shown) if is_from_script(request) else _users_page(request, console, shown)


def _users_page(request: Request, console: Console, shown: dict[str, str] | None) -> Response:
    return render(request, "users.html", users=console.accounts.users(), longest_name=LONGEST_NAME, shown=shown)


def _carry_out(console: Console, visitor: Visitor, change: _UserChange) -> str | None:
    """The new password or token, if there is one."""
    accounts = console.accounts
    if change.verb in ("add", "add_program"):
        return accounts.add(visitor.actor, change.name, change.role, is_program=change.verb == "add_program")
    user = accounts.get(change.name)
    is_self = user.name == visitor.user.name
    if change.verb == "reset":
        if is_self:  # the page would be logged out before anybody could read the password
            raise RefusedError(Text("Change your own password on your account's page."))
        question = (
            Text("Make a new token for %(name)s? The program stops working until it is given it.", name=user.name)
            if user.is_program
            else Text("Make a new password for %(name)s? They are logged out, and the old one ends.", name=user.name)
        )
        require_confirmation([question], change.confirm)
        return accounts.reset(visitor.actor, user.name)
    with console.database.transaction():  # what would be refused is refused before any question
        accounts.change_role(visitor.actor, user.name, change.role if change.verb == "role" else None)
        if change.verb == "remove" and user.is_from_provider:
            question = Text(
                "Log %(name)s out? They can sign on again while the provider gives them a role.", name=user.name
            )
            require_confirmation([question], change.confirm)
        elif change.verb == "remove":
            require_confirmation([Text("Remove %(name)s? This cannot be undone.", name=user.name)], change.confirm)
        elif is_self and change.role is not Role.ADMIN:
            require_confirmation([Text("Give up your own role as an admin?")], change.confirm)
    return None
