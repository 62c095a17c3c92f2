"""Copies of a guest whose vCPUs all write memory and the disk, from their vector registers."""

import hashlib
import os
import struct
from contextlib import ExitStack

import pytest

from archives import busybox
from cli import Sandbox, dayfly
from host import BUILD
from stored import edit_state, snapshot
from templates import template

CPUS = 2
PAGES = {"memory": 512, "disk": 16}
PAGE_WORDS = 512
STEPS = [(2 * word + 1) * 0x9E3779B97F4A7C15 for word in range(64)]
AVX_HALVES = slice(576, 832)  # of an XSAVE area

# Each vCPU has a writer that waits for the disk, and one that never leaves it idle.
WRITERS = {f"{kind}{cpu}": pages for kind, pages in PAGES.items() for cpu in range(CPUS)}
START = f"""
    for cpu in $(seq 0 $(($(nproc) - 1))); do
        write="taskset $((1 << cpu)) ./vector_writer"
        $write {PAGES["memory"]} /dev/shm/memory$cpu >memory$cpu.out 2>&1 &
        renice 10 $!
        $write {PAGES["disk"]} /dev/shm/disk$cpu disk$cpu >disk$cpu.out 2>&1 &
    done
    wait
"""
# The last page is zero until a writer has run a lap.
AWAIT_LAP = """until tail -c 8 /dev/shm/{0} | tr -d '\\0' | grep -q .; do
    ! grep . {0}.out || exit; sleep 0.1
done"""
STOP = "killall vector_writer; while pidof vector_writer >/dev/null; do sleep 0.1; done"

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    assert os.cpu_count() >= CPUS, "this host cannot run vCPUs in parallel"
    folder = tmp_path_factory.mktemp("pair")
    (folder / "rootfs.tar").write_bytes(busybox())
    recipe = f"rootfs = rootfs.tar\ncpus = {CPUS}\nmemory = 128M\ndisk = 64M"
    with template("test-parallel", folder, recipe) as name:
        yield name


@pytest.fixture
def busy(pair):
    with Sandbox("--template", pair) as box:
        dayfly("cp", BUILD / "tests/guest/vector_writer", f"{box.id}:./")
        box.exec("sh", "-c", START, flags=["-d"])
        box.shell("; ".join(map(AWAIT_LAP.format, WRITERS)))
        yield box


def checksum_after(rounds, pages):
    def page(number):
        latest = rounds - (rounds - 1 - number) % pages
        words = [latest * step % 2**64 for step in STEPS] * (PAGE_WORDS // len(STEPS))
        return struct.pack(f"<{PAGE_WORDS}Q", *words)

    return hashlib.sha256(b"".join(map(page, range(pages)))).hexdigest()


def stop_writers(box):
    """Stops the writers and returns what each one printed, by name."""
    files = " ".join(f"{name}.out" for name in WRITERS)
    return dict(zip(WRITERS, box.shell(f"{STOP}; cat {files}").splitlines(), strict=True))


def check(box):
    """Stops the writers, compares their files with checksums computed here, and returns the number
    of rounds that each one ran."""
    printed = stop_writers(box)
    assert all(line.isdigit() for line in printed.values()), printed
    rounds = {name: int(line) for name, line in printed.items()}
    expected = {
        f"/dev/shm/{name}": checksum_after(rounds[name], pages) for name, pages in WRITERS.items()
    }
    expected |= {name: expected[f"/dev/shm/{name}"] for name in WRITERS if "disk" in name}
    lines = box.shell(f"sha256sum {' '.join(expected)}").splitlines()
    assert {path: found for found, path in map(str.split, lines)} == expected
    return rounds


@pytest.mark.slow
def test_pauses_and_a_hibernation_lose_nothing(busy):
    for _ in range(20):
        dayfly("pause", busy.id)
        dayfly("resume", busy.id)
    dayfly("hibernate", busy.id)
    dayfly("wake", busy.id)
    check(busy)


def test_each_fork_of_a_chain_is_of_one_instant(busy):
    """A parent runs on during its fork, and then waits, so that its child has the processors."""
    with ExitStack() as stack:
        chain = [busy]
        for _ in range(4):
            chain.append(stack.enter_context(chain[-1].fork()))
            dayfly("pause", chain[-2].id)
        for box in reversed(chain):
            dayfly("resume", box.id)
            check(box)


def test_each_snapshot_is_of_one_instant(busy):
    with ExitStack() as stack:
        names = [stack.enter_context(snapshot(busy, f"test-{one}")).name for one in range(3)]
        final = check(busy)
        for name in names:
            with Sandbox("--from", name) as copy:
                assert check(copy) != final


def test_the_writers_notice_a_lost_half_of_their_registers(busy):
    """The control. A vCPU that is in the kernel has their values in memory too, so it tries on."""

    def lose_halves(area):
        area[AVX_HALVES] = bytes(AVX_HALVES.stop - AVX_HALVES.start)

    def complaints():
        with snapshot(busy) as folder:
            edit_state(folder, "XSAV", lose_halves)
            with Sandbox("--from", "test") as copy:
                return [line for line in stop_writers(copy).values() if not line.isdigit()]

    found = next(filter(None, (complaints() for _ in range(20))), [])
    assert found and all("wrong word" in line for line in found)
