"""Follows the frontmost page for a viewer: its frames, its URL, and input to it."""

import asyncio
import base64
from contextlib import suppress
from dataclasses import dataclass

from cdp import BrowserError, Json
from chromium import HEIGHT, WIDTH, Chromium, Supervisor, Tab
from inputs import TRAVEL, Call

JPEG_QUALITY = 80
# The view detaches from the page this long after the last request.
IDLE_SECONDS = 30
# A hung page or server delays later input by at most this long.
INPUT_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Frame:
    number: int
    url: str
    jpeg: bytes


class View:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._tab: Tab | None = None
        self._number, self._url, self._picture = 0, "", ""
        self._unacknowledged: list[int] = []
        self._changed = asyncio.Event()
        self._attaching, self._typing = asyncio.Lock(), asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def frame_after(self, number: int) -> Frame:
        while True:
            changed = self._changed
            with suppress(BrowserError):
                tab = await self._follow()
                if self._picture and self._number > number:
                    return Frame(self._number, self._url, base64.b64decode(self._picture))
                # Acknowledge frames only now, so that Chromium encodes more only while a viewer
                # waits.
                while self._unacknowledged:
                    tab.call("Page.screencastFrameAck", sessionId=self._unacknowledged.pop())
            await changed.wait()

    async def apply(self, calls: list[Call]) -> None:
        async with self._typing:
            if any(params.get("type") != "mouseMoved" for _, params in calls):
                self._supervisor.current.allow_downloads()
            for method, params in calls:
                # Input may close its own page, or arrive while one page is replacing another.
                with suppress(BrowserError, TimeoutError):
                    tab = await self._follow()
                    # Only the wait for the reply has a timeout, so a slow guest loses no event.
                    sent = (
                        await travel(tab, **params)
                        if method == TRAVEL
                        else tab.call(method, **params)
                    )
                    if sent:
                        await asyncio.wait_for(sent, INPUT_TIMEOUT_SECONDS)

    async def _follow(self) -> Tab:
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._leave)
        async with self._attaching:
            chromium = await self._supervisor.running()
            if not self._tab or self._tab.target != chromium.front:
                self._leave()
                self._tab = await self._attach(chromium)
            return self._tab

    async def _attach(self, chromium: Chromium) -> Tab:
        chromium.on_change = lambda: self._note_tabs(chromium)
        tab = await chromium.attach_front(self._hear)
        self._url = chromium.urls.get(tab.target, "")
        tab.resize(WIDTH, HEIGHT)
        tab.call("Emulation.setFocusEmulationEnabled", enabled=True)
        # A page may stop changing while no viewer waits, and its last frame must not be dropped.
        pace = {"maxFramesInFlight": 1, "sendLastFrame": True}
        tab.call("Page.startScreencast", format="jpeg", quality=JPEG_QUALITY, **pace)
        return tab

    def _leave(self) -> None:
        if self._tab:
            self._tab.detach()

    def _note_tabs(self, chromium: Chromium) -> None:
        if self._tab and self._tab.target != chromium.front:
            self._leave()
        elif self._tab and self._url != chromium.urls[self._tab.target]:
            self._url = chromium.urls[self._tab.target]
            self._number += 1
        self._announce()

    def _hear(self, event: str, details: Json) -> None:
        if event == "Page.screencastFrame":
            self._unacknowledged.append(details["sessionId"])
            if details["data"] != self._picture:
                self._picture = details["data"]
                self._number += 1
            self._announce()
        elif event == "ended":
            self._tab, self._picture = None, ""
            self._unacknowledged.clear()
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


async def travel(tab: Tab, by: int) -> asyncio.Future[Json] | None:
    history = await tab.call("Page.getNavigationHistory")
    if 0 <= (index := history["currentIndex"] + by) < len(history["entries"]):
        return tab.call("Page.navigateToHistoryEntry", entryId=history["entries"][index]["id"])
    return None
