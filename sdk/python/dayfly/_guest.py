"""The methods of a sandbox that run something in its guest, or look into it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ._calls import Call, Request, Stream, command_json, many, nothing, one, parse, segment
from ._events import Events, command_events
from ._methods import IO, Resource, calls, streams
from .models import CellEnd, CellResult, Execution, Exit, Listener, Output, ProcessInfo, Result
from .options import CellOptions, ExecOptions, StartOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Guest(Resource[IO]):
    def __init__(self, transport: IO, route: str) -> None:
        super().__init__(transport)
        self._route = route

    def _request(self, method: str, path: str, json: Mapping[str, object] | None = None) -> Request:
        return Request(method, self._route + path, json)

    def _start(self, command: str | Sequence[str], options: StartOptions) -> Call[ProcessInfo]:
        request = self._request("POST", "/processes", command_json(command, options))
        return Call(request, one(ProcessInfo))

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
        request = self._request("POST", "/exec/stream", command_json(command, options))
        return Stream(request, command_events().feed)

    @calls
    def processes(self) -> Call[list[ProcessInfo]]:
        """Lists the processes that were started, oldest first, with those that have ended."""
        return Call(self._request("GET", "/processes"), many(ProcessInfo, "items"))

    @calls
    def ports(self) -> Call[list[Listener]]:
        """Lists the TCP sockets on which the guest listens."""
        return Call(self._request("GET", "/ports"), many(Listener, "ports"))

    @calls
    def wait_for_port(self, port: int, timeout_seconds: float | None = None) -> Call[int]:
        """Returns the port once the guest listens on it.

        It raises ConflictError after the timeout, which is 60 seconds by default.
        """
        body = {"port": port, "timeout_seconds": timeout_seconds}
        return Call(self._request("POST", "/ports/wait", body), lambda _: port)

    @calls
    def run_code(self, code: str, **options: Unpack[CellOptions]) -> Call[Execution]:
        """Runs Python code in a sandbox of the template "code-interpreter".

        Its variables last until the next call. It does not raise if the code does.
        """
        return Call(self._request("POST", "/code", {"code": code, **options}), one(Execution))

    @streams
    def run_code_stream(
        self, code: str, **options: Unpack[CellOptions]
    ) -> Stream[Output | CellResult | CellEnd]:
        """Runs code, and yields its output and results as they arrive, followed by one CellEnd.

        Closing the generator interrupts the code.
        """
        readers: dict[str, Callable[..., Output | CellResult | CellEnd]] = {
            "stdout": partial(Output.from_event, "stdout"),
            "stderr": partial(Output.from_event, "stderr"),
            "item": CellResult.from_json,
            "exit": CellEnd.from_json,
        }
        request = self._request("POST", "/code/stream", {"code": code, **options})
        return Stream(request, Events(readers).feed)

    @calls
    def interrupt(self, context: str = "default") -> Call[None]:
        """Raises KeyboardInterrupt in the code that is running in the context."""
        return Call(self._request("POST", f"/contexts/{segment(context)}/interrupt"), nothing)

    @calls
    def contexts(self) -> Call[list[str]]:
        request = self._request("GET", "/contexts")
        return Call(request, lambda body: [item["name"] for item in parse(body)["items"]])

    @calls
    def remove_context(self, context: str = "default") -> Call[None]:
        """Ends a context, with all its variables. Its name can then be used afresh."""
        return Call(self._request("DELETE", f"/contexts/{segment(context)}"), nothing)
