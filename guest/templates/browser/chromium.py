"""The running Chromium, and its tabs."""

import asyncio
import os
import pwd
import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cdp import BROWSER, BrowserError, Connection, Json, Listener
from downloads import Downloads

USER = "browser"
DOWNLOADS = f"/home/{USER}/Downloads"
CDP_PORT = 9222
WIDTH, HEIGHT = 1280, 800
BLANK = "about:blank"

COMMAND = [
    "/usr/lib/chromium/chromium-headless-shell",
    f"--window-size={WIDTH},{HEIGHT}",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--no-pings",
    "--disable-breakpad",
    "--mute-audio",
    # Compositing on an emulated GPU is far slower than software compositing. WebGL still works.
    "--disable-gpu-compositing",
    "--enable-unsafe-swiftshader",
    # A spare renderer in the bake would give every sandbox the same Math.random sequence. The other
    # three features create a new frame or renderer for a navigation that could reuse the previous
    # one.
    "--disable-features=SpareRendererForSitePerProcess,RenderDocument,BackForwardCache,PaintHolding",
]


def check_url(url: str) -> str:
    try:
        if url == BLANK or urlsplit(url).scheme in ("http", "https"):
            return url
    except ValueError:
        pass
    raise BrowserError(f"the URL must start with http:// or https://, or be {BLANK}")


def has_cdp_client() -> bool:
    established = rf":{CDP_PORT:04X} \w+:\w+ 01 "
    return bool(re.search(established, Path("/proc/net/tcp").read_text()))


class Tab:
    """A CDP session with a page. The last event that its listener receives is "ended"."""

    def __init__(self, connection: Connection, target: str, session: str, listener: Listener):
        self.target, self.session = target, session
        self._connection = connection
        connection.listeners[session] = listener
        self.call("Page.enable")

    def call(self, method: str, /, **params: Any) -> asyncio.Future[Json]:
        return self._connection.call(method, self.session, **params)

    def resize(self, width: int, height: int) -> asyncio.Future[Json]:
        """Overrides the viewport's size for as long as the session lasts."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        return self.call("Emulation.setDeviceMetricsOverride", **size)

    def detach(self, reason: str = "the page was left") -> None:
        self._connection.call("Target.detachFromTarget", sessionId=self.session)
        self._connection.end_session(self.session, reason)


class Chromium:
    def __init__(self, process: asyncio.subprocess.Process, connection: Connection, uid: int):
        self.process, self.connection, self.uid = process, connection, uid
        self.downloads = Downloads(uid)
        self.urls: dict[str, str] = {}  # Each tab's URL, with the frontmost tab last.
        self.on_change: Callable[[], None] = lambda: None
        self._opening: asyncio.Future[Json] | None = None
        connection.listeners[BROWSER] = self._hear

    @classmethod
    async def start(cls) -> "Chromium":
        account = pwd.getpwnam(USER)
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", *COMMAND),
                *("--remote-debugging-pipe", f"--remote-debugging-port={CDP_PORT}"),
                stdin=theirs.fileno(),
                cwd=account.pw_dir,
                env={"HOME": account.pw_dir, "PATH": os.defpath, "LANG": "C.UTF-8"},
                user=account.pw_uid,
                group=account.pw_gid,
                extra_groups=[],
            )
        made = cls(process, await Connection.open(ours), account.pw_uid)
        await made.connection.call(
            "Target.setDiscoverTargets", discover=True, filter=[{"type": "page"}]
        )
        made.allow_downloads()
        return made

    def allow_downloads(self) -> None:
        """Enables downloads, unless a CDP client is connected and may have set its own directory.

        Chromium refuses all downloads once such a client has disconnected.
        """
        if not has_cdp_client():
            self.connection.call(
                "Browser.setDownloadBehavior",
                behavior="allow",
                downloadPath=DOWNLOADS,
                eventsEnabled=True,
            )

    @property
    def front(self) -> str | None:
        return next(reversed(self.urls), None)

    def bring_to_front(self, target: str) -> None:
        if target in self.urls:
            self.urls[target] = self.urls.pop(target)
            self.on_change()

    def ensure_tab(self) -> asyncio.Future[Json] | None:
        """Requests a tab if there is none. Chromium opens it before it serves any later request."""
        if not self.urls and (not self._opening or self._opening.done()):
            self._opening = self.connection.call("Target.createTarget", url=BLANK)
        return self._opening

    async def attach_front(self, listener: Listener) -> Tab:
        while not (target := self.front):
            if opening := self.ensure_tab():
                await asyncio.shield(opening)
        answer = await self.connection.call("Target.attachToTarget", targetId=target, flatten=True)
        return Tab(self.connection, target, answer["sessionId"], listener)

    def _hear(self, event: str, details: Json) -> None:
        if event in ("Target.targetCreated", "Target.targetInfoChanged"):
            target = details["targetInfo"]
            is_new = event == "Target.targetCreated" and not target.get("subtype")
            if is_new or target["targetId"] in self.urls:
                self.urls[target["targetId"]] = target["url"]
        elif event == "Target.targetDestroyed":
            self.urls.pop(details["targetId"], None)
        elif event.startswith("Browser.download"):
            self.downloads.hear(event, details)
        elif event == "ended":
            self.urls.clear()
        self.on_change()


class Supervisor:
    """Restarts Chromium whenever it exits, for example because a client has closed it."""

    RETRY_SECONDS = 1

    def __init__(self, chromium: Chromium) -> None:
        self.current = chromium
        self._running = asyncio.Event()
        self._running.set()

    async def running(self) -> Chromium:
        await self._running.wait()
        return self.current

    async def run(self) -> None:
        while True:
            await self.current.connection.ended
            self._running.clear()
            await self.current.process.wait()
            try:
                self.current = await Chromium.start()
            except (BrowserError, OSError) as error:
                print(f"cannot start Chromium: {error}", flush=True)
                await asyncio.sleep(self.RETRY_SECONDS)
            else:
                self.current.ensure_tab()
                self._running.set()
