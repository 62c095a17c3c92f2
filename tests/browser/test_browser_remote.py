"""The ways to a sandbox's browser from outside: `dayfly browse`, and the service's URLs.

A client of the CDP URL runs in a second sandbox. A relay on the test internet leads it to the
host's loopback. tests/view drives the view page itself.
"""

import itertools
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from dayfly import Client, Sandbox

from cli import TIMEOUT, dayfly, refusal, start, wait_until
from internet import namespace
from servers import copy, in_thread
from website import OTHER_SITE, PRIVATE_SITE, SITE

SDK = Path(__file__).resolve().parents[2] / "sdk"
RELAY_PORTS = itertools.count(8600)
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def relayed(running_internet):
    """A function that turns a URL on the host's loopback into one that a sandbox can reach."""

    def relay(url):
        parts, port = urlsplit(url), next(RELAY_PORTS)
        with namespace(running_internet.fd):
            listener = socket.create_server(("", port))

        def join(near):
            with near, socket.create_connection((parts.hostname, parts.port)) as far:
                in_thread(copy, near, far)
                copy(far, near)

        def accept():
            while True:
                in_thread(join, listener.accept()[0])

        in_thread(accept)
        return parts._replace(netloc=f"web.test:{port}").geturl()

    return relay


@contextmanager
def running(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


def fetch(url, **options):
    return httpx.request("POST" if options else "GET", url, timeout=TIMEOUT, **options)


@pytest.fixture(scope="module")
def service(running_website):
    """Runs the service, and yields the environment variables that point the SDKs at it."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    key = dayfly("key", "create", name).stdout.decode().strip()
    with running(start("serve", "--listen", "127.0.0.1:0", "--prepare", "none")) as daemon:
        url = daemon.stdout.readline().decode().split()[-1]
        yield {"DAYFLY_API_URL": url, "DAYFLY_API_KEY": key}
    dayfly("key", "revoke", name)


@pytest.fixture(scope="module")
def box(service):
    with (
        Client(*service.values()) as client,
        Sandbox.create(template="browser", client=client) as made,
    ):
        yield made


def test_dayfly_browse_gives_two_links_and_names_what_its_policy_denies(website):
    def failure_of(url):
        assert fetch(page + "input", json=[{"type": "navigate", "url": url}]).is_success

        def look():
            answer = fetch(watch + "state")
            failure = answer.content and answer.json()["failure"]
            return failure and failure["host"] in url and failure

        return wait_until(look)

    before = dayfly("ls", "-q").stdout
    flags = "--deny", "other.test", "--no-view-download"
    with running(start("browse", f"{SITE}/login", *flags)) as browsing:
        page = browsing.stdout.readline().decode().strip()
        watch = next(one for one in browsing.stderr if b"/watch/" in one).decode().split()[-1]
        website.expect_shown("/login")
        assert fetch(page + "frame").status_code == fetch(watch + "frame").status_code == 200
        assert fetch(page[:-2] + "x/frame").status_code == 404
        assert fetch(watch.replace("/watch/", "/view/") + "frame").status_code == 404
        assert fetch(page + "download?id=1").status_code == 403
        assert fetch(page.partition("/view")[0] + "/v1/sandboxes").status_code == 404

        assert failure_of(OTHER_SITE)["denial"] == "a rule denies it"
        assert failure_of(PRIVATE_SITE)["denial"]
        assert failure_of("http://web.test:8099")["denial"] == ""
        browsing.send_signal(signal.SIGINT)
        assert browsing.wait(TIMEOUT) == 0
    assert dayfly("ls", "-q").stdout == before


def test_browse_says_what_is_wrong(running_website):
    assert "http:// or https://" in refusal("browse", "file:///etc/hostname")
    assert "no address" in refusal("browse", "--listen", "nowhere")
    assert 'only the template "browser"' in refusal("browse", "--template", "base", SITE)


def test_the_view_url_gives_our_page_and_the_guests_pixels(box, website):
    url = box.browser.view_url
    page = fetch(url)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert page.text == (SDK.parent / "service/front/view/page.html").read_text()
    assert box.id not in url

    assert fetch(url + "input", json=[{"type": "navigate", "url": f"{SITE}/seen"}]).is_success
    website.expect_shown("/seen")
    frame = fetch(url + "frame")
    assert (frame.headers["Content-Type"], frame.content[:2]) == ("image/jpeg", b"\xff\xd8")


def test_playwright_attaches_through_the_cdp_url(box, browser, website, relayed):
    script = """
import sys
from playwright.sync_api import sync_playwright
with sync_playwright() as p:
    page = p.chromium.connect_over_cdp(sys.argv[1], timeout=0).contexts[0].pages[0]
    page.goto(sys.argv[2], timeout=0)
"""
    browser.exec("python3", "-c", script, relayed(box.browser.cdp_url), f"{SITE}/remote")
    website.expect("/remote")
    assert "remote" in box.exec("curl -s $DAYFLY_CDP_URL/json/list").stdout


@pytest.mark.slow
def test_the_example_takes_a_screenshot(service, website, tmp_path):
    command = [
        sys.executable,
        SDK / "examples/screenshot.py",
        f"{SITE}/shot",
        tmp_path / "shot.png",
    ]
    env = os.environ | service | {"PYTHONPATH": str(SDK / "python")}
    assert subprocess.check_output(command, env=env, text=True) == "Test site\n"
    assert (tmp_path / "shot.png").read_bytes().startswith(PNG)


@pytest.mark.slow
def test_the_example_logs_in_once_for_many_jobs(service, website):
    command = [sys.executable, SDK / "examples/logged_in.py", f"{SITE}/login"]
    command += [f"{SITE}/one", f"{SITE}/leak"]
    env = os.environ | service | {"PYTHONPATH": str(SDK / "python")}
    shown = subprocess.check_output(command, env=env, input='{"user": "me"}', text=True)
    assert shown.startswith("Test site\n")
    assert [one.query for one in website.visits if one.path == "/enter"] == [{"user": "me"}]
    assert {website.expect(path).cookie for path in ("/one", "/leak")} == {"user=me"}
    assert {one.host for one in website.visits} == {SITE.removeprefix("http://")}
