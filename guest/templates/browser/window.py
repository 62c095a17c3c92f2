"""The tabs of a Chromium that is being viewed, and which of them is shown."""

from collections.abc import Callable

from cdp import BrowserError, Json
from chromium import Chromium
from page import Memory, Page, Role, Size
from screen import Screen

TABS_MAX = 100


class Window:
    """Attaches to every tab, through a CDP session of its own. Ending that undoes all its work."""

    def __init__(
        self,
        chromium: Chromium,
        session: str,
        role: Role,
        memory: Memory,
        screen: Screen,
        on_change: Callable[[], None],
    ) -> None:
        self.chromium, self.role = chromium, role
        self.pages: dict[str, Page] = {}  # By target, in the order in which they were opened.
        self.size: Size | None = None
        self.is_open = True
        self.opens_behind = False  # The last click asked for a tab in the background.
        self._session, self._memory, self._screen = session, memory, screen
        self._on_change = on_change
        self._followed: str | None = None
        chromium.connection.listeners[session] = self._hear
        chromium.on_change = self._update

    async def attach(self) -> None:
        call = self.chromium.connection.call
        if self.role == Role.PERSON:
            permission = {"name": "clipboard-write"}
            call("Browser.setPermission", self._session, permission=permission, setting="granted")
        await call(
            "Target.setAutoAttach",
            self._session,
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=[{"type": "page"}],
        )
        self._update()

    def close(self) -> None:
        self.is_open = False
        for page in list(self.pages.values()):
            if self.role == Role.PERSON:
                page.dismiss_dialogs()
            self.chromium.connection.end_session(page.tab.session, "the page was left")
        self.chromium.connection.call("Target.detachFromTarget", sessionId=self._session)
        self.chromium.connection.end_session(self._session, "the page was left")
        self._screen.show(None)

    @property
    def shown(self) -> Page | None:
        return self.pages.get(self._followed or "") or self.pages.get(self.chromium.front or "")

    @property
    def must_stay(self) -> bool:
        """Detaching cancels an open dialog, and one that a watcher sees is an agent's."""
        return self.role == Role.WATCHER and any(one.is_stopped for one in self.pages.values())

    def find_page(self, number: int) -> Page:
        for page in self.pages.values():
            if page.id == number:
                return page
        raise BrowserError("that tab has closed")

    def select(self, page: Page) -> None:
        self.chromium.bring_to_front(page.tab.target)

    def close_page(self, page: Page) -> None:
        """Closes a tab. It comes to the front if it warns of unsaved work."""
        page.dismiss_dialogs()
        if page.is_hung or page.has_failed:
            self.chromium.connection.call("Target.closeTarget", targetId=page.tab.target)
        else:
            page.tab.call("Page.close")

    def resize(self, size: Size) -> None:
        self.size = size
        self._update()

    def describe(self) -> Json:
        shown = self.shown
        pages = list(self.pages.values())[:TABS_MAX]
        if shown and shown not in pages:
            pages[-1] = shown
        tabs = [
            {"id": one.id, "title": one.title, "url": one.url, "loading": one.is_loading}
            | {"shown": one is shown, "asks": bool(one.dialogs)}
            for one in pages
        ]
        facts = {"tabs": tabs, "sized": self.size is not None, "drawn": self._screen.is_drawn}
        return facts | (shown.describe() if shown else {})

    def _update(self) -> None:
        if not self.is_open:
            return
        for target, page in self.pages.items():
            page.url = self.chromium.urls.get(target, page.url)
        for target in self._memory.errors.keys() - self.chromium.urls.keys():
            del self._memory.errors[target]
        if self.role != Role.WATCHER:
            self.chromium.ensure_tab()
            if self.shown:
                self.shown.resize(self.size or Size())
        self._screen.show(self.shown, focus=self.role != Role.WATCHER)
        self._on_change()

    def _hear(self, event: str, details: Json) -> None:
        if event == "Target.attachedToTarget":
            self._add(details)
        elif event == "ended":
            self.is_open = False
            self._screen.show(None)
            self._on_change()

    def _add(self, attached: Json) -> None:
        page = Page(self.chromium.connection, attached, self.role, self._memory, self._hear_page)
        self.pages[page.tab.target] = page
        self._followed = None
        if self.opens_behind and (others := [*self.chromium.urls][-2:-1]):
            self.chromium.bring_to_front(others[0])
        self._update()

    def _hear_page(self, page: Page, event: str, details: Json) -> None:
        if event == "Page.screencastFrame":
            self._screen.take(page, details)
            return
        if event == "ended":
            self.pages.pop(page.tab.target, None)
        elif event == "Page.javascriptDialogOpening" and self.role == Role.PERSON:
            # A new tab can share a process with its opener, and then waits for its dialog.
            if details["type"] == "beforeunload" or not self._screen.is_drawn:
                self.select(page)
        elif event == "Page.frameNavigated" and "parentId" not in details["frame"]:
            # An agent does not bring the tab that it works in to the front.
            if self.role == Role.WATCHER:
                self._followed = page.tab.target
            self._screen.restart(page)
        self._update()
