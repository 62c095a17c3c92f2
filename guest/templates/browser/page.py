"""One tab as a viewer sees it: all that a browser's window would show around its pixels."""

import asyncio
import itertools
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import dialogs
from cdp import BrowserError, Connection, Json
from chromium import HEIGHT, WIDTH, Tab
from clipboard import Clipboard
from dialogs import Answer, Dialog, site_of

WORLD, BINDING = "dayfly", "dayflyReport"
INSIDE, COPYING = (
    Path(__file__).with_name(name).read_text() for name in ("inside.js", "copying.js")
)
SCHEMES = ("http", "https", "about", "blob", "data", "javascript", "file", "chrome-error")
# A page that takes longer than this over an event counts as hung, and is then hardly waited for.
HUNG_SECONDS, HUNG_WAIT_SECONDS = 5, 0.2
ESCAPE = {"type": "rawKeyDown", "key": "Escape", "windowsVirtualKeyCode": 27}

_numbers = itertools.count(1)


class Role(IntEnum):
    """Who is viewing. Each role changes more about the browser than the one before it."""

    WATCHER = 1  # Changes nothing.
    PROGRAM = 2  # Sets the viewport, and has dialogs dismissed.
    PERSON = 3  # Answers dialogs.


@dataclass(frozen=True)
class Size:
    """The size of a frame, and how many of its pixels make one pixel of CSS."""

    width: int = WIDTH
    height: int = HEIGHT
    scale: float = 1
    touch: bool = False


@dataclass
class Memory:
    """What is kept from one viewing to the next."""

    errors: dict[str, str] = field(default_factory=dict)  # Each tab's last network error.
    trusted: set[str] = field(default_factory=set)  # Sites whose bad certificate was accepted.
    clipboard: Clipboard = field(default_factory=Clipboard)


