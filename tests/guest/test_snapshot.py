"""Named snapshots and hibernation."""

import json
import os
import signal
import socket
import subprocess
from itertools import count

import pytest

from cli import FAILED, TIMEOUT, Sandbox, dayfly, refusal, run_shell, start, wait_until
from host import is_alive, traces
from internet import ECHO, OTHER, WEB
from networked import REFUSED, Guest
from servers import BANNER
from stored import home, jobs, open_files, snapshot, snapshot_names, stack, tampering
from templates import template

WRITE = "echo {0} >>/dev/shm/log; echo {0} >>log; sync log"
READ = "echo 3 >/proc/sys/vm/drop_caches; cmp /dev/shm/log log && cat log"


def stored_files():
    folders = ("snapshots", "hibernated", "persistent", "disks")
    return [path for folder in folders for path in home().glob(f"{folder}/*")]


def test_a_snapshot_is_listed_used_and_removed(baked):
    with Sandbox("--label", "a=1", "--egress", "none") as source:
        source.shell(WRITE.format("then"))
        dayfly("snapshot", "create", source.id[:8], "test")
        source.shell(WRITE.format("later"))
        assert 'there is a snapshot "test" already' in refusal(
            "snapshot", "create", source.id, "test"
        )

    (listed,) = json.loads(dayfly("snapshot", "ls", "--json").stdout)
    assert (listed["name"], listed["template"], listed["source"]) == ("test", "base", source.id)
    assert 0 < listed["layer_bytes"] < 64 << 20
    assert dayfly("snapshot", "ls").stdout.split()[5:8] == [b"test", b"base", b"512M"]
    assert run_shell(READ, "--from", "test") == "then"

    with Guest("--from", "test", "--label", "b=2") as copy:
        assert (copy.inspect()["labels"], copy.show()["mode"]) == ({"a": "1", "b": "2"}, "none")
        inodes = [path.stat().st_ino for path in stack(home() / "snapshots/test", "memory")]
        dayfly("snapshot", "rm", "test")
        assert 'there is no snapshot "test"' in refusal("run", "--from", "test", "--", "true")
        with snapshot(copy) as again:
            assert [path.stat().st_ino for path in stack(again, "memory")[:-1]] == inodes
            assert run_shell(READ, "--from", "test") == "then"
    wait_until(lambda: not stored_files())


def test_only_root_can_read_one(box):
    def nobody_reads(path):
        return subprocess.run(["cat", path], user=65534, capture_output=True).returncode == 0

    assert nobody_reads("/etc/passwd")
    with snapshot(box, "private") as folder:
        own = [folder / "snapshot.json", folder / "state", stack(folder, "memory")[-1]]
        assert not any(map(nobody_reads, folder.iterdir()))
        assert {path.stat().st_mode & 0o77 for path in [folder, folder.parent, *own]} == {0}


@pytest.mark.slow
def test_one_can_be_taken_and_used_after_its_template_has_gone(baked, tmp_path):
    with template("brief", tmp_path, "memory = 128M"), Sandbox("--template", "brief") as early:
        early.shell(WRITE.format("early"))
        dayfly("snapshot", "create", early.id, "early")
        dayfly("template", "bake", "brief")
        with Sandbox("--template", "brief") as orphan:
            dayfly("template", "rm", "brief")
            orphan.shell(WRITE.format("orphan"))
            dayfly("snapshot", "create", orphan.id, "orphan")
    for name in ("early", "orphan"):
        assert run_shell(READ, "--from", name) == name
        dayfly("snapshot", "rm", name)
    wait_until(lambda: not stored_files())


def flip_a_bit(path):
    with open(path, "r+b") as file:
        offset = os.lseek(file.fileno(), 0, os.SEEK_DATA)
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


