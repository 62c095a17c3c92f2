"""Relays the job's standard streams and exit status between this process and "supervise"."""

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


def await_boot(ports: Ports, timeout: float) -> str | None:
    """Returns what went wrong, or None once the rig is about to start the job."""
    if not select.select([ports.report], [], [], timeout)[0]:
        return f"the boot did not finish in {timeout:g} s"
    return None if ports.report.recv(1) else "the rig stopped while it booted"


def run(ports: Ports, timeout: float | None) -> int:
    """Returns the job's exit status, once all of its output has been passed on.

    Threads do the copying, so that a stalled reader of the output cannot delay the timeout.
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
    """Sends stdin to the rig in frames, followed by an empty frame that marks the end.

    Closing the socket would not do, because QEMU would drop the data that the rig has not yet read.
    """
    with suppress(ConnectionError):
        while frame := _read_frame():
            port.sendall(b"%d\n%b" % (len(frame), frame))
        port.sendall(b"0\n")


def _read_frame() -> bytes:
    """Reads stdin until it pauses or a frame is full, as the rig runs one process per frame."""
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
