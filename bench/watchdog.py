"""Gives up on a guest that the rig has hung. See "The rig" in docs/testing.md."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

# Of the counted clock, which crawls while a guest spins: this takes minutes.
PATIENCE_SECONDS = 1


class HungError(Exception):
    pass


def give_up(*_: object) -> None:
    raise HungError


@contextmanager
def watchdog() -> Iterator[None]:
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE_SECONDS if "DAYFLY_RIG" in os.environ else 0)
    try:
        yield
    finally:
        signal.alarm(0)
