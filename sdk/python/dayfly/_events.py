"""Reads server-sent events."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from . import errors
from ._calls import parse
from .models import Exit, Output

T = TypeVar("T")


class Events(Generic[T]):
    """Converts each event with the function that `readers` has for it.

    An event that has no reader is skipped. For an "error" event, that error is raised.
    """

    def __init__(
        self, readers: Mapping[str, Callable[[Any], T]], *, needs_exit: bool = True
    ) -> None:
        self._readers = readers
        self._needs_exit = needs_exit
        self._rest = b""
        self._name = ""
        self._data: list[bytes] = []

    def feed(self, piece: bytes) -> Iterator[T]:
        if not piece and self._needs_exit:
            raise errors.TransportError("the stream ended before its exit event")
        *lines, self._rest = (self._rest + piece).split(b"\n")
        for line in lines:
            field, _, value = line.removesuffix(b"\r").partition(b":")
            if field == b"event":
                self._name = value.strip().decode(errors="replace")
            elif field == b"data":
                self._data.append(value)
            elif line in (b"", b"\r") and self._data:
                yield from self._dispatch()

    def _dispatch(self) -> Iterator[T]:
        name, body = self._name, parse(b"\n".join(self._data))
        self._name, self._data = "", []
        if name == "error":
            raise errors.from_json(body)
        if name == "exit":
            self._needs_exit = False
        if name in self._readers:
            yield self._readers[name](body)


def command_events() -> Events[Output | Exit]:
    return Events(
        {
            "stdout": partial(Output.from_event, "stdout"),
            "stderr": partial(Output.from_event, "stderr"),
            "exit": Exit.from_json,
        }
    )
