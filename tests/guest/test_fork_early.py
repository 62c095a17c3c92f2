"""A child starts before its layer of memory is complete."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from cli import Sandbox, dayfly, refusal, start, wait_until
from host import is_alive
from stored import jobs, snapshot, tampering

# The first size goes into a memfd, and the second into a file.
SMALL, LARGE = "16M", "40M"
SLOWLY = "delay_enter=300ms"


def fill(sandbox, word, size):
    sandbox.shell(f"yes {word} | head -c {size} >/dev/shm/data")


def check(sandbox, word, size):
    sandbox.shell(f"yes {word} | cmp -n {size} - /dev/shm/data")


@contextmanager
def forking_slowly(parent, calls="epoll_wait"):
    """Yields a child and the pid of its layer's writer, which writes only a few pieces a second."""
    keeper = parent.inspect()["keeper_pid"]
    with tampering(keeper, calls, SLOWLY), parent.fork() as child:
        (writer,) = jobs(keeper)
        yield child, writer


@pytest.mark.parametrize("size", [SMALL, pytest.param(LARGE, marks=pytest.mark.slow)])
def test_a_child_runs_at_once_and_never_sees_its_parents_later_writes(box, size):
    fill(box, "before", size)
    with forking_slowly(box) as (child, writer):
        assert child.shell("echo up") == "up"
        assert is_alive(writer)
        os.kill(writer, signal.SIGSTOP)
        box.shell(f"yes after | dd of=/dev/shm/data conv=notrunc iflag=fullblock bs={size} count=1")
        os.kill(writer, signal.SIGCONT)
        check(child, "before", size)
        check(box, "after", size)


@pytest.mark.long
@pytest.mark.parametrize("victim", ["keeper_pid", "vmm_pid"])
def test_a_child_outlives_a_parent_that_dies_before_the_layer_is_complete(box, victim):
    fill(box, "kept", SMALL)
    pid = box.inspect()[victim]
    with forking_slowly(box) as (child, writer):
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))
        assert is_alive(writer)
        check(child, "kept", SMALL)
        wait_until(lambda: not is_alive(writer))


@pytest.mark.long
def test_a_kill_of_the_parent_waits_until_the_children_have_heard_of_the_whole_layer(box):
    """Each message is delayed, so the keeper hears of the end well before a later listener."""
    fill(box, "kept", SMALL)
    with forking_slowly(box, "epoll_wait,sendmsg") as (child, writer):
        dayfly("kill", box.id)
        assert not is_alive(writer)
        check(child, "kept", SMALL)


@pytest.mark.long
def test_a_snapshot_of_the_child_waits_for_the_whole_layer(box):
    fill(box, "kept", SMALL)
    with forking_slowly(box) as (child, _), snapshot(child), Sandbox("--from", "test") as copy:
        check(copy, "kept", SMALL)


@pytest.mark.long
def test_if_the_writer_is_killed_the_child_ends_and_the_parent_loses_nothing(box):
    fill(box, "kept", SMALL)
    with forking_slowly(box) as (child, writer):
        vmm = child.inspect()["vmm_pid"]
        os.kill(writer, signal.SIGKILL)
        wait_until(lambda: not is_alive(vmm))
        said = refusal("exec", child.id, "--", "true")
        assert "memory of its fork could not be written" in said or "never completed" in said
    with box.fork() as second:
        check(second, "kept", SMALL)


@pytest.mark.long
def test_without_a_userfaultfd_a_child_waits_for_the_whole_layer(box):
    fill(box, "kept", SMALL)
    keeper = box.inspect()["keeper_pid"]
    script = 'mount -t tmpfs none /mnt && mknod /mnt/none c 0 0 && mount --bind /mnt/none "$0"'
    command = ["unshare", "--mount", "sh", "-c", f'{script} && exec dayfly fork "$1"']
    with tampering(keeper, "epoll_wait", SLOWLY):
        printed = subprocess.check_output([*command, "/dev/userfaultfd", box.id])
        with Sandbox.adopt(printed) as child:
            assert not any(map(is_alive, jobs(keeper)))
            check(child, "kept", SMALL)


@pytest.mark.long
def test_a_parent_in_its_callers_cgroup_writes_the_whole_layer_first(baked):
    with start("create", "--foreground") as caller:
        parent = Sandbox.adopt(caller.stdout.readline())
        keeper = parent.inspect()["keeper_pid"]
        fill(parent, "kept", SMALL)
        with tampering(keeper, "epoll_wait", SLOWLY), parent.fork() as child:
            assert jobs(keeper) == []
            check(child, "kept", SMALL)
        caller.terminate()
