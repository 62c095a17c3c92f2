"""Forks and snapshots on each kind of file system, when it fills up and when the host dies."""

import fcntl
import os
import struct

import pytest

import test_fork
import test_snapshot
from cli import HOME, Sandbox, dayfly, refusal, run_shell, start, wait_until
from loop_store import Store
from stored import jobs, layers, snapshot, snapshot_names, tampering

pytestmark = pytest.mark.long

MAP_EXTENTS, SHARED = 0xC020660B, 0x2000
CHECK = "echo 3 >/proc/sys/vm/drop_caches; cmp /dev/shm/log log && wc -c <log"


@pytest.fixture(scope="module", params=["ext4", pytest.param("xfs", marks=pytest.mark.slow)])
def store(request, baked, tmp_path_factory):
    """A DAYFLY_HOME on each kind of file system. Its run directory is kept elsewhere, so that the
    sweep can still find the cgroups after a simulated power loss."""
    made = Store(request.param, tmp_path_factory.mktemp(request.param))
    (made.folder / "run").symlink_to(HOME / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAYFLY_HOME", str(made.folder))
        yield made
    made.unmount()
    made.image.unlink()


def write(sandbox, size):
    sandbox.shell(f"head -c {size} /dev/urandom | tee -a log >>/dev/shm/log; sync log")


def is_reflinked(path):
    with open(path, "rb") as file:
        request = bytearray(struct.pack("QQIIII", 0, 2**64 - 1, 0, 0, 1, 0) + bytes(56))
        fcntl.ioctl(file, MAP_EXTENTS, request)
    return bool(struct.unpack_from("I", request, 32 + 40)[0] & SHARED)


def links_to_other_files(store, sandbox, keeper):
    held = {info.st_ino for size in (512, 8192) for _, info in layers(keeper, size)}
    return {link.inode() for link in os.scandir(store.folder / "disks" / sandbox.id)} - held


def test_a_deep_stack_is_flattened_under_a_running_guest(store):
    with Sandbox() as box:
        keeper, vmm = (box.inspect()[key] for key in ("keeper_pid", "vmm_pid"))
        # The keeper would also hold the layers that the sandbox started from.
        dayfly("checkpoint", "rm", box.id, "origin")
        write(box, 1 << 20)
        with snapshot(box, "first"):
            for _ in range(8):
                write(box, 1000)
                with snapshot(box):
                    pass
            wait_until(lambda: len(layers(keeper, 512)) < 8)
            wait_until(lambda: len(layers(keeper, 8192)) == len(layers(vmm, 8192)) < 8)
            reflinked = any(is_reflinked(path) for path, _ in layers(keeper, 512))
            assert reflinked == (store.kind == "xfs")

        # Those are the two images.
        wait_until(lambda: len(links_to_other_files(store, box, keeper)) == 2)
        with box.fork() as child:
            assert [int(one.shell(CHECK)) for one in (box, child)] == [(1 << 20) + 8000] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "delay"),
    [("fsync", "300ms"), ("connect", "4s")],
    ids=["while_it_is_stored", "while_the_guest_syncs"],
)
def test_layers_that_are_flattened_during_a_snapshot_leave_no_stale_link(store, call, delay):
    """The links of this sandbox are copies, so nothing else holds its layers' inodes."""
    box = Sandbox()
    for depth in range(8):
        with box as parent:
            write(parent, 1000)
            box = parent.fork()
            if depth == 6:
                with snapshot(parent):
                    pass
    with box:
        keeper = box.inspect()["keeper_pid"]
        with tampering(keeper, call, f"delay_enter={delay}"):
            for one in [start("snapshot", "create", box.id, name) for name in "ab"]:
                assert one.communicate()[1] == b""
        wait_until(lambda: not jobs(keeper))
        assert [int(run_shell(CHECK, "--from", name)) for name in "ab"] == [8000] * 2
        dayfly("snapshot", "rm", "a", "b")
        write(box, 1000)
        with snapshot(box):
            assert int(run_shell(CHECK, "--from", "test")) == 9000


def test_on_a_full_disk_the_parent_runs_on_and_a_later_snapshot_is_whole(store):
    with Sandbox() as box:
        box.shell("yes | head -c 20M | tee log >/dev/shm/log; sync log")
        filler = store.fill(spare=2 << 20)
        for verb in (["fork", box.id], ["snapshot", "create", box.id, "x"], ["hibernate", box.id]):
            assert "No space left on device" in refusal(*verb)
            assert box.inspect()["state"] == "running"
        assert (snapshot_names(), dayfly("ls", "-q").stdout.split()) == ([], [box.id.encode()])
        filler.unlink()
        with snapshot(box):
            assert int(run_shell(CHECK, "--from", "test")) == 20 << 20


def test_what_was_stored_outlasts_a_loss_of_power(store):
    def used():
        space = os.statvfs(store.folder)
        return (space.f_blocks - space.f_bfree) * space.f_frsize

    empty = used()
    with Sandbox() as sleeper, Sandbox() as source:
        keeper = source.inspect()["keeper_pid"]
        write(sleeper, 1 << 20)
        write(source, 2 << 20)
        dayfly("hibernate", sleeper.id)
        dayfly("snapshot", "create", source.id, "durable")
        (control := store.folder / "unsynced").write_text("lost")
        store.lose_power(keeper)
        assert not control.exists() or control.read_text() != "lost"

        assert int(run_shell(CHECK, "--from", "durable")) == 2 << 20
        dayfly("wake", sleeper.id)
        assert int(sleeper.shell(CHECK)) == 1 << 20
        dayfly("snapshot", "rm", "durable")
    wait_until(lambda: used() < empty + (1 << 20))


@pytest.mark.slow
def test_forks_faults_and_damage_on_each_file_system(store):
    with Sandbox() as box:
        test_fork.test_each_child_goes_on_from_one_instant_and_writes_for_itself(box)
    with Sandbox() as box:
        test_snapshot.test_a_damaged_or_missing_file_is_named(box)
    with Sandbox() as box:
        test_snapshot.test_a_fault_at_each_step_leaves_it_whole_or_absent_and_loses_no_write(
            box, "signal=KILL"
        )
