"""Whatever dies or fails, nothing is left once the next sweep has run."""

import json
import os
import shutil
import signal
import socket
import subprocess
from itertools import count

import pytest

from cli import FAILED, HOME, TIMEOUT, Sandbox, dayfly, start, wait_until
from host import BUILD, LIMITING, is_alive, traces
from internet import OTHER, WEB

MISSED = b"missed\n"
CUT_OFF = b"the command had started, and was cut off: the sandbox has ended: its keeper is gone"
# A create that goes on after one of these has failed would have a hole in its jail.
JAIL_STEPS = "mount pivot_root umount2 setgroups setresgid setresuid capset seccomp".split()
JAIL_STEPS += ["setns"]
NETWORK_STEPS = "unshare setns socket bind listen".split()
OTHER_STEPS = """bind chdir clone3 connect epoll_create1 eventfd2 execve execveat flock
    io_uring_setup ioctl listen mkdirat openat pipe2 renameat rmdir setsid socket socketpair
    unlinkat""".split()


@pytest.fixture
def leftovers(baked):
    """A function that runs a dayfly command, which cleans up, and then returns whatever is on the
    host that was not there when the test began."""
    dayfly("ls")
    before = traces()
    links = set(socket.if_nameindex())

    def find():
        dayfly("ls")
        return traces() - before

    yield find
    # The kernel removes a crashed sandbox's namespace in its own time.
    wait_until(lambda: set(socket.if_nameindex()) <= links)


def test_a_live_sandbox_has_traces_and_a_killed_one_has_none(leftovers):
    with Sandbox() as box:
        info = box.inspect()
        found = " ".join(map(str, leftovers()))
        assert f"sandboxes/{box.id}" in found and f"dayfly/{box.id[:18]}" in found
        assert f"dayfly-keeper {info['keeper_pid']}" in found
        assert f"dayfly-vmm {info['vmm_pid']}" in found
    assert not leftovers()


def test_a_cgroup_that_release_0_1_named_for_the_whole_id_is_swept(leftovers):
    with Sandbox() as box:
        old = [root / "dayfly" / box.id for root in LIMITING]
        with (HOME / "run/sandboxes" / box.id / "cgroups").open("a") as noted:
            for cgroup in old:
                cgroup.mkdir()
                print(cgroup, file=noted)
        assert set(old) <= leftovers()
        keeper = box.inspect()["keeper_pid"]
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: not is_alive(keeper))
        assert not leftovers()


def test_a_command_sweeps_only_if_its_sandbox_is_not_running(leftovers):
    with Sandbox() as living, Sandbox() as dead:
        folder, keeper = HOME / "run/sandboxes" / dead.id, dead.inspect()["keeper_pid"]
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: not is_alive(keeper))
        dayfly("exec", living.id, "--", "true")
        assert folder.exists()
        said = dayfly("exec", dead.id, "--", "true", status=FAILED).stderr
        assert b"its keeper was killed" in said
    assert not leftovers()


@pytest.mark.parametrize("victim", ["caller", "vmm_pid", "keeper_pid"])
def test_kill_9_during_a_run(victim, leftovers):
    with start("run", "--", "sh", "-c", "echo up; sleep 600") as caller:
        caller.stdout.readline()
        (info,) = json.loads(dayfly("ls", "--json").stdout)
        os.kill(info.get(victim, caller.pid), signal.SIGKILL)
        _, said = caller.communicate()
    expected = {
        "caller": (-signal.SIGKILL, b""),
        "vmm_pid": (FAILED, b"its VMM was killed by SIGKILL"),
        "keeper_pid": (FAILED, b"its keeper is gone"),
    }
    assert caller.returncode == expected[victim][0]
    assert expected[victim][1] in said
    assert not leftovers()


@pytest.mark.parametrize("victim", ["vmm_pid", "keeper_pid"])
def test_kill_9_of_a_sandbox_that_lives_on(victim, leftovers):
    with Sandbox() as box:
        pid = box.inspect()[victim]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))
        assert not leftovers()


@pytest.mark.slow
def test_kill_needs_no_help_from_a_keeper_that_is_stopped(leftovers):
    with Sandbox() as box:
        pid = box.inspect()["keeper_pid"]
        os.kill(pid, signal.SIGSTOP)
        (listed,) = json.loads(dayfly("ls", "--json").stdout)
        assert (listed["id"], listed["state"]) == (box.id, "unresponsive")
        dayfly("kill", box.id)
        assert not is_alive(pid)
        assert not leftovers()


def sabotaged(how, call, *run):
    """Yields the result of `dayfly run` with a fault in its first such call, then in its second,
    and so on. It ends with the run that had no call left to spoil."""
    saboteur = [BUILD / "tests/tools/saboteur", how, call]
    for number in count(1):
        done = subprocess.run(
            [*saboteur, str(number), shutil.which("dayfly"), "run", *run],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
        )
        yield done
        if done.stdout.endswith(MISSED):
            assert number > 1 and done.returncode == 0, done
            return


@pytest.mark.parametrize("how", ["fail", "kill"])
@pytest.mark.parametrize("call", JAIL_STEPS + OTHER_STEPS)
@pytest.mark.slow
def test_a_fault_at_each_step_of_a_create(call, how, leftovers):
    for done in sabotaged(how, call, "--", "true"):
        assert not leftovers(), done
        assert done.returncode in (0, FAILED, 128 + signal.SIGKILL), done
        # The keeper can make the call after the create, and so be killed during the command.
        cut_off = how == "kill" and CUT_OFF in done.stderr
        assert done.returncode != FAILED or b": cannot " in done.stderr or cut_off, done
        assert done.returncode == FAILED or call not in JAIL_STEPS or done.stdout == MISSED, done


@pytest.mark.parametrize("how", ["fail", "kill"])
@pytest.mark.parametrize("call", NETWORK_STEPS)
@pytest.mark.slow
def test_a_fault_at_each_step_of_making_the_network(call, how, leftovers, internet):
    fetch = f"curl -sm 2 http://{OTHER}/; curl -sm 4 http://web.test/"
    for done in sabotaged(how, call, "--allow", "web.test", "--", "sh", "-c", fetch):
        assert not leftovers(), done
        assert OTHER not in {address for _, address, _ in internet.arrivals()}, done
    assert WEB.encode() in done.stdout
