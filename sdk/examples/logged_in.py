"""usage: logged_in.py LOGIN_URL PAGE_URL... <fields.json

Logs in once, and then reads each page in its own copy of the logged-in browser. The input has the
login form's values by their fields' names. The copies can reach only the pages' hosts.
"""

import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from dayfly import Client, Sandbox

SCRIPT = """
import json, os, sys
from playwright.sync_api import sync_playwright

with sync_playwright() as p:
    browser = p.chromium.connect_over_cdp(os.environ["DAYFLY_CDP_URL"])
    page = browser.contexts[0].new_page()
    page.goto(sys.argv[1])
    if fields := json.load(sys.stdin):
        for name, value in fields.items():
            page.fill(f"[name={name}]", value)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    print(page.inner_text("body"))
    page.close()
"""


def visit(box: Sandbox, url: str, fields: dict[str, str]) -> str:
    result = box.exec(["python3", "-c", SCRIPT, url], stdin=json.dumps(fields), timeout_seconds=600)
    if result.exit_code != 0:
        sys.exit(result.stderr or "the script was stopped")
    return result.stdout


def main(login_url: str, *urls: str) -> None:
    name = f"login-{uuid.uuid4().hex}"

    def job(url: str) -> str:
        with Sandbox.create(from_snapshot=name, allow=[urlsplit(url).netloc]) as box:
            return visit(box, url, {})

    with Sandbox.create(template="browser", allow=[urlsplit(login_url).netloc]) as box:
        visit(box, login_url, json.load(sys.stdin))
        box.snapshot(name)
    # The snapshot holds the session, so treat it as you would the password.
    try:
        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(job, urls), sep="", end="")
    finally:
        with Client() as client:
            client.remove_snapshot(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
