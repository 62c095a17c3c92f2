"""What viewers can do. It attaches to Chromium while they make requests, and no longer."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from cdp import BrowserError, Json
from chromium import Supervisor
from dialogs import Dialog
from inputs import Action
from page import Memory, Page, Role
from screen import Frame, Screen
from window import Window

# A role lasts this long after its last request.
IDLE_SECONDS = 30

T = TypeVar("T")


class View:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._window: Window | None = None
        self._roles: dict[Role, asyncio.TimerHandle] = {}
        self._memory, self._screen = Memory(), Screen(self._announce)
        self._state: Json = {}
        self._state_number = 0
        self._changed = asyncio.Event()
        self._attaching, self._typing = asyncio.Lock(), asyncio.Lock()

    def admit(self, role: Role) -> None:
        if role in self._roles:
            self._roles[role].cancel()
        self._roles[role] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire, role)

    async def frame_after(self, number: int) -> Frame:
        return await self._wait_for(lambda _: self._screen.frame_after(number))

    async def state_after(self, number: int) -> Json:
        def look(window: Window) -> Json | None:
            state = window.describe() | {
                "downloads": window.chromium.downloads.describe(),
                "copied": self._memory.clipboard.is_new,
            }
            if (window.shown or window.role == Role.WATCHER) and state != self._state:
                self._state = state
                self._state_number += 1
            if self._state_number > number:
                return self._state | {"number": self._state_number}
            return None

        return await self._wait_for(look)

    async def apply(self, actions: list[Action]) -> None:
        async with self._typing:
            for action in actions:
                # Input may close its own page, or arrive while one page is replacing another.
                with suppress(BrowserError):
                    await action(*await self._shown())

    async def copy(self) -> str:
        """Returns the text that a page has copied since the last call."""
        async with self._typing:
            await (await self._shown())[1].ask("settle")
            self._announce()
            return self._memory.clipboard.take()

    async def paste(self, text: str) -> None:
        await self.apply([lambda _, page: page.paste(text)])

    def file_chooser(self, number: int) -> Dialog:
        pages = self._window.pages.values() if self._window else ()
        for dialog in (one for page in pages for one in page.dialogs):
            if (dialog.id, dialog.kind) == (number, "file"):
                return dialog
        raise BrowserError("the page no longer asks for a file")

    async def _shown(self) -> tuple[Window, Page]:
        return await self._wait_for(lambda window: (window, window.shown) if window.shown else None)

    async def _wait_for(self, look: Callable[[Window], T | None]) -> T:
        while True:
            changed = self._changed
            with suppress(BrowserError):
                # A request that times out must not leave a window half attached.
                if (found := look(await asyncio.shield(self._attach()))) is not None:
                    return found
            await changed.wait()

    async def _attach(self) -> Window:
        async with self._attaching:
            chromium = await self.supervisor.running()
            role = max(self._roles, default=Role.WATCHER)
            if (old := self._window) and old.is_open and (old.role == role or old.must_stay):
                return old
            if old and old.chromium is not chromium:
                self._memory = Memory()
            self._detach()
            session = (await chromium.connection.call("Target.attachToBrowserTarget"))["sessionId"]
            window = Window(chromium, session, role, self._memory, self._screen, self._announce)
            self._window = window
            await window.attach()
            return window

    def _detach(self) -> None:
        if self._window and self._window.is_open:
            self._window.close()

    def _expire(self, role: Role) -> None:
        del self._roles[role]
        if self._window and self._window.must_stay:
            self.admit(role)
        elif self._window and (self._window.role == role or not self._roles):
            self._detach()
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
