"""Chromium's clipboard, which all sites share, and the text that was last copied to it."""

from typing import Protocol

from cdp import Json

CONTROL = 2
PASTE_KEY = {"type": "rawKeyDown", "key": "v", "code": "KeyV", "windowsVirtualKeyCode": 86}
NOBODY, SEVERAL = "", "*"


class Target(Protocol):
    async def ask(self, function: str, *arguments: object) -> bool: ...

    async def send_input(self, method: str, params: Json) -> None: ...


class Clipboard:
    """A site can claim a copy that it has not made. So Chromium's own clipboard, with its
    formatting, is pasted only where no other site's text can be on it."""

    def __init__(self) -> None:
        self.text = ""
        self.is_new = False  # No viewer has fetched the text yet.
        self._writer = NOBODY  # The site that has written to Chromium's since it was emptied.

    def note_copy(self, site: str, text: str) -> None:
        self.text, self.is_new = text, True
        self._writer = site if self._writer in (NOBODY, site) else SEVERAL

    def take(self) -> str:
        is_new, self.is_new = self.is_new, False
        return self.text if is_new else ""

    async def paste(self, page: Target, site: str, text: str) -> None:
        key = PASTE_KEY | {"modifiers": CONTROL}
        if text == self.text and self._writer == (site if text else NOBODY):
            await page.send_input("Input.dispatchKeyEvent", key)
            return
        if text != self.text:
            self.text, self.is_new = "", False
        if await page.ask("writeClipboard", text):
            await page.send_input("Input.dispatchKeyEvent", key)
            self._writer = NOBODY if await page.ask("writeClipboard", "") else SEVERAL
        else:
            await page.send_input("Input.insertText", {"text": text})
