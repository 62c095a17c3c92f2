"""Defines Sandbox and AsyncSandbox, the handles to one sandbox.

Most methods are in their shared base class. Each public class adds only the methods that return a
blocking or an async object of its own kind.
"""

from __future__ import annotations

import builtins
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ._calls import Call, Request, Stream, many, nothing, one, parse, query, segment, text
from ._events import Events
from ._guest import Guest
from ._methods import IO, calls, streams
from ._previews import sign
from ._transport import Async, Blocking
from .client import TEMPLATE_WAIT_SECONDS, AsyncClient, Client
from .errors import NotFoundError
from .filesystem import AsyncFilesystem, Filesystem
from .models import (
    Browser,
    Checkpoint,
    Difference,
    Egress,
    EgressEvent,
    Promotion,
    SandboxInfo,
    Snapshot,
)
from .options import CreateOptions, EgressOptions, ForkOptions, ListOptions, StartOptions
from .processes import AsyncProcess, AsyncShell, Process, Shell

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


class Page(list[T]):
    """A list of sandboxes. If `next` is not None, pass it as `after` to get those that follow."""

    def __init__(self, items: Iterable[T], next: str | None) -> None:
        super().__init__(items)
        self.next = next


def _list(options: ListOptions, make: Callable[[SandboxInfo], T]) -> Call[Page[T]]:
    def read(body: bytes) -> Page[T]:
        page = parse(body)
        return Page(map(make, map(SandboxInfo.from_json, page["items"])), page.get("next"))

    return Call(Request("GET", "/v1/sandboxes" + query(**options)), read)


def _route(id: str) -> str:
    return f"/v1/sandboxes/{segment(id)}"


def _create(options: CreateOptions, wait_seconds: float) -> Call[SandboxInfo]:
    return Call(Request("POST", "/v1/sandboxes", options), one(SandboxInfo), wait_seconds)


def _get(id: str) -> Call[SandboxInfo]:
    return Call(Request("GET", _route(id)), one(SandboxInfo))


def _name_state(state: Snapshot | Checkpoint | _Sandbox[Any] | str | None) -> dict[str, str]:
    """Returns the field that names a state. A string is a snapshot's id."""
    if state is None:
        return {}
    if isinstance(state, str):
        return {"snapshot": state}
    if isinstance(state, Snapshot):
        return {"snapshot": state.id}
    return {"checkpoint" if isinstance(state, Checkpoint) else "sandbox": state.id}


