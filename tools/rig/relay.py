"""Carries the job's streams and its status between this process and "supervise" in the rig."""

import os
import select
import socket
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from errors import EXIT_TIMEOUT, RigError

FRAME_BYTES = 1 << 20
GATHER_SECONDS = 0.002


class Ports(NamedTuple):
    stdin: socket.socket
    stdout: socket.socket
    stderr: socket.socket
    report: socket.socket
    forward: socket.socket


def run(ports: Ports, timeout: float | None) -> int:
    """Returns the job's status, once all its output has been passed on.

    Threads do the copying, so that a reader who stalls cannot hold back the time-out.
    """
    outcome: SimpleQueue[int | Exception] = SimpleQueue()

    def collect() -> None:
        try:
            outcome.put(_copy_output(ports))
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=_copy_input, args=[ports.stdin], daemon=True).start()
    threading.Thread(target=collect, daemon=True).start()
    try:
        result = outcome.get(timeout=timeout)
    except Empty:
        raise RigError(f"timed out after {timeout:g} s", EXIT_TIMEOUT) from None
    if isinstance(result, Exception):
        raise result
    return result


def _copy_input(port: socket.socket) -> None:
    """An empty frame marks the end: on a hang-up, QEMU would drop what the rig has yet to read."""
    with suppress(ConnectionError):
        while frame := _read_frame():
            port.sendall(b"%d\n%b" % (len(frame), frame))
        port.sendall(b"0\n")


def _read_frame() -> bytes:
    """Gathers what is on its way, since each frame costs the rig a process."""
    frame = b""
    with suppress(OSError):
        while select.select([0], [], [], GATHER_SECONDS if frame else None)[0]:
            data = os.read(0, FRAME_BYTES - len(frame))
            frame += data
            if not data or len(frame) == FRAME_BYTES:
                break
    return frame


def _copy_output(ports: Ports) -> int:
    targets = {ports.stdout: 1, ports.stderr: 2}
    copied = dict.fromkeys(targets, 0)
    report = b""
    while True:
        port = select.select([*targets, ports.report], [], [])[0][0]
        data = port.recv(FRAME_BYTES)
        if not data:
            _drain(targets)
            raise RigError("the rig stopped without reporting the job's status")
        if port is ports.report:
            report += data
        else:
            _write_all(targets[port], data)
            copied[port] += len(data)
        if report.endswith(b"\n"):
            status, *sent = map(int, report.split())
            if sent == list(copied.values()):
                return status


def _drain(targets: dict[socket.socket, int]) -> None:
    for port, fd in targets.items():
        while data := port.recv(FRAME_BYTES):
            _write_all(fd, data)


def _write_all(fd: int, data: bytes) -> None:
    while data:
        select.select([], [fd], [])
        data = data[os.write(fd, data) :]
