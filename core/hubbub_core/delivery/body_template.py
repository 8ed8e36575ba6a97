"""A webhook's own body. Whatever an event holds stays text in it, and can never change its structure."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

import jinja2
import jinja2.meta
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import escape

from hubbub_core.contracts import fleet, notices
from hubbub_core.contracts.actions import CallData
from hubbub_core.delivery.output import DeliveryError

_ALARM_DATA = (notices.RaisedData, notices.EndedData, notices.ClipData, notices.ClipLostData, CallData)
_OTHER_DATA = (notices.IncidentData, notices.GapData, notices.StateData, fleet.TrainData, fleet.SummaryData)
_NAMES = {"event", "event_id", *(name for model in (*_ALARM_DATA, *_OTHER_DATA) for name in model.model_fields)}
_POSITIONS = ("position", "position_when_raised")
_NO_VALUE = "\0"  # marks a missing field in JSON, where no value can hold this character once it is escaped
_STRING_OR_NO_VALUE = re.compile(r'"(?:[^"\\]|\\.)*"|\x00')


class BodyTemplate:
    def __init__(self, text: str, content_type: str) -> None:
        """Raises ValueError if the template is wrong."""
        self._is_json = (media_type := content_type.partition(";")[0].lower()).endswith("json")
        self._escape = _escaping_for(media_type)
        environment = _Environment(undefined=_Missing, finalize=self._as_text)
        for name in ("safe", "e", "escape", "forceescape"):  # they would switch our own escaping off
            del environment.filters[name]
        for name in environment.filters.keys() - {"default", "d"}:
            environment.filters[name] = _passing_on_missing(environment.filters[name])
        environment.filters["tojson"] = _to_json if self._is_json else lambda value: str(_to_json(value))
        environment.tests["none"] = lambda value: value is None or isinstance(value, _Missing)
        try:
            _check_names(environment.parse(text))
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"body, line {error.lineno}: {error.message}") from None
        try:
            self.render(json.dumps({"id": "", "type": "hubbub.alarm.raised", "data": _EXAMPLE}).encode())
        except DeliveryError as error:
            raise ValueError(str(error)) from None

    def render(self, event: bytes) -> bytes:
        """A field that the event lacks is empty, or null where JSON needs a value. Raises DeliveryError."""
        notice = json.loads(event)
        fields = {name: value for name, value in notice["data"].items() if value is not None}
        try:
            body = self._template.render(fields, event=notice["type"], event_id=notice["id"])
            if self._is_json:
                json.loads(body := _STRING_OR_NO_VALUE.sub(lambda it: it[0].replace(_NO_VALUE, "") or "null", body))
        except json.JSONDecodeError as error:
            raise DeliveryError(f"body, line {error.lineno}: not JSON. Put each text field between quotes") from None
        except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise DeliveryError(f"body: it cannot be filled in: {type(error).__name__}") from None
        return body.encode()

    def _as_text(self, value: Any) -> str:
        if isinstance(value, _Json):
            return value.text
        if value is None or isinstance(value, jinja2.Undefined):
            return _NO_VALUE if self._is_json else ""
        if callable(value):  # a method of a dictionary that lacks the label of that name
            return self._as_text(None)
        return self._escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_plain))


class _Missing(jinja2.ChainableUndefined):
    """Whatever is made of a missing field is missing too. So an absent position never keeps an alarm from going out."""

    def _itself(self, *_: Any, **__: Any) -> Any:
        return self

    def _false(self, _: Any) -> Any:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __call__ = _itself
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _itself
    __lt__ = __le__ = __gt__ = __ge__ = _false


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A label may be called `items` or `values`, and a null is a missing field."""
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _Missing() if (found := super().getitem(obj, argument)) is None else found

    def is_safe_callable(self, obj: Any) -> bool:
        return isinstance(obj, _Missing) or super().is_safe_callable(obj)


def _passing_on_missing(work: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(work)
    def guarded(*values: Any, **options: Any) -> Any:
        return _Missing() if any(isinstance(it, _Missing) for it in values) else work(*values, **options)

    return guarded


def _check_names(template: nodes.Template) -> None:
    if unknown := jinja2.meta.find_undeclared_variables(template) - _NAMES:
        raise ValueError(f"body: no event has a field called {min(unknown)}")
    for part in template.find_all(nodes.Getattr):
        is_of_position = isinstance(part.node, nodes.Name) and part.node.name in _POSITIONS
        if is_of_position and part.attr not in notices.Position.model_fields and not hasattr(dict, part.attr):
            raise ValueError(f"body: a position has no field called {part.attr}")


class _Json:
    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def _to_json(value: Any) -> _Json:
    return _Json(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    """For what JSON has no form of: a missing field, or the result of a filter such as `map`."""
    return None if isinstance(value, jinja2.Undefined) else list(value)


def _escaping_for(media_type: str) -> Callable[[str], str]:
    if media_type.endswith("json"):
        return lambda text: json.dumps(text)[1:-1]
    if media_type.endswith(("xml", "html")):
        return lambda text: str(escape(str(text)))
    if media_type == "application/x-www-form-urlencoded":
        return quote_plus
    if media_type == "text/plain":
        return lambda text: " ".join(text.splitlines())
    raise ValueError("content_type must be JSON, XML, HTML, a form or text/plain")


_EXAMPLE_POSITION = dict.fromkeys(notices.Position.model_fields, "text") | {
    **dict.fromkeys(("latitude", "longitude", "age_s"), 1),
    "stale": False,
}
_EXAMPLE = dict.fromkeys(_NAMES, "text") | {
    **dict.fromkeys(("score", "peak_score", "level_dbfs", "revision", "train_count", "camera_count"), 1),
    **dict.fromkeys(("late", "shadow", "muted", "test", "deaf", "escalated"), False),
    **{name: ["text"] for name in ("kinds", "alarms", "coaches", "cameras", "failed_cameras")},
    **{name: [] for name in ("clip_gaps", "curves", "out_of_reach", "out_of_service")},
    **dict.fromkeys(_POSITIONS, _EXAMPLE_POSITION),
    "labels": {},
}
