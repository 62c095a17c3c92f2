"""What a guest does to itself harms no other sandbox, and leaves no caller hanging."""

import os
import signal

import pytest

from cli import FAILED, TIMEOUT, dayfly, refusal, run_shell, start, wait_until


@pytest.fixture(autouse=True)
def neighbour(shared_box):
    shared_box.shell("echo intact >mark; sync")
    yield shared_box
    assert shared_box.shell("echo 1 >/proc/sys/vm/drop_caches; cat mark") == "intact"


@pytest.mark.long
def test_a_fork_bomb_is_held_in_and_dies_with_its_command(box, neighbour):
    def count_processes():
        return int(box.shell("set -- /proc/[0-9]*; echo $#"))

    share = int(box.shell("cat /proc/sys/kernel/threads-max")) // 4
    bomb = "bomb() { while :; do bomb & done; }; exec 3>&1; (bomb) 2>&3 & read _"
    with start("exec", "-i", box.id, "bash", "-c", bomb) as caller:
        assert b"fork: retry: Resource temporarily unavailable" in caller.stdout.readline()
        assert neighbour.shell("echo alive") == "alive"
        assert share < count_processes() < 2 * share
        caller.kill()
    wait_until(lambda: count_processes() < share // 2)


@pytest.mark.slow
def test_a_40_gb_allocation_kills_only_its_process(box):
    fill = ["dd", "if=/dev/zero", "of=/dev/null", "bs=40G", "count=1", "iflag=fullblock"]
    assert b"memory exhausted" in box.exec(*fill, status=1).stderr
    box.shell("echo 1 >/proc/sys/vm/overcommit_memory")
    box.exec(*fill, status=128 + signal.SIGKILL)
    assert 256 < box.inspect()["memory_used_bytes"] >> 20 < 512 + 32
    wait_until(lambda: b"Out of memory: Killed process" in dayfly("logs", box.id).stdout)
    assert box.shell("echo alive") == "alive"


def test_a_full_disk_is_an_error_and_can_be_emptied(box, neighbour, tmp_path):
    (tmp_path / "file").write_bytes(os.urandom(1 << 20))
    assert b"No space left" in box.exec("fallocate", "-l", "9G", "hog", status=1).stderr
    assert b"No space left" in box.exec("cp", "/dev/zero", "rest", status=1).stderr
    assert "No space left on device" in refusal("cp", tmp_path / "file", f"{box.id}:")
    dayfly("cp", tmp_path / "file", f"{neighbour.id}:")
    box.shell("rm hog; sync")
    dayfly("cp", tmp_path / "file", f"{box.id}:")


def test_the_hosts_file_cannot_outgrow_the_disk(box):
    write = "dd if=/dev/urandom of=/dev/vda bs=1M oflag=direct conv=fsync"
    done = box.exec(*write.split(), "seek=8191", "count=4", status=1)
    assert b"No space left" in done.stderr
    assert b"1+0 records out" in done.stderr

    folder = f"/proc/{box.inspect()['vmm_pid']}/fd"
    files = [f"{folder}/{fd}" for fd in os.listdir(folder)]
    (top,) = {os.stat(file).st_size for file in files if "/disks/" in os.readlink(file)}
    assert top == 8 << 30


@pytest.mark.slow
def test_removing_everything_spares_the_agent_and_the_template(box, tmp_path):
    # Nothing else in /proc and /sys can be removed, and trying takes long.
    remove = "rm -rf --no-preserve-root --one-file-system / /dev /run"
    box.shell(f"exec 2>/dev/null; rmdir /sys/fs/cgroup/*/; exec {remove}", status=1)
    assert b"sh: command not found" in box.exec("sh", status=127).stderr
    (tmp_path / "file").write_text("text")
    dayfly("cp", tmp_path / "file", f"{box.id}:file")
    dayfly("cp", f"{box.id}:/workspace/file", tmp_path / "back")
    assert (tmp_path / "back").read_text() == "text"
    assert run_shell("ls /usr/bin/python3") == "/usr/bin/python3"


def test_killing_every_process_spares_the_agent(box):
    with start("exec", box.id, "sh", "-c", "echo; exec sleep 1000") as victim:
        victim.stdout.readline()
        box.shell("kill -KILL -1; kill -KILL 1; kill -TERM 1")
        assert victim.wait(TIMEOUT) == 128 + signal.SIGKILL
    assert box.shell("echo alive") == "alive"


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("c", "the guest's kernel panicked"),
        ("o", "the guest powered off"),
        ("b", "the guest rebooted"),
    ],
)
def test_every_caller_is_told_why_the_guest_went_down(box, key, cause):
    with start("exec", box.id, "sh", "-c", "echo; exec sleep 1000") as other:
        other.stdout.readline()
        message = refusal("exec", box.id, "sh", "-c", f"echo {key} >/proc/sysrq-trigger; sleep 99")
        assert f"the sandbox has ended: {cause}" in message
        assert (other.wait(TIMEOUT), other.stderr.read().decode()) == (FAILED, message)
    wait_until(lambda: box.id not in dayfly("ls").stdout.decode())


def test_a_time_out_holds_when_the_guest_has_stopped(box):
    with start("exec", "--timeout", 3, box.id, "sh", "-c", "echo; exec sleep 1000") as caller:
        caller.stdout.readline()
        os.kill(box.inspect()["vmm_pid"], signal.SIGSTOP)
        assert caller.wait(TIMEOUT) == 124
    dayfly("kill", box.id)
