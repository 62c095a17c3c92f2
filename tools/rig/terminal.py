"""Sets up the terminal for the rig's interactive shell."""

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
    """Puts the terminal in raw mode, so the rig's pty handles echo, line editing and Ctrl-C."""
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
