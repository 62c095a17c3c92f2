"""A person at the view page, in a real browser."""

import httpx
from playwright.sync_api import expect

from harness import TIMEOUT, wait_until
from view_site import ROW_HEIGHT, SITE

BLUE = [0, 0, 255]
READ_PIXEL = """([x, y]) => {
  const canvas = document.getElementById("screen"), scale = canvas.width / canvas.clientWidth;
  return [...canvas.getContext("2d").getImageData(x * scale, y * scale, 1, 1).data.slice(0, 3)];
}"""

expect.set_options(timeout=TIMEOUT * 1000)


def leave_one_blank_tab(url):
    def send(*events):
        httpx.post(f"{url}input", json=events, timeout=TIMEOUT).raise_for_status()

    def state():
        answer = httpx.get(f"{url}state", timeout=TIMEOUT).raise_for_status()
        return answer.json() if answer.content else state()

    def close_others():
        now = state()
        if (dialog := now["dialog"]) is not None:
            send({"type": "answer", "id": dialog["id"], "accept": True})
        send(*({"type": "close_tab", "id": one["id"]} for one in now["tabs"][:-1]))
        send(*({"type": "forget_download", "id": one["id"]} for one in now["downloads"]))
        return len(now["tabs"]) == 1

    send({"type": "open_tab"})
    wait_until(close_others)
    httpx.post(f"{url}copy", timeout=TIMEOUT)


class Person:
    def __init__(self, context, remote):
        self.remote, self.page, self.errors = remote, context.new_page(), []
        self.page.set_default_timeout(TIMEOUT * 1000)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.keyboard, self.role = self.page.keyboard, self.page.get_by_role
        self.address, self.tabs = self.page.locator("#address"), self.page.locator("[role=tab]")
        self.status, self.notice = self.page.locator("#status"), self.page.locator("#notice")
        self.dialog, self.failure = self.role("dialog"), self.page.locator("#failure")

    def arrive(self, url):
        self.page.goto(url)
        expect(self.status).to_have_text("Watching" if "/watch/" in url else "Live")
        return self

    def enter(self, text):
        self.address.fill(text)
        self.address.press("Enter")

    def open(self, path):
        self.enter(SITE + path)
        self.expect_page(path)

    def expect_page(self, path):
        self.remote.expect("shown", path)
        expect(self.page).to_have_title(f"Remote: Page {path}")
        self.wait_until(self.is_fitted)

    def is_fitted(self):
        screen, stage = (self.page.locator(one).bounding_box() for one in ("#screen", "#stage"))
        return all(abs(screen[side] - stage[side]) <= 1 for side in ("width", "height"))

    def wait_until(self, condition):
        """Waits while the browser's events keep being handled."""
        return wait_until(lambda: self.page.wait_for_timeout(0) or condition())

    def at(self, row, x=20):
        box = self.page.locator("#screen").bounding_box()
        return box["x"] + x, box["y"] + (row + 0.5) * ROW_HEIGHT

    def click(self, row, x=20, **options):
        self.page.mouse.click(*self.at(row, x), **options)

    def press(self, name):
        self.role("button", name=name, exact=True).click()

    def pixel(self, x, y):
        return self.page.evaluate(READ_PIXEL, [x, y])

    def expect_blue(self, is_blue=True):
        def looks_blue():
            return all(abs(a - b) < 9 for a, b in zip(self.pixel(350, 300), BLUE, strict=True))

        self.wait_until(lambda: looks_blue() == is_blue)

    def set_clipboard(self, text):
        self.page.evaluate("(text) => navigator.clipboard.writeText(text)", text)

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
