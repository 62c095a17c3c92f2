"""Measures the time that a guest takes to move data to and from its disk, TCP and vsock.

The guest makes disk requests with O_DIRECT, one at a time, and the host serves them from its page
cache. The first transfer of each kind is not counted, because it pays for the guest's first use of
its buffers.
"""

import os
import shlex
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from itertools import product
from pathlib import Path

from hosts import SERVER, server
from peer import Peer, PeerGuest
from report import Measurement, percentile
from setting import Setting
from timing import OurGuest

Guest = OurGuest | PeerGuest
Loads = dict[str, Callable[[Guest], list[float]]]

SEQUENTIAL_TARGET = 1 / 1.2
TRANSFER_MIB = 32
TRANSFER_RUNS = 3
RANDOM_REQUESTS = 1000
PORT = 5001

# This TCP server runs on the host. It sends the data if the client asks to download. In either case
# it reads until the client has finished, and then closes the connection.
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

# This TCP client runs in the guest. It prints the milliseconds from connecting to the last byte.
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

# This vsock server runs in the guest. It sends or receives the data, and then sends one byte to
# mark the end. It forks into the background once it is listening.
SERVE_VSOCK = f"""
import os, socket
data = bytearray(1 << 20)
listener = socket.socket(socket.AF_VSOCK)
listener.bind((socket.VMADDR_CID_ANY, {PORT}))
listener.listen()
if os.fork():
    os._exit(0)
while True:
    with listener.accept()[0] as client:
        if client.recv(1) == b"u":
            left = {TRANSFER_MIB} << 20
            while left:
                left -= client.recv_into(data) or os._exit(1)
        else:
            for _ in range({TRANSFER_MIB}):
                client.sendall(data)
        client.sendall(b".")
"""

DISK = f"""
import mmap, os, random, sys, time
move, size, count = getattr(os, sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
disk, buffers = os.open("data", os.O_RDWR | os.O_DIRECT), [mmap.mmap(-1, size)]
buffers[0].write(b"x" * size)
places = range(0, {TRANSFER_MIB} << 20, size)
places = places if count == len(places) else random.Random(0).sample(places, count)
for _ in range({TRANSFER_RUNS} + 1):
    start = time.monotonic()
    for place in places:
        assert move(disk, buffers, place) == size
    print((time.monotonic() - start) * 1000)
"""


def time_in_guest(script: str, arguments: str, guest: Guest) -> list[float]:
    return [float(ms) for ms in guest.shell(f"python3 -Sc {shlex.quote(script)} {arguments}")[1:]]


def time_one_stream(address: Path, to_guest: bool) -> float:
    data, left = bytearray(1 << 20), 1 + (0 if to_guest else TRANSFER_MIB << 20)
    folder = os.open(address.parent, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(f"/proc/self/fd/{folder}/{address.name}")
        os.close(folder)
        stream.sendall(f"CONNECT {PORT}\n".encode())
        stream.recv(64)
        start = time.monotonic()
        stream.sendall(b"u" if to_guest else b"d")
        for _ in range(TRANSFER_MIB * to_guest):
            stream.sendall(data)
        while left:
            left -= stream.recv_into(data) or sys.exit("bench: a vsock stream ended early")
        return (time.monotonic() - start) * 1000


def time_vsock(to_guest: bool, guest: Guest) -> list[float]:
    address = guest.vsock
    return [time_one_stream(address, to_guest) for _ in range(TRANSFER_RUNS + 1)][1:]


WAYS = {"down": "to the guest", "up": "from the guest"}
DISK_LOADS: Loads = {
    name: partial(time_in_guest, DISK, arguments)
    for name, arguments in {
        f"{RANDOM_REQUESTS:,} random reads of 4 KiB": f"preadv 4096 {RANDOM_REQUESTS}",
        f"{RANDOM_REQUESTS:,} random writes of 4 KiB": f"pwritev 4096 {RANDOM_REQUESTS}",
        f"{TRANSFER_MIB} sequential reads of 1 MiB": f"preadv {1 << 20} {TRANSFER_MIB}",
        f"{TRANSFER_MIB} sequential writes of 1 MiB": f"pwritev {1 << 20} {TRANSFER_MIB}",
    }.items()
}
TCP_LOADS: Loads = {
    f"{TRANSFER_MIB} MiB of TCP {name}": partial(time_in_guest, FETCH, way)
    for way, name in WAYS.items()
}
VSOCK_LOADS: Loads = {
    f"{TRANSFER_MIB} MiB of vsock {name}": partial(time_vsock, way == "down")
    for way, name in WAYS.items()
}
ALL_LOADS = DISK_LOADS | TCP_LOADS | VSOCK_LOADS


def time_loads(
    start: Callable[[], AbstractContextManager[Guest]], loads: Loads
) -> dict[str, list[float]]:
    with start() as guest:
        guest.shell(f"yes | head -c {TRANSFER_MIB}M >data; sync")
        guest.shell(f"python3 -Sc {shlex.quote(SERVE_VSOCK)} >/dev/null 2>&1")
        return {name: load(guest) for name, load in loads.items()}


def restore_peer(peer: Peer, engine: str, pci: bool) -> AbstractContextManager[Guest]:
    """Restores the peer from a new bake, because its earlier guests wrote to the shared disk."""
    peer.bake(engine, pci)
    return peer.restore()


def time_peer(peer: Peer) -> dict[str, tuple[str, list[float]]]:
    """Returns, for each load, the peer's fastest transport and I/O engine, and their times."""
    best: dict[str, tuple[str, list[float]]] = {}
    for transport, engine in product(("MMIO", "PCI"), ("Sync", "Async")):
        start = partial(restore_peer, peer, engine, transport == "PCI")
        for name, times in time_loads(start, ALL_LOADS if engine == "Sync" else DISK_LOADS).items():
            print(f"{transport}, {engine}, {name}: {percentile(times, 50):.1f} ms", flush=True)
            if name not in best or percentile(times, 50) < percentile(best[name][1], 50):
                best[name] = f"{transport}, {engine}", times
    return best


def measure(setting: Setting) -> list[Measurement]:
    relayed = partial(setting.dayfly.guest, "create", "--deny", "denied.test")
    with server(SERVE):
        ours = time_loads(setting.dayfly.guest, ALL_LOADS)
        for name, times in time_loads(relayed, TCP_LOADS).items():
            ours[f"{name}, through the gateway"] = times
        theirs = time_peer(setting.peer) if setting.peer else {}
    return [
        Measurement(name, setting.clock, times).beside(
            best, SEQUENTIAL_TARGET if "sequential" in name else 1, f"{name}, {way}"
        )
        for name, times in ours.items()
        for way, best in [theirs.get(name, ("", []))]
    ]
