"""Single sign-on, against a real provider."""

import html
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from devstack.console import Client, logged_in
from devstack.servers.sign_on import CLIENT_SECRET, IdentityProvider
from hubbub_console.sign_on import provider as flow
from hubbub_console.sign_on.claims import Claims
from hubbub_core.errors import SettingsError
from hubbub_core.runtime.logs import configure_logging
from hubbub_core.settings.reading.loading import load_settings
from hubbub_core.settings.sign_on import SignOnSettings


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("provider")).start() as provider:
        yield provider


@pytest.fixture
def console(open_console, provider):
    return open_console(sso=provider.settings)


@pytest.fixture
def sign_on(provider):
    def browser_and_last_answer(console, subject, query="", **claims):
        provider.set_account(subject, **claims)
        browser = Client(console.url)
        return browser, browser.get(provider.authorize(browser.get(f"/login/sso?{query}").headers["location"], subject))

    return browser_and_last_answer


def roles(console):
    return {it["name"]: it["role"] for it in console.admin.api("users") if it["is_from_provider"]}


def audited(console):
    entries = reversed(console.admin.api("audit"))
    return [(it["what"], it["subject"], it["detail"]) for it in entries if "(SSO" in it["subject"]]


def is_in(browser):
    return browser.get("/api/v1/cameras").status_code == 200


def test_a_user_comes_back_to_the_page_that_they_wanted_with_the_role_that_the_provider_gives(console, sign_on):
    assert 'href="/login/sso?next=%2Ffleet' in Client(console.url).get("/login?next=/fleet").text
    claims = {"preferred_username": "núria", "roles": ["payroll", "hubbub-viewer", "hubbub-operator"]}
    browser, answer = sign_on(console, "1", "next=/fleet&lang=ca", **claims)
    assert (answer.status_code, answer.headers["location"]) == (303, "/fleet")
    assert (is_in(browser), browser.get("/users").status_code) == (True, 403)
    assert ('lang="ca"' in (page := browser.get("/account").text), 'name="old"' in page) == (True, False)
    assert audited(console) == [("user added", "núria (SSO)", "operator"), ("signed on", "núria (SSO)", "operator")]
    assert not is_in(another := Client(console.url))
    assert [it.get(str(answer.url)).status_code for it in (browser, another)] == [400, 400]  # a code works once


def test_a_name_at_the_provider_takes_over_nobody(console, sign_on):
    viewer = {"roles": "hubbub-viewer"}
    for subject, name in enumerate(["admin", "ADMIN", "desk 1", "<b>a/b", "admin (SSO)"]):
        browser, answer = sign_on(console, str(subject), "next=//elsewhere.example", preferred_username=name, **viewer)
        assert (answer.headers["location"], browser.get("/users").status_code) == ("/", 403)
    sign_on(console, "0", preferred_username="renamed", **viewer)
    assert roles(console).keys() == {"admin (SSO)", "ADMIN (SSO 2)", "desk 1 (SSO)", "b_a_b (SSO)", "admin _SSO (SSO)"}
    assert logged_in(console.url, console.password).get("/users").status_code == 200


def test_the_provider_alone_decides_a_role_and_its_user_never_gets_a_password(console, sign_on):
    first, _ = sign_on(console, "1", email="pau@example.org", roles=["hubbub-admin"])
    name, token = "pau@example.org (SSO)", {"X-CSRF-Token": first.csrf()}
    assert first.post(f"/api/v1/users/{name}/reset", headers=token).status_code == 409
    assert first.patch(f"/api/v1/users/{name}", json={"role": "viewer"}, headers=token).status_code == 409
    assert "local admin" in first.delete("/api/v1/users/admin", headers=token).json()["detail"]
    assert Client(console.url).log_in(name, "").status_code == 401
    assert name in first.get("/users").text

    sign_on(console, "1", roles=["hubbub-viewer"])
    assert (is_in(first), first.get("/users").status_code) == (True, 403)
    _, answer = sign_on(console, "1", roles=["payroll"])
    assert (answer.status_code, is_in(first)) == (403, False)
    assert [it[0] for it in audited(console)][-3:] == ["role changed", "signed on", "no role"]


