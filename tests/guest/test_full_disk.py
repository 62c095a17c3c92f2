"""A full store harms no guest, and deleted files give their space back."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

from cli import TIMEOUT, Sandbox, dayfly, refusal, run_shell, start, wait_until
from loop_store import Store
from stored import snapshot

pytestmark = pytest.mark.long

MB = 1 << 20
FULL = "the host's disk is full"
DATA = "yes 0123456789abcde | head -c {}M"
LINE = "yes neighbour | head -c 20000"
INTACT = (
    "echo 3 >/proc/sys/vm/drop_caches; ! dmesg | grep -e 'I/O error' -e 'EXT4-fs error' && "
    "test $(cat /sys/fs/ext4/vda/errors_count) = 0 && touch new && sync"
)


@pytest.fixture(scope="module")
def store(baked, tmp_path_factory):
    """A DAYFLY_HOME on a 2 GiB ext4 file system, where the default reserve is about 190 MB."""
    made = Store("ext4", tmp_path_factory.mktemp("full"), "2G")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAYFLY_HOME", str(made.folder))
        yield made
    made.unmount()
    made.image.unlink()


@contextmanager
def filled(store, spare):
    filler = store.fill(spare)
    try:
        yield
    finally:
        filler.unlink()


def free_space(store):
    space = os.statvfs(store.folder)
    return space.f_bavail * space.f_frsize


def write_until_stopped(box, megabytes):
    script = f"{DATA.format(megabytes)} >big && sync big && touch /dev/shm/written"
    writer = start("exec", box.id, "--", "sh", "-c", script)
    wait_until(lambda: box.inspect()["state"] == "disk_full" or writer.poll() is not None, 0.5)
    assert writer.poll() is None, writer.communicate()
    return writer


def check_big(megabytes):
    wait = "until test -e /dev/shm/written; do sleep 0.2; done"
    return f"{wait}; {INTACT} && {DATA.format(megabytes)} | cmp - big"


def await_running(box):
    wait_until(lambda: box.inspect()["state"] == "running", 0.5)


def start_neighbour(box):
    """It writes and syncs 20 KB a second. Returns a function that stops it and checks its file."""
    loop = (
        f"until test -e /dev/shm/stop; do {LINE} >>log && sync log && echo || exit; sleep 1; done"
    )
    writer = start("exec", box.id, "--", "sh", "-c", loop, bufsize=0)
    assert writer.stdout.readline() == b"\n"

    def finish():
        box.exec("touch", "/dev/shm/stop")
        assert writer.wait(TIMEOUT) == 0
        box.shell(f"{INTACT} && yes neighbour | head -c $(wc -c <log) | cmp - log")

    return finish


@pytest.mark.parametrize("megabytes", [20, pytest.param(150, marks=pytest.mark.slow)])
def test_a_heavy_writer_waits_and_leaves_the_reserve_to_the_others(store, megabytes, tmp_path):
    with Sandbox() as heavy, Sandbox() as neighbour, Sandbox() as sleeper:
        finish_neighbour = start_neighbour(neighbour)
        with filled(store, 60 * MB):
            writer = write_until_stopped(heavy, megabytes)
            assert free_space(store) > 45 * MB
            assert f"{heavy.id}  base          disk_full" in dayfly("ls").stdout.decode()
            assert FULL in refusal("exec", heavy.id, "--", "true")
            dayfly("cp", f"{heavy.id}:/etc/debian_version", tmp_path)
            assert FULL in refusal("create") and FULL in refusal("fork", neighbour.id)

            goal = int(neighbour.shell("wc -c <log")) + 60000
            neighbour.shell(f"until test $(wc -c <log) -ge {goal}; do sleep 0.5; done")
            dayfly("hibernate", sleeper.id)
            dayfly("wake", sleeper.id)
            sleeper.shell(INTACT)
            dayfly("pause", heavy.id)
            assert heavy.inspect()["state"] == "paused"
            dayfly("resume", heavy.id)
            assert heavy.inspect()["state"] == "disk_full"
        assert writer.wait(TIMEOUT) == 0
        heavy.shell(check_big(megabytes))
        finish_neighbour()


def test_with_no_reserve_and_no_byte_left_every_writer_waits(store, monkeypatch):
    monkeypatch.setenv("DAYFLY_DISK_RESERVE_MIB", "0")
    with Sandbox() as heavy, Sandbox() as neighbour, Sandbox() as doomed:
        finish_neighbour = start_neighbour(neighbour)
        with filled(store, 10 * MB):
            writer = write_until_stopped(heavy, 30)
            victim = write_until_stopped(doomed, 5)
            assert free_space(store) < MB
            for verb in (["snapshot", "create", heavy.id, "x"], ["hibernate", heavy.id]):
                message = refusal(*verb)
                assert "No space left on device" in message or FULL in message
            wait_until(lambda: heavy.inspect()["state"] == "disk_full")
            dayfly("kill", doomed.id)
            assert b"it was killed" in victim.communicate(timeout=TIMEOUT)[1]
        assert writer.wait(TIMEOUT) == 0
        await_running(neighbour)
        finish_neighbour()
        with snapshot(heavy):
            run_shell(check_big(30), "--from", "test")


def test_waiting_writes_are_carried_through_a_hibernation(store, monkeypatch):
    monkeypatch.setenv("DAYFLY_DISK_RESERVE_MIB", "400")
    with Sandbox() as box:
        with filled(store, 300 * MB):
            script = f"{DATA.format(40)} >big && sync big && touch /dev/shm/written"
            box.exec("sh", "-c", script, flags=["--detach"])
            wait_until(lambda: box.inspect()["state"] == "disk_full", 0.5)
            assert FULL in refusal("snapshot", "create", box.id, "waiting")
            dayfly("hibernate", box.id)
            assert b"WAIT" in (store.folder / "hibernated" / box.id / "state").read_bytes()
            dayfly("wake", box.id)
            dayfly("hibernate", box.id)
        dayfly("wake", box.id)
        await_running(box)
        box.shell(check_big(40))


def test_a_persistent_sandbox_that_is_killed_while_it_waits_keeps_its_synced_files(store):
    with Sandbox("--persistent") as box:
        keeper = box.inspect()["keeper_pid"]
        box.shell("echo kept >small; sync")
        with filled(store, 40 * MB):
            writer = write_until_stopped(box, 20)
            os.kill(keeper, signal.SIGKILL)
            writer.communicate(timeout=TIMEOUT)
            wait_until(lambda: b"stopped" in dayfly("ls").stdout)
            dayfly("wake", box.id)
            assert box.shell(f"{INTACT} && cat small") == "kept"


@pytest.mark.slow
def test_a_command_is_not_cut_off_for_silence_while_the_disk_is_full(store):
    with Sandbox() as box:
        vmm = box.inspect()["vmm_pid"]
        with filled(store, 20 * MB):
            writer = write_until_stopped(box, 10)
            os.kill(vmm, signal.SIGSTOP)
            time.sleep(40)  # longer than the timeout for a silent guest
            os.kill(vmm, signal.SIGCONT)
        assert writer.wait(TIMEOUT) == 0


@pytest.mark.slow
def test_a_copy_that_cannot_go_on_says_that_the_disk_is_full(store, tmp_path):
    with open(tmp_path / "big", "wb") as big:
        big.write(b"x" * (200 * MB))
    with Sandbox() as box, filled(store, 20 * MB):
        assert FULL in refusal("cp", tmp_path / "big", f"{box.id}:")


def test_a_reserve_that_is_no_number_is_refused(store, monkeypatch):
    monkeypatch.setenv("DAYFLY_DISK_RESERVE_MIB", "1G")
    assert 'DAYFLY_DISK_RESERVE_MIB is "1G", which is not a number' in refusal("create")


def used(box):
    return box.inspect()["disk_used_bytes"]


def test_a_deleted_file_gives_its_space_back(store):
    with Sandbox() as box:
        before = used(box)
        box.shell("echo kept >small; dd if=/dev/zero of=big bs=1M count=200 conv=fsync")
        assert used(box) > before + 199 * MB
        box.shell("rm big; sync")
        wait_until(lambda: used(box) < before + 5 * MB, 0.5)
        assert box.shell(f"{INTACT} && cat small") == "kept"


@pytest.mark.parametrize("copy", ["fork", "hibernation"])
def test_a_file_that_is_in_a_layer_gives_its_space_back_after_the_next_copy(store, copy):
    def make_a_layer():
        if copy == "fork":
            dayfly("kill", box.fork().id)
        else:
            dayfly("hibernate", box.id)
            dayfly("wake", box.id)

    with Sandbox("--persistent") as box:
        before = used(box)
        box.shell("echo kept >small; dd if=/dev/zero of=big bs=1M count=30 conv=fsync")
        make_a_layer()
        # The guest discards the blocks a moment after its journal has freed them.
        box.shell("rm big; sync")
        wait_until(lambda: int(box.shell("cat /sys/block/vda/stat").split()[13]) * 512 > 29 * MB)
        assert used(box) > before + 29 * MB
        make_a_layer()
        wait_until(lambda: used(box) < before + 10 * MB, 0.5)
        assert box.shell(f"{INTACT} && cat small") == "kept"
