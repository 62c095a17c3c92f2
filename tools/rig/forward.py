"""Forwards TCP connections from this machine's loopback to the rig's, over one serial port.

Both ends run this file. In the rig it runs as a program, with the serial device as its argument.
Only this machine's end can open connections, so the rig cannot use the link to reach the outside.
"""

import itertools
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, RawIOBase
from queue import SimpleQueue

LOOPBACK = "127.0.0.1"
# A frame's header holds the connection's number, the kind of frame, and the size of the payload.
HEADER = struct.Struct("!IBI")
OPEN, DATA, END, RESET, CREDIT = range(5)
# This kind is never sent over the link. It tells a connection's writer that its reader has
# finished.
READ_ALL = 5
FRAME_BYTES = 1 << 16
# A sender may run two credits ahead of its receiver. A stalled connection therefore buffers at most
# 1 MiB, and does not delay the others.
FRAMES_PER_CREDIT = 8
# This many frames are more than a socket's buffer holds, so a reader that is granted them can drain
# its socket.
WHOLE_BUFFER = 1024
# A blocked write times out after one second, to check whether the other end has been reset.
SEND_TIMEOUT = struct.pack("ll", 1, 0)


class Link:
    def __init__(self, device: RawIOBase) -> None:
        self.device = device
        self.sending = threading.Lock()
        self.connections: dict[int, Connection] = {}

    def send(self, number: int, kind: int, data: bytes = b"") -> None:
        frame = memoryview(HEADER.pack(number, kind, len(data)) + data)
        with self.sending:
            while frame:
                frame = frame[self.device.write(frame) :]

    def dispatch(self, may_connect: bool) -> None:
        """Passes each frame to its connection until the link closes. It blocks only on the link."""
        reader = BufferedReader(self.device, FRAME_BYTES)
        while len(header := reader.read(HEADER.size)) == HEADER.size:
            number, kind, size = HEADER.unpack(header)
            data = reader.read(size)
            if kind == OPEN and may_connect:
                _in_thread(Connection(self, number, socket.socket()).connect, int(data))
            elif connection := self.connections.get(number):
                connection.receive(kind, data)


class Connection:
    def __init__(self, link: Link, number: int, local: socket.socket) -> None:
        local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        local.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, SEND_TIMEOUT)
        self.link, self.number, self.local = link, number, local
        self.inbox: SimpleQueue[tuple[int, bytes]] = SimpleQueue()
        self.window = threading.Semaphore(2 * FRAMES_PER_CREDIT)
        self.abandoned = self.was_reset = False
        link.connections[number] = self

    def receive(self, kind: int, data: bytes) -> None:
        if kind == CREDIT:
            self.window.release(FRAMES_PER_CREDIT)
        else:
            self.was_reset |= kind == RESET
            self.inbox.put((kind, data))

    def connect(self, port: int) -> None:
        # If the connection is refused, the first read fails, which sends the other end a reset.
        self.local.connect_ex((LOOPBACK, port))
        self.carry()

    def carry(self) -> None:
        with self.local:
            reader = _in_thread(self._read)
            if not self._write():
                self._abandon()
            reader.join()
        del self.link.connections[self.number]

    def _read(self) -> None:
        try:
            while self.window.acquire() and not self.abandoned:
                if not (data := self.local.recv(FRAME_BYTES)):
                    self.link.send(self.number, END)
                    break
                self.link.send(self.number, DATA, data)
            self.inbox.put((READ_ALL, b""))
        except OSError:
            self.inbox.put((RESET, b""))

    def _write(self) -> bool:
        """Writes incoming frames to the socket. Returns whether both directions closed cleanly.

        After a failed write, the reader is allowed to finish, because a server may send its
        response and close before it has read the whole request.
        """
        reading, writing, failed, frames = True, True, False, 0
        while reading or (writing and not failed):
            kind, data = self.inbox.get()
            if kind == RESET:
                return False
            if kind == READ_ALL:
                reading = False
            elif kind == END:
                writing = False
                with suppress(OSError):
                    self.local.shutdown(socket.SHUT_WR)
            else:
                if not failed and not self._deliver(data):
                    if self.was_reset:
                        return False
                    failed = True
                    self.window.release(WHOLE_BUFFER)
                frames += 1
                if frames % FRAMES_PER_CREDIT == 0:
                    self.link.send(self.number, CREDIT)
        return not failed

    def _deliver(self, data: bytes) -> bool:
        while data:
            try:
                data = data[self.local.send(data) :]
            except OSError as error:
                if self.was_reset or not isinstance(error, BlockingIOError):
                    return False
        return True

    def _abandon(self) -> None:
        """Resets both ends of the connection, and wakes the reader thread if it is blocked."""
        self.link.send(self.number, RESET)
        self.abandoned = True
        self.window.release()
        self.local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with suppress(OSError):
            self.local.shutdown(socket.SHUT_RD)


def listen(port: int) -> socket.socket:
    return socket.create_server((LOOPBACK, port), backlog=socket.SOMAXCONN)


def start(listener: socket.socket, serial_port: socket.socket) -> None:
    """Forwards each connection to the same port number in the rig, until this process exits."""
    link = Link(serial_port.makefile("rwb", buffering=0))
    port = b"%d" % listener.getsockname()[1]

    def accept() -> None:
        for number in itertools.count():
            connection = Connection(link, number, listener.accept()[0])
            link.send(number, OPEN, port)
            _in_thread(connection.carry)

    _in_thread(link.dispatch, False)
    _in_thread(accept)


def _in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    def run() -> None:
        # The link breaks when the rig stops. relay.py reports that, so it is ignored here.
        with suppress(ConnectionError):
            function(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    with open(sys.argv[1], "r+b", buffering=0) as serial_device:
        Link(serial_device).dispatch(may_connect=True)
