"""The sandboxes of one server. All have the operator's egress policy, and end with the server."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from .. import AsyncClient, AsyncSandbox, DayflyError, EgressOptions, NotFoundError

MAIN = "main"
# If the server is killed outright, its sandboxes end because it no longer renews them.
TTL_SECONDS = 120
RENEW_SECONDS = 30
LAST_CREATE_SECONDS = 1


class RefusalError(Exception):
    """A mistake in a tool call, which the model can correct."""


class Sandboxes:
    """A model knows a sandbox by a short name. It never sees the id, which is a credential, and so
    cannot name a sandbox that this server has not made."""

    def __init__(self, client: AsyncClient, template: str, policy: EgressOptions, limit: int):
        self._client, self.template, self._policy, self._limit = client, template, policy, limit
        self._named: dict[str, AsyncSandbox] = {}
        self._numbers = itertools.count(1)
        self._making: dict[str, asyncio.Future[AsyncSandbox]] = {}

    async def _make(self, name: str, make: Callable[[], Awaitable[AsyncSandbox]]) -> AsyncSandbox:
        try:
            self._named[name] = await make()
            return self._named[name]
        finally:
            del self._making[name]

    async def _add(self, name: str, make: Callable[[], Awaitable[AsyncSandbox]]) -> AsyncSandbox:
        """The sandbox is recorded even if the call is cancelled, so that it ends with the rest."""
        if name not in self._making:
            if len(self._named) + len(self._making) >= self._limit:
                raise RefusalError(f"there are {self._limit} sandboxes already; kill one first")
            self._making[name] = asyncio.ensure_future(self._make(name, make))
        return await asyncio.shield(self._making[name])

    def _create(self, template: str) -> Awaitable[AsyncSandbox]:
        return AsyncSandbox.create(
            client=self._client, template=template, ttl_seconds=TTL_SECONDS, **self._policy
        )

    async def get(self, name: str) -> AsyncSandbox:
        """Returns the sandbox of that name. The main one is created when it is first used."""
        if name == MAIN and name not in self._named:
            return await self._add(name, partial(self._create, self.template))
        if name not in self._named:
            known = ", ".join(dict.fromkeys([MAIN, *self._named]))
            raise RefusalError(f"there is no sandbox {name[:64]!r}; these exist: {known}")
        return self._named[name]

    async def fork(self, name: str) -> str:
        parent = await self.get(name)
        child = f"fork-{next(self._numbers)}"
        await self._add(child, lambda: parent.fork(ttl_seconds=TTL_SECONDS))
        return child

    @asynccontextmanager
    async def temporary(self, template: str) -> AsyncIterator[AsyncSandbox]:
        name = f"temporary-{next(self._numbers)}"
        sandbox = await self._add(name, partial(self._create, template))
        try:
            yield sandbox
        finally:
            await asyncio.shield(self.kill(name))

    async def kill(self, name: str) -> None:
        if name == MAIN and name not in self._named:
            return
        with suppress(NotFoundError):
            await (await self.get(name)).kill()
        self._named.pop(name, None)

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            renewals = [one.set_ttl(TTL_SECONDS) for one in self._named.values()]
            await asyncio.gather(*renewals, return_exceptions=True)

    async def close(self) -> None:
        async def kill(sandbox: AsyncSandbox) -> None:
            with suppress(DayflyError):
                await sandbox.kill()

        if self._making:
            await asyncio.wait(self._making.values(), timeout=LAST_CREATE_SECONDS)
        await asyncio.gather(*map(kill, self._named.values()))
