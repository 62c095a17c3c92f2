"""What a sandbox's network adds to a create, and what it carries.

It makes links, so it runs only in the rig or in a namespace with no route out.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import copy_with_keeper, installed
from report import Measurement, percentile
from timing import Dayfly, time_creates

ADDED_TARGET_MS = 5
CROWD = 1000
CROWD_TARGET_RATIO = 1.5
TRANSFER_MIB = 32
TRANSFER_RUNS = 5
SERVER = "203.0.113.2"
PORT = 5001

# Sends a client the bytes, or takes them and then says so.
SERVE = f"""
import socket
data = bytearray(1 << 20)
with socket.create_server(("", {PORT})) as listener:
    print(flush=True)
    while True:
        with listener.accept()[0] as client:
            if client.recv(2) == b"\\0d":
                for _ in range({TRANSFER_MIB}):
                    client.sendall(data)
            while client.recv_into(data):
                pass
"""

# Prints the milliseconds from connecting to the last byte.
FETCH = f"""
import socket, sys, time
data = bytearray(1 << 20)
for _ in range({TRANSFER_RUNS} + 1):
    start, received = time.monotonic(), 0
    with socket.create_connection(("{SERVER}", {PORT})) as server:
        server.sendall(b"\\0" + sys.argv[1][0].encode())
        for _ in range({TRANSFER_MIB} * (sys.argv[1] == "up")):
            server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        while count := server.recv_into(data):
            received += count
    assert received == ({TRANSFER_MIB} << 20) * (sys.argv[1] == "down")
    print((time.monotonic() - start) * 1000)
"""


def ip(*lines: str, inside: int | None = None) -> None:
    prefix = ["nsenter", "--net", "--target", str(inside)] if inside else []
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


@contextmanager
def in_own_namespace(*command: str) -> Iterator[int]:
    """Gives the pid of a command that has printed its first line."""
    with subprocess.Popen(["unshare", "--net", *command], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


@contextmanager
def crowd() -> Iterator[None]:
    """Takes slots as sandboxes do, each with its link, address and route, and with no guest."""
    for setting in Path("/proc/sys/net/ipv6/conf").glob("default/disable_ipv6"):
        setting.write_text("1")
    with in_own_namespace("sh", "-c", "echo; exec sleep 1d") as holder:
        slots = [number * 16 for number in range(CROWD)]
        ip(*(f"link add dfly{n} group 7 up type veth peer name p{n} netns {holder}" for n in slots))
        ip(*(f"address add 198.19.{n // 64}.{n % 64 * 4 + 1}/30 dev dfly{n}" for n in slots))
        yield
        ip("link delete group 7")


def measure_creates(ours: Dayfly, control: Dayfly, clock: str, runs: int) -> list[Measurement]:
    alone, bare = time_creates(runs, ours, control)
    with crowd():
        crowded, crowded_bare = time_creates(runs, ours, control)

    added = percentile(alone, 50) - percentile(bare, 50)
    return [
        Measurement(
            "dayfly create, with network and policy",
            clock,
            alone,
            target=percentile(bare, 50) + ADDED_TARGET_MS,
            floor=Measurement("create with no network", clock, bare),
        ),
        Measurement(
            f"the same beside {CROWD:,} slots",
            clock,
            crowded,
            target=percentile(crowded_bare, 50) + CROWD_TARGET_RATIO * added,
            floor=Measurement(
                f"create with no network, beside {CROWD:,} slots", clock, crowded_bare
            ),
        ),
    ]


def measure_throughput(dayfly: Dayfly, clock: str) -> Iterator[Measurement]:
    policies: dict[str, list[str]] = {
        "routed": [],
        "through the gateway": ["--deny", "denied.test"],
    }
    with in_own_namespace(sys.executable, "-c", SERVE) as server:
        ip(
            f"link add bench-out up type veth peer name bench-in netns {server}",
            "address add 203.0.113.1/24 dev bench-out",
        )
        ip(f"address add {SERVER}/24 dev bench-in", "link set bench-in up", inside=server)
        for name, flags in policies.items():
            for way in ("down", "up"):
                # The first transfer pays for the guest's first use of its buffers.
                printed = dayfly("run", *flags, "python3", "-c", FETCH, way).stdout
                times = [float(ms) for ms in printed[1:]]
                speed = TRANSFER_MIB * 1000 / percentile(times, 50)
                title = f"{TRANSFER_MIB} MiB of TCP {way}, {name} ({speed:,.0f} MiB/s)"
                yield Measurement(title, clock, times)
        ip("link delete bench-out")


def measure(clock: str, runs: int) -> list[Measurement]:
    if subprocess.check_output(["ip", "route", "show", "default"]):
        sys.exit("bench: this network namespace has a route out; use ./dev bench")
    ip("tuntap add bench-tap mode tap")
    try:
        with TemporaryDirectory() as folder:
            ours = Dayfly(installed("dayfly"), Path(folder))
            control = Dayfly(copy_with_keeper("offline", Path(folder, "control")), Path(folder))
            creates = measure_creates(ours, control, clock, runs)
            return [*creates, *measure_throughput(ours, clock)]
    finally:
        ip("link delete bench-tap")
