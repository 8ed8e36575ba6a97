"""Pages tell the truth, keep to their users' rights, and fit a phone."""

import zipfile
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from devstack.audio import noise
from devstack.browser import log_in
from devstack.network import LoadBalancer
from devstack.process import wait_until
from hubbub.cli.commands.demo import RECORDING

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
# The buttons and links of the menu in which a word runs over two lines.
BROKEN_WORDS = """() => [...document.querySelectorAll("button, nav a")].filter((control) =>
  [...control.childNodes].some((text) => text.data && [...text.data.matchAll(/[^\\s-]+/g)].some((word) => {
    const range = new Range();
    range.setStart(text, word.index);
    range.setEnd(text, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }))).map((it) => it.textContent)"""


def listenings(console):
    return [it["actor"] for it in console.admin.api("audit") if it["what"] in ("listened", "clip fetched")]


def play_to_the_end(page):
    page.evaluate("window.hasEnded = false, player.onended = () => (hasEnded = true), 0")
    page.keyboard.press("p")
    page.wait_for_function("() => hasEnded")


@pytest.mark.parametrize("change", ["demoted", "removed"])
def test_each_playing_is_logged_and_none_is_possible_once_the_right_has_gone(new_page, console, change):
    page, keeper = new_page(), console.admin.as_program("keeper", "admin")
    alarm = console.alarm(sound=noise(0.6), start_s=0)
    log_in(page, f"{console.url}alarms/{alarm}", keeper.add_user("Núria", "operator", is_program=False), "Núria")
    page.wait_for_function("() => document.querySelector('.spectrogram img').naturalWidth")
    assert listenings(console) == []
    for count in (1, 2):
        play_to_the_end(page)
        assert listenings(console) == ["Núria"] * count
    keeper.request("DELETE" if change == "removed" else "PATCH", "/api/v1/users/Núria", json={"role": "viewer"})
    expect(page.locator("#player")).to_have_count(0)
    expect(page.locator("main button:visible")).to_have_count(0)


@pytest.mark.parametrize("options", [pytest.param({}, marks=pytest.mark.slow), PHONE])
def test_the_cut_off_warning_stays_in_sight(new_page, console, options):
    page = new_page(**options)
    for number in range(15):
        console.alarm(f"camera {number}")
    page.clock.install()
    log_in(page, console.url, console.password)
    page.keyboard.type("j" * 15)
    page.route("**/*", lambda route: route.abort())
    wait_until(lambda: page.clock.fast_forward(11_000) or page.locator("#cut-off").is_visible(), "the warning", 30)
    expect(page.locator("#cut-off")).to_be_in_viewport()
    expect(page.locator("article").first).not_to_be_in_viewport()
    page.unroute("**/*")
    expect(page.locator("#cut-off")).to_be_hidden()


@pytest.mark.slow
def test_a_page_recovers_from_connections_that_have_gone_silent(new_page, console):
    with LoadBalancer(urlsplit(console.url).port) as network:
        log_in(page := new_page(), f"http://{network.address}/", console.password)
        console.alarm("a")
        expect(page.locator("article")).to_have_count(1)
        network.lose_node()
        console.alarm("d")
        expect(page.locator("article")).to_have_count(2, timeout=60_000)
        expect(page.locator("#cut-off")).to_be_hidden()


def test_a_refused_call_is_never_shown_as_told(page, console, crew):
    crew.answer = lambda _: 500
    page.visit(f"alarms/{console.alarm()}")
    page.slow_down()
    page.get_by_role("button", name="Notify the crew").click()
    expect(page.locator("#calls")).to_contain_text("it answered 500")
    page.visit("")
    expect(page.locator("article")).to_contain_text("Crew not told yet")
    crew.answer = lambda _: 204
    expect(page.locator("article")).to_contain_text("Crew told")


def test_the_history_s_times_are_in_the_browser_s_zone(new_page, console):
    page, hour_ago = new_page(timezone_id="Asia/Tokyo"), datetime.now(UTC) + timedelta(hours=9 - 1)
    console.alarm("a", "glass", ago_s=7_200)
    console.alarm("c", "bang")
    log_in(page, f"{console.url}alarms", console.password)
    page.get_by_text("Filters").click()
    page.get_by_label("From").fill(typed := f"{hour_ago:%Y-%m-%dT%H:%M}")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("tbody .kind")).to_have_text(["Bang"])
    expect(page.get_by_label("From")).to_have_value(typed)


def test_an_admin_downloads_the_evidence_and_erases_a_note_from_the_audit_log(page, console):
    console.operator.act("resolve", alarm=(alarm := console.alarm(sound=noise(1))), verdict="real", note="Zebulon")
    page.visit(f"alarms/{alarm}")
    page.get_by_label("Case number").fill("14")
    page.get_by_label("Recipient").fill("Police")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the evidence").click()
    assert b"For: Police" in zipfile.ZipFile(download.value.path()).read("README.txt")
    page.visit("audit?action=resolve")
    page.get_by_role("button", name="Erase the note").click()
    page.get_by_role("button", name="Yes, go on").click()
    expect(page.locator("tbody")).to_contain_text("note erased by admin")
    expect(page.locator("tbody")).not_to_contain_text("Zebulon")


@pytest.mark.parametrize("locale", [pytest.param("en", marks=pytest.mark.slow), "fr"])
def test_every_page_fits_a_phone_and_hides_no_place_or_cause(new_page, console, crew, locale):
    page, long_name = new_page(locale=locale, **PHONE), "9713-" + "a" * 80
    console.operator.act("resolve", alarm=console.alarm(long_name, "bang"), verdict="false", note="n" * 500)
    console.alarm("b", "aggression")
    console.operator.act("notify_crew", alarm=(alarm := console.alarm("a", "aggression", sound=noise(20))))
    link = wait_until(lambda: crew.taken, "the call")[0]["data"]["link"].removeprefix(console.url)
    log_in(page, console.url, console.password)
    pages = ["", "alarms?kind=aggression", f"alarms/{alarm}", "fleet", "train?id=9713", f"camera?id={long_name}", link]
    for path in (*pages, "learning", "audit?user=desk+1", "users", "retention", "account"):
        console.report_states({"a": "unreachable", long_name: "flat"}, "no route to it")
        assert page.goto(console.url + path).ok
        assert page.evaluate("[document.documentElement.lang, document.documentElement.scrollWidth]") == [
            locale,
            360,
        ], path
        assert page.evaluate(BROKEN_WORDS) == [], path
        if path.startswith(("alarms?", "fleet")):
            expect(page.locator("td", has_text="Train 9713").first).to_be_visible()
        if path == "fleet":
            expect(page.get_by_text("no route to it").first).to_be_visible()


def test_the_report_lists_its_alarms_and_plays_one_clip_at_a_time(browser, hubbub_cli, tmp_path):
    hubbub_cli("analyze", RECORDING, "--report", tmp_path / "report.html")
    with browser.new_context(**PHONE) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("#alarms tbody tr")).to_have_count(page.locator("audio").count())
        page.locator("#alarms a").last.click()
        expect(page.locator("article").last).to_be_in_viewport()
        playing = """async () => {
          const players = [...document.querySelectorAll("audio")].slice(0, 2);
          for (const player of players) await player.play();
          return [...players.map((it) => !it.paused), document.documentElement.scrollWidth];
        }"""
        assert page.evaluate(playing) == [False, True, 360]
