"""Who may do what."""

import csv
import io
import re
import sqlite3
import ssl
import threading
from contextlib import closing

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from devstack.audio import noise
from devstack.certificates import Certificates
from devstack.console import Client, RunningConsole, logged_in
from hubbub_console.web.app import make_app
from hubbub_core.errors import SettingsError

OPEN = {
    *("GET /login", "POST /login", "GET /login/sso", "GET /login/sso/callback"),
    *("GET /crew/{token}", "GET /crew/{token}/{alarm_id}/piece"),
}
FOR_VIEWERS = {
    *(f"GET /{page}" for page in ("", "alarms", "alarms/{alarm_id}", "fleet", "camera", "learning", "account")),
    *(f"GET /api/v1/{it}" for it in ("live", "changes", "alarms", "alarms/{alarm_id}", "cameras", "cameras/history")),
    *("GET /train", "GET /api/v1/trains", "GET /api/v1/trains/history"),
    *("GET /api/v1/false-alarms", "GET /api/v1/openapi.json", "POST /account", "POST /logout"),
    *(f"GET /api/v1/{it}" for it in ("report", "report.csv", "thresholds.csv")),
    *("GET /api/v1/alarms.csv", "GET /api/v1/incidents/{incident_id}", "GET /api/v1/outages", "POST /language"),
}
FOR_OPERATORS = {
    *("POST /act", "POST /api/v1/actions"),
    *("GET /api/v1/alarms/{alarm_id}/clip", "GET /api/v1/alarms/{alarm_id}/spectrogram"),
    *("GET /api/v1/alarms/{alarm_id}/piece", "POST /api/v1/alarms/{alarm_id}/listenings"),
}


def every_route(console):
    """As the application itself lists them, so that a new one cannot be forgotten here."""
    routes = iter_route_contexts(make_app(console.parts, threading.Event()).routes)
    return {f"{method} {route.path}" for route in routes for method in route.methods or ()}


def walk(console, client, alarm):
    """The status that each route gives."""
    statuses, headers = {}, {"X-CSRF-Token": client.csrf("/login")}
    for route in sorted(every_route(console) - OPEN, key=lambda it: it == "POST /logout"):
        subject = "none" if route.startswith("DELETE") else alarm
        method, path = route.format(alarm_id=subject, incident_id=alarm, name="nobody", number=1).split()
        params = {"id": "9713" if path == "/train" else "a", "camera": "a", "train": "9713", "listening": "1"}
        with client.stream(method, path, params=params, headers=headers) as response:
            sent_to_log_in = response.headers.get("location", "").startswith("/login?")
            statuses[route] = 401 if sent_to_log_in else response.status_code
    return statuses


def test_every_route_refuses_a_stranger_and_each_role_reaches_only_its_own(console):
    alarm = console.alarm(sound=noise(12))
    routes = every_route(console) - OPEN
    assert routes > FOR_VIEWERS | FOR_OPERATORS
    for stranger in (Client(console.url), Client(console.url, "a-guess")):
        assert walk(console, stranger, alarm) == dict.fromkeys(routes, 401)
    for role, allowed in {"viewer": FOR_VIEWERS, "operator": FOR_VIEWERS | FOR_OPERATORS, "admin": routes}.items():
        person = logged_in(console.url, console.admin.add_user(f"a {role}", role, is_program=False), f"A {role} ")
        for client in (person, console.admin.as_program(f"{role} program", role)):
            statuses = walk(console, client, alarm)
            assert {route for route, status in statuses.items() if status == 403} == routes - allowed
            assert {statuses[route] for route in allowed if route.startswith("GET")} == {200}
            assert max(statuses.values()) < 500


def test_the_openapi_document_describes_every_api_route_and_its_token(console):
    document = console.operator.api("openapi.json")
    described = {
        f"{method.upper()} {path}": it for path, verbs in document["paths"].items() for method, it in verbs.items()
    }
    assert described.keys() == {it for it in every_route(console) if "/api/" in it} - {"GET /api/v1/openapi.json"}
    assert all(operation["security"] for operation in described.values())


def test_the_first_password_is_made_once_and_only_its_hash_is_kept(tmp_path, hubbub_cli):
    with RunningConsole(tmp_path) as first:
        token = first.operator.headers["Authorization"].split()[1]
    with RunningConsole(tmp_path) as second:
        assert second.password is None
        assert second.url.startswith("http://127.0.0.1:")
        session = logged_in(second.url, first.password)
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("console.sqlite*"))
        assert first.password.encode() not in stored
        assert token.encode() not in stored
        assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("console.sqlite*"))

        (tmp_path / "hubbub.yaml").touch()
        logged_in(second.url, hubbub_cli("password", "--config", tmp_path / "hubbub.yaml").out.strip())
        assert session.get("/api/v1/live").status_code == 401


def test_a_form_from_another_site_does_nothing(console):
    alarm = console.alarm()
    others = Client(console.url).csrf("/login")
    for token in ({}, {"csrf": ""}, {"csrf": others}, {"csrf": "é"}):
        assert console.admin.post("/act", data={"verb": "acknowledge", "alarm": alarm, **token}).status_code == 403
    assert console.admin.act("acknowledge", alarm=alarm).status_code == 403
    assert Client(console.url).post("/login", data={"name": "admin", "password": console.password}).status_code == 403
    assert console.admin.history(alarm) == []