@pytest.mark.parametrize(
    ("claims", "says"),
    [({"roles": ["admin"]}, "no value of the claim roles gives one"), ({}, "sent no value for the claim roles")],
)
def test_a_user_without_a_role_is_told_why_and_may_try_another_account(console, sign_on, claims, says):
    browser, answer = sign_on(console, "1", preferred_username="pau", **claims)
    assert (answer.status_code, says in answer.text, is_in(browser), roles(console)) == (403, True, False, {})
    assert audited(console) == [("no role", "pau (SSO)", "")]
    assert "prompt=login" in browser.get("/login/sso").headers["location"]


def test_a_public_client_gets_nested_roles_from_userinfo_and_its_session_ends(
    open_console, provider, sign_on, monkeypatch
):
    own = {"client_id": "public", "client_secret": None, "roles_claim": "realm_access.roles", "session_hours": 1}
    console = open_console(sso=provider.settings | own | {"roles": {"operator": "Sala de control"}})
    browser, _ = sign_on(console, "1", realm_access={"roles": ["Sala de control", "hubbub-admin"]})
    assert (roles(console), is_in(browser)) == ({"1 (SSO)": "operator"}, True)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3_601)
    assert (is_in(browser), is_in(console.admin)) == (False, True)


def test_roles_may_be_in_the_access_token_alone(open_console, provider, sign_on):
    own = {"client_id": "signed-access", "roles_claim": "resource_access.hubbub.roles"}
    console = open_console(sso=provider.settings | own)
    sign_on(console, "1", resource_access={"hubbub": {"roles": ["hubbub-operator"]}})
    assert roles(console) == {"1 (SSO)": "operator"}


def test_after_a_logout_the_next_person_at_the_desk_is_asked_who_they_are(console, sign_on):
    browser, _ = sign_on(console, "1", roles=["hubbub-viewer"])
    assert "prompt" not in browser.get("/login/sso").headers["location"]
    browser.submit("/logout")
    assert (is_in(browser), "prompt=login" in browser.get("/login/sso").headers["location"]) == (False, True)


def test_an_answer_counts_only_for_the_login_that_asked_for_it(console, provider):
    provider.set_account("1", roles=["hubbub-admin"])
    browser = Client(console.url)

    def answer(subject="1", **changes):
        url = httpx.URL(browser.get("/login/sso").headers["location"]).copy_merge_params(changes)
        return provider.authorize(str(url), subject)

    assert "another browser" in Client(console.url).get(answer()).text
    assert "nonce" in browser.get(answer(nonce="other")).text
    assert "invalid_grant" in browser.get(answer(code_challenge="a" * 43)).text
    assert "access_denied" in browser.get(answer(None)).text
    assert "call us" not in browser.get("/login/sso/callback?error=x&error_description=call us").text
    assert (is_in(browser), roles(console)) == (False, {})


def test_a_wrong_secret_is_named_and_never_shown(open_console, provider, sign_on, capsys):
    configure_logging()
    console = open_console(sso=provider.settings | {"client_secret": f"{CLIENT_SECRET}2"})
    _, answer = sign_on(console, "1", roles=["hubbub-admin"])
    log = capsys.readouterr().err
    assert ("invalid_client" in answer.text, "invalid_client" in log) == (True, True)
    assert "hunter2" not in answer.text + log + repr(console.settings.sso)


def test_a_provider_whose_certificate_is_unknown_is_not_believed(open_console, provider, capsys):
    configure_logging()
    console = open_console(sso=provider.settings | {"ca_file": None})
    assert Client(console.url).get("/login/sso").status_code == 503
    assert "CERTIFICATE_VERIFY_FAILED" in capsys.readouterr().err


