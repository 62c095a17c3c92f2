"""Times what an agent waits for, through dayflyd: a key's echo, and a first code cell."""

import json
import select
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import pairwise
from typing import Any

from report import Measurement
from service import serving
from setting import Setting
from timing import NS_PER_MS, WARM_UP_RUNS, rest

ECHO_TARGET_MS = 2
CELL_TARGET_MS = 150
CELL_RUNS_MAX = 10
TYPING_SECONDS = 0.05
QUIET_SECONDS = 1
# The terminal is so wide that bash never has to wrap the line.
TERMINAL = {"argv": ["bash", "--norc"], "tty": True, "columns": 1000}


class Client:
    def __init__(self, port: int, key: str) -> None:
        self.port, self.key = port, key
        self.connection = HTTPConnection("127.0.0.1", port)

    def close(self) -> None:
        self.connection.close()

    def call(self, method: str, route: str, body: object = None) -> Any:
        content = None if body is None else json.dumps(body).encode()
        self.connection.request(method, route, content, {"Authorization": f"Bearer {self.key}"})
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            sys.exit(f"bench: the service answered {answer.decode()}")
        return json.loads(answer or "null")

    def head(self, method: str, route: str, field: str = "Accept: */*") -> bytes:
        lines = [f"{method} {route} HTTP/1.1", "Host: bench", f"Authorization: Bearer {self.key}"]
        return "\r\n".join([*lines, field, "", ""]).encode()

    def connect(self, first: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(first)
        return connection

    @contextmanager
    def sandbox(self, template: str) -> Iterator[str]:
        """Yields the route of a new sandbox."""
        route = "/v1/sandboxes/" + self.call("POST", "/v1/sandboxes", {"template": template})["id"]
        try:
            yield route
        finally:
            self.call("DELETE", route)


def drain(connection: socket.socket, seconds: float) -> None:
    while select.select([connection], [], [], seconds)[0]:
        if not connection.recv(1 << 16):
            sys.exit("bench: the service has hung up")


def time_keys(runs: int, output: socket.socket, keys: socket.socket, key: bytes) -> list[float]:
    """Times from sending a "#" to the event that holds bash's echo of it."""

    def once() -> float:
        drain(keys, TYPING_SECONDS)
        start = time.monotonic_ns()
        keys.sendall(key)
        while b'"#"' not in (event := output.recv(1 << 16)):
            if not event:
                sys.exit("bench: the output has ended")
        return (time.monotonic_ns() - start) / NS_PER_MS

    return [once() for _ in range(WARM_UP_RUNS + runs)][WARM_UP_RUNS:]


def measure_echo(setting: Setting, client: Client) -> list[Measurement]:
    with client.sandbox("base") as sandbox:
        route = f"{sandbox}/processes"
        route += f"/{client.call('POST', route, TERMINAL)['pid']}"
        stream = client.head("POST", f"{route}/stdin", "Transfer-Encoding: chunked")
        request = client.head("POST", f"{route}/stdin", "Content-Length: 1") + b"#"
        with client.connect(client.head("GET", f"{route}/output/stream?follow=true")) as output:
            drain(output, QUIET_SECONDS)
            with client.connect(stream) as keys:
                streamed = time_keys(setting.runs, output, keys, b"1\r\n#\r\n")
            with client.connect() as keys:
                single = time_keys(setting.runs, output, keys, request)
    return [
        Measurement("a key's echo from bash", setting.clock, streamed, ECHO_TARGET_MS),
        Measurement("the same with a request for each key", setting.clock, single, ECHO_TARGET_MS),
    ]


def time_first_cell(client: Client) -> tuple[float, float, float]:
    """Returns the ms of a create, of its first cell, and of a second cell."""
    rest()
    marks = [time.monotonic_ns()]
    with client.sandbox("code-interpreter") as sandbox:
        marks.append(time.monotonic_ns())
        for _ in range(2):
            cell = client.call("POST", f"{sandbox}/code", {"code": "1+1"})
            marks.append(time.monotonic_ns())
            if [result["data"] for result in cell["results"]] != [{"text/plain": "2"}]:
                sys.exit(f"bench: the cell gave {cell}")
    create, first, second = ((end - start) / NS_PER_MS for start, end in pairwise(marks))
    return create, first, second


def measure_cell(setting: Setting, client: Client) -> list[Measurement]:
    runs = range(min(setting.runs, CELL_RUNS_MAX) + 1)
    creates, firsts, seconds = zip(*[time_first_cell(client) for _ in runs][1:], strict=True)
    totals = [create + first for create, first in zip(creates, firsts, strict=True)]
    phases = {"create": creates, "run the cell": firsts}
    return [
        Measurement(
            "create to a first cell's result", setting.clock, totals, CELL_TARGET_MS, phases
        ),
        Measurement("a second cell", setting.clock, seconds),
    ]


def measure(setting: Setting) -> list[Measurement]:
    # This bakes the template, if that is needed.
    setting.dayfly("run", "--template", "code-interpreter", "--", "/bin/true")
    with serving(setting) as (port, key), closing(Client(port, key)) as client:
        return measure_echo(setting, client) + measure_cell(setting, client)
