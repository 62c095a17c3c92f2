"""Token buckets. None refills while a test runs, so nothing here depends on a clock.

A flow starts moving TOTAL bytes, and returns a function that tells how many have arrived.
"""

from itertools import count
from threading import Thread

import pytest

from files import MIB, make_disk
from microvm import drive, interface
from vmm_process import wait_until

TOTAL = MIB
BUDGET = TOTAL // 4
BLOCK = 16 << 10
# The request that empties a bucket may overdraw it. The largest frame has this size.
OVERDRAFT = 64 << 10
YEAR_MS = 365 * 24 * 3600 * 1000
NO_BUCKET = {"size": 0, "refill_time": 0}

file_numbers = count()


def bucket(size, **fields):
    return {"size": size, "refill_time": YEAR_MS, **fields}


def into_file(guest, command):
    path = f"/tmp/flow{next(file_numbers)}"
    guest.run(f": >{path}; {command} >{path} &")
    return lambda: int(guest.run(f"stat -c %s {path}"))


def read_flow(guest, disk):
    return into_file(guest, f"dd if=/dev/{disk} bs={BLOCK} iflag=direct status=none")


def write_flow(guest, disk, path):
    def arrived():
        with open(path, "rb") as file:
            return BLOCK * sum(
                block != bytes(BLOCK) for block in iter(lambda: file.read(BLOCK), b"")
            )

    options = f"bs={BLOCK} count={TOTAL // BLOCK} iflag=fullblock oflag=direct status=none"
    guest.run(f"dd if=/dev/urandom of=/dev/{disk} {options} &")
    return arrived


def receive_flow(guest, tap):
    def send(stream):
        with stream:
            stream.sendall(bytes(TOTAL))

    with tap.listen() as listener:
        arrived = into_file(guest, f"nc {tap.host} {listener.getsockname()[1]}")
        Thread(target=send, args=[listener.accept()[0]], daemon=True).start()
    return arrived


def transmit_flow(guest, tap):
    sizes = []

    def receive(stream):
        with stream:
            while data := stream.recv(TOTAL):
                sizes.append(len(data))

    with tap.listen() as listener:
        source = f"dd if=/dev/zero bs={BLOCK} count={TOTAL // BLOCK} status=none"
        guest.run(f"nc {tap.host} {listener.getsockname()[1]} -e {source} &")
        Thread(target=receive, args=[listener.accept()[0]], daemon=True).start()
    return lambda: sum(sizes)


def finish(arrived, total=TOTAL):
    wait_until(lambda: arrived() == total)


def assert_held(arrived, start_control, budget=BUDGET, total=TOTAL, overdraft=0):
    """The flow gets its budget and no more, while one that starts later with no limit ends."""
    wait_until(lambda: arrived() > budget // 2)
    finish(start_control(), total)
    assert arrived() <= budget + overdraft


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disks")
    return {name: make_disk(folder / name, size=TOTAL) for name in "vdb vdc vdd vde".split()}


@pytest.fixture(scope="module")
def taps(new_tap):
    return {name: new_tap() for name in "eth0 eth1 eth2".split()}


@pytest.fixture(scope="module")
def guest(shared_microvm, disks, taps):
    """vdb and eth0 never have a limit."""
    limit = {"bandwidth": bucket(BUDGET)}
    burst = {"bandwidth": bucket(BUDGET // 4, one_time_burst=BUDGET * 3 // 4)}
    guest = shared_microvm().boot(
        drive("vdb", disks["vdb"]),
        drive("vdc", disks["vdc"], rate_limiter=limit),
        drive("vdd", disks["vdd"], rate_limiter=burst, io_engine="Async"),
        drive("vde", disks["vde"]),
        interface("eth0", taps["eth0"]),
        interface("eth1", taps["eth1"], rx_rate_limiter=limit),
        interface("eth2", taps["eth2"], tx_rate_limiter=limit),
        {"/entropy": {}},
    )
    for name, tap in taps.items():
        guest.bring_up(name, tap)
    return guest


def limit_drive(guest, name, **buckets):
    guest.patch(f"/drives/{name}", drive_id=name, rate_limiter=buckets)


def test_reads_are_held_until_the_limit_is_lifted(guest):
    arrived = read_flow(guest, "vdc")
    assert_held(arrived, lambda: read_flow(guest, "vdb"))
    limit_drive(guest, "vdc", bandwidth=NO_BUCKET)
    finish(arrived)


def test_writes_are_held_after_a_burst_until_the_bucket_grows(guest, disks):
    arrived = write_flow(guest, "vdd", disks["vdd"])
    assert_held(arrived, lambda: write_flow(guest, "vdb", disks["vdb"]))
    limit_drive(guest, "vdd", bandwidth=bucket(TOTAL))
    finish(arrived)


def test_a_running_drive_takes_a_limit_on_operations(guest):
    finish(read_flow(guest, "vde"))
    limit_drive(guest, "vde", ops=bucket(BUDGET // BLOCK))
    arrived = read_flow(guest, "vde")
    # One read may take several operations, so the flow can stop well short of the budget.
    wait_until(arrived)
    finish(read_flow(guest, "vdb"))
    assert arrived() <= BUDGET
    limit_drive(guest, "vde", ops=NO_BUCKET)
    finish(arrived)


@pytest.mark.parametrize(
    ("name", "limiter", "flow"),
    [("eth1", "rx_rate_limiter", receive_flow), ("eth2", "tx_rate_limiter", transmit_flow)],
    ids=["rx", "tx"],
)
def test_traffic_is_held_until_the_limit_is_lifted(guest, taps, name, limiter, flow):
    route = f"/network-interfaces/{name}"
    for _ in "the limit from before the boot", "one that is set while it runs":
        arrived = flow(guest, taps[name])
        assert_held(arrived, lambda: flow(guest, taps["eth0"]), overdraft=OVERDRAFT)
        guest.patch(route, iface_id=name, **{limiter: {"bandwidth": NO_BUCKET}})
        finish(arrived)
        guest.patch(route, iface_id=name, **{limiter: {"bandwidth": bucket(BUDGET)}})


def test_entropy_is_held(microvm, guest):
    budget, total = 2048, 8192
    command = f"dd if=/dev/hwrng bs=64 count={total // 64} iflag=fullblock status=none"
    limited = microvm().boot({"/entropy": {"rate_limiter": {"bandwidth": bucket(budget)}}})
    assert_held(into_file(limited, command), lambda: into_file(guest, command), budget, total)
