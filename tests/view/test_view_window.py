"""Tabs, the toolbar, and pages that cannot be shown."""

import httpx
import pytest
from playwright.sync_api import expect

from harness import TIMEOUT, wait_until
from view_site import PLAIN, PORT, SITE, TLS_PORT


@pytest.mark.parametrize("way", ["control", "middle"])
def test_a_link_opens_in_a_tab_behind(person, remote, way):
    person.open("/links")
    if way == "control":
        person.keyboard.down("Control")
    person.click(0, button="left" if way == "control" else "middle")
    person.keyboard.up("Control")
    expect(person.tabs).to_have_text(["Page /links", "Page /blue"])
    expect(person.address).to_have_value(f"{SITE}/links")

    person.tabs.last.click()
    person.expect_blue()
    person.click(0)
    remote.expect("clicked", "blue")


def test_tabs_and_popups_are_switched_and_closed(person, remote):
    person.open("/links")
    person.click(1)
    person.expect_blue()
    person.tabs.first.click()
    person.expect_blue(False)
    person.click(2)
    person.expect_page("/popup")
    person.click(0)
    remote.expect("popup", "done")
    expect(person.address).to_have_value(f"{SITE}/links")

    person.role("button", name="Close tab").first.click()
    expect(person.tabs).to_have_text(["Page /blue"])
    person.press("Close tab")
    expect(person.tabs).to_have_text(["New tab"])
    person.press("New tab")
    expect(person.tabs).to_have_count(2)
    expect(person.address).to_be_focused()


def test_the_history_has_buttons_and_keys(person, remote):
    back, forward = (person.role("button", name=name) for name in ("Back", "Forward"))
    expect(back).to_be_disabled()
    for path in ("/first", "/tall", "/third"):
        person.open(path)
    expect(forward).to_be_disabled()
    back.click()
    person.expect_page("/tall")
    person.keyboard.press("Space")
    person.wait_until(lambda: any(int(y) > 0 for y in remote.reports("scroll")))
    for key, path in [("F5", "/tall"), ("Alt+ArrowLeft", "/first"), ("Alt+ArrowRight", "/tall")]:
        person.keyboard.press(key)
        person.expect_page(path)
    expect(forward).to_be_enabled()


def test_the_title_and_the_pointer_follow_the_page(person):
    screen = person.page.locator("#screen")
    person.open("/links")
    person.page.mouse.move(*person.at(0))
    expect(screen).to_have_css("cursor", "pointer")
    expect(person.page.locator("#link")).to_have_text(f"{SITE}/blue")
    person.click(5)
    expect(person.page).to_have_title("Remote: Renamed")
    expect(screen).to_have_css("cursor", "default")
    expect(screen).to_have_attribute("title", "Remote site: A tip")


def test_find_scrolls_to_a_match_or_says_that_there_is_none(person, remote):
    person.open("/tall")
    person.keyboard.press("Control+f")
    person.keyboard.type("needle")
    person.wait_until(lambda: any(int(y) > 2000 for y in remote.reports("scroll")))
    expect(person.page.get_by_text("No match")).to_be_hidden()
    person.keyboard.type("ss")
    expect(person.page.get_by_text("No match")).to_be_visible()


def test_the_page_fits_the_window_and_zooms(person, remote):
    person.open("/links")
    person.page.set_viewport_size({"width": 600, "height": 600})
    remote.expect("width", "600")
    for _ in range(5):
        person.keyboard.press("Control+=")
    remote.expect("width", "300")
    person.wait_until(person.is_fitted)
    person.click(1)  # The first row is now twice as high.
    person.expect_blue()
    expect(person.tabs).to_have_count(1)
    remote.forget()
    person.press("200%")
    remote.expect("width", "600")


def test_a_denied_site_says_so_and_an_unknown_one_does_not(person, remote):
    remote.deny("denied.example")
    person.enter("denied.example")
    expect(person.failure).to_contain_text("egress policy denied this site")
    expect(person.failure).to_contain_text("a rule denies it")
    person.enter("unknown.example")
    expect(person.failure).to_contain_text(remote.unknown_name)
    person.open("/first")
    expect(person.failure).to_be_hidden()


