"""Makes Chromium's processes reseed from the kernel, without restarting them.

BoringSSL detects a fork through a page that is marked MADV_WIPEONFORK, and reseeds every thread's
generator when it finds that page zeroed. Restoring a guest is like a fork that the guest's kernel
does not know about, so this module has to zero the page itself.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PAGE = 4096
GONE = (FileNotFoundError, ProcessLookupError)


def family(pid: int) -> Iterator[int]:
    """Yields the pids of a process and its descendants."""
    yield pid
    with suppress(*GONE):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(*GONE), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as listed:
                for child in listed.readall().split():
                    yield from family(int(child))


def kind(pid: int) -> str:
    """Returns the value of a process's --type flag, such as "renderer"."""
    with suppress(*GONE):
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ")
        return words.partition(" --type=")[2].partition(" ")[0]
    return ""


def find_marked_pages(pid: int) -> list[int]:
    smaps = Path(f"/proc/{pid}/smaps").read_bytes()
    pages: list[int] = []
    at = 0
    while (at := smaps.find(b" wf ", at + 1)) > 0:
        heading = smaps.rindex(b"\n", 0, smaps.rindex(b"\nSize:", 0, at)) + 1
        start, end = (
            int(one, 16) for one in smaps[heading : smaps.index(b" ", heading)].split(b"-")
        )
        pages += range(start, end, PAGE)
    return pages


class Reseeder:
    """Wipes the marked pages. It caches their addresses, since a process never unmaps them."""

    def __init__(self) -> None:
        # An open /proc/PID/mem keeps referring to its process, even if the pid is reused.
        self._known: dict[int, tuple[int, list[int]]] = {}

    def reseed(self, browser: int) -> None:
        for pid, (memory, pages) in list(self._known.items()):
            if not wipe(memory, pages):
                os.close(memory)
                del self._known[pid]
        for pid in family(browser):
            # Zygotes are skipped: they only fork, and the kernel wipes the page in the child.
            if pid not in self._known and kind(pid) != "zygote":
                with suppress(*GONE):
                    self._learn(pid)

    def _learn(self, pid: int) -> None:
        if pages := find_marked_pages(pid):
            memory = os.open(f"/proc/{pid}/mem", os.O_WRONLY)
            self._known[pid] = memory, pages
            wipe(memory, pages)


def wipe(memory: int, pages: list[int]) -> bool:
    """Zeroes the pages. Returns False if the process has exited."""
    return all(os.pwrite(memory, bytes(PAGE), page) for page in pages)
