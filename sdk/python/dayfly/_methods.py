"""Lets one method serve the blocking and the async classes.

The method only describes a Call or a Stream. Its decorator hands that to the object's transport,
and tells a type checker which kind of result each transport gives.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from ._calls import Call, Stream
from ._transport import Async, Blocking, Transport

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
IO = TypeVar("IO", bound=Transport)


class Resource(Generic[IO]):
    def __init__(self, transport: IO) -> None:
        self._transport = transport


class CallMethod(Protocol[P, T_co]):
    @overload
    def __get__(self, instance: Resource[Blocking], owner: Any) -> Callable[P, T_co]: ...
    @overload
    def __get__(
        self, instance: Resource[Async], owner: Any
    ) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class StreamMethod(Protocol[P, T_co]):
    @overload
    def __get__(
        self, instance: Resource[Blocking], owner: Any
    ) -> Callable[P, Generator[T_co, None, None]]: ...
    @overload
    def __get__(
        self, instance: Resource[Async], owner: Any
    ) -> Callable[P, AsyncGenerator[T_co, None]]: ...


def calls(describe: Callable[Concatenate[Any, P], Call[T]]) -> CallMethod[P, T]:
    @wraps(describe)
    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return self._transport.call(describe(self, *args, **options))

    return cast("CallMethod[P, T]", method)


def streams(describe: Callable[Concatenate[Any, P], Stream[T]]) -> StreamMethod[P, T]:
    @wraps(describe)
    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return self._transport.stream(describe(self, *args, **options))

    return cast("StreamMethod[P, T]", method)
