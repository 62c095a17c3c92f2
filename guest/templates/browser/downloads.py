"""The files that Chromium has downloaded. They stay in the guest until a viewer fetches them."""

import itertools
import os
import stat
from dataclasses import dataclass
from typing import BinaryIO

from cdp import BrowserError, Json

DOWNLOADS_MAX = 20
STATES = {"inProgress": "loading", "completed": "ready", "canceled": "failed"}

_numbers = itertools.count(1)


@dataclass
class Download:
    id: int
    name: str
    state: str = "loading"
    size: int = 0
    path: str = ""


class Downloads:
    def __init__(self, owner: int) -> None:
        self._owner = owner
        self._all: dict[str, Download] = {}

    def hear(self, event: str, details: Json) -> None:
        if event == "Browser.downloadWillBegin":
            self._all[details["guid"]] = Download(next(_numbers), details["suggestedFilename"])
            self._all = dict(list(self._all.items())[-DOWNLOADS_MAX:])
        elif download := self._all.get(details["guid"]):
            download.state, download.size = STATES[details["state"]], int(details["receivedBytes"])
            # Chromium overwrites an earlier file of the same name.
            if path := details.get("filePath"):
                self._all = {key: one for key, one in self._all.items() if one.path != path}
                self._all[details["guid"]] = download
                download.path = path

    def describe(self) -> list[Json]:
        return [
            {"id": one.id, "name": one.name, "state": one.state, "size": one.size}
            for one in self._all.values()
        ]

    def forget(self, number: int) -> None:
        self._all = {key: one for key, one in self._all.items() if one.id != number}

    def open(self, number: int) -> tuple[str, BinaryIO]:
        """Opens a download, if the file is still the browser's own. This process is root."""
        download = next((one for one in self._all.values() if one.id == number), None)
        if not download or not download.path:
            raise BrowserError("there is no such download")
        try:
            file = os.fdopen(os.open(download.path, os.O_RDONLY | os.O_NONBLOCK), "rb")
        except OSError as error:
            raise BrowserError(f"cannot read the download: {error.strerror}") from None
        facts = os.fstat(file.fileno())
        if not stat.S_ISREG(facts.st_mode) or facts.st_uid != self._owner:
            file.close()
            raise BrowserError("the download has been replaced")
        return download.name, file
