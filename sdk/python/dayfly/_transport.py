"""Sends the requests that a Call or a Stream describes, with blocking I/O or with asyncio."""

from __future__ import annotations

import asyncio
import ipaddress
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from . import errors
from ._calls import Call, Request, Stream, parse
from ._config import find_service

T = TypeVar("T")

CONNECT_SECONDS = 30
RETRY_SECONDS = 1
KEPT_CONNECTIONS = 16


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _refusal(response: httpx.Response) -> errors.DayflyError:
    try:
        error = errors.from_json(response.json())
    except (ValueError, KeyError, TypeError):
        error = errors.DayflyError(f"the server answered with status {response.status_code}")
    error.status = response.status_code
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after = float(seconds)
    return error


def _is_json(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Type", "").startswith("application/json"))


def _unless_failed(body: bytes) -> bytes:
    """Returns the body, unless it reports an error that came late.

    To keep a long call alive, the service sends a success status and then spaces before it knows
    the outcome. So a body that starts with a space may hold an error.
    """
    if body.startswith(b" ") and isinstance(answer := parse(body), dict) and "error" in answer:
        error = errors.from_json(answer)
        error.status = answer.get("http_status")
        raise error
    return body


def _delay(error: errors.TemplateNotReadyError, deadline: float) -> float:
    """Returns the seconds to wait before a retry, or raises `error` if the deadline has passed."""
    left = deadline - time.monotonic()
    if left <= 0:
        raise error
    return min(left, error.retry_after or RETRY_SECONDS)


async def _asynchronous(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


class Transport:
    """Holds the HTTP settings that the blocking and async transports share.

    Without `keep_alive`, a transport keeps no connection between calls, and need not be closed.
    """

    def __init__(self, url: str | None, key: str | None, *, keep_alive: bool) -> None:
        self.url, self._key = find_service(url, key)
        try:
            parts = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise errors.ConfigError(f'"{self.url}" is not a URL: {error}') from error
        self._open(
            # If the key were set as a plain header, a login in ~/.netrc would override it.
            auth=self._authorize,
            headers={"Dayfly-Late-Errors": "1"},
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx.Limits(
                max_connections=None,
                max_keepalive_connections=KEPT_CONNECTIONS if keep_alive else 0,
            ),
            trust_env=not _is_loopback(parts.host),
            # The CA certificates are loaded only for https, because loading them takes longer than
            # creating a sandbox.
            verify=httpx.create_ssl_context(trust_env=True)
            if parts.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def _open(self, **settings: Any) -> None:
        raise NotImplementedError

    def _authorize(self, request: httpx.Request) -> httpx.Request:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            hint = 'start "dayfly serve", or set DAYFLY_API_URL'
            raise errors.TransportError(f"cannot reach {self.url}: {error}", hint) from error
        except httpx.RequestError as error:
            raise errors.TransportError(f"lost the connection to {self.url}: {error!r}") from error


class Blocking(Transport):
    def _open(self, **settings: Any) -> None:
        self.http = httpx.Client(**settings)

    def _pieces(self, request: Request) -> Generator[bytes, None, None]:
        headers, body = request.body()
        url = self.url + request.path
        with (
            self._own_errors(),
            self.http.stream(request.method, url, headers=headers, content=body) as response,
        ):
            if not response.is_success:
                response.read()
                raise _refusal(response)
            if _is_json(response):
                yield _unless_failed(response.read())
                return
            yield from filter(None, response.iter_bytes())

    def call(self, call: Call[T]) -> T:
        deadline = time.monotonic() + call.wait_seconds
        while True:
            try:
                return call.read(b"".join(self._pieces(call.request)))
            except errors.TemplateNotReadyError as error:
                time.sleep(_delay(error, deadline))

    def stream(self, stream: Stream[T]) -> Generator[T, None, None]:
        pieces = self._pieces(stream.request)
        try:
            for piece in pieces:
                yield from stream.feed(piece)
        finally:
            pieces.close()
        yield from stream.feed(b"")


class Async(Transport):
    def _open(self, **settings: Any) -> None:
        self.http = httpx.AsyncClient(**settings)

    async def _pieces(self, request: Request) -> AsyncGenerator[bytes, None]:
        headers, body = request.body()
        if isinstance(body, Iterable) and not isinstance(body, bytes):
            body = _asynchronous(body)
        url = self.url + request.path
        with self._own_errors():
            async with self.http.stream(
                request.method, url, headers=headers, content=body
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise _refusal(response)
                if _is_json(response):
                    yield _unless_failed(await response.aread())
                    return
                async for piece in response.aiter_bytes():
                    if piece:
                        yield piece

    async def call(self, call: Call[T]) -> T:
        deadline = time.monotonic() + call.wait_seconds
        while True:
            try:
                return call.read(b"".join([piece async for piece in self._pieces(call.request)]))
            except errors.TemplateNotReadyError as error:
                await asyncio.sleep(_delay(error, deadline))

    async def stream(self, stream: Stream[T]) -> AsyncGenerator[T, None]:
        pieces = self._pieces(stream.request)
        try:
            async for piece in pieces:
                for item in stream.feed(piece):
                    yield item
        finally:
            await pieces.aclose()
        for item in stream.feed(b""):
            yield item
