"""The viewer server in the guest."""

import json
import struct

import pytest

from browsing import click, keys, press
from cli import wait_until
from website import BUTTON, FIELD, LINK, SITE

BASELINE_FRAME = b"\xff\xc0\x00\x11\x08"
CONTROL = 2


def test_a_frame_is_a_baseline_jpeg_of_the_viewport_with_its_url(browser, website):
    url = f"{SITE}/frame?a=%20&b"
    browser.navigate(url)
    assert website.expect_shown("/frame").query["size"] == "1280x800"
    frame = browser.frame_of(url)
    assert struct.unpack_from("!HH", frame.jpeg.partition(BASELINE_FRAME)[2]) == (800, 1280)
    browser.navigate(f"{url}#moved")
    assert browser.frame_of(f"{url}#moved", frame.number).number > frame.number


def test_clicks_and_keys_reach_the_site(browser, website):
    assert browser.log_in(website, "bo").cookie == "user=bo"
    browser.send(*click(*FIELD), *keys("x"), *press("a", 65, CONTROL), *keys("ok"))
    browser.send(*press("Backspace", 8), {"type": "text", "text": " 日本"}, *click(*BUTTON))
    assert website.expect("/report/note").query["text"] == "o 日本"


def test_back_forward_and_reload(browser, website):
    browser.open(website, "/first")
    browser.open(website, "/second")
    for kind, path in [("back", "/first"), ("forward", "/second"), ("reload", "/second")]:
        website.forget()
        browser.send({"type": kind})
        assert website.expect("/report/shown").query["path"] == path


def test_a_new_tab_is_shown_and_scrolls(browser, website):
    browser.open(website, "/home")
    before = browser.frame_of(f"{SITE}/home")
    browser.send(*click(*LINK))
    website.expect_shown("/tall")
    assert browser.frame_of(f"{SITE}/tall", before.number).jpeg != before.jpeg
    browser.send({"type": "wheel", "x": 100, "y": 100, "dx": 0, "dy": 300})
    assert website.expect("/report/scroll").query == {"y": "300"}


def test_a_dialog_does_not_block_its_page(browser, website):
    assert browser.open(website, "/alert")


@pytest.mark.parametrize(
    "event",
    [
        {"type": "navigate", "url": "file:///etc/hostname"},
        {"type": "navigate", "url": "javascript:1"},
        {"type": "mouse", "action": "down", "x": "1", "y": 1},
        {"type": "key", "action": "hold", "key": "a"},
        {"type": "eval"},
        "reload",
    ],
    ids=str,
)
def test_a_bad_event_is_refused_with_all_of_its_array(browser, website, event):
    events = [{"type": "navigate", "url": f"{SITE}/refused"}, event]
    assert browser.ask("POST", "/input", json.dumps(events)).status == 400
    assert "/refused" not in [one.path for one in website.visits]


def test_what_a_page_could_send_is_refused(browser):
    assert browser.ask("POST", "/input", "[]").status == 204
    assert browser.ask("POST", "/input", "[]", {"Origin": SITE}).status == 403
    assert browser.ask("GET", "/frame?after=0", None, {"Host": "web.test:9223"}).status == 403


@pytest.mark.slow
def test_the_browser_comes_back_after_it_is_closed(browser, website):
    find = "pgrep --oldest --uid browser"
    before = browser.frame_of(browser.frame().url)
    old = browser.shell(find)
    browser.shell(f"kill {old}")
    wait_until(lambda: browser.shell(find, status=None) != old)
    assert browser.frame_of("about:blank", before.number)
    assert browser.open(website, "/again")
