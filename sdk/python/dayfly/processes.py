"""Defines the handles to a started process, and to a shell that remembers."""

from __future__ import annotations

import codecs
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._calls import Call, Request, Stream, command_json, nothing, one, query
from ._events import Events, command_events
from ._methods import IO, Resource, calls, streams
from ._transport import Async, Blocking
from .models import Exit, Output, ProcessInfo, ProcessOutput, Result
from .options import RunOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Decoder:
    """Decodes each stream across its pieces, which may end in the middle of a character."""

    def __init__(self) -> None:
        make = codecs.getincrementaldecoder("utf-8")
        self._decoders = {"stdout": make("replace"), "stderr": make("replace")}

    def read(self, body: dict[str, Any]) -> ProcessOutput:
        stream, data = body["stream"], Output.from_event(body["stream"], body).data
        text = self._decoders[stream].decode(data)
        return ProcessOutput(stream, text, data, body["offset"], body["dropped"])


class _Process(Resource[IO]):
    def __init__(self, transport: IO, sandbox_route: str, pid: int) -> None:
        super().__init__(transport)
        self.pid = int(pid)
        self._route = f"{sandbox_route}/processes/{self.pid}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid}>"

    def _post(self, path: str, json: Mapping[str, object]) -> Request:
        return Request("POST", self._route + path, json)

    @calls
    def info(self) -> Call[ProcessInfo]:
        return Call(Request("GET", self._route), one(ProcessInfo))

    @calls
    def wait(self, timeout_seconds: float | None = None) -> Call[ProcessInfo]:
        """Waits for the process to end. After the timeout, the result is still `running`."""
        if timeout_seconds == 0:
            return Call(Request("GET", self._route), one(ProcessInfo))
        return Call(self._post("/wait", {"timeout_seconds": timeout_seconds}), one(ProcessInfo))

    @streams
    def output(self, *, offset: int = 0, follow: bool = False) -> Stream[ProcessOutput]:
        """Yields the output that the guest has kept, and with `follow` all that is still to come.

        To resume, pass the `offset` of the last piece. Closing the generator leaves the process
        running.
        """
        route = f"{self._route}/output/stream" + query(offset=offset, follow=follow)
        return Stream(Request("GET", route), Events({"item": _Decoder().read}).feed)

    @calls
    def send_stdin(self, data: str | bytes | Iterable[bytes] | AsyncIterable[bytes]) -> Call[None]:
        """Writes to stdin. Each piece of an iterable is passed on as soon as it is yielded."""
        content = data.encode() if isinstance(data, str) else data
        return Call(Request("POST", f"{self._route}/stdin", content=content), nothing)

    @calls
    def close_stdin(self) -> Call[None]:
        return Call(Request("POST", f"{self._route}/stdin?close=true", content=b""), nothing)

    @calls
    def signal(self, signal: str | int = "TERM") -> Call[None]:
        """Signals the process's group. "KILL" also ends all else that the process has started."""
        name = signal if isinstance(signal, str) else str(int(signal))
        return Call(self._post("/signal", {"signal": name}), nothing)

    @calls
    def resize(self, rows: int, columns: int) -> Call[None]:
        return Call(self._post("/resize", {"rows": rows, "columns": columns}), nothing)


class Process(_Process[Blocking]):
    """A handle to a started process. Any client can get one, with `Sandbox.process`."""


class AsyncProcess(_Process[Async]):
    """A Process for asyncio."""


class _Shell(Resource[IO]):
    def __init__(self, transport: IO, sandbox_route: str, name: str, user: str | None) -> None:
        super().__init__(transport)
        self.name = name
        self._user = user
        self._route = f"{sandbox_route}/exec"

    def _request(self, path: str, command: str, options: RunOptions) -> Request:
        body = command_json(command, options) | {"shell": self.name, "user": self._user}
        return Request("POST", self._route + path, body)

    @calls
    def run(self, command: str, **options: Unpack[RunOptions]) -> Call[Result]:
        """Runs a command line, and returns its own output and status."""
        return Call(self._request("", command, options), one(Result))

    @streams
    def run_stream(self, command: str, **options: Unpack[RunOptions]) -> Stream[Output | Exit]:
        """Runs a command line, and yields its output as it arrives, followed by one Exit."""
        return Stream(self._request("/stream", command, options), command_events().feed)


class Shell(_Shell[Blocking]):
    """A shell whose directory, variables and functions last from one `run` to the next."""


class AsyncShell(_Shell[Async]):
    """A Shell for asyncio."""
