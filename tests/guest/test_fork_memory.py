"""What forks and frees do to the host's memory."""

import pytest

from cli import HOME, TIMEOUT, Sandbox, run_shell, start, wait_until
from host import cgroup_of, is_version_1
from layer_file import DATA, ZERO, bytes_of
from stored import jobs, layers, snapshot, stack, tampering

MIB = 1 << 20
LIMIT = (512 + 8 + 256) * MIB
WIDEN = """import ctypes
assert ctypes.CDLL(None).mount(None, b"/dev/shm", None, 32, b"size=100%") == 0  # MS_REMOUNT"""
# Marks each page of 400 MiB with its argument, and says what the marks were.
MARK = """import mmap, os, sys
os.ftruncate(fd := os.open("/dev/shm/full", os.O_RDWR | os.O_CREAT), 400 << 20)
memory = mmap.mmap(fd, 0)
print(*set(memory[::4096]))
memory[::4096] = bytes([int(sys.argv[1])]) * (400 << 8)"""


@pytest.mark.slow
def test_a_parent_that_rewrites_all_its_memory_during_its_fork_lives(box):
    def mark(sandbox, value):
        return sandbox.exec("python3", "-Sc", MARK, value).stdout.decode().split()

    info = box.inspect()
    files = (
        ["max", "current"] if not is_version_1("memory") else ["limit_in_bytes", "usage_in_bytes"]
    )
    limit, usage = (cgroup_of(info["vmm_pid"], "memory") / f"memory.{name}" for name in files)
    box.exec("python3", "-Sc", WIDEN)
    mark(box, 1)
    with tampering(info["keeper_pid"], "splice", f"delay_enter={TIMEOUT}s"):
        fork = start("fork", box.id)
        wait_until(lambda: jobs(info["keeper_pid"]))
        assert mark(box, 2) == ["1"]
        assert int(usage.read_text()) > LIMIT, "the usual limit would have sufficed"
        assert fork.poll() is None

    with Sandbox.adopt(fork.communicate()[0]) as child:
        wait_until(lambda: int(limit.read_text()) == LIMIT)
        assert [mark(one, 3) for one in (child, box)] == [["1"], ["2"]]


@pytest.mark.slow
def test_memory_that_the_guest_frees_goes_back_and_is_left_out_of_layers(box):
    def used():
        return box.inspect()["memory_used_bytes"]

    box.shell("for file in gone kept; do yes $file | head -c 64M >/dev/shm/$file; done")
    assert used() > 128 * MIB
    box.shell("rm /dev/shm/gone")
    wait_until(lambda: used() < 96 * MIB)
    with snapshot(box) as folder, Sandbox("--from", "test") as copy:
        layer = stack(folder, "memory")[-1]
        assert 64 * MIB < bytes_of(layer, DATA) < 104 * MIB
        assert bytes_of(layer, ZERO) > 32 * MIB

        copy.shell("yes new | head -c 64M >/dev/shm/new")
        with copy.fork() as child:
            for file in ("kept", "new"):
                child.shell(f"yes {file} | cmp -n 64M - /dev/shm/{file}")


@pytest.mark.long
def test_a_small_layer_stays_in_memory_and_a_large_one_goes_to_the_disk(box):
    for size in ("1M", "40M"):
        box.shell(f"yes | head -c {size} >/dev/shm/{size}")
        with box.fork():
            pass
    held = sorted(layers(box.inspect()["keeper_pid"], 512), key=lambda one: one[1].st_blocks)
    assert [info.st_dev == HOME.stat().st_dev for _, info in held] == [False, True]
    with box.fork() as child, snapshot(child):
        assert run_shell("yes | cmp -n 1M - /dev/shm/1M && echo same", "--from", "test") == "same"
