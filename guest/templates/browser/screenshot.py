"""Renders the frontmost page for the command dayfly-screenshot.

A request is a 4-byte size, then NAME=VALUE words that each end in a NUL. An answer is a 4-byte
status, a 4-byte size, then the file if the status is 0, or else a message. Numbers are big-endian.
"""

import asyncio
import base64
from contextlib import suppress
from dataclasses import dataclass

from cdp import BrowserError, Json
from chromium import HEIGHT, WIDTH, Chromium, Supervisor, Tab, check_url

Events = asyncio.Queue[tuple[str, Json]]

REQUEST_MAX = 1 << 21
SIDE_MAX = 16384


@dataclass(frozen=True)
class Request:
    url: str | None = None
    pdf: bool = False
    size: tuple[int, int] | None = None
    full_page: bool = False

    @classmethod
    def parse(cls, words: list[str]) -> "Request":
        given = dict(word.partition("=")[::2] for word in words)

        def choice(name: str, off: str, on: str) -> bool:
            if (value := given.pop(name, off)) not in (off, on):
                raise BrowserError(f"{name} must be {off} or {on}")
            return value == on

        def side(name: str, default: int) -> int:
            value = given.pop(name, str(default))
            if not (value.isdecimal() and len(value) < 10 and 0 < int(value) <= SIDE_MAX):
                raise BrowserError(f"{name} must be from 1 to {SIDE_MAX}")
            return int(value)

        sized = given.keys() & {"width", "height"}
        request = cls(
            url=check_url(given.pop("url")) if "url" in given else None,
            pdf=choice("format", "png", "pdf"),
            size=(side("width", WIDTH), side("height", HEIGHT)) if sized else None,
            full_page=choice("full-page", "no", "yes"),
        )
        if given:
            raise BrowserError(f'there is no setting "{next(iter(given))}"')
        return request


async def expect(events: Events, wanted: str, **fields: str) -> None:
    while True:
        event, details = await events.get()
        if event == "ended":
            raise BrowserError(details["reason"])
        if event == wanted and fields.items() <= details.items():
            return


async def load(tab: Tab, url: str, events: Events) -> None:
    """Navigates to `url` and waits for it to load, following script redirects on the way."""
    started = await tab.call("Page.navigate", url=url)
    if started.get("isDownload"):
        raise BrowserError(f"cannot load {url}: it is a download, not a page")
    if started.get("errorText"):
        raise BrowserError(f"cannot load {url}: {started['errorText']}")
    # A navigation within the same document has no loader, and nothing to wait for.
    if "loaderId" not in started:
        return
    # Unlike a renderer's own events, these two arrive even if the renderer has only just started.
    await expect(events, "Page.frameStartedNavigating", loaderId=started["loaderId"])
    await expect(events, "Page.frameStoppedLoading", frameId=started["frameId"])
    if lost := (await tab.call("Page.getFrameTree"))["frameTree"]["frame"].get("unreachableUrl"):
        raise BrowserError(f"cannot load {lost}, to which {url} leads")


async def capture(tab: Tab, request: Request) -> bytes:
    if request.pdf:
        answer = await tab.call("Page.printToPDF", printBackground=True, preferCSSPageSize=True)
    else:
        area: Json = {}
        if request.full_page:
            whole = (await tab.call("Page.getLayoutMetrics"))["cssContentSize"]
            area = {"clip": whole | {"scale": 1}, "captureBeyondViewport": True}
        answer = await tab.call("Page.captureScreenshot", optimizeForSpeed=True, **area)
    return base64.b64decode(answer["data"])


async def render(chromium: Chromium, request: Request) -> bytes:
    events: Events = asyncio.Queue()

    def hear(event: str, details: Json) -> None:
        events.put_nowait((event, details))
        if event == "Inspector.targetCrashed":
            tab.detach("the page has crashed")
        # A dialog would block its page for ever.
        elif event == "Page.javascriptDialogOpening":
            tab.call("Page.handleJavaScriptDialog", accept=details["type"] == "beforeunload")

    tab = await chromium.attach_front(hear)
    try:
        tab.call("Emulation.setScrollbarsHidden", hidden=True)
        if request.size:
            await tab.resize(*request.size)
        if request.url:
            await load(tab, request.url, events)
        return await capture(tab, request)
    finally:
        tab.detach()


async def answer(supervisor: Supervisor, words: list[str]) -> bytes:
    try:
        status, body = 0, await render(await supervisor.running(), Request.parse(words))
    except BrowserError as error:
        status, body = 1, str(error).encode(errors="replace")
    return status.to_bytes(4) + len(body).to_bytes(4) + body


async def serve(
    supervisor: Supervisor, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, EOFError):
        size = int.from_bytes(await reader.readexactly(4))
        if size <= REQUEST_MAX:
            text = (await reader.readexactly(size)).decode(errors="replace")
            work = asyncio.create_task(answer(supervisor, text.split("\0")[:-1]))
            # Cancel the work if the client disconnects, for example because it was killed.
            hang_up = asyncio.create_task(reader.read(1))
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
            hang_up.cancel()
            if not work.cancel():
                writer.write(work.result())
    writer.close()