def test_guessing_is_stopped_and_logged_without_what_was_typed(console):
    guesser = Client(console.url)
    assert guesser.log_in("hunter2", "admin").status_code == 401
    statuses = [guesser.log_in(name, "hunter2").status_code for name in ("admin", "Admin", " admin") * 2]
    assert statuses == [401] * 5 + [429]
    assert guesser.log_in("admin", console.password).status_code == 429
    log = console.admin.get("/api/v1/audit.csv").text
    assert log.count("wrong password") == 6
    assert "hunter2" not in log


@pytest.mark.parametrize("target", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/a"])
def test_logging_in_never_leads_to_another_site(console, target):
    assert Client(console.url).log_in("admin", console.password, next=target).headers["location"] == "/"


def test_a_session_ends_with_logout_a_new_password_or_its_user(console):
    password = console.admin.add_user("desk 2", "operator", is_program=False)
    leaving, changing, other = (logged_in(console.url, password, "desk 2") for _ in range(3))
    stolen = httpx.Client(base_url=console.url, cookies=dict(leaving.cookies), trust_env=False)
    leaving.submit("/logout")
    assert stolen.get("/api/v1/live").status_code == 401
    assert changing.submit("/account", old=password, new="short", again="short").status_code == 400
    assert changing.submit("/account", old=password, new="a longer one", again="a longer one").status_code == 303
    assert [it.get("/api/v1/live").status_code for it in (changing, other)] == [200, 401]
    console.admin.submit_and_confirm("/users", verb="remove", name="desk 2")
    assert changing.get("/api/v1/live").status_code == 401
    assert "one person who is an admin" in console.admin.submit("/users", verb="role", name="admin", role="viewer").text


def test_notes_and_names_stay_text_in_pages_queries_and_spreadsheets(open_console):
    name, note = "=cmd|'/../<i>\"&?#%", '@SUM(1) </textarea><script>alert("\'); DROP TABLE alarms;--")</script>'
    console = open_console(cameras=[{"id": name, "train": "<i>", "coach": "<i>", "presets": {"<i>": "1"}}])
    alarm = console.alarm(name, sound=noise(12))
    assert "<i>" not in console.admin.get("/").text
    console.admin.submit("/act", verb="hold", alarm=alarm, note=note)
    console.admin.submit("/act", verdict="false", alarm=alarm, note=note)
    console.operator.act("mute", camera=name, minutes=1, note=note)
    camera_page = re.search(r'href="(/camera[^"]+)"', console.admin.get("/fleet").text)[1]
    for page in (camera_page, "/alarms", f"/alarms/{alarm}", "/fleet", "/learning", "/audit"):
        response = console.admin.get(page).raise_for_status()
        assert "&lt;i&gt;" in response.text
        assert not re.search("<i>|<script>|hunter2", response.text)
        assert "default-src 'self'" in response.headers["content-security-policy"]
    assert [(it["camera"], it["note"]) for it in console.admin.api("alarms", camera=name)] == [(name, note)]
    assert console.admin.api("alarms", camera="' OR 1 --") == []
    cells = [cell for row in csv.reader(io.StringIO(console.admin.get("/api/v1/audit.csv").text)) for cell in row]
    assert {f"'{name}", f"'{note}"} <= set(cells)
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.parametrize(
    ("request_", "status", "says"),
    [
        ({"content": bytes(2**20)}, 413, "256 kB"),
        ({"content": iter([bytes(2**16)] * 16)}, 413, "256 kB"),
        ({"json": {"verb": "dance"}}, 422, "dance"),
        ({"json": {"verb": "mute", "camera": "a", "minutes": 10**6}}, 422, "minutes"),
        ({"json": {"verb": "resolve", "alarm": "x", "verdict": "real", "note": "n" * 2_001}}, 422, "note"),
        ({"json": {"verb": "acknowledge", "alarm": "x"}}, 404, "no such alarm"),
    ],
)
def test_a_bad_request_is_told_why(console, request_, status, says):
    response = console.operator.post("/api/v1/actions", **request_)
    assert (response.status_code, says in response.json()["detail"]) == (status, True)


def test_with_a_certificate_it_speaks_https_and_its_cookie_never_travels_without(tmp_path):
    certificates = Certificates(tmp_path)
    RunningConsole(tmp_path).close()
    with RunningConsole(tmp_path, console={"cert_file": certificates.cert, "key_file": certificates.key}) as console:
        context = ssl.create_default_context(cafile=certificates.ca)
        cookie = httpx.get(f"{console.url}login", verify=context, trust_env=False).headers["set-cookie"]
    assert console.url.startswith("https://")
    assert {"secure", "httponly", "samesite=lax"} <= set(cookie.split("; "))


def test_the_audit_log_cannot_be_changed_and_a_later_schema_is_left_alone(tmp_path):
    RunningConsole(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "console.sqlite", isolation_level=None)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)
        for change in ("DELETE FROM audit", "UPDATE audit SET actor = 'x'", "UPDATE audit SET detail = ''"):
            with pytest.raises(sqlite3.IntegrityError, match="append only"):
                database.execute(change)
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(SettingsError, match="schema version 4 needs a later release"):
        RunningConsole(tmp_path)
