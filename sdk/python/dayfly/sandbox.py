"""One sandbox. The two public classes add to their base only what returns their own kind."""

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
    """As of the creation, or the last `refresh`, `set_ttl`, `set_persistent` or revocation."""

    def __init__(self, transport: IO, info: SandboxInfo) -> None:
        super().__init__(transport)
        self.info = info

    @property
    def id(self) -> str:
        return self.info.id

    def __repr__(self) -> str:
        # The whole id opens the sandbox's ports, so it stays out of logs.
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
        """Opens that port of the guest, and no other. It is a credential, and needs no key.

        It takes no request. After a revocation through another object, `refresh` this one first.
        """
        return sign(self.info, self._transport._key, port, ttl_seconds)

    @calls
    def revoke_previews(self, port: int | None = None) -> Call[SandboxInfo]:
        """Ends the URLs that `preview_url` has given for that port, or for all ports."""
        return Call(self._request("POST", "/previews/revoke", {"port": port}), self._keep)

    @calls
    def exec(self, command: str | Sequence[str], **options: Unpack[ExecOptions]) -> Call[Result]:
        """A string goes to a shell, and a list does not. A command that fails is no error."""
        return Call(self._request("POST", "/exec", command_json(command, options)), one(Result))

    @streams
    def exec_stream(
        self, command: str | Sequence[str], **options: Unpack[ExecOptions]
    ) -> Stream[Output | Exit]:
        """Yields output as it comes, then one Exit. Closing the generator ends the command."""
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
        """The time counts from now."""
        return Call(self._request("PATCH", "/lifecycle", {"ttl_seconds": seconds}), self._keep)

    @calls
    def set_persistent(self, persistent: bool = True) -> Call[SandboxInfo]:
        """False gives a persistent sandbox one hour."""
        return Call(self._request("PATCH", "/lifecycle", {"persistent": persistent}), self._keep)

    @calls
    def pause(self) -> Call[None]:
        return Call(self._request("POST", "/pause"), nothing)

    @calls
    def resume(self) -> Call[None]:
        return Call(self._request("POST", "/resume"), nothing)

    @calls
    def hibernate(self) -> Call[None]:
        """Leaves only files. The next call that needs the guest wakes it."""
        return Call(self._request("POST", "/hibernate"), nothing)

    @calls
    def wake(self, *, cold: bool = False) -> Call[None]:
        """With `cold`, a hibernated sandbox boots from its disk, as a stopped one always does."""
        return Call(self._request("POST", "/wake", {"cold": True} if cold else None), nothing)

    @calls
    def kill(self) -> Call[None]:
        return Call(self._request("DELETE", ""), nothing)

    @calls
    def snapshot(self, name: str | None = None) -> Call[Snapshot]:
        """Stores the sandbox, which runs on. The snapshot's `id` is for `from_snapshot`."""
        return Call(self._request("POST", "/snapshots", {"name": name}), one(Snapshot))

    @calls
    def logs(self) -> Call[str]:
        """The end of the console and of the VMM's log."""
        return Call(self._request("GET", "/logs"), text)

    @calls
    def egress(self) -> Call[Egress]:
        return Call(self._request("GET", "/egress"), one(Egress))

    @calls
    def set_egress(self, **options: Unpack[EgressOptions]) -> Call[Egress]:
        """`egress` or `allow` replaces the rules that allow. `deny` adds denials, which stay until
        `remove_deny` or `clear_deny` removes them."""
        return Call(self._request("PATCH", "/egress", options), one(Egress))

    @calls
    def egress_log(self) -> Call[list[EgressEvent]]:
        """The latest events, the oldest first."""
        return Call(self._request("GET", "/egress/log"), many(EgressEvent, "events"))

    @streams
    def follow_egress_log(self) -> Stream[EgressEvent]:
        """Yields events until the sandbox ends."""
        events = Events({"item": EgressEvent.from_json}, needs_exit=False)
        return Stream(self._request("GET", "/egress/log/stream"), events.feed)


class Sandbox(_Sandbox[Blocking]):
    """Leaving its `with` block kills it, unless it is persistent."""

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
        """Waits up to `wait_seconds` for a template that is still being built."""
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
        """A live copy, which outlasts this sandbox."""
        return type(self)(self._transport, self._transport.call(self._fork(options)))

    def fork_tree(self, count: int, **options: Unpack[ForkOptions]) -> builtins.list[Sandbox]:
        """Makes `count` copies of one instant, or none."""
        children = self._transport.call(self._fork_tree(count, options))
        return [type(self)(self._transport, info) for info in children]

    @property
    def filesystem(self) -> Filesystem:
        return Filesystem(self._transport, _route(self.id))

    @property
    def browser(self) -> Browser:
        """Asks the service where the Chromium of a "browser" sandbox is reached."""
        return self._transport.call(self._browser())

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.info.persistent:
            with suppress(NotFoundError):
                self.kill()


class AsyncBrowser:
    """A Browser whose URLs are awaited."""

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
