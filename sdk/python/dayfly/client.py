"""Makes calls about the whole service, such as its snapshots, templates and health."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._calls import (
    Call,
    Request,
    Stream,
    command_json,
    many,
    nothing,
    one,
    parse,
    query,
    segment,
    text,
)
from ._context import pack
from ._events import Events
from ._methods import IO, Resource, calls, streams
from ._transport import Async, Blocking
from .models import Key, Result, SandboxInfo, Secret, Snapshot, Template
from .options import BuildOptions, CreateOptions, ExecOptions, SecretOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

TEMPLATE_WAIT_SECONDS = 900


def _progress(request: Request) -> Stream[str]:
    return Stream(request, Events({"item": lambda item: str(item["line"])}).feed)


class _Client(Resource[IO]):
    @calls
    def health(self) -> Call[str]:
        return Call(Request("GET", "/healthz"), lambda body: str(parse(body)["status"]))

    @calls
    def metrics(self) -> Call[str]:
        """Returns the service's metrics in Prometheus's text format."""
        return Call(Request("GET", "/metrics"), text)

    @calls
    def openapi(self) -> Call[str]:
        return Call(Request("GET", "/openapi.yaml"), text)

    @calls
    def me(self) -> Call[Key]:
        return Call(Request("GET", "/v1/me"), one(Key))

    @calls
    def doctor(self) -> Call[list[dict[str, Any]]]:
        """Returns the results of the service's checks of its host. It needs an admin key."""
        return Call(Request("GET", "/v1/doctor"), parse)

    @calls
    def run(
        self,
        command: str | Sequence[str],
        *,
        sandbox: CreateOptions | None = None,
        wait_seconds: float = TEMPLATE_WAIT_SECONDS,
        **options: Unpack[ExecOptions],
    ) -> Call[Result]:
        """Runs a command in a fresh sandbox, and then destroys the sandbox."""
        body = {"sandbox": sandbox, "command": command_json(command, options)}
        return Call(Request("POST", "/v1/run", body), one(Result), wait_seconds)

    @calls
    def ended(self) -> Call[list[SandboxInfo]]:
        """Returns the records of the sandboxes that have ended in the last day."""
        return Call(Request("GET", "/v1/ended"), many(SandboxInfo, "items"))

    @calls
    def record(self, sandbox_id: str) -> Call[SandboxInfo]:
        """Returns why a sandbox ended, the resources that it used, and its console's last lines."""
        request = Request("GET", f"/v1/sandboxes/{segment(sandbox_id)}/record")
        return Call(request, one(SandboxInfo))

    @calls
    def snapshots(self, sandbox_id: str | None = None) -> Call[list[Snapshot]]:
        request = Request("GET", "/v1/snapshots" + query(sandbox_id=sandbox_id))
        return Call(request, many(Snapshot, "snapshots"))

    @calls
    def get_snapshot(self, name: str) -> Call[Snapshot]:
        return Call(Request("GET", f"/v1/snapshots/{segment(name)}"), one(Snapshot))

    @calls
    def remove_snapshot(self, name: str) -> Call[None]:
        return Call(Request("DELETE", f"/v1/snapshots/{segment(name)}"), nothing)

    @calls
    def set_secret(
        self, name: str, value: str, *, hosts: list[str], **options: Unpack[SecretOptions]
    ) -> Call[None]:
        """Stores a secret, which the host adds to the requests of the sandboxes that name it."""
        body: dict[str, object] = {"value": value, "hosts": hosts, **options}
        return Call(Request("PUT", f"/v1/secrets/{segment(name)}", body), nothing)

    @calls
    def secrets(self) -> Call[list[Secret]]:
        return Call(Request("GET", "/v1/secrets"), many(Secret, "items"))

    @calls
    def remove_secret(self, name: str) -> Call[None]:
        return Call(Request("DELETE", f"/v1/secrets/{segment(name)}"), nothing)

    @calls
    def templates(self) -> Call[list[Template]]:
        return Call(Request("GET", "/v1/templates"), many(Template, "items"))

    @streams
    def build_template(self, name: str, recipe: str | None = None) -> Stream[str]:
        """Builds a template, and yields lines of progress. It needs an admin key.

        The build does not start until you ask for the first line.
        """
        request = Request("PUT", f"/v1/templates/{segment(name)}", {"recipe": recipe})
        return _progress(request)

    @streams
    def build_image(
        self,
        name: str,
        context: str | os.PathLike[str] | bytes | None = None,
        **options: Unpack[BuildOptions],
    ) -> Stream[str]:
        """Builds a template of this key's own, and yields lines of progress.

        It builds the Dockerfile in `context`, which is a directory or a tar archive, or else pulls
        `image`. The build does not start until you ask for the first line.
        """
        route = f"/v1/templates/{segment(name)}/build" + query(**options)
        return _progress(Request("POST", route, content=pack(context)))

    @calls
    def remove_template(self, name: str) -> Call[None]:
        """Removes one of the key's own templates. A shared one needs an admin key."""
        return Call(Request("DELETE", f"/v1/templates/{segment(name)}"), nothing)


class Client(_Client[Blocking]):
    """Connects to the service with a URL and an API key.

    If you omit either, it comes from DAYFLY_API_URL or DAYFLY_API_KEY, or else from client.json.
    """

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        super().__init__(Blocking(url, key, keep_alive=True))

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[Async]):
    """A Client for asyncio."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        super().__init__(Async(url, key, keep_alive=True))

    async def close(self) -> None:
        await self._transport.http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
