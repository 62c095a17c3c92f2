"""Starts the program that runs code cells, and leaves it running once it is ready."""

import errno
import fcntl
import gc
import os
import socket
import sys
import threading
import traceback
from contextlib import closing, suppress
from pathlib import Path

import wire
from contexts import Contexts
from wire import SOCKET, Action

KERNELS = Path("/run/dayfly/kernels")
LOG = Path("/var/log/dayfly-cells.log")

HANDLERS = {
    Action.RUN: Contexts.run,
    Action.INTERRUPT: Contexts.interrupt,
    Action.OPEN: Contexts.open,
    Action.CLOSE: Contexts.remove,
    Action.LIST: Contexts.list_names,
}


def answer(contexts: Contexts, agent: socket.socket) -> None:
    host, request = wire.accept(agent)
    with suppress(OSError), closing(host):
        try:
            HANDLERS[request.action](contexts, host, request)
        except OSError as error:
            host.send_failure(error.errno or errno.EIO, error.strerror or str(error))
        except Exception as error:
            traceback.print_exc()
            host.send_failure(errno.EIO, f"the code interpreter has failed: {error}")


def listen(path: Path) -> socket.socket:
    """Only root may connect, because a request names the user that its code runs as."""
    listener = socket.socket(socket.AF_UNIX)
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen()
    return listener


def serve(contexts: Contexts, listener: socket.socket) -> None:
    # A collection would otherwise write to every page that sandboxes could share.
    gc.freeze()
    while True:
        threading.Thread(target=answer, args=(contexts, listener.accept()[0]), daemon=True).start()


def is_running() -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(SOCKET)) == 0


def main() -> None:
    KERNELS.parent.mkdir(exist_ok=True)
    KERNELS.mkdir(0o700, exist_ok=True)
    # Several calls may find the program gone, and start it at once.
    lock = os.open(KERNELS, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if is_running():
        return

    waiting, ready = os.pipe()
    if os.fork() == 0:
        os.close(lock)
        with LOG.open("a") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        contexts = Contexts(KERNELS)
        listener = listen(SOCKET)
        os.write(ready, b"!")
        serve(contexts, listener)
    os.close(ready)
    if not os.read(waiting, 1):
        sys.exit(f"{LOG.read_text()}the code interpreter did not start")


if __name__ == "__main__":
    main()
