"""Defines Sandbox and AsyncSandbox, the handles to one sandbox.

Most methods are in their shared base class. Each public class adds only the methods that return a
blocking or an async object of its own kind.
"""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ._calls import Call, Request, Stream, command_json, many, nothing, one, segment, text
from ._events import Events
from ._methods import IO, Resource, calls, streams
from ._previews import sign
from ._transport import Async, Blocking
from .client import TEMPLATE_WAIT_SECONDS, AsyncClient, Client
from .errors import NotFoundError
from .filesystem import AsyncFilesystem, Filesystem
from .models import Browser, Egress, EgressEvent, Exit, Output, Result, SandboxInfo, Snapshot
from .options import CreateOptions, EgressOptions, ExecOptions, ForkOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LIST = Call(Request("GET", "/v1/sandboxes"), many(SandboxInfo, "items"))


def _route(id: str) -> str:
    return f"/v1/sandboxes/{segment(id)}"


def _create(options: CreateOptions, wait_seconds: float) -> Call[SandboxInfo]:
    return Call(Request("POST", "/v1/sandboxes", options), one(SandboxInfo), wait_seconds)


def _get(id: str) -> Call[SandboxInfo]:
    return Call(Request("GET", _route(id)), one(SandboxInfo))


class _Sandbox(Resource[IO]):
    info: SandboxInfo
    """The sandbox's details, as they were when this object was made.

    `refresh`, `set_ttl`, `set_persistent` and `revoke_previews` update them.
    """

    def __init__(self, transport: IO, info: SandboxInfo) -> None:
        super().__init__(transport)
        self.info = info

    @property
    def id(self) -> str:
        return self.info.id

    def __repr__(self) -> str:
        # The full id gives access to the sandbox's ports, so only its start may appear in logs.
        return f"<{type(self).__name__} {self.id[:8]} of {self.info.template}>"

    def _request(self, method: str, path: str, json: Mapping[str, object] | None = None) -> Request:
        return Request(method, _route(self.id) + path, json)

    def _keep(self, body: bytes) -> SandboxInfo:
        self.info = one(SandboxInfo)(body)
        return self.info

    def _fork(self, options: ForkOptions) -> Call[SandboxInfo]:
        return Call(self._request("POST", "/fork", options), one(SandboxInfo))

    def _fork_tree(self, count: int, options: ForkOptions) -> Call[list[SandboxInfo]]:
        request = self._request("POST", "/fork-tree", {**options, "count": count})
        return Call(request, many(SandboxInfo, "children"))

    def _browser(self) -> Call[Browser]:
        return Call(self._request("GET", "/browser"), one(Browser))

    def preview_url(self, port: int, *, ttl_seconds: float | None = None) -> str:
        """Returns a URL that reaches this one port of the guest.

        The URL works without an API key, so keep it secret. It is signed locally, with no request.
        If previews were revoked through another object, call `refresh` on this one first.
        """
        return sign(self.info, self._transport._key, port, ttl_seconds)

    @calls
    def revoke_previews(self, port: int | None = None) -> Call[SandboxInfo]:
        """Revokes the URLs that `preview_url` has made for `port`, or by default for all ports."""
        return Call(self._request("POST", "/previews/revoke", {"port": port}), self._keep)

    @calls
    def exec(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> Call[Result]:
        """Runs a command, and returns its result. It does not raise if the command fails.

        A string is run by a shell. A list is run directly, as a program and its arguments.
        """
        return Call(self._request("POST", "/exec", command_json(command, options)), one(Result))

    @streams
    def exec_stream(
        self, command: str | Sequence[str], **options: Unpack[ExecOptions]
    ) -> Stream[Output | Exit]:
        """Runs a command, and yields its output as it arrives, followed by one Exit.

        Closing the generator ends the command.
        """
        readers: dict[str, Callable[..., Output | Exit]] = {
            "stdout": partial(Output.from_event, "stdout"),
            "stderr": partial(Output.from_event, "stderr"),
            "exit": Exit.from_json,
        }
        request = self._request("POST", "/exec/stream", command_json(command, options))
        return Stream(request, Events(readers).feed)

    @calls
    def refresh(self) -> Call[SandboxInfo]:
        return Call(self._request("GET", ""), self._keep)

    @calls
    def set_ttl(self, seconds: int) -> Call[SandboxInfo]:
        """Sets the sandbox's time to live, counted from now."""
        return Call(self._request("PATCH", "/lifecycle", {"ttl_seconds": seconds}), self._keep)

    @calls
    def set_persistent(self, persistent: bool = True) -> Call[SandboxInfo]:
        """Sets whether the sandbox is persistent.

        Passing False gives a persistent sandbox a time to live of one hour.
        """
        return Call(self._request("PATCH", "/lifecycle", {"persistent": persistent}), self._keep)

    @calls
    def pause(self) -> Call[None]:
        return Call(self._request("POST", "/pause"), nothing)

    @calls
    def resume(self) -> Call[None]:
        return Call(self._request("POST", "/resume"), nothing)

    @calls
    def hibernate(self) -> Call[None]:
        """Saves the sandbox to disk and ends its processes on the host, so only files remain.

        The next call that needs the guest wakes the sandbox.
        """
        return Call(self._request("POST", "/hibernate"), nothing)

    @calls
    def wake(self, *, cold: bool = False) -> Call[None]:
        """Wakes a hibernated or stopped sandbox.

        A stopped sandbox always boots from its disk. With `cold`, a hibernated one does too.
        """
        return Call(self._request("POST", "/wake", {"cold": True} if cold else None), nothing)

    @calls
    def kill(self) -> Call[None]:
        return Call(self._request("DELETE", ""), nothing)

    @calls
    def snapshot(self, name: str | None = None) -> Call[Snapshot]:
        """Takes a snapshot of the sandbox, which keeps running.

        To start a sandbox from the snapshot, pass its `id` to `create` as `from_snapshot`.
        """
        return Call(self._request("POST", "/snapshots", {"name": name}), one(Snapshot))

    @calls
    def logs(self) -> Call[str]:
        """Returns the last part of the guest's console output and of the VMM's log."""
        return Call(self._request("GET", "/logs"), text)

    @calls
    def egress(self) -> Call[Egress]:
        return Call(self._request("GET", "/egress"), one(Egress))

    @calls
    def set_egress(self, **options: Unpack[EgressOptions]) -> Call[Egress]:
        """Changes the egress policy.

        Passing `egress` or `allow` replaces the allow rules. `deny` adds deny rules, which stay
        until `remove_deny` or `clear_deny` removes them.
        """
        return Call(self._request("PATCH", "/egress", options), one(Egress))

    @calls
    def egress_log(self) -> Call[list[EgressEvent]]:
        """Returns the latest events of the egress log, oldest first."""
        return Call(self._request("GET", "/egress/log"), many(EgressEvent, "events"))

    @streams
    def follow_egress_log(self) -> Stream[EgressEvent]:
        """Yields the events of the egress log as they happen, until the sandbox ends."""
        events = Events({"item": EgressEvent.from_json}, needs_exit=False)
        return Stream(self._request("GET", "/egress/log/stream"), events.feed)


class Sandbox(_Sandbox[Blocking]):
    """A handle to one sandbox.

    Leaving its `with` block kills the sandbox, unless the sandbox is persistent.
    """

    @staticmethod
    def _connect(client: Client | None) -> Blocking:
        return client._transport if client else Blocking(None, None, keep_alive=False)

    @classmethod
    def create(
        cls,
        *,
        client: Client | None = None,
        wait_seconds: float = TEMPLATE_WAIT_SECONDS,
        **options: Unpack[CreateOptions],
    ) -> Sandbox:
        """Creates a sandbox. It waits up to `wait_seconds` if the template is not yet ready."""
        transport = cls._connect(client)
        return cls(transport, transport.call(_create(options, wait_seconds)))

    @classmethod
    def get(cls, id: str, *, client: Client | None = None) -> Sandbox:
        transport = cls._connect(client)
        return cls(transport, transport.call(_get(id)))

    @classmethod
    def list(cls, *, client: Client | None = None) -> builtins.list[Sandbox]:
        transport = cls._connect(client)
        return [cls(transport, info) for info in transport.call(_LIST)]

    def fork(self, **options: Unpack[ForkOptions]) -> Sandbox:
        """Makes a live copy of this sandbox. The copy keeps running when this sandbox ends."""
        return type(self)(self._transport, self._transport.call(self._fork(options)))

    def fork_tree(self, count: int, **options: Unpack[ForkOptions]) -> builtins.list[Sandbox]:
        """Makes `count` copies of this sandbox, all from the same instant.

        If any copy cannot be made, none is.
        """
        children = self._transport.call(self._fork_tree(count, options))
        return [type(self)(self._transport, info) for info in children]

    @property
    def filesystem(self) -> Filesystem:
        return Filesystem(self._transport, _route(self.id))

    @property
    def browser(self) -> Browser:
        """Asks the service for the URLs of the Chromium in a "browser" sandbox."""
        return self._transport.call(self._browser())

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.info.persistent:
            with suppress(NotFoundError):
                self.kill()


class AsyncBrowser:
    """The asyncio form of Browser. You await each of its URLs."""

    def __init__(self, ask: Callable[[], Awaitable[Browser]]) -> None:
        self._ask = ask

    @property
    async def cdp_url(self) -> str:
        return (await self._ask()).cdp_url

    @property
    async def view_url(self) -> str:
        return (await self._ask()).view_url


class AsyncSandbox(_Sandbox[Async]):
    """A Sandbox for asyncio: `async with await AsyncSandbox.create() as box`."""

    @staticmethod
    def _connect(client: AsyncClient | None) -> Async:
        return client._transport if client else Async(None, None, keep_alive=False)

    @classmethod
    async def create(
        cls,
        *,
        client: AsyncClient | None = None,
        wait_seconds: float = TEMPLATE_WAIT_SECONDS,
        **options: Unpack[CreateOptions],
    ) -> AsyncSandbox:
        transport = cls._connect(client)
        return cls(transport, await transport.call(_create(options, wait_seconds)))

    @classmethod
    async def get(cls, id: str, *, client: AsyncClient | None = None) -> AsyncSandbox:
        transport = cls._connect(client)
        return cls(transport, await transport.call(_get(id)))

    @classmethod
    async def list(cls, *, client: AsyncClient | None = None) -> builtins.list[AsyncSandbox]:
        transport = cls._connect(client)
        return [cls(transport, info) for info in await transport.call(_LIST)]

    async def fork(self, **options: Unpack[ForkOptions]) -> AsyncSandbox:
        return type(self)(self._transport, await self._transport.call(self._fork(options)))

    async def fork_tree(
        self, count: int, **options: Unpack[ForkOptions]
    ) -> builtins.list[AsyncSandbox]:
        children = await self._transport.call(self._fork_tree(count, options))
        return [type(self)(self._transport, info) for info in children]

    @property
    def filesystem(self) -> AsyncFilesystem:
        return AsyncFilesystem(self._transport, _route(self.id))

    @property
    def browser(self) -> AsyncBrowser:
        return AsyncBrowser(lambda: self._transport.call(self._browser()))

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self.info.persistent:
            with suppress(NotFoundError):
                await self.kill()
