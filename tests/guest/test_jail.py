"""The jail, as /proc shows it for a live VMM. A keeper that was built without it is the control."""

import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from cli import Sandbox, dayfly, start, wait_until
from host import cgroup_of, is_alive, is_version_1, service, status
from programs import copy_with_keeper

MIB = 1 << 20


def has_own_namespaces(pid):
    kinds = ("mnt", "pid", "ipc", "net", "uts")
    return all(
        os.readlink(f"/proc/{pid}/ns/{k}") != os.readlink(f"/proc/self/ns/{k}") for k in kinds
    )


def has_an_empty_read_only_root(pid):
    mounts = Path(f"/proc/{pid}/mountinfo").read_text().splitlines()
    options = set(mounts[0].split()[5].split(","))
    return len(mounts) == 1 and {"ro", "noexec"} <= options and not os.listdir(f"/proc/{pid}/root")


def is_no_user_of_the_host(pid):
    ids = {int(one) for key in ("Uid", "Gid") for one in status(pid)[key].split()}
    return len(ids) == 1 and min(ids) > 1 << 30 and not status(pid)["Groups"]


def has_no_capabilities(pid):
    sets = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
    return not any(int(status(pid)[name], 16) for name in sets)


def cannot_gain_privileges(pid):
    return status(pid)["NoNewPrivs"] == "1"


def has_a_filter_on_each_thread(pid):
    threads = [status(thread) for thread in os.listdir(f"/proc/{pid}/task")]
    return "fc_vcpu 0" in [one["Name"] for one in threads] and all(
        int(one["Seccomp_filters"]) == int(status("self")["Seccomp_filters"]) + 2 for one in threads
    )


def has_resource_limits(pid):
    text = Path(f"/proc/{pid}/limits").read_text()
    hard = dict(re.findall(r"Max (.+?)  +\S+ +(\S+)", text))
    wanted = {
        "open files": 1024,
        "core file size": 0,
        "processes": 34,
        "file size": (8192 + 65) * MIB,
    }
    return all(hard[name] == str(value) for name, value in wanted.items())


def has_its_own_cgroup(pid):
    return all(cgroup_of(pid, one).parent.name == "dayfly" for one in ("cpu", "memory", "pids"))


PROPERTIES = [
    has_own_namespaces,
    has_an_empty_read_only_root,
    is_no_user_of_the_host,
    has_no_capabilities,
    cannot_gain_privileges,
    has_a_filter_on_each_thread,
    has_resource_limits,
    has_its_own_cgroup,
]


@pytest.fixture(scope="module")
def unjailed_vmm(baked, tmp_path_factory):
    prefix = copy_with_keeper("unjailed", tmp_path_factory.mktemp("control")).parent.parent
    with Sandbox(env=os.environ | {"DAYFLY_PREFIX": str(prefix)}) as control:
        yield control.inspect()["vmm_pid"]


def marked(holds):
    is_undone = holds in (has_an_empty_read_only_root, has_a_filter_on_each_thread)
    return pytest.param(holds, marks=[pytest.mark.uninstrumented] if is_undone else [])


@pytest.mark.parametrize("holds", map(marked, PROPERTIES))
def test_the_vmm(holds, shared_box, unjailed_vmm):
    assert holds(shared_box.inspect()["vmm_pid"])
    assert not holds(unjailed_vmm)


@pytest.mark.uninstrumented
def test_a_bake_is_jailed_too(baked):
    def find_bake():
        listed = json.loads(dayfly("ls", "--json", "--label", "dayfly/purpose=bake").stdout)
        return listed and listed[0]["vmm_pid"]

    with start("template", "build", "jailed", "--cpus", "1") as build:
        pid = wait_until(find_bake)
        wait_until(lambda: has_a_filter_on_each_thread(pid))
        assert [holds.__name__ for holds in PROPERTIES if not holds(pid)] == []
        build.kill()
    wait_until(lambda: not is_alive(pid))
    dayfly("template", "ls")