def test_a_bare_name_opens_by_https_or_else_by_http(person):
    insecure = person.page.get_by_text("Not secure")
    person.enter(f"web.test:{TLS_PORT}/first")
    person.expect_page("/first")
    expect(insecure).to_be_hidden()
    person.enter(f" web.test:{PORT}/second")
    person.expect_page("/second")
    expect(person.address).to_have_value(f"{PLAIN}/second")
    expect(insecure).to_be_visible()
    person.press("Back")
    person.expect_page("/first")

    person.enter(f"https://web.test:{PORT}/second")
    expect(person.failure).to_contain_text("no secure connection")


def test_what_is_no_address_is_refused_with_its_cause(person):
    person.open("/first")
    causes = {"some words": "not an address", "web.test:99999": "65535", "file:///etc": "http"}
    for text, cause in causes.items():
        person.enter(text)
        expect(person.notice).to_contain_text(cause)
    person.keyboard.press("Escape")
    expect(person.address).to_have_value(f"{SITE}/first")


def test_a_wrong_certificate_stops_the_page_until_the_person_goes_on(person, remote):
    person.enter(f"{remote.addresses[0]}:{TLS_PORT}/first")
    expect(person.failure).to_contain_text("not private")
    assert remote.reports("shown") == []
    person.press("Continue unsafely")
    person.expect_page("/first")
    # The exception is for that site alone.
    person.enter(f"{remote.addresses[1]}:{TLS_PORT}")
    expect(person.failure).to_contain_text("not private")


def test_a_slow_site_shows_and_can_be_stopped(person):
    person.open("/first")
    person.enter(f"{SITE}/silent")
    expect(person.status).to_have_text("Loading")
    person.press("Stop")
    expect(person.status).to_have_text("Live")
    expect(person.address).to_have_value(f"{SITE}/first")


def test_a_hung_page_shows_and_can_be_closed(person):
    person.open("/busy")
    person.click(0)
    expect(person.status).to_have_text("Page not responding")
    person.press("Close tab")
    expect(person.tabs).to_have_text(["New tab"])
    person.open("/first")
    expect(person.status).to_have_text("Live")


def test_a_watcher_follows_and_changes_nothing(person, new_person, remote):
    person.open("/links")
    watcher = new_person(remote, viewport={"width": 700, "height": 600}).arrive(remote.watch_url)
    expect(watcher.address).to_have_value(f"{SITE}/links")
    watcher.click(5)
    person.click(0)
    watcher.expect_blue()
    expect(watcher.page).to_have_title("Remote: Page /blue")
    expect(watcher.role("button", name="Back")).to_be_hidden()
    assert "700" not in remote.reports("width")


def test_a_watcher_follows_an_agent_and_leaves_it_its_dialogs(playwright, new_person, local_remote):
    def is_driven():
        answer = httpx.get(f"{local_remote.watch_url}state", timeout=TIMEOUT)
        return not answer.content or answer.json()["sized"]

    wait_until(lambda: not is_driven())
    with playwright.chromium.connect_over_cdp("http://127.0.0.1:9222") as agent:
        first, _ = agent.contexts[0].new_page(), agent.contexts[0].new_page()
        watcher, dialogs = new_person(local_remote).arrive(local_remote.watch_url), []
        first.on("dialog", lambda dialog: dialogs.append(dialog))
        first.goto(f"{SITE}/dialogs")
        expect(watcher.address).to_have_value(f"{SITE}/dialogs")
        first.evaluate("setTimeout(() => report('confirm', confirm('Sure?')))")
        expect(watcher.role("button", name="OK")).to_be_disabled()

        person = new_person(local_remote).arrive(local_remote.view_url)
        expect(person.dialog).to_contain_text("Sure?")
        dialogs[0].accept()
        assert local_remote.expect("confirm") == "true"
