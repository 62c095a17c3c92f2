"""Runs inside a kernel, as an extension of IPython."""

import asyncio
import grp
import os
import pwd
import random
import select
import signal
import site
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

WORKSPACE = "/workspace"

# The variables that the next cell gets, and the earlier values of those that the running cell has.
_lent: dict[str, str] = {}
_hidden: dict[str, str | None] = {}


def _become(user: str) -> None:
    """Takes USER or USER:GROUP, by name or number, as the agent does."""
    name, _, group = user.partition(":")
    try:
        account = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except KeyError:
        account = pwd.struct_passwd((name, "", int(name), int(name), "", "/", ""))
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    if group:
        groups = [int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid]
    os.setgroups(groups)
    os.setgid(groups[0] if group else account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.update(HOME=account.pw_dir, USER=account.pw_name)
    # pip installs there for this user. Python would not look again in a directory that is missing.
    site.USER_BASE = site.USER_SITE = None
    with suppress(OSError):
        Path(site.getusersitepackages()).mkdir(parents=True, exist_ok=True)
        sys.path.insert(1, site.getusersitepackages())


def claim(user: str = "", directory: str = "", *variables: str, start: str = "") -> None:
    """Prepares the kernel for its first cell. It may have been running since the bake, and then
    has the same random state in every sandbox."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if user:
        _become(user)
    with suppress(FileNotFoundError):
        os.chdir(start or directory or WORKSPACE)

    given = dict(variable.split("=", 1) for variable in variables)
    os.environ.update(given)
    sys.path[:0] = filter(None, given.get("PYTHONPATH", "").split(":"))
    if "TZ" in given:
        time.tzset()


def lend(variables: list[str]) -> None:
    for variable in variables:
        name, _, value = variable.partition("=")
        _lent[name] = value


def _set_lent(_: object) -> None:
    _hidden.update({name: os.environ.get(name) for name in _lent})
    os.environ.update(_lent)
    _lent.clear()


def _restore_hidden(_: object) -> None:
    while _hidden:
        name, value = _hidden.popitem()
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _await_forwarding() -> None:
    """Gives IPython's threads a moment to pick up what a child process or a C library has written.
    Otherwise the cell could end before that output, which would be lost."""
    pipes = [stream._fid for stream in (sys.stdout, sys.stderr) if hasattr(stream, "_fid")]
    for _ in range(1000):
        if not select.select(pipes, [], [], 0)[0]:
            return
        time.sleep(0.001)


def load_ipython_extension(shell: Any) -> None:
    shell.events.register("post_execute", _await_forwarding)
    shell.events.register("pre_run_cell", _set_lent)
    shell.events.register("post_run_cell", _restore_hidden)
    # Once it has any handler, the event loop wakes for every signal. Otherwise an interrupt would
    # not reach a cell that is in an await.
    asyncio.get_event_loop().add_signal_handler(signal.SIGURG, lambda: None)