def test_vmms_share_only_their_empty_network_namespace(shared_box, box):
    pids = [one.inspect()["vmm_pid"] for one in (shared_box, box)]
    shared = [
        kind
        for kind in ("mnt", "pid", "ipc", "net", "uts")
        if len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in pids}) == 1
    ]
    assert shared == ["net"]
    assert b"\0--sandboxed\0" in Path(f"/proc/{pids[0]}/cmdline").read_bytes()


def test_no_two_sandboxes_share_a_user(shared_box, box):
    users = {status(one.inspect()["vmm_pid"])["Uid"] for one in (shared_box, box)}
    assert len(users) == 2


def test_the_vmm_holds_no_directory_and_can_write_only_its_own_layer(shared_box):
    pid = shared_box.inspect()["vmm_pid"]
    held = list(Path(f"/proc/{pid}/fd").iterdir())
    files = [fd for fd in held if fd.is_file() and os.readlink(fd).startswith("/")]
    writable = [os.readlink(fd) for fd in files if fd.lstat().st_mode & 0o200]

    assert not any(fd.is_dir() for fd in held)
    assert len([fd for fd in files if not os.readlink(fd).endswith(f"/{pid}/pagemap")]) == 3
    assert len(writable) == 1 and re.search(r"/disks/#\d+ \(deleted\)", writable[0])


