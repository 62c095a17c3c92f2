"""The pictures of the tab that is shown."""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import dataclass

from cdp import Json
from page import Page

JPEG_QUALITY = 80
# A page may stop changing while no viewer waits, and its last frame must not be dropped.
PACE = {"maxFramesInFlight": 1, "sendLastFrame": True}


@dataclass(frozen=True)
class Frame:
    number: int
    url: str
    jpeg: bytes


class Screen:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._page: Page | None = None
        self._started: asyncio.Future[Json] | None = None
        self._number, self._url, self._picture = 0, "", ""
        self._unacknowledged: list[int] = []

    @property
    def is_drawn(self) -> bool:
        return bool(self._picture)

    def show(self, page: Page | None, focus: bool = False) -> None:
        if page is not self._page:
            if self._page:
                self._page.tab.call("Page.stopScreencast")
                self._page.tab.call("Emulation.setFocusEmulationEnabled", enabled=False)
            self._page, self._picture, self._started = page, "", None
            self._unacknowledged.clear()
            if page and focus:
                page.tab.call("Emulation.setFocusEmulationEnabled", enabled=True)
        if page and not self._started:
            self._started = page.tab.call(
                "Page.startScreencast", format="jpeg", quality=JPEG_QUALITY, **PACE
            )
        if page and page.url != self._url:
            self._url = page.url
            self._number += 1

    def restart(self, page: Page) -> None:
        """Chromium refuses to start a screencast while a tab is between two documents."""
        started = self._started
        if page is self._page and started and started.done() and started.exception():
            self._started = None

    def take(self, page: Page, event: Json) -> None:
        if page is self._page:
            self._unacknowledged.append(event["sessionId"])
            if event["data"] != self._picture:
                self._picture = event["data"]
                self._number += 1
            self._on_change()

    def frame_after(self, number: int) -> Frame | None:
        if self._picture and self._number > number:
            return Frame(self._number, self._url, base64.b64decode(self._picture))
        # Acknowledge frames only now, so that Chromium encodes more only while a viewer waits.
        while self._page and self._unacknowledged:
            self._page.tab.call("Page.screencastFrameAck", sessionId=self._unacknowledged.pop())
        return None