class Page:
    def __init__(
        self,
        connection: Connection,
        attached: Json,
        role: Role,
        memory: Memory,
        on_change: Callable[["Page", str, Json], None],
    ) -> None:
        self.id = next(_numbers)
        self.title, self.url = attached["targetInfo"]["title"], attached["targetInfo"]["url"]
        self.is_loading = False
        self.dialogs: list[Dialog] = []
        self._role, self._memory, self._on_change = role, memory, on_change
        self._facts: Json = {"found": True}
        self._size: Size | None = None
        self._navigation: Json = {}
        self._context: int | None = None  # inside.js in the main frame.
        self._guess = ""  # An https URL that the user typed without a scheme.
        self._late: set[asyncio.Future[Json]] = set()
        self._stopped: asyncio.Future[None] = asyncio.Future()
        self.tab = Tab(
            connection, attached["targetInfo"]["targetId"], attached["sessionId"], self._hear
        )
        self._enable()

    def _enable(self) -> None:
        call = self.tab.call
        call("Runtime.enable")
        self._add_binding({})
        add_script = "Page.addScriptToEvaluateOnNewDocument"
        call(add_script, source=INSIDE, worldName=WORLD, runImmediately=True)
        # Only this domain says why a page has failed to load.
        call("Network.enable", maxTotalBufferSize=0, maxResourceBufferSize=0, maxPostDataSize=1)
        if self._role == Role.PERSON:
            call(add_script, source=COPYING, runImmediately=True)
            call("Page.setInterceptFileChooserDialog", enabled=True)
            call("Fetch.enable", patterns=[{"resourceType": "Document"}], handleAuthRequests=True)
            call("Security.enable")
        self._then(call("Page.getFrameTree"), lambda tree: self._commit(tree["frameTree"]["frame"]))
        call("Runtime.runIfWaitingForDebugger")

    def _add_binding(self, _: Json) -> None:
        self.tab.call("Runtime.addBinding", name=BINDING, executionContextName=WORLD)

    def describe(self) -> Json:
        dialog = next((one for one in self.dialogs if one.stops_page), None)
        dialog = dialog or next(iter(self.dialogs), None)
        return self._facts | {
            "hung": self.is_hung and not self.is_stopped,
            "dialog": dialog and dialog.describe(),
        }

    @property
    def is_hung(self) -> bool:
        return any(not sent.done() for sent in self._late)

    @property
    def _site(self) -> str:
        return site_of(self.url) or self.tab.target

    @property
    def has_failed(self) -> bool:
        return "failure" in self._facts

    @property
    def is_stopped(self) -> bool:
        return any(one.stops_page for one in self.dialogs)

    # What a viewer does

    async def wait(self, sent: asyncio.Future[Json]) -> Json:
        """Waits for a call's result, but not for a dialog or a hung page. Returns {} without it."""
        was_hung = self.is_hung
        waits: list[asyncio.Future[Any]] = [sent, self._stopped]
        timeout = HUNG_WAIT_SECONDS if was_hung else HUNG_SECONDS
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not sent.done() and not self.is_stopped and not was_hung:
            self._late = {sent}
            sent.add_done_callback(lambda _: self._changed())
            self._changed()
        return sent.result() if sent.done() else {}

    async def send_input(self, method: str, params: Json) -> None:
        is_move = params.get("type") in ("mouseMoved", "touchMove")
        if self.is_stopped or (self.is_hung and is_move):
            return
        sent = self.tab.call(method, **params)
        # Chromium times a touch itself, so a wait here could turn a tap into a long press.
        if params.get("type") != "touchStart":
            await self.wait(sent)

    def run(
        self, function: str, *arguments: object, context: int | None = None
    ) -> asyncio.Future[Json]:
        """Calls a function of inside.js, by default in the main frame."""
        return self.tab.call(
            "Runtime.callFunctionOn",
            functionDeclaration=f"(...all) => dayfly.{function}(...all)",
            arguments=[{"value": one} for one in arguments],
            executionContextId=context or self._context or 0,
            userGesture=function != "settle",
            awaitPromise=True,
        )

    async def ask(self, function: str, *arguments: object) -> bool:
        """Runs a function of inside.js, and returns True if that does."""
        with suppress(BrowserError):
            answer = await self.wait(self.run(function, *arguments))
            return answer.get("result", {}).get("value") is True
        return False

    def resize(self, size: Size) -> None:
        if size == self._size:
            return
        self._size = size
        self.tab.resize(size.width, size.height)
        # A frame ignores the device's scale factor, so a smaller viewport is enlarged to fill it.
        if size.scale != 1:
            self.tab.call(
                "Emulation.setDeviceMetricsOverride",
                width=max(1, round(size.width / size.scale)),
                height=max(1, round(size.height / size.scale)),
                deviceScaleFactor=size.scale,
                scale=size.scale,
                mobile=False,
                dontSetVisibleSize=True,
            )
        self.tab.call("Emulation.setTouchEmulationEnabled", enabled=size.touch)
        if size.touch:
            self.run("showFocus")

    def navigate(self, url: str, is_guess: bool) -> asyncio.Future[Json]:
        self._guess = url if is_guess else ""
        return self.tab.call("Page.navigate", url=url)

    async def travel(self, by: int) -> None:
        history = await self.tab.call("Page.getNavigationHistory")
        if 0 <= (index := history["currentIndex"] + by) < len(history["entries"]):
            entry = history["entries"][index]["id"]
            await self.wait(self.tab.call("Page.navigateToHistoryEntry", entryId=entry))

    def trust(self) -> None:
        """Accepts the certificate that has made this page fail, and loads the page again."""
        if self.has_failed:
            self._memory.trusted.add(site_of(self.url))
            self.tab.call("Page.reload")

    async def find(self, text: str, step: int) -> None:
        self._facts["found"] = await self.ask("find", text, step)
        self._changed()

    async def paste(self, text: str | None) -> None:
        """Pastes a viewer's text, or by default what was last copied in this browser."""
        clipboard = self._memory.clipboard
        await clipboard.paste(self, self._site, clipboard.text if text is None else text)
        self._changed()

    def forget_copy(self) -> None:
        self._memory.clipboard.take()
        self._changed()

    def answer(self, dialog: Dialog, answer: Answer) -> None:
        self._forget(lambda one: one is dialog)
        dialog.reply(answer)
        self._changed()

    def dismiss_dialogs(self) -> None:
        for dialog in self.dialogs[:]:
            self.answer(dialog, Answer())

    # What Chromium reports

    def _changed(self) -> None:
        self._on_change(self, "changed", {})

    def _then(self, sent: asyncio.Future[Json], use: Callable[[Json], None]) -> None:
        def finish(_: object) -> None:
            if not sent.exception():
                use(sent.result())
                self._changed()

        sent.add_done_callback(finish)

    def _open(self, dialog: Dialog) -> None:
        # A page could otherwise pile up dialogs, since most kinds do not stop it.
        for older in [one for one in self.dialogs if one.kind == dialog.kind != "login"]:
            self.answer(older, Answer())
        self.dialogs.append(dialog)
        if dialog.stops_page and not self._stopped.done():
            self._stopped.set_result(None)

    def _forget(self, is_over: Callable[[Dialog], bool]) -> None:
        self.dialogs = [one for one in self.dialogs if not is_over(one)]
        if self._stopped.done() and not self.is_stopped:
            self._stopped = asyncio.Future()

    def _hear(self, event: str, details: Json) -> None:
        if event.startswith("Page.frame") or event == "Page.navigatedWithinDocument":
            self._hear_frame(event, details)
        elif handler := self.HANDLERS.get(event):
            handler(self, details)
        elif event not in ("ended", "Page.screencastFrame"):
            return
        self._on_change(self, event, details)

    def _hear_frame(self, event: str, details: Json) -> None:
        if event == "Page.frameRequestedNavigation":
            is_foreign = details["url"].partition(":")[0] not in SCHEMES
            if is_foreign and self._role == Role.PERSON and details["reason"] == "anchorClick":
                self._open(
                    Dialog("external", {"site": site_of(self.url), "message": details["url"]})
                )
        elif (details.get("frameId") or details.get("frame", {}).get("id")) != self.tab.target:
            return
        elif event == "Page.frameStartedNavigating":
            self._navigation = details
            self._forget(lambda one: one.kind in ("login", "resubmit"))
        elif event == "Page.frameStartedLoading":
            self.is_loading = True
        elif event == "Page.frameStoppedLoading":
            self.is_loading = False
            self._read_history()
        elif event == "Page.frameNavigated":
            self._facts, self._late = {"found": True} | self._history, set()
            self._forget(lambda one: not one.stops_page)
            self._commit(details["frame"])
        elif event == "Page.navigatedWithinDocument":
            self._read_history()

    @property
    def _history(self) -> Json:
        return {way: self._facts.get(way, False) for way in ("back", "forward")}

    def _read_history(self) -> None:
        def note(history: Json) -> None:
            at = history["currentIndex"]
            self._facts |= {"back": at > 0, "forward": at < len(history["entries"]) - 1}

        self._then(self.tab.call("Page.getNavigationHistory"), note)

    def _commit(self, frame: Json) -> None:
        self._read_history()
        url, code = frame.get("unreachableUrl"), self._memory.errors.get(self.tab.target, "")
        is_guess, self._guess = url == self._guess, "" if self._navigation else self._guess
        if url and is_guess and not code.startswith(("ERR_CERT", "ERR_NAME", "ERR_HTTP")):
            # Replacing the error page keeps it out of the history.
            plain = json.dumps(urlsplit(url)._replace(scheme="http").geturl())
            self.tab.call("Runtime.evaluate", expression=f"location.replace({plain})")
        elif url:
            parts = urlsplit(url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
            self._facts["failure"] = {"host": parts.hostname, "port": port, "code": code}

    def _note_error(self, event: Json) -> None:
        if event["requestId"] == self._navigation.get("loaderId") and not event.get("canceled"):
            self._memory.errors[self.tab.target] = event["errorText"].removeprefix("net::")

    def _note_crash(self, _: Json) -> None:
        self._facts["failure"] = {"code": "CRASHED"}
        self.is_loading, self._late = False, set()
        self._forget(lambda _: True)

    def _note_script_dialog(self, event: Json) -> None:
        dialog = dialogs.from_script(self.tab, event)
        if self._role == Role.PROGRAM:
            dialog.reply(Answer(accept=dialog.kind == "beforeunload"))
        else:
            self._open(dialog)

    def _note_request(self, event: Json) -> None:
        is_reload = self._navigation.get("navigationType", "").startswith("reload")
        is_main = event["frameId"] == self.tab.target
        is_first = is_main and "redirectedRequestId" not in event
        if is_main:
            # While errors are overridden, a refused certificate gives no error page.
            is_trusted = site_of(event["request"]["url"]) in self._memory.trusted
            self.tab.call("Security.setOverrideCertificateErrors", override=is_trusted)
        if is_reload and is_first and event["request"]["method"] == "POST":
            self._open(dialogs.resubmit(self.tab, event))
        else:
            self.tab.call("Fetch.continueRequest", requestId=event["requestId"])

    def _note_certificate(self, event: Json) -> None:
        is_trusted = site_of(event["requestURL"]) in self._memory.trusted
        action = "continue" if is_trusted else "cancel"
        self.tab.call("Security.handleCertificateError", eventId=event["eventId"], action=action)

    def _note_file_chooser(self, event: Json) -> None:
        if "backendNodeId" in event:
            self._open(dialogs.file_chooser(self.tab, event, self.url))

    def _note_report(self, event: Json) -> None:
        if event["name"] != BINDING:
            return
        facts, context = json.loads(event["payload"]), event["executionContextId"]
        kind = facts.pop("kind")
        if kind == "title":
            self.title, self._context = facts["title"], context
        elif kind in ("hover", "focus"):
            self._facts |= facts
        elif self._role != Role.PERSON:
            return
        elif kind == "copy":
            self._memory.clipboard.note_copy(self._site, facts["text"])
        elif kind == "menu":
            self._open(Dialog(kind, facts))
        else:
            self._replace_popup(kind, facts, context)

    def _replace_popup(self, kind: str, facts: Json, context: int) -> None:
        """Closes the list or the picker that Chromium has opened unseen, and asks the viewer."""

        def reply(answer: Answer) -> None:
            if answer.accept and kind == "select":
                self.run("choose", answer.index, context=context)
            elif answer.accept:
                self.run("pick", answer.text, context=context)

        # One click can report a pop-up twice, and a second Escape would reach the page.
        if not any(one.kind == kind for one in self.dialogs):
            self.tab.call("Input.dispatchKeyEvent", **ESCAPE)
            self._open(Dialog(kind, facts | {"site": site_of(self.url)}, reply))

    HANDLERS: ClassVar[dict[str, Callable[["Page", Json], None]]] = {
        "Network.loadingFailed": _note_error,
        "Page.documentOpened": _add_binding,  # A pop-up's first document lacks it.
        "Inspector.targetCrashed": _note_crash,
        "Page.javascriptDialogOpening": _note_script_dialog,
        "Page.javascriptDialogClosed": lambda self, _: self._forget(lambda one: one.stops_page),
        "Page.fileChooserOpened": _note_file_chooser,
        "Fetch.requestPaused": _note_request,
        "Fetch.authRequired": lambda self, event: self._open(dialogs.login(self.tab, event)),
        "Security.certificateError": _note_certificate,
        "Runtime.bindingCalled": _note_report,
    }
