"""What the browser template holds."""

import json

import pytest

from cli import wait_until
from internet import DATABASE
from website import DOWNLOAD, PORT, SITE

PLAYWRIGHT = f"""
import os
from playwright.sync_api import sync_playwright

with sync_playwright() as p:
    page = p.chromium.launch().new_page()
    page.goto("{SITE}/playwright", timeout=0)
    print(page.title(), os.access(p.chromium.executable_path, os.X_OK))
    running = p.chromium.connect_over_cdp(os.environ["DAYFLY_CDP_URL"])
    print(*(page.url for page in running.contexts[0].pages), sep="\\n")
"""

PUPPETEER = f"""
import puppeteer from "puppeteer-core";

const browser = await puppeteer.launch();
const [page] = await browser.pages();
await page.goto("{SITE}/puppeteer", {{timeout: 0}});
console.log(await page.title());
await browser.close();
"""

# Prints the status of each process of the running Chromium, with its type.
PROCESSES = """
import json, os, sys
sys.path.append("/usr/local/lib/dayfly-browser")
from reseed import family, kind

def describe(pid):
    status = dict(line.strip().split(":", 1) for line in open(f"/proc/{pid}/status"))
    facts = {name: status[name].split()[0] for name in ("Uid", "Seccomp")}
    return facts | {"type": kind(pid), "net": os.readlink(f"/proc/{pid}/ns/net")}

print(json.dumps([describe(pid) for pid in family(int(sys.argv[1]))]))
"""
FIND_BROWSER = "pgrep --oldest --uid browser"


def test_playwright_launches_with_no_path_and_attaches_to_the_running_browser(browser, website):
    browser.open(website, "/attached")
    done = browser.exec("python3", "-c", PLAYWRIGHT)
    launched, *tabs = done.stdout.decode().splitlines()
    assert (launched, done.stderr) == ("Test site True", b"")
    assert f"{SITE}/attached" in tabs


@pytest.mark.slow
def test_puppeteer_launches_with_no_path(browser):
    assert browser.exec("node", "--input-type=module", "-e", PUPPETEER).stdout == b"Test site\n"


def test_renderers_are_in_chromiums_sandbox_and_nothing_is_root(browser, website):
    browser.open(website, "/")
    listed = browser.exec("python3", "-Sc", PROCESSES, browser.shell(FIND_BROWSER)).stdout
    main, *others = json.loads(listed)
    renderers = [one for one in others if one["type"] == "renderer"]
    assert "0" not in {one["Uid"] for one in [main, *others]}
    assert {one["Seccomp"] for one in renderers} == {"2"}
    assert main["Seccomp"] == "0"
    assert main["net"] not in {one["net"] for one in renderers}


def test_a_private_host_and_a_denied_name_fail_and_are_logged(browser, website):
    browser.set("--deny", "other.test")
    browser.navigate(f"{SITE}/leak")
    outcome = website.expect("/report/leak").query
    assert outcome == {"allowed": "sent", "denied": "failed", "private": "failed"}
    assert [one.host for one in website.visits if one.path == "/drop"] == [f"web.test:{PORT}"]
    wait_until(lambda: browser.logged(verdict="denied", name="other.test"))
    wait_until(lambda: browser.logged(verdict="denied", address=DATABASE, port=PORT))


def test_a_download_lands_in_the_guest(browser):
    browser.navigate(f"{SITE}/download")
    saved = wait_until(lambda: browser.shell("cat ~browser/Downloads/gift.txt", status=None))
    assert saved == DOWNLOAD
