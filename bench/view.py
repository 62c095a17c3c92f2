"""Times a click on the view page until its picture, and counts the bytes that the page receives.

It calls the routes of `dayfly browse` as the page does, so the user's own browser is not timed.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from browser import URL, serving
from hosts import server
from report import Measurement
from setting import Setting

RUNS_MAX = 10
SETTLE_SECONDS = 1
IDLE_SECONDS = 60
SCROLL_PIXELS = 300
POINT = {"x": 100, "y": 20}
CLICK = [{"type": "mouse", "action": action} | POINT for action in ("down", "up")]
WHEEL = [{"type": "wheel", "dy": SCROLL_PIXELS} | POINT]

PAGE = (
    "<!doctype html><meta charset=utf-8><link rel=icon href=data:,><title>Orders</title>"
    "<body style='font-family: sans-serif; margin: 0'>"
    "<h1 style='margin: 0' onclick='this.innerText += 1'>Orders</h1>"
    + "".join(
        f"<p>Order number {n} was sent, and <a href=/>its bill</a> is paid." for n in range(300)
    )
)


class Viewer:
    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        self.numbers = {"frame": 0, "state": 0}

    def call(self, route: str, events: object = None) -> tuple[dict[str, str], bytes]:
        with closing(HTTPConnection(self.url.netloc)) as connection:
            body = json.dumps(events) if events else None
            connection.request("POST" if body else "GET", self.url.path + route, body)
            response = connection.getresponse()
            assert response.status < 300, response.read()
            return dict(response.headers), response.read()

    def poll(self, kind: str) -> tuple[int, bool]:
        """Returns the size of the response, and whether it had news."""
        headers, body = self.call(f"{kind}?after={self.numbers[kind]}")
        if body:
            self.numbers[kind] = int(headers.get("X-Frame") or json.loads(body)["number"])
        lines = ["HTTP/1.1 204 No Content", *map(": ".join, headers.items()), "", ""]
        return len("\r\n".join(lines)) + len(body), bool(body)

    def drain(self) -> int:
        """Fetches frames until none comes, and returns their size."""
        total = 0
        while (polled := self.poll("frame"))[1]:
            total += polled[0]
        return total

    def idle(self, kind: str) -> float:
        """Returns the bytes a minute of one kind of poll."""
        total, start = 0, time.monotonic()
        while (seconds := time.monotonic() - start) < IDLE_SECONDS:
            total += self.poll(kind)[0]
        return total * 60 / seconds


@contextmanager
def viewer(setting: Setting) -> Iterator[Viewer]:
    command = [str(setting.dayfly.program), "browse", URL]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as browsing:
        try:
            assert browsing.stdout
            yield Viewer(browsing.stdout.readline().strip())
        finally:
            browsing.terminate()


def time_click(view: Viewer, pool: ThreadPoolExecutor) -> float:
    waiting = pool.submit(lambda: (view.poll("frame")[1], time.monotonic()))
    time.sleep(SETTLE_SECONDS)
    assert not waiting.done(), "the page was not at rest"
    start = time.monotonic()
    view.call("input", CLICK)
    has_frame, end = waiting.result()
    assert has_frame
    view.drain()
    return (end - start) * 1000


def count_scroll(view: Viewer, pool: ThreadPoolExecutor) -> float:
    frames = pool.submit(view.drain)
    view.call("input", WHEEL)
    return frames.result() / 1024


def measure(setting: Setting) -> list[Measurement]:
    turns = range(min(setting.runs, RUNS_MAX))
    with server(serving(PAGE)), viewer(setting) as view, ThreadPoolExecutor() as pool:
        view.drain()
        clicks = [time_click(view, pool) for _ in [0, *turns]][1:]
        scrolls = [count_scroll(view, pool) for _ in turns]
        view.poll("state")
        idle = sum(pool.map(view.idle, view.numbers)) / 1024

    return [
        Measurement("a click to its picture", setting.clock, clicks),
        Measurement(
            f"received for a scroll of {SCROLL_PIXELS} pixels", "count", scrolls, unit="KiB"
        ),
        Measurement("received in a minute of an idle page", "count", [idle], unit="KiB"),
    ]
