"""The view's HTTP server. It serves one request per connection.

docs/browser.md lists its routes.
"""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import quote

from cdp import BrowserError
from inputs import translate
from view import View

PORT = 9223
BODY_MAX = 1 << 20
URL_MAX = 2048
TIMEOUT_SECONDS = 20


@dataclass
class Response(Exception):
    status: HTTPStatus
    body: bytes = b""
    headers: dict[str, object] = field(default_factory=dict)

    def encode(self) -> bytes:
        headers = self.headers | {"Content-Length": len(self.body), "Connection": "close"}
        lines = [f"HTTP/1.1 {self.status.value} {self.status.phrase}"]
        lines += (f"{name}: {value}" for name, value in headers.items())
        return "\r\n".join([*lines, "", ""]).encode() + self.body


def refusal(status: HTTPStatus, reason: str) -> Response:
    return Response(status, f"{reason}\n".encode(), {"Content-Type": "text/plain"})


def comes_from_a_page(headers: dict[str, str]) -> bool:
    """Returns True for a request from a web page, since pages can reach this port too.

    A page's POST has an Origin header. A page could read a frame only through a domain name of its
    own that resolves to this address, which the Host header reveals.
    """
    host = headers.get("host", "").partition(":")[0]
    return "origin" in headers or ("." in host and host != "127.0.0.1")


async def read_request(reader: asyncio.StreamReader) -> tuple[str, str, bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
    method, target, _ = first.split(" ")
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    if (size := int(headers.get("content-length", 0))) > BODY_MAX:
        raise refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {BODY_MAX} bytes")
    body = await reader.readexactly(size)
    if comes_from_a_page(headers):
        raise refusal(HTTPStatus.FORBIDDEN, "pages may not use the viewer")
    return method, target, body


async def get_frame(view: View, after: int) -> Response:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            frame = await view.frame_after(after)
    except TimeoutError:
        return Response(HTTPStatus.NO_CONTENT)
    url = quote(frame.url[:URL_MAX], safe=":/?#@&=+,;", errors="replace")
    headers = {"Content-Type": "image/jpeg", "X-Frame": frame.number, "X-Url": url}
    return Response(HTTPStatus.OK, frame.jpeg, headers)


async def respond(view: View, reader: asyncio.StreamReader) -> Response:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            method, target, body = await read_request(reader)
        if method == "GET" and (asked := re.fullmatch(r"/frame(?:\?after=(.*))?", target)):
            return await get_frame(view, int(asked[1] or 0))
        if (method, target) == ("POST", "/input"):
            await view.apply(translate(json.loads(body)))
            return Response(HTTPStatus.NO_CONTENT)
    except Response as refused:
        return refused
    except (BrowserError, ValueError, RecursionError, asyncio.LimitOverrunError) as error:
        return refusal(HTTPStatus.BAD_REQUEST, str(error))
    return refusal(HTTPStatus.NOT_FOUND, "the routes are GET /frame and POST /input")


async def serve(view: View, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError):
        writer.write((await respond(view, reader)).encode())
    writer.close()
