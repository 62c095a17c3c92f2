"""A persistent sandbox's disk outlives its machine, and a stored sandbox can boot from its disk."""

import json
import os
import signal
import struct

import pytest

import state_file
from archives import busybox
from cli import FAILED, TIMEOUT, Sandbox, dayfly, refusal, start, wait_until
from host import BUILD, is_alive, traces
from stored import home, snapshot, stack, tampering
from templates import template

RECIPE = """
rootfs = rootfs.tar
memory = 128M
disk = 64M
env = COLOUR=teal
start = echo $COLOUR >>/workspace/starts; touch /run/up; exec sleep 9999
ready = test -e /run/up
"""
WRITE = "echo {0} >>log; sync"
READ = "echo 3 >/proc/sys/vm/drop_caches; cat log"
# Nothing else puts this in memory, so it tells a wake from a boot.
MARK, IS_MARKED = "touch /dev/shm/mark", "test -e /dev/shm/mark && echo yes || echo no"


@pytest.fixture(scope="module")
def small(baked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "rootfs.tar").write_bytes(busybox())
    with template("small", folder, RECIPE):
        yield ("--template", "small")


@pytest.fixture
def kept(small):
    with Sandbox(*small, "--persistent", "--label", "a=1", "--allow", "one.test") as sandbox:
        sandbox.shell(f"{MARK}; {WRITE.format('first')}")
        yield sandbox


def state(box):
    return json.loads(dayfly("inspect", "--json", box.id, status=None).stdout or "{}").get("state")


def kill_process(box, which="keeper", number=signal.SIGKILL):
    info = box.inspect()
    os.kill(info[f"{which}_pid"], number)
    wait_until(lambda: not is_alive(info["keeper_pid"]))


def press(box, key):
    return refusal("exec", box.id, "sh", "-c", f"echo {key} >/proc/sysrq-trigger; sleep 99")


def allowed(box):
    return json.loads(dayfly("egress", "show", "--json", box.id).stdout)["allow"]


def leftovers():
    return [
        path for name in ("persistent", "hibernated", "disks") for path in home().glob(f"{name}/*")
    ]


def test_after_a_reboot_it_is_stopped_and_wakes_as_the_same_sandbox(kept):
    was = kept.inspect()
    dayfly("egress", "set", kept.id, "--allow", "two.test")
    kept.shell("echo '<0>last words' >/dev/kmsg")
    assert "the sandbox has stopped: the guest rebooted" in press(kept, "b")

    (listed,) = json.loads(dayfly("ls", "--json", "--label", "a=1").stdout)
    assert (listed["state"], listed["cause"]) == ("stopped", "the guest rebooted")
    assert f'stopped: the guest rebooted\nhint: run "dayfly wake {kept.id}"' in refusal(
        "exec", kept.id[:8], "true"
    )
    assert b"last words" in dayfly("logs", kept.id).stdout

    wakes = [start("wake", kept.id) for _ in range(2)]
    said = b"".join(wake.communicate()[1] for wake in wakes)
    assert [wake.returncode for wake in wakes] == [0, 0]
    assert said.count(b"the processes that it had are gone") == 1
    now = kept.inspect()
    assert all(now[key] == was[key] for key in ("state", "labels", "created", "ttl_left_ms"))
    assert (was["cold_boots"], now["cold_boots"]) == (0, 1)
    assert now["cpu_used_ms"] > was["cpu_used_ms"]
    assert (kept.shell(READ), kept.shell(IS_MARKED), allowed(kept)) == ("first", "no", ["two.test"])
    assert kept.shell("echo $COLOUR; cat starts").split() == ["teal"] * 3

    kept.shell(f"{MARK}; {WRITE.format('second')}")
    with kept.fork() as child:
        assert (child.shell(READ).split(), child.shell(IS_MARKED)) == (["first", "second"], "yes")
    dayfly("hibernate", kept.id)
    dayfly("wake", kept.id)
    assert (kept.shell(READ).split(), kept.shell(IS_MARKED)) == (["first", "second"], "yes")
    dayfly("kill", kept.id)
    assert not leftovers()