def test_the_vmm_inherits_nothing_of_its_caller(baked, tmp_path):
    with open(tmp_path / "secret", "w") as secret:
        environment = os.environ | {"SECRET": "1"}
        with Sandbox(pass_fds=[secret.fileno()], env=environment) as box:
            for pid in (box.inspect()[name] for name in ("keeper_pid", "vmm_pid")):
                held = [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
                assert held and secret.name not in held
                assert Path(f"/proc/{pid}/environ").read_bytes() == b""


def oom_score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


def test_the_oom_killer_would_take_a_disposable_vmm_first_and_a_keeper_last(baked):
    with Sandbox() as disposable, Sandbox("--persistent") as persistent:
        infos = [one.inspect() for one in (disposable, persistent)]
        assert [oom_score(info["vmm_pid"]) for info in infos] == [1000, 0]
        wait_until(lambda: [oom_score(info["keeper_pid"]) for info in infos] == [-900, -900])
        for ttl, score in [("none", 0), ("1h", 1000)] * 2:
            dayfly("ttl", disposable.id, ttl)
            assert oom_score(infos[0]["vmm_pid"]) == score


def test_a_keeper_is_outside_the_cap_on_all_sandboxes(shared_box):
    keeper, vmm = (shared_box.inspect()[name] for name in ("keeper_pid", "vmm_pid"))
    assert not cgroup_of(keeper, "memory").is_relative_to(cgroup_of(vmm, "memory").parent)


def test_the_vmm_is_free_of_its_callers_limits_and_privileges(baked):
    def restrict():
        Path("/proc/self/oom_score_adj").write_text("-1000")
        resource.setrlimit(resource.RLIMIT_CPU, (100, 100))

    with Sandbox(preexec_fn=restrict) as box:
        keeper, vmm = (box.inspect()[name] for name in ("keeper_pid", "vmm_pid"))
        assert (oom_score(keeper), oom_score(vmm)) == (-1000, 1000)
        assert resource.prlimit(vmm, resource.RLIMIT_CPU)[1] == resource.RLIM_INFINITY


def test_the_limits_follow_from_the_size(shared_box):
    pid = shared_box.inspect()["vmm_pid"]
    files = {
        "cpu": "cpu.cfs_quota_us" if is_version_1("cpu") else "cpu.max",
        "memory": "memory.limit_in_bytes" if is_version_1("memory") else "memory.max",
        "pids": "pids.max",
    }
    limits = {
        one: int((cgroup_of(pid, one) / file).read_text().split()[0]) for one, file in files.items()
    }
    assert limits == {"cpu": 200_000, "memory": (512 + 8 + 256) * MIB, "pids": 34}


def throttled_share(box):
    """Returns the share of CPU quota periods that throttle the VMM during small disk writes."""
    stat = cgroup_of(box.inspect()["vmm_pid"], "cpu") / "cpu.stat"
    before = dict(map(str.split, stat.read_text().splitlines()))
    box.shell("timeout 3 dd if=/dev/zero of=file bs=4k oflag=direct; rm file")
    after = dict(map(str.split, stat.read_text().splitlines()))
    throttled, periods = (int(after[k]) - int(before[k]) for k in ("nr_throttled", "nr_periods"))
    return throttled / periods


@pytest.mark.unified
def test_the_cpu_quota_does_not_throttle_a_guest_under_io(baked):
    with Sandbox() as box:
        assert throttled_share(box) < 0.1
        (cgroup_of(box.inspect()["vmm_pid"], "cpu") / "cpu.max").write_text("50000")
        assert throttled_share(box) > 0.1


@pytest.mark.unified
@pytest.mark.uninstrumented
def test_a_cgroup_is_unthrottled_just_before_it_is_removed(baked, tmp_path):
    """The kernel's race is too narrow to provoke, so this checks the step that avoids it."""
    trace = ["strace", "-fqqyz", "-e", "trace=write,rmdir", "-o", tmp_path / "trace"]
    subprocess.run([*trace, "dayfly", "run", "--", "true"], input=b"", check=True)
    calls = re.findall(
        r"(write|rmdir)\(\S*/sys/fs/cgroup/dayfly/[\w-]+(?:/cpu\.max>|\")",
        (tmp_path / "trace").read_text(),
    )
    assert calls[:2] == ["write", "write"] and calls[-1] == "rmdir"


def test_a_sandbox_outlives_its_callers_service(baked):
    with service() as unit:
        bystander = subprocess.Popen(["sleep", "600"], preexec_fn=unit.enter)
        with Sandbox(preexec_fn=unit.enter) as box:
            assert unit.members() == {bystander.pid}
            bystander.kill()
            bystander.wait()
            assert box.shell("echo alive") == "alive"


def test_in_the_foreground_it_stays_under_the_callers_cgroup_until_sigterm(baked):
    with service() as unit:
        bystander = subprocess.Popen(["sleep", "600"], preexec_fn=unit.enter)
        with start("create", "--foreground", preexec_fn=unit.enter) as caller:
            sandbox = caller.stdout.readline().decode().strip()
            info = json.loads(dayfly("inspect", "--json", sandbox).stdout)
            assert unit.members() == {
                bystander.pid,
                caller.pid,
                info["keeper_pid"],
                info["vmm_pid"],
            }
            assert (cgroup_of(info["vmm_pid"], "pids") / "pids.max").read_text() == "34\n"

            caller.send_signal(signal.SIGTERM)
            assert caller.wait() == 0
        assert not is_alive(info["vmm_pid"])
        assert unit.children() == []
        assert cgroup_of(bystander.pid, "pids") in unit.folders
        bystander.kill()
        bystander.wait()


@pytest.mark.unified
@pytest.mark.skipif(is_version_1("cpu"), reason="only cgroup v2 hands controllers down")
def test_a_sandbox_that_ends_beside_a_new_one_cannot_take_its_limits_away(baked):
    """The test plays the one that ends: it has locked the parent, and seen no other sandbox."""
    with service() as unit:
        (folder,) = unit.folders
        control = folder / "cgroup.subtree_control"
        leaf = folder / "dayfly-caller"
        leaf.mkdir()
        for each in (folder.parent / control.name, control):
            each.write_text("+cpu +memory +pids")
        lock = os.open(folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)

        def enter_leaf():
            (leaf / "cgroup.procs").write_text("0")

        with start("create", "--foreground", preexec_fn=enter_leaf) as caller:
            (made,) = wait_until(lambda: list(folder.glob("dayfly-*-*")))
            time.sleep(1)
            control.write_text("-cpu -memory -pids")
            os.close(lock)
            caller.stdout.readline()
            limits = {file.name for file in made.glob("*.max")}
            caller.terminate()
    assert limits >= {"cpu.max", "memory.max", "pids.max"}
