"""usage: screenshot.py URL FILE [TEMPLATE]

Renders a page to a PNG, in the Chromium that is already running in the sandbox.
"""

import sys

from dayfly import Sandbox

SCRIPT = """
import os, sys
from playwright.sync_api import sync_playwright

with sync_playwright() as p:
    browser = p.chromium.connect_over_cdp(os.environ["DAYFLY_CDP_URL"])
    page = browser.contexts[0].new_page()
    page.goto(sys.argv[1])
    page.screenshot(path="shot.png")
    print(page.title())
"""


def main(url: str, file: str, template: str = "browser") -> None:
    with Sandbox.create(template=template, ttl_seconds=600) as box:
        box.filesystem.write("/workspace/run.py", SCRIPT)
        result = box.exec(["python3", "run.py", url], timeout_seconds=300)
        if result.exit_code != 0:
            sys.exit(result.stderr or "the script was stopped")
        box.filesystem.download("/workspace/shot.png", file)
        print(result.stdout, end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
