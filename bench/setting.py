"""Defines the options and shared resources that each group of benchmarks is given."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from peer import Peer, open_peer
from programs import installed
from timing import Dayfly


class Setting:
    def __init__(self, clock: str, runs: int, stack: ExitStack) -> None:
        self.clock, self.runs, self.stack = clock, runs, stack
        self.scratch = Path(stack.enter_context(TemporaryDirectory()))

    @cached_property
    def dayfly(self) -> Dayfly:
        return Dayfly(installed("dayfly"), self.scratch)

    @cached_property
    def peer(self) -> Peer | None:
        return self.stack.enter_context(open_peer(in_memory=False))

    @cached_property
    def peer_in_memory(self) -> Peer | None:
        """The peer on a tmpfs, for fairness: it syncs each snapshot, and a fork does not."""
        return self.stack.enter_context(open_peer(in_memory=True))

    @contextmanager
    def template(self, memory: str) -> Iterator[str]:
        """Builds a temporary template like `base` with that much memory, and yields its name."""
        name = f"bench-{memory.lower()}"
        self.dayfly("template", "build", name, "--memory", memory)
        try:
            yield name
        finally:
            self.dayfly("template", "rm", name)
