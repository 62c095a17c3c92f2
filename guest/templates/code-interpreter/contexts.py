"""The named contexts. Each has a kernel, and runs one cell at a time."""

import errno
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from cell import Cell, send_end
from kernel import Kernel
from wire import Frame, Host, Request

CONTEXTS_MAX = 16
TEND_SECONDS = 0.2


class Context:
    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.kernel: Kernel | None = None
        self.is_removed = False

    def close_kernel(self) -> None:
        kernel, self.kernel = self.kernel, None
        if kernel:
            kernel.close()


def _keeping_host_waiting(host: Host, start: Callable[[], Kernel]) -> Kernel:
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start)
        while not wait([started], TEND_SECONDS).done:
            host.tend()
        return started.result()


class Contexts:
    """The first context that is used gets the kernel that is already warm."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.Lock()
        self.named: dict[str, Context] = {}
        self.spares = [Kernel(folder)]
        self.spares[0].warm_up()

    def _start_kernel(self, host: Host, request: Request) -> Kernel:
        with self.lock:
            spare = self.spares.pop() if self.spares else None
        if spare and spare.has_died():
            spare.close()
            spare = None
        kernel = spare or _keeping_host_waiting(host, lambda: Kernel(self.folder))
        try:
            kernel.claim(request.defaults, request.directory)
        except Exception:
            kernel.close()
            raise
        return kernel

    def _take_turn(self, host: Host, request: Request) -> Context | None:
        """Returns the context, whose turn the caller must release, or None if the wait is over."""
        while not host.is_gone and time.monotonic() < request.deadline:
            with self.lock:
                if request.context not in self.named and len(self.named) == CONTEXTS_MAX:
                    raise OSError(errno.EDQUOT, f"a sandbox has at most {CONTEXTS_MAX} contexts")
                context = self.named.setdefault(request.context, Context())
            if context.turn.acquire(timeout=TEND_SECONDS):
                if not context.is_removed:
                    return context
                context.turn.release()
            host.tend()
        return None

    def run(self, host: Host, request: Request) -> None:
        if not (context := self._take_turn(host, request)):
            value = "the context was busy with another cell, so this one did not run"
            send_end(host, ("TimeoutError", value, f"TimeoutError: {value}"), timed_out=True)
            return
        try:
            # The time that a kernel takes to start does not count against the timeout.
            left = request.deadline - time.monotonic()
            context.kernel = context.kernel or self._start_kernel(host, request)
            if request.variables:
                context.kernel.lend_variables(request.variables)
            cell = Cell(context.kernel, host, request.code, time.monotonic() + left)
            cell.finish()
            if cell.has_died:
                context.close_kernel()
        finally:
            context.turn.release()

    def open(self, host: Host, request: Request) -> None:
        if request.directory and not Path(request.directory).is_dir():
            raise OSError(errno.ENOENT, f"there is no directory {request.directory}")
        if context := self._take_turn(host, request):
            try:
                context.kernel = context.kernel or self._start_kernel(host, request)
            finally:
                context.turn.release()
            host.send(Frame.DONE)

    def _find(self, name: str) -> Context:
        if not (context := self.named.get(name)):
            raise OSError(errno.ENOENT, f'there is no context "{name}"')
        return context

    def interrupt(self, host: Host, request: Request) -> None:
        context = self._find(request.context)
        if context.turn.locked() and (kernel := context.kernel):
            kernel.send_signal(signal.SIGINT)
        host.send(Frame.DONE)

    def remove(self, host: Host, request: Request) -> None:
        with self.lock:
            context = self._find(request.context)
            context.is_removed = True
            del self.named[request.context]
        while not context.turn.acquire(timeout=TEND_SECONDS / 10):
            if kernel := context.kernel:
                kernel.send_signal(signal.SIGKILL)
            host.tend()
        try:
            context.close_kernel()
        finally:
            context.turn.release()
        host.send(Frame.DONE)

    def list_names(self, host: Host, request: Request) -> None:
        for name, context in list(self.named.items()):
            directory = kernel.find_directory() if (kernel := context.kernel) else ""
            host.send(Frame.CONTEXT, f"{name}\0{directory}".encode(errors="surrogateescape"))
        host.send(Frame.DONE)
