"""Pages from templates, and the answers to their forms. Everything that is put into a page is escaped."""

import re
import uuid
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from markupsafe import Markup
from pydantic import BaseModel
from starlette.datastructures import FormData

from hubbub_console.incidents import calls
from hubbub_console.language import labels
from hubbub_console.language.translation import LANGUAGES, Text, gettext, language, ngettext, translated
from hubbub_console.store.audit import Entry
from hubbub_console.web.access import csrf_token
from hubbub_core.contracts.actions import LONGEST_NOTE
from hubbub_core.contracts.kinds import Kind

_KNOWN_FACTS = labels.VERDICTS | labels.ROLES | {str(it): it for it in (calls.NO_RECEIVER, calls.TOO_LATE)}
_FACT_PATTERNS = {
    r"(?P<count>\S+) minutes": lambda it: Text("%(count)s minutes", **it),
    r"(?P<count>\S+) s were not heard": lambda it: Text("%(count)s s were not heard", **it),
    r"crew, to (?P<name>.+)": lambda it: Text("to the crew, through %(name)s", **it),
    r"escalation, to (?P<name>.+)": lambda it: Text("escalation, through %(name)s", **it),
    r"since (?P<time>\S+)": lambda it: Text("since %(time)s", **it),
    r"(?P<role>viewer|operator|admin), a person": lambda it: labels.ROLES[it["role"]],
    r"(?P<role>viewer|operator|admin), a program": lambda it: Text(
        "%(role)s, a program", role=labels.ROLES[it["role"]]
    ),
    r"(crew|escalation): (?P<reason>.+)": lambda it: _KNOWN_FACTS.get(it["reason"], it["reason"]),
}


def _time(moment: datetime | None, style: str = "full") -> Markup:
    """The page's script puts it into the operator's own time zone."""
    if moment is None:
        return Markup("—")
    stamp = moment.isoformat(timespec="seconds")
    return Markup(f'<time datetime="{stamp}" data-style="{style}">{stamp[:10]} {stamp[11:19]} UTC</time>')


def _facts(said: Entry | str) -> Text | str:
    """The console stores these in English. What a camera or a server has said stays as it is."""
    facts = said.facts if isinstance(said, Entry) else said
    for pattern, text in _FACT_PATTERNS.items():
        if found := re.fullmatch(pattern, facts):
            return text(found.groupdict())  # type: ignore[no-untyped-call]
    return _KNOWN_FACTS.get(facts, facts)


def _sentence_case(value: object) -> str:
    text = translated(value)
    return text[:1].upper() + text[1:]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    extensions=["jinja2.ext.i18n"],
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.install_gettext_callables(gettext, ngettext, newstyle=True)  # type: ignore[attr-defined]
_TEMPLATES.filters |= {
    "time": _time,
    "facts": _facts,
    "sentence": _sentence_case,
    "kind": lambda kind: translated(labels.KINDS.get(kind, kind)),
}
_TEMPLATES.globals |= {"kinds": list(Kind), "longest_note": LONGEST_NOTE, "labels": labels, "languages": LANGUAGES}


def compile_templates() -> None:
    """So that no operator waits for it."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    common = {
        "visitor": getattr(request.state, "visitor", None),
        "console": request.app.state.console,
        "csrf": csrf_token(request),
        "request_id": uuid.uuid4().hex,  # so that a form that is sent twice acts once
        "here": f"{request.url.path}?{request.url.query}".rstrip("?"),
        "can_refresh": request.method == "GET",
        "language": language.get(),
        "problem": None,
        "fleet_counts": cache(request.app.state.console.trains.counts),  # the header and the page both need them
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(common | values), status)


def is_from_script(request: Request) -> bool:
    return "x-requested-with" in request.headers


def done(request: Request, back: object, said: Text | None = None) -> Response:
    """The answer to a form. The page's script stays where it is, and a browser without it is sent back."""
    if is_from_script(request):
        return JSONResponse({"said": said and said.translated()})
    return RedirectResponse(on_this_site(str(back)), 303)


def on_this_site(path: str) -> str:
    return path if path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable() else "/"


def from_query[Model: BaseModel](model: type[Model], request: Request) -> Model:
    """A form sends its empty fields too."""
    return model.model_validate({name: value.strip() for name, value in request.query_params.items() if value.strip()})


async def _form(request: Request) -> FormData:
    request.state.form = form = await request.form()
    return form


SentForm = Annotated[FormData, Depends(_form)]