@pytest.mark.long
def test_each_way_of_dying_keeps_all_that_was_synced(kept):
    deaths = {
        "the guest powered off": lambda: press(kept, "o"),
        "the guest's kernel panicked": lambda: press(kept, "c"),
        "its VMM was killed by SIGKILL": lambda: kill_process(kept, "vmm"),
        "its keeper was killed": lambda: kill_process(kept),
    }
    written = ["first"]
    for cause, die in deaths.items():
        written.append(f"line{len(written)}")
        kept.shell(WRITE.format(written[-1]))
        die()
        assert (kept.inspect()["state"], kept.inspect()["cause"][: len(cause)]) == (
            "stopped",
            cause,
        )
        dayfly("wake", kept.id)
        assert kept.shell(READ).split() == written


def test_one_made_persistent_later_outlives_its_keeper_after_a_wake_and_forks(small):
    with Sandbox(*small) as box:
        box.shell(WRITE.format("disposable"))
        for ttl in ("none", "1h", "none"):
            dayfly("ttl", box.id, ttl)
            assert (home() / "persistent" / box.id).exists() == (ttl == "none")
        dayfly("hibernate", box.id)
        dayfly("wake", box.id)
        with box.fork() as child:
            box.shell(WRITE.format("forked"))
            kill_process(box)
            dayfly("wake", box.id)
            assert box.shell(READ).split() == ["disposable", "forked"]
            assert child.shell(READ) == "disposable"


def test_a_disposable_sandbox_names_no_file_and_ends_with_its_keeper(small):
    with Sandbox(*small) as box:
        box.shell(WRITE.format("lost"))
        assert not leftovers()
        kill_process(box)
        assert "there is no sandbox" in refusal("wake", box.id)


def test_killing_a_stopped_sandbox_leaves_nothing(small):
    dayfly("ls")
    before = traces()
    with Sandbox(*small, "--persistent") as box:
        kill_process(box)
        assert state(box) == "stopped"
        dayfly("kill", box.id[:8])
        assert not leftovers() and not traces() - before
    assert "it has ended: it was killed" in refusal("wake", box.id)


def test_sigterm_to_all_of_its_processes_hibernates_it(kept):
    os.kill(kept.inspect()["vmm_pid"], signal.SIGTERM)
    kill_process(kept, number=signal.SIGTERM)
    assert (state(kept), kept.inspect()["cause"]) == ("hibernated", "its keeper was told to stop")
    dayfly("wake", kept.id)
    assert kept.shell(IS_MARKED) == "yes"


def test_it_is_stopped_if_it_cannot_be_hibernated_in_an_orderly_stop(kept):
    with tampering(kept.inspect()["keeper_pid"], "splice", "error=EIO"):
        kill_process(kept, number=signal.SIGTERM)
    assert state(kept) == "stopped"
    assert "it could not be hibernated" in kept.inspect()["cause"]


def test_the_shutdown_unit_hibernates_the_persistent_ones_alone(kept, small):
    unit = BUILD / "stage/lib/systemd/system/dayfly-shutdown.service"
    (command,) = [line for line in unit.read_text().splitlines() if line.startswith("ExecStop=")]
    with (
        kept.fork("--persistent") as second,
        Sandbox(*small) as disposable,
        start("run", *small, "--", "sh", "-c", "echo up; cat") as attached,
    ):
        attached.stdout.readline()
        dayfly(*command.split()[1:])
        assert [*map(state, (kept, second, disposable))] == ["hibernated", "hibernated", "running"]
        assert attached.communicate(b"on")[0] == b"on"


def test_sigterm_hibernates_a_persistent_sandbox_in_the_foreground(small):
    with (
        start("create", *small, "--foreground", "--persistent") as process,
        Sandbox.adopt(process.stdout.readline()) as box,
    ):
        box.shell(MARK)
        process.terminate()
        assert (process.wait(TIMEOUT), state(box)) == (0, "hibernated")
        dayfly("wake", box.id)
        assert box.shell(IS_MARKED) == "yes"


