"""Runs servers for guests to connect to.

They need new network links, so they run only in a network namespace that has no default route.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

SERVER = "203.0.113.2"


def require_sealed() -> None:
    if subprocess.check_output(["ip", "route", "show", "default"]):
        sys.exit("bench: this network namespace has a route out; use ./dev bench")


def ip(*lines: str, inside: int | None = None) -> None:
    prefix = ["nsenter", "--net", "--target", str(inside)] if inside else []
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


@contextmanager
def in_own_namespace(*command: str) -> Iterator[int]:
    """Runs a command in a new network namespace, and yields its pid once it has printed a line."""
    with subprocess.Popen(["unshare", "--net", *command], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


@contextmanager
def server(script: str) -> Iterator[None]:
    """Runs a Python script at the address SERVER. The script must print a line once it listens."""
    require_sealed()
    with in_own_namespace(sys.executable, "-c", script) as pid:
        ip(
            f"link add bench-out up type veth peer name bench-in netns {pid}",
            "address add 203.0.113.1/24 dev bench-out",
        )
        ip(f"address add {SERVER}/24 dev bench-in", "link set bench-in up", inside=pid)
        yield
        ip("link delete bench-out")