class _Sandbox(Guest[IO]):
    info: SandboxInfo
    """The sandbox's details, as they were when this object was made.

    `refresh`, `set_ttl`, `set_persistent` and `revoke_previews` update them.
    """

    def __init__(self, transport: IO, info: SandboxInfo) -> None:
        super().__init__(transport, _route(info.id))
        self.info = info

    @property
    def id(self) -> str:
        return self.info.id

    def __repr__(self) -> str:
        # The full id gives access to the sandbox's ports, so only its start may appear in logs.
        return f"<{type(self).__name__} {self.id[:8]} of {self.info.template}>"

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
    def checkpoint(self) -> Call[Checkpoint]:
        """Notes a point that `restore` can return to. The sandbox keeps its latest 100."""
        return Call(self._request("POST", "/checkpoints"), one(Checkpoint))

    @calls
    def checkpoints(self) -> Call[list[Checkpoint]]:
        return Call(self._request("GET", "/checkpoints"), many(Checkpoint, "items"))

    @calls
    def remove_checkpoint(self, checkpoint: Checkpoint | str) -> Call[None]:
        """Removes a checkpoint. The id "origin" stands for the state that `diff` compares with."""
        id = checkpoint if isinstance(checkpoint, str) else checkpoint.id
        return Call(self._request("DELETE", f"/checkpoints/{segment(id)}"), nothing)

    @calls
    def restore(self, state: Checkpoint | Snapshot | _Sandbox[Any] | str) -> Call[SandboxInfo]:
        """Gives this sandbox the processes, memory and disk of a checkpoint, a snapshot or another
        sandbox. A string is a snapshot's id."""
        return Call(self._request("POST", "/restore", _name_state(state)), self._keep)

    @calls
    def diff(
        self, path: str | None = None, *, since: Checkpoint | Snapshot | str | None = None
    ) -> Call[list[Difference]]:
        """Lists the files that have changed, by default since the sandbox was forked or created."""
        route = "/diff" + query(path=path, **_name_state(since))
        return Call(self._request("GET", route), many(Difference, "items"))

    @calls
    def patch(
        self, path: str | None = None, *, since: Checkpoint | Snapshot | str | None = None
    ) -> Call[bytes]:
        """Returns the changes of text files, for `git apply`. The names start at `path`."""
        return Call(self._request("GET", "/patch" + query(path=path, **_name_state(since))), bytes)

    @calls
    def merge(
        self,
        source: _Sandbox[Any] | str,
        path: str | None = None,
        *,
        since: Checkpoint | Snapshot | str | None = None,
    ) -> Call[int]:
        """Makes the changes of `source.diff(path)` in this sandbox, and returns their number.

        If this sandbox has changed any of those files differently, nothing changes, and a
        ConflictError has their paths in `conflicts`.
        """
        fields = {"sandbox": source if isinstance(source, str) else source.id, "path": path}
        request = self._request("POST", "/merge", fields | _name_state(since))
        return Call(request, lambda body: int(parse(body)["changed"]))

    @calls
    def promote(self, *, cleanup_siblings: bool = False) -> Call[Promotion]:
        """Marks a fork's child as one to keep, and can kill the children that are not marked."""
        request = self._request("POST", "/promote", {"cleanup_siblings": cleanup_siblings})
        return Call(request, one(Promotion))

    @calls
    def logs(self) -> Call[str]:
        """Returns the last part of the guest's console output and of the VMM's log."""
        return Call(self._request("GET", "/logs"), text)

    @streams
    def follow_logs(self) -> Stream[str]:
        """Yields the lines of that log, and then each new one, until the sandbox stops."""
        events = Events({"item": lambda item: str(item["line"])}, needs_exit=False)
        return Stream(self._request("GET", "/logs/stream"), events.feed)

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
    def list(cls, *, client: Client | None = None, **options: Unpack[ListOptions]) -> Page[Sandbox]:
        """Lists the key's sandboxes that have all of `metadata`, oldest first."""
        transport = cls._connect(client)
        return transport.call(_list(options, lambda info: cls(transport, info)))

    def start(self, command: str | Sequence[str], **options: Unpack[StartOptions]) -> Process:
        """Starts a command, and leaves it running. The guest keeps its output and exit status."""
        return self.process(self._transport.call(self._start(command, options)).pid)

    def process(self, pid: int) -> Process:
        """Returns a handle to a process that any client has started. It makes no request."""
        return Process(self._transport, self._route, pid)

    def shell(self, name: str | None = None, *, user: str | None = None) -> Shell:
        """Returns the shell of that name, or else a new one. It makes no request."""
        return Shell(self._transport, self._route, name or secrets.token_hex(8), user)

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
        return Filesystem(self._transport, self._route)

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

    @property
    async def watch_url(self) -> str:
        return (await self._ask()).watch_url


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
    async def list(
        cls, *, client: AsyncClient | None = None, **options: Unpack[ListOptions]
    ) -> Page[AsyncSandbox]:
        transport = cls._connect(client)
        return await transport.call(_list(options, lambda info: cls(transport, info)))

    async def start(
        self, command: str | Sequence[str], **options: Unpack[StartOptions]
    ) -> AsyncProcess:
        return self.process((await self._transport.call(self._start(command, options))).pid)

    def process(self, pid: int) -> AsyncProcess:
        return AsyncProcess(self._transport, self._route, pid)

    def shell(self, name: str | None = None, *, user: str | None = None) -> AsyncShell:
        return AsyncShell(self._transport, self._route, name or secrets.token_hex(8), user)

    async def fork(self, **options: Unpack[ForkOptions]) -> AsyncSandbox:
        return type(self)(self._transport, await self._transport.call(self._fork(options)))

    async def fork_tree(
        self, count: int, **options: Unpack[ForkOptions]
    ) -> builtins.list[AsyncSandbox]:
        children = await self._transport.call(self._fork_tree(count, options))
        return [type(self)(self._transport, info) for info in children]

    @property
    def filesystem(self) -> AsyncFilesystem:
        return AsyncFilesystem(self._transport, self._route)

    @property
    def browser(self) -> AsyncBrowser:
        return AsyncBrowser(lambda: self._transport.call(self._browser()))

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self.info.persistent:
            with suppress(NotFoundError):
                await self.kill()