def test_a_damaged_or_missing_file_is_named(box):
    def use():
        return refusal("run", "--from", "test", "--", "true")

    box.shell(WRITE.format("whole"))
    with snapshot(box) as folder:
        for path in (folder / "state", stack(folder, "memory")[-1], stack(folder, "disk")[-1]):
            flip_a_bit(path)
            assert f"{path} is damaged" in use()
            flip_a_bit(path)
            path.rename(folder / "aside")
            assert f"{path} is missing" in use()
            (folder / "aside").rename(path)
        assert run_shell(READ, "--from", "test") == "whole"

        os.truncate(path, path.stat().st_size - 1)
        assert f"{path} is damaged" in use()


@pytest.mark.slow
def test_a_layer_that_its_vmm_could_still_write_is_given_to_nobody(box):
    tops = [path for path, info in open_files(box.inspect()["vmm_pid"]) if info.st_nlink == 0]
    with open(tops[0], "r+b"):
        assert "a layer of the disk has no writer" in refusal("fork", box.id)
    with box.fork() as child:
        assert child.shell("echo up") == "up"


@pytest.mark.parametrize("action", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.slow
def test_a_fault_at_each_step_leaves_it_whole_or_absent_and_loses_no_write(box, action):
    keeper = box.inspect()["keeper_pid"]
    written = []
    with snapshot(box):
        pass
    for call, step in {"splice": 1 << 15, "linkat": 4, "fsync": 4, "renameat2": 1}.items():
        for number in count(1, step):
            written.append(f"{call}{number}")
            box.shell(WRITE.format(written[-1]))
            with tampering(keeper, call, f"{action}:when={number}"):
                done = dayfly("snapshot", "create", box.id, "test", status=None)
            assert done.returncode in (0, FAILED), done
            if snapshot_names():
                assert run_shell(READ, "--from", "test").split() == written
                dayfly("snapshot", "rm", "test")
                break
            assert done.returncode == FAILED
            wait_until(lambda: stored_files() == [home() / "disks" / box.id])
        assert number > 1


def test_hibernation_frees_everything_and_waking_brings_it_back(internet):
    dayfly("ls")
    before, links = traces(), set(socket.if_nameindex())
    with Guest("--allow", WEB, "--label", "a=1", "--ttl", "10m") as box:
        box.shell(WRITE.format("awake"))
        name, was = box.shell("hostname"), box.inspect()
        script = "echo up; until [ -e go ]; do sleep 0.1; done; echo on >went"
        with start("exec", box.id, "--", "sh", "-c", script) as command:
            command.stdout.readline()
            dayfly("hibernate", box.id)
            assert b"it was hibernated" in command.communicate()[1]
        assert not traces() - before
        wait_until(lambda: set(socket.if_nameindex()) <= links)

        (listed,) = json.loads(dayfly("ls", "--json", "--label", "a=1").stdout)
        assert listed == box.inspect() and listed["state"] == "hibernated"
        for verb in (["exec", box.id[:8], "true"], ["fork", box.id]):
            assert f'run "dayfly wake {box.id}"' in refusal(*verb)
        dayfly("hibernate", box.id)

        wakes = [start("wake", box.id[:8]) for _ in range(2)]
        assert [(wake.communicate()[1], wake.returncode) for wake in wakes] == [(b"", 0)] * 2
        assert (box.shell("hostname"), box.shell(READ)) == (name, "awake")
        assert box.shell("touch go; until [ -s went ]; do sleep 0.1; done; cat went") == "on"
        assert [box.probe.greeting(host, ECHO) for host in (WEB, OTHER)] == [BANNER, REFUSED]
        now = box.inspect()
        assert all(now[key] == was[key] for key in ("state", "labels", "created", "template"))
        assert 0 < now["ttl_left_ms"] <= listed["ttl_left_ms"]
        assert stored_files() == [home() / "disks" / box.id]
    assert not stored_files()


def test_killing_a_hibernated_sandbox_leaves_none_of_it(box):
    dayfly("hibernate", box.id)
    assert stored_files() == [home() / "hibernated" / box.id]
    dayfly("kill", box.id[:8])
    assert not stored_files()
    assert "there is no sandbox" in refusal("wake", box.id)


def test_a_hibernation_or_a_wake_that_fails_loses_nothing(box):
    box.shell(WRITE.format("kept"))
    with tampering(box.inspect()["keeper_pid"], "fsync", "error=ENOSPC"):
        assert "No space left" in refusal("hibernate", box.id)
    assert box.shell(READ) == "kept"

    dayfly("hibernate", box.id)
    layer = stack(home() / "hibernated" / box.id, "memory")[-1]
    flip_a_bit(layer)
    assert f"{layer} is damaged" in refusal("wake", box.id)
    flip_a_bit(layer)
    assert "cannot open" in refusal("wake", box.id, env=os.environ | {"DAYFLY_PREFIX": "/absent"})
    dayfly("wake", box.id)
    assert box.shell(READ) == "kept"


@pytest.mark.parametrize("step", ["storing the origin", "storing", "stored"])
def test_kill_9_of_a_keeper_that_hibernates_leaves_it_whole_or_absent(box, step):
    keeper, stored = box.inspect()["keeper_pid"], step == "stored"
    if step != "storing the origin":
        dayfly("checkpoint", "rm", box.id, "origin")
    box.shell(WRITE.format("kept"))
    delay = f"delay_{'exit' if stored else 'enter'}={TIMEOUT}s"
    with tampering(keeper, "renameat2", delay), start("hibernate", box.id) as command:
        wait_until(lambda: list(home().glob(f"{'hibernated' if stored else 'disks'}/*/*.json")))
        (job,) = jobs(keeper)
        os.kill(keeper, signal.SIGKILL)
        command.communicate()
        assert command.returncode == (0 if stored else FAILED)
    wait_until(lambda: not is_alive(job))

    if stored:
        dayfly("wake", box.id)
        assert box.shell(READ) == "kept"
    else:
        assert dayfly("ls", "-q").stdout == b""
        assert not stored_files()


def test_a_wake_waits_for_a_hibernation_whose_caller_has_gone(box):
    keeper = box.inspect()["keeper_pid"]
    box.shell(WRITE.format("kept"))
    with tampering(keeper, "renameat2", "delay_enter=3s"), start("hibernate", box.id) as command:
        wait_until(lambda: box.inspect()["state"] != "running")
        command.kill()
        dayfly("wake", box.id)
    assert box.shell(READ) == "kept"
    assert box.inspect()["keeper_pid"] != keeper


@pytest.mark.slow
def test_the_ttl_stands_still_while_a_sandbox_is_stored_and_woken(box):
    keeper = box.inspect()["keeper_pid"]
    with tampering(keeper, "renameat2", "delay_enter=12s"):
        dayfly("ttl", box.id, 10)
        dayfly("hibernate", box.id)
    assert 0 < box.inspect()["ttl_left_ms"] <= 10_000
    dayfly("wake", box.id)
    wait_until(lambda: dayfly("inspect", box.id, status=None).returncode == FAILED)


def test_a_sandbox_that_must_end_with_its_creator_is_not_hibernated(baked):
    with start("run", "--", "sh", "-c", "echo up; cat") as command:
        command.stdout.readline()
        assert "must end with the process" in refusal(
            "hibernate", dayfly("ls", "-q").stdout.decode().strip()
        )
        assert command.communicate(b"on")[0] == b"on"


def test_a_guest_that_cannot_reset_connections_still_wakes(box):
    box.shell("find /lib/modules -name 'tcp_diag.*' -delete")
    box.exec(
        "python3",
        "-Sc",
        "import ctypes; assert ctypes.CDLL(None).delete_module(b'tcp_diag', 0) == 0",
    )
    dayfly("hibernate", box.id)
    dayfly("wake", box.id)
    wait_until(lambda: b"cannot reset the guest's connections" in dayfly("logs", box.id).stdout)
