"""Describes requests and how to read their responses. This module does no I/O."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from .errors import InvalidRequestError, TransportError
from .models import Model

T = TypeVar("T")
M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    json: Mapping[str, object] | None = None
    content: bytes | Iterable[bytes] | AsyncIterable[bytes] | None = None

    def body(self) -> tuple[dict[str, str], Any]:
        if self.json is not None:
            given = {name: value for name, value in self.json.items() if value is not None}
            return {"Content-Type": "application/json"}, json.dumps(given, default=_plain).encode()
        if self.content is not None:
            return {"Content-Type": "application/octet-stream"}, self.content
        return {}, None


@dataclass(frozen=True)
class Call(Generic[T]):
    """A request whose response is read whole.

    While a template is not ready, the request is retried for up to `wait_seconds`.
    """

    request: Request
    read: Callable[[bytes], T]
    wait_seconds: float = 0


@dataclass(frozen=True)
class Stream(Generic[T]):
    """A request whose response is read as it arrives.

    `feed` is called with each chunk of the body, and then with empty bytes to mark the end.
    """

    request: Request
    feed: Callable[[bytes], Iterable[T]]


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


def segment(name: str) -> str:
    # In a URL's path, these names would lead to another route, however they were escaped.
    if name in ("", ".", ".."):
        raise InvalidRequestError(f'"{name}" is not a name')
    return quote(name, safe="")


def query(**values: object) -> str:
    """Makes a query string. A value that is not text is sent as JSON."""
    given = {
        name: value if isinstance(value, str) else json.dumps(value, default=_plain)
        for name, value in values.items()
        if value is not None
    }
    return f"?{urlencode(given, quote_via=quote, errors='surrogateescape')}" if given else ""


def command_json(command: str | Sequence[str], options: Mapping[str, Any]) -> dict[str, object]:
    body: dict[str, object] = {"cmd": command} if isinstance(command, str) else {"argv": [*command]}
    body |= {name: value for name, value in options.items() if name != "stdin"}
    if (stdin := options.get("stdin")) is not None:
        data = stdin.encode() if isinstance(stdin, str) else stdin
        body["stdin_base64"] = b64encode(data).decode()
    return body


def parse(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise TransportError("the service's answer is not JSON") from error


def nothing(body: bytes) -> None:
    return None


def text(body: bytes) -> str:
    return body.decode(errors="replace")


def one(model: type[M]) -> Callable[[bytes], M]:
    return lambda body: model.from_json(parse(body))


def many(model: type[M], field: str) -> Callable[[bytes], list[M]]:
    return lambda body: [model.from_json(item) for item in parse(body)[field]]
