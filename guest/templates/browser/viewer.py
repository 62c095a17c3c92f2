"""The view's HTTP server. It serves one request per connection.

docs/browser.md lists its routes.
"""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import parse_qsl, quote

from cdp import BrowserError
from inputs import translate
from page import Role
from view import View

PORT = 9223
BODY_MAX = 1 << 20
URL_MAX = 2048
TEXT_MAX = 2048  # For each string of the state. The host has tighter limits.
TIMEOUT_SECONDS = 20
# The view page takes a longer silence for a hung connection.
STATE_TIMEOUT_SECONDS = 5
PIECE_SIZE = 1 << 16
UPLOADS = "/var/tmp"  # This is on the disk.
ROLES = {"watcher": Role.WATCHER, "person": Role.PERSON}


@dataclass
class Response(Exception):
    status: HTTPStatus
    body: bytes = b""
    headers: dict[str, object] = field(default_factory=dict)
    file: BinaryIO | None = None  # Takes the place of `body`.

    async def send(self, writer: asyncio.StreamWriter) -> None:
        size = os.fstat(self.file.fileno()).st_size if self.file else len(self.body)
        headers = self.headers | {"Content-Length": size, "Connection": "close"}
        lines = [f"HTTP/1.1 {self.status.value} {self.status.phrase}"]
        lines += (f"{name}: {value}" for name, value in headers.items())
        writer.write("\r\n".join([*lines, "", ""]).encode() + self.body)
        if self.file:
            with self.file:
                while piece := self.file.read(PIECE_SIZE):
                    writer.write(piece)
                    await writer.drain()


def refusal(status: HTTPStatus, reason: str) -> Response:
    return Response(status, f"{reason}\n".encode(), {"Content-Type": "text/plain"})


def json_response(value: object) -> Response:
    # A page's strings can hold half of a surrogate pair, which UTF-8 cannot.
    body = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return Response(HTTPStatus.OK, body, {"Content-Type": "application/json"})


def tidy(value: Any, length: int | None) -> Any:
    """Cuts every string to `length`, and removes its NULs, which the host refuses."""
    if isinstance(value, str):
        return value[:length].replace("\0", "")
    if isinstance(value, list):
        return [tidy(one, length) for one in value]
    if isinstance(value, dict):
        return {name: tidy(one, length) for name, one in value.items()}
    return value


@dataclass
class Request:
    route: tuple[str, str]
    query: dict[str, str]
    headers: dict[str, str]
    reader: asyncio.StreamReader
    unread: int

    @classmethod
    async def read(cls, reader: asyncio.StreamReader) -> "Request":
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), TIMEOUT_SECONDS)
        first, *lines = head.decode("latin-1").split("\r\n")
        method, target, _ = first.split(" ")
        path, _, query = target.partition("?")
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        size = int(headers.get("content-length", 0))
        return cls((method, path), dict(parse_qsl(query)), headers, reader, size)

    def number(self, name: str) -> int:
        return int(self.query.get(name, 0))

    async def piece(self, size: int) -> bytes:
        size = min(size, self.unread)
        self.unread -= size
        return await self.reader.readexactly(size)

    async def json(self) -> object:
        if self.unread > BODY_MAX:
            raise refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {BODY_MAX} bytes")
        return json.loads(await asyncio.wait_for(self.piece(BODY_MAX), TIMEOUT_SECONDS))

    def comes_from_a_page(self) -> bool:
        """Returns True for a request from a web page, since pages can reach this port too.

        A page's POST has an Origin header, and its other requests to this address say which site
        made them. It could also use a domain name of its own that resolves to this address, which
        the Host header reveals.
        """
        host = self.headers.get("host", "").partition(":")[0]
        is_fetched = self.headers.get("sec-fetch-site", "none") != "none"
        return "origin" in self.headers or is_fetched or ("." in host and host != "127.0.0.1")


async def get_frame(view: View, request: Request) -> Response:
    frame = await asyncio.wait_for(view.frame_after(request.number("after")), TIMEOUT_SECONDS)
    url = quote(frame.url[:URL_MAX], safe=":/?#@&=+,;", errors="replace")
    headers = {"Content-Type": "image/jpeg", "X-Frame": frame.number, "X-Url": url}
    return Response(HTTPStatus.OK, frame.jpeg, headers)


async def get_state(view: View, request: Request) -> Response:
    state = await asyncio.wait_for(view.state_after(request.number("after")), STATE_TIMEOUT_SECONDS)
    return json_response(tidy(state, TEXT_MAX))


async def post_input(view: View, request: Request) -> None:
    await view.apply(translate(await request.json()))


async def post_copy(view: View, _: Request) -> Response:
    return json_response(tidy({"text": await view.copy()}, BODY_MAX + 1))


async def post_paste(view: View, request: Request) -> None:
    match await request.json():
        case {"text": str(text)}:
            await view.paste(text)
        case _:
            raise BrowserError('the body must be an object with "text"')


async def get_download(view: View, request: Request) -> Response:
    name, file = view.supervisor.current.downloads.open(request.number("id"))
    return Response(HTTPStatus.OK, headers={"X-Name": quote(name, errors="replace")}, file=file)


async def post_upload(view: View, request: Request) -> None:
    dialog, name = view.file_chooser(request.number("dialog")), request.query.get("name", "")
    if name in ("", ".", "..") or "/" in name:
        raise BrowserError('"name" must be the name of a file')
    # Chromium reads the file when the page does, so it stays.
    folder = Path(tempfile.mkdtemp(prefix="upload-", dir=UPLOADS))
    try:
        with (folder / name).open("wb") as file:
            while request.unread:
                file.write(await request.piece(PIECE_SIZE))
        os.chown(folder, view.supervisor.current.uid, -1)
    except (OSError, EOFError) as error:
        shutil.rmtree(folder)
        raise refusal(HTTPStatus.INSUFFICIENT_STORAGE, f"cannot store it: {error}") from None
    dialog.files.append(str(folder / name))


ROUTES: dict[tuple[str, str], Callable[[View, Request], Awaitable[Response | None]]] = {
    ("GET", "/frame"): get_frame,
    ("GET", "/state"): get_state,
    ("POST", "/input"): post_input,
    ("POST", "/copy"): post_copy,
    ("POST", "/paste"): post_paste,
    ("GET", "/download"): get_download,
    ("POST", "/upload"): post_upload,
}


async def respond(view: View, request: Request) -> Response:
    if request.comes_from_a_page():
        return refusal(HTTPStatus.FORBIDDEN, "pages may not use the viewer")
    if request.route not in ROUTES:
        return refusal(HTTPStatus.NOT_FOUND, f"the routes are {', '.join(map(' '.join, ROUTES))}")
    view.admit(ROLES.get(request.headers.get("x-viewer", ""), Role.PROGRAM))
    try:
        return await ROUTES[request.route](view, request) or Response(HTTPStatus.NO_CONTENT)
    except TimeoutError:
        is_poll = request.route[0] == "GET"
        return Response(HTTPStatus.NO_CONTENT if is_poll else HTTPStatus.REQUEST_TIMEOUT)


async def serve(view: View, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError):
        try:
            response = await respond(view, await Request.read(reader))
        except Response as refused:
            response = refused
        except (BrowserError, ValueError, RecursionError, asyncio.LimitOverrunError) as error:
            response = refusal(HTTPStatus.BAD_REQUEST, str(error))
        await response.send(writer)
    writer.close()
