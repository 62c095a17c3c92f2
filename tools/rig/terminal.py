"""The rig's interactive shell."""

import shutil
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager


def shell_command() -> list[str]:
    """Returns a command that runs bash on a pty of this terminal's size."""
    columns, rows = shutil.get_terminal_size()
    return ["script", "-qec", f"stty rows {rows} columns {columns}; exec bash --norc", "/dev/null"]


@contextmanager
def raw_mode() -> Iterator[None]:
    """Leaves echo, line editing and Ctrl-C to the pty in the rig."""
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
