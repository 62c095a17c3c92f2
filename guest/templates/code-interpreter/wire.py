"""The frames of the agent's protocol that concern code cells. guest/protocol.h defines them."""

import errno
import socket
import struct
import time
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

SOCKET = Path("/run/dayfly/cells")
HEADER = struct.Struct("<IHH")
REQUEST = struct.Struct("<QII")
END = struct.Struct("<IBBH")
VERSION = 1
FRAME_MAX = 1 << 16
HEARTBEAT_SECONDS = 5


class Frame(IntEnum):
    DONE = 1
    FAILED = 2
    STDOUT = 40
    STDERR = 41
    HEARTBEAT = 80
    CELL_RESULT = 85
    CELL_END = 86
    CONTEXT = 87


class Action(IntEnum):
    RUN = 0
    INTERRUPT = 1
    OPEN = 2
    CLOSE = 3
    LIST = 4


def pack_strings(*texts: str) -> bytes:
    return b"".join(text.replace("\0", "\ufffd").encode(errors="replace") + b"\0" for text in texts)


def _unpack_strings(payload: bytes) -> list[str]:
    return payload.decode(errors="surrogateescape").split("\0")[:-1]


def _read_payload(agent: socket.socket) -> bytes:
    size, _, _ = HEADER.unpack(agent.recv(HEADER.size, socket.MSG_WAITALL))
    return agent.recv(size, socket.MSG_WAITALL) if size else b""


@dataclass(frozen=True)
class Request:
    action: Action
    context: str
    code: str
    deadline: float
    defaults: list[str]
    """The sandbox's user, its directory and its variables; or nothing."""
    directory: str
    """Where a new context starts, instead of in the sandbox's directory; or empty."""
    variables: list[str]
    """NAME=VALUE, for this cell alone."""


class Host:
    """The host's connection. A send never blocks, so that a slow reader delays no timeout."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.connection = connection
        self.unsent = bytearray()
        self.heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS
        self.is_gone = False
        self.has_hung_up = False
        """It is gone because it wanted to be, and not because the guest was restored."""

    def send(self, kind: Frame, payload: bytes = b"") -> None:
        self.unsent += HEADER.pack(len(payload), kind, VERSION) + payload
        self.heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS

    def send_failure(self, code: int, message: str) -> None:
        self.send(Frame.FAILED, struct.pack("<I", code) + message.encode(errors="replace"))

    def tend(self) -> None:
        """Sends what it can, with a heartbeat if one is due, and notices if the host has gone."""
        if not self.unsent and time.monotonic() >= self.heartbeat_due:
            self.send(Frame.HEARTBEAT)
        try:
            while self.unsent and not self.is_gone:
                del self.unsent[: self.connection.send(self.unsent)]
            if not self.is_gone and not self.connection.recv(1):
                self.is_gone = self.has_hung_up = True
        except BlockingIOError:
            pass
        except OSError as error:
            self.is_gone, self.has_hung_up = True, error.errno != errno.ENOTCONN
        if self.is_gone:
            self.unsent.clear()

    def close(self) -> None:
        with self.connection:
            if not self.is_gone:
                self.connection.setblocking(True)
                self.connection.sendall(self.unsent)


def accept(agent: socket.socket) -> tuple[Host, Request]:
    """Reads what the agent passes on: the host's connection, the defaults and the request."""
    with agent:
        _, (fd,), _, _ = socket.recv_fds(agent, 1, 1, socket.MSG_CMSG_CLOEXEC)
        host = Host(socket.socket(fileno=fd))
        defaults = _unpack_strings(_read_payload(agent))
        payload = _read_payload(agent)
    timeout_ms, action, _ = REQUEST.unpack_from(payload)
    context, code, *more = _unpack_strings(payload[REQUEST.size :])
    directory, *variables = more or [""]
    deadline = time.monotonic() + timeout_ms / 1000 if timeout_ms else float("inf")
    code = code.removeprefix("\ufeff")
    return host, Request(Action(action), context, code, deadline, defaults, directory, variables)
