"""Drives the dayfly command as a user would."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

# No test measures time. This only turns a hang into a failure.
TIMEOUT = 300

HOME = Path(os.environ["DAYFLY_HOME"])
FAILED = 125


def dayfly(*arguments, status=0, input=b"", **options):
    """Runs the dayfly command, and checks its exit status unless `status` is None."""
    command = ["dayfly", *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, timeout=TIMEOUT, **options)
    assert status in (None, done.returncode), done
    return done


def refusal(*arguments, **options):
    """Runs a command that Dayfly itself must fail, and returns its stderr."""
    return dayfly(*arguments, status=FAILED, **options).stderr.decode()


class Process(subprocess.Popen):
    def __exit__(self, kind, *exception):
        """Kills the process if the test failed. Otherwise the wait for it might never end."""
        if kind:
            self.kill()
        super().__exit__(kind, *exception)


def start(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return Process(["dayfly", *map(str, arguments)], **(pipes | options))


def run_shell(script, *flags, **options):
    """Runs a shell script in a fresh sandbox and returns its stdout."""
    return dayfly("run", *flags, "--", "sh", "-c", script, **options).stdout.decode().strip()


def wait_until(condition, interval=0.05):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(interval)
    return result


def clear_store():
    """Leaves only the shared templates. The tests' home outlasts a run, so it may hold what a run
    that was killed had stored."""
    if ids := dayfly("ls", "--quiet").stdout.decode().split():
        dayfly("kill", *ids, status=None)
    for folder in (
        "snapshots",
        "service",
        "secrets",
        "build-caches",
        *HOME.glob("templates/key-*"),
    ):
        shutil.rmtree(HOME / folder, ignore_errors=True)


class Sandbox:
    def __init__(self, *flags, **options):
        self.id = dayfly("create", *flags, **options).stdout.decode().strip()

    @classmethod
    def adopt(cls, printed):
        """Wraps an existing sandbox, given the id that a command printed."""
        sandbox = cls.__new__(cls)
        sandbox.id = printed.decode().strip()
        return sandbox

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        dayfly("kill", self.id, status=None)

    def exec(self, *command, flags=(), **options):
        return dayfly("exec", *flags, self.id, "--", *command, **options)

    def shell(self, script, **options):
        return self.exec("sh", "-c", script, **options).stdout.decode().strip()

    def inspect(self):
        return json.loads(dayfly("inspect", "--json", self.id).stdout)

    def brood(self, count, *flags):
        printed = dayfly("fork", "--count", count, *flags, self.id).stdout
        return [self.adopt(line) for line in printed.splitlines()]

    def fork(self, *flags):
        (child,) = self.brood(1, *flags)
        return child
