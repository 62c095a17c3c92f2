"""What fresh sandboxes must not share, and what forks must."""

from collections import namedtuple
from contextlib import ExitStack

import pytest

from browsing import Browser, click
from cli import dayfly, wait_until
from website import BUTTON, FIELD, SITE, TLS_SITE

First = namedtuple("First", "sandbox url cookie math crypto tls")


def client_random(browser, website):
    """Returns the client random of the browser's TLS handshake. It then turns egress off, so that a
    retry is not mistaken for the next sandbox's handshake."""
    website.client_randoms.clear()
    browser.navigate(TLS_SITE)
    wait_until(lambda: website.client_randoms)
    browser.set("--egress", "none")
    return website.client_randoms[0]


def first_steps(fresh, website):
    url = fresh.frame().url
    fresh.navigate(f"{SITE}/random")
    drawn = website.expect("/report/random")
    tls = client_random(fresh, website)
    fresh.set("--egress", "public")
    return First(fresh, url, drawn.cookie, drawn.query["math"], drawn.query["crypto"], tls)


@pytest.fixture(scope="module")
def parent(running_website):
    """A logged-in browser. It has already made a TLS handshake, so its random number generator has
    state that forks would inherit."""
    with Browser() as made:
        first = first_steps(made, running_website)
        assert made.log_in(running_website, "ada").cookie == "user=ada"
        yield first


@pytest.fixture(scope="module")
def stranger(parent, running_website):
    with Browser() as made:
        yield first_steps(made, running_website)


@pytest.mark.parametrize("kind", ["math", "crypto", "tls"])
def test_fresh_sandboxes_differ_in_their_randomness(parent, stranger, kind):
    assert getattr(parent, kind) != getattr(stranger, kind)


def test_a_fresh_sandbox_has_no_page_and_no_login(stranger):
    assert (stranger.url, stranger.cookie) == ("about:blank", None)


def test_the_browser_looks_up_no_name_of_its_own(stranger):
    assert {one["name"] for one in stranger.sandbox.logged(event="lookup")} == {"web.test"}


def test_forks_have_the_live_page_and_the_login_and_navigate_at_once(parent, website):
    parent.sandbox.send(*click(*FIELD), {"type": "text", "text": "unsent"}, *click(*BUTTON))
    website.expect("/report/note")
    assert ":8080" in parent.sandbox.shell("ss -Htn state established")

    notes, randoms = [], []
    with ExitStack() as children:
        for child in [children.enter_context(one) for one in parent.sandbox.brood(3)]:
            child.send(*click(*BUTTON))
            notes.append(website.expect("/report/note").query)
            child.navigate(f"{SITE}/next")
            assert website.expect("/next").cookie == "user=ada"
            randoms.append(client_random(child, website))
            dayfly("kill", child.id)

    assert [note["text"] for note in notes] == ["unsent"] * 3
    # They do share what is not reseeded, so the comparisons here can fail.
    assert len({note["math"] for note in notes}) == 1
    assert len({note["crypto"] for note in notes}) == len(set(randoms)) == 3