def test_a_local_admin_gets_in_while_the_provider_hangs_or_is_down(open_console, provider, sign_on, monkeypatch):
    with provider.hung():
        console = open_console(sso=provider.settings)
        monkeypatch.setattr(flow, "TIMEOUT_S", 600)
        browser, pool = Client(console.url), ThreadPoolExecutor(50)  # more than the console has threads
        waiting = [pool.submit(browser.get, "/login/sso") for _ in range(50)]
        assert is_in(logged_in(console.url, console.password))
        assert not any(it.done() for it in waiting)
        monkeypatch.setattr(flow, "TIMEOUT_S", 0.2)
        assert "does not answer" in Client(console.url).get("/login/sso").text
    assert {it.result().status_code for it in waiting} == {303}
    monkeypatch.undo()
    signed_on, _ = sign_on(console, "1", roles=["hubbub-viewer"])
    with provider.away():
        answer = Client(console.url).get("/login/sso")
        assert (answer.status_code, 'name="password"' in answer.text, is_in(signed_on)) == (503, True, True)
    assert is_in(sign_on(console, "1", roles=["hubbub-viewer"])[0])  # it has new keys now


def test_behind_a_proxy_the_provider_is_given_the_public_address(open_console, provider):
    console = open_console(sso=provider.settings, console={"url": "https://hubbub.example.org/"})
    browser = Client(console.url)
    assert 'href="https://hubbub.example.org/login/sso?' in html.unescape(browser.get("/login").text)
    asked = httpx.URL(browser.get("/login/sso").headers["location"]).params
    assert asked["redirect_uri"] == "https://hubbub.example.org/login/sso/callback"


def test_without_a_provider_nothing_offers_it(open_console):
    browser = Client(open_console().url)
    assert ("/login/sso" in browser.get("/login").text, browser.get("/login/sso").status_code) == (False, 404)


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("resource_access.rail.hubbub.roles", {"resource_access": {"rail.hubbub": {"roles": ["boss"]}}}, "admin"),
        ("resource_access.hubbub.roles", {"resource_access": {"other": {"roles": ["boss"]}}}, None),
        ("https://example.org/roles", {"https://example.org/roles": "boss"}, "admin"),
        ("urn:project:roles", {"urn:project:roles": {"boss": {"1": "org"}}}, "admin"),
        (["roles", "groups"], {"roles": [7], "groups": ["CN=Desk,OU=Rail", None, {}]}, "operator"),
        ("groups", {"groups": [7, "Boss", "boss2"]}, "viewer"),
        ("groups.names", {"groups": ["boss"]}, None),
    ],
)
def test_roles_are_read_as_providers_give_them(claim, claims, role):
    settings = SignOnSettings(roles_claim=claim, roles={"Admin": "boss", "operator": ["CN=Desk,OU=Rail"], "viewer": 7})
    assert Claims(settings, (claims,)).role == role


def test_too_many_groups_for_entra_to_list_are_named_as_the_cause():
    claims = Claims(SignOnSettings(roles_claim="groups"), ({"_claim_names": {"groups": "src1"}},))
    assert "too many groups" in str(claims.why_no_role())


@pytest.mark.parametrize(
    ("more", "says"),
    [
        ("issuer: 'http://login.example.org'", "sso.issuer: it must begin with https://"),
        ("issuer: 'https://me:hunter2@login.example.org'", "sso.issuer: .* no login"),
        ("client_secret: hunter2", "give both issuer and client_id"),
        ("isuer: x", "did you mean issuer"),
        ("issuer: 'https://a.example', roles: {boss: x}", "sso.roles.boss"),
        ("issuer: 'https://a.example', client_secret_env: NOT_SET", "client_secret_env names"),
        ("issuer: 'https://a.example', client_secret_file: absent", "client_secret_file: .*absent: No such file"),
    ],
)
def test_wrong_settings_are_refused_by_name(tmp_path, more, says):
    (tmp_path / "hubbub.yaml").write_text(f"sso: {{client_id: hubbub, {more}}}")
    with pytest.raises(SettingsError, match=says) as refusal:
        load_settings(tmp_path / "hubbub.yaml").sso.secret()
    assert "hunter2" not in str(refusal.value)
