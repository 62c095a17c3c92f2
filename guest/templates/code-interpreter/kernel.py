"""One of IPython's kernels, driven over Jupyter's protocol by Jupyter's own client."""

import os
import select
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_client import KernelManager

START_SECONDS = 500
OPTIONS = [
    "--HistoryManager.enabled=False",
    "--InteractiveShell.colors=nocolor",
    "--InteractiveShell.display_page=True",
    "--InteractiveShell.xmode=Plain",
    f"--IPKernelApp.exec_lines=__import__('sys').path.append({str(Path(__file__).parent)!r})",
    "--IPKernelApp.exec_lines=%load_ext inside",
    "--IPKernelApp.exec_lines=_ = __import__('sys').path.pop(); del _",
]
# A first cell then finds these imported, and the code that shows results loaded.
WARM_UP = [
    "import numpy.random, pandas, matplotlib.pyplot as plt; plt.plot([0, 1]); plt.show()",
    "pandas.DataFrame({'a': [1]})",
    "print(1); 1 + 1",
    "%reset -f",
    "__import__('gc').collect(); __import__('gc').freeze();",
]

Message = dict[str, Any]


class KernelError(Exception):
    pass


class Kernel:
    def __init__(self, folder: Path) -> None:
        """Starts a kernel whose sockets are in a new directory in `folder`."""
        self.files = tempfile.TemporaryDirectory(dir=folder)
        self.manager = KernelManager(
            transport="ipc",
            ip=f"{self.files.name}/socket",
            connection_file=f"{self.files.name}/connection.json",
        )
        # The kernel echoes what is written to its descriptors, which would fill the log.
        self.manager.start_kernel(
            extra_arguments=OPTIONS, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.pid: int = self.manager.provisioner.pid
        self.pidfd = os.pidfd_open(self.pid)
        self.client = self.manager.client()
        # With its usual limit, ZeroMQ would drop output that a slow reader has not taken yet.
        self.client.context.rcvhwm = 0
        self.client.start_channels(stdin=False, hb=False, control=False)
        try:
            self.client.wait_for_ready(START_SECONDS)
        except RuntimeError as error:
            self.close()
            raise KernelError(f"the kernel did not start: {error}") from error

    def run_unseen(self, code: str, *, may_fail: bool = False) -> None:
        """Runs code that leaves no trace in the count of the cells."""
        reply = self.client.execute_interactive(
            code,
            store_history=False,
            allow_stdin=False,
            stop_on_error=False,
            timeout=START_SECONDS,
            output_hook=lambda message: None,
        )["content"]
        if reply["status"] != "ok" and not may_fail:
            raise KernelError(f"cannot prepare the kernel: {reply['ename']}: {reply['evalue']}")

    def warm_up(self) -> None:
        self.run_unseen("1 / 0", may_fail=True)
        for code in WARM_UP:
            self.run_unseen(code)

    def claim(self, defaults: list[str], directory: str) -> None:
        self.run_unseen(f"__import__('inside').claim(*{defaults!a}, start={directory!a})")

    def lend_variables(self, variables: list[str]) -> None:
        """Sets the variables until the next cell has ended."""
        self.run_unseen(f"__import__('inside').lend({variables!a})")

    def find_directory(self) -> str:
        with suppress(OSError):
            return str(Path(f"/proc/{self.pid}/cwd").readlink())
        return ""

    def has_died(self) -> bool:
        return bool(select.select([self.pidfd], [], [], 0)[0])

    def send_signal(self, number: signal.Signals) -> None:
        """Signals the kernel and the commands that its cells are running."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def close(self) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        os.close(self.pidfd)
        self.files.cleanup()