def need_a_feature_that_no_cpu_has(folder):
    """Sets every bit of leaf 7's EBX in the stored CPUID, and mends the state's digest."""
    records = state_file.parse((folder / "state").read_bytes())
    entries = state_file.find(records, "CPID")
    for offset in range(0, len(entries), 40):
        if struct.unpack_from("<II", entries, offset) == (7, 0):
            struct.pack_into("<I", entries, offset + 16, 0xFFFF_FFFF)
    data = state_file.build(records)
    (folder / "state").unlink()
    (folder / "state").write_bytes(data)
    manifest = json.loads((folder / "snapshot.json").read_text())
    (folder / "snapshot.json").write_text(json.dumps(manifest | {"state": state_file.digest(data)}))


def test_a_hibernation_that_does_not_fit_this_cpu_wakes_cold_with_its_unsynced_files(small):
    with Sandbox(*small, "--ttl", "10m") as box:
        box.shell(f"{MARK}; echo unsynced >log")
        dayfly("hibernate", box.id)
        need_a_feature_that_no_cpu_has(home() / "hibernated" / box.id)
        message = refusal("wake", box.id)
        assert "CPU feature" in message and f'"dayfly wake --cold {box.id}"' in message
        dayfly("wake", "--cold", box.id)
        assert (box.shell(READ), box.shell(IS_MARKED)) == ("unsynced", "no")
        assert 0 < box.inspect()["ttl_left_ms"] <= 600_000


@pytest.mark.slow
def test_a_snapshot_of_a_paused_sandbox_boots_cold_without_its_template_or_memory(baked, tmp_path):
    (tmp_path / "rootfs.tar").write_bytes(busybox())
    with template("brief", tmp_path, RECIPE), Sandbox("--template", "brief") as source:
        source.shell("echo unsynced >log")
        dayfly("pause", source.id)
        with snapshot(source) as folder:
            dayfly("template", "rm", "brief")
            stack(folder, "memory")[-1].unlink()
            assert "--cold" in refusal("create", "--from", "test")
            with Sandbox("--from", "test", "--cold") as box:
                assert (
                    box.shell("cat log starts; echo $COLOUR").split() == ["unsynced"] + ["teal"] * 3
                )


@pytest.mark.long
def test_it_comes_back_from_a_deep_stack_and_a_fork_cut_short(kept):
    """The forks have its layers merged, and the last one leaves it with two tops."""
    written = ["first"]
    for number in range(10):
        written.append(f"line{number}")
        kept.shell(WRITE.format(written[-1]))
        dayfly("kill", kept.fork().id)
    folder = home() / "persistent" / kept.id
    wait_until(lambda: len(stack(folder, "disk")) < 10)
    kept.shell(WRITE.format("last"))
    keeper = kept.inspect()["keeper_pid"]
    with tampering(keeper, "renameat2", f"delay_exit={TIMEOUT}s"):
        command = start("fork", kept.id)
        wait_until(lambda: len(stack(folder, "map")) == 2)
        os.kill(keeper, signal.SIGKILL)
    assert (command.communicate()[0], command.returncode) == (b"", FAILED)
    dayfly("wake", kept.id)
    assert kept.shell(READ).split() == [*written, "last"]


def test_cold_needs_a_snapshot():
    assert "starts from a snapshot's disk" in refusal("create", "--cold")


@pytest.mark.long
def test_a_program_that_reboots_at_every_boot_cannot_strand_it(kept):
    hook = "/etc/dayfly/boot.d/hook"
    script = f"#!/bin/sh\n{WRITE.format('hook')}; echo b >/proc/sysrq-trigger; sleep 99"
    kept.shell(f"mkdir -p $(dirname {hook}); echo '{script}' >{hook}; chmod +x {hook}; sync")
    kill_process(kept)
    assert b"without its template's programs" in dayfly("wake", kept.id).stderr
    assert kept.shell(f"{READ}; echo $COLOUR").split() == ["first", "hook", "teal"]
