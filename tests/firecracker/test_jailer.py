"""dayfly-jailer, as /proc and the file system show its work. The program that it runs is
tests/tools/jailed.c."""

import os
import re
import shlex
import signal
import stat
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from vmm_process import wait_until

BUILD = Path(os.environ["DAYFLY_BUILD"]).resolve()
JAILER = Path(os.environ.get("DAYFLY_INSTRUMENTED", BUILD), "stage/bin/dayfly-jailer")
JAILED = BUILD / "tests/tools/jailed"
UID, GID = 61234, 61235
MODES = ["", "--daemonize", "--new-pid-ns", "--daemonize --new-pid-ns"]

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the jailer needs root")


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}")


def status(pid):
    lines = proc(pid, "status").read_text().splitlines()
    return {line.split(":")[0]: line.split()[1:] for line in lines}


def descriptors(pid):
    return {int(fd.name): os.readlink(fd) for fd in proc(pid, "fd").iterdir()}


def limits(pid):
    rows = re.findall(r"Max (.+?)  +(\S+) +(\S+)", proc(pid, "limits").read_text())
    return {name: (soft, hard) for name, soft, hard in rows}


def facts(path):
    info = path.lstat()
    return stat.filemode(info.st_mode), info.st_uid, info.st_gid, info.st_rdev


class Jail:
    """One id under one base directory. `undo` runs after its processes have ended."""

    def __init__(self, base, undo):
        self.base, self.undo = base, undo
        self.root = base / "jailed/vm-1/root"
        self.pid_file = self.root / "jailed.pid"
        self.jailer = self.pidfd = None

    def command(self, flags, program=JAILED, uid=UID):
        own = shlex.split(f"--id vm-1 --uid {uid} --gid {GID} {flags}")
        return [JAILER, "--exec-file", program, "--chroot-base-dir", self.base, *own]

    def run(self, flags="", **choices):
        command = self.command(flags, **choices)
        return subprocess.run(command, capture_output=True, text=True, timeout=20, umask=0o022)

    def refusal(self, flags="", **choices):
        result = self.run(f"{flags} -- exit 0", **choices)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    def start(self, flags="", uid=UID, **how):
        """Returns the PID of the program, once it runs."""
        self.jailer = subprocess.Popen(self.command(flags, uid=uid), umask=0o022, **how)
        wait_until(lambda: (self.root / "run/ready").is_symlink() or self.jailer.poll())
        assert not self.jailer.returncode
        pid = int(self.pid_file.read_text())
        self.pidfd = os.pidfd_open(pid)
        return pid

    def mount(self, *arguments):
        Path(arguments[-1]).mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", *arguments], check=True)
        self.undo.callback(subprocess.run, ["umount", arguments[-1]], check=True)

    def close(self):
        if self.pidfd is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)
            os.close(self.pidfd)
        if self.jailer:
            self.jailer.kill()
            self.jailer.wait()


@pytest.fixture
def jail(tmp_path):
    with ExitStack() as undo:
        made = Jail(tmp_path / "jails", undo)
        made.base.mkdir()
        yield made
        made.close()


@pytest.mark.parametrize(
    ("name", "posing"),
    [("dayfly-jailer", False), ("jailers", False), ("jailer", True), ("jailer-v1-x86_64", True)],
)
def test_the_version_depends_on_the_programs_name(name, posing):
    text = subprocess.check_output([f"/opt/{name}", "--version"], executable=JAILER, text=True)
    first = r"Jailer v1\.16\.1\n\n" if posing else ""
    assert re.fullmatch(first + r"Dayfly jailer v\d+\.\d+\.\d+\n", text)


def test_the_help_and_the_manual_name_the_same_flags():
    text = subprocess.check_output([JAILER, "--help"], text=True)
    manual = (Path(__file__).parents[2] / "docs/jailer.md").read_text()
    flags = set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE))
    assert len(flags) == 13
    assert flags == set(re.findall(r"^\| `(--[a-z-]+)", manual, re.MULTILINE))


def test_the_root_has_the_layout_of_firecrackers(jail):
    pid = jail.start()
    folder = ("drwx------", UID, GID, 0)
    wanted = {".": folder, "dev": folder, "dev/net": folder, "run": folder}
    wanted["jailed"] = (stat.filemode(JAILED.stat().st_mode & ~0o022), UID, GID, 0)
    wanted["jailed.pid"] = ("-rw-r--r--", 0, 0, 0)
    wanted["run/ready"] = ("lrwxrwxrwx", UID, GID, 0)
    devices = {"net/tun": (10, 200), "kvm": (10, 232), "urandom": (1, 9)}
    for minor in re.findall(r"(\d+) userfaultfd", Path("/proc/misc").read_text()):
        devices["userfaultfd"] = (10, int(minor))
    for name, numbers in devices.items():
        wanted[f"dev/{name}"] = ("crw-------", UID, GID, os.makedev(*numbers))

    paths = [jail.root, *jail.root.rglob("*")]
    assert {str(path.relative_to(jail.root)): facts(path) for path in paths} == wanted
    assert jail.pid_file.read_text() == str(pid)
    assert (jail.root / "jailed").read_bytes() == JAILED.read_bytes()
    assert not (jail.root / "jailed").samefile(JAILED)
    assert proc(pid, "root").samefile(jail.root) and proc(pid, "cwd").samefile(jail.root)
    assert len(proc(pid, "mountinfo").read_text().splitlines()) == 1


def test_a_link_to_the_program_is_named_after_its_target(jail, tmp_path):
    (tmp_path / "alias").symlink_to(JAILED)
    assert jail.run("-- exit 7", program=tmp_path / "alias").returncode == 7
    assert jail.pid_file.exists()


@pytest.mark.parametrize("mode", MODES)
def test_the_program_gets_its_arguments_and_nothing_else(jail, tmp_path, mode):
    before = time.monotonic_ns() // 1000
    with open(tmp_path / "console", "w") as console:
        streams = {"stdin": console, "stdout": console, "stderr": console}
        pid = jail.start(f"{mode} -- --help -- x", pass_fds=[console.fileno()], **streams)
    after = time.monotonic_ns() // 1000

    pattern = (
        r"/jailed --id vm-1 --start-time-us (\d+) --start-time-cpu-us (\d+) "
        r"--parent-cpu-time-us (\d+) --help -- x "
    )
    found = re.fullmatch(pattern, proc(pid, "cmdline").read_text().replace("\0", " "))
    started, _, jailers_cpu = map(int, found.groups())
    assert before <= started <= after and 0 < jailers_cpu <= after - before
    assert os.environ and proc(pid, "environ").read_bytes() == b""
    stream = "/dev/null" if "--daemonize" in mode else console.name
    assert descriptors(pid) == dict.fromkeys(range(3), stream)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_has_its_own_process_and_session(jail, mode):
    pid = jail.start(mode)
    assert (pid == jail.jailer.pid) == (not mode)
    assert not mode or jail.jailer.wait(20) == 0
    assert (status(pid)["NSpid"][-1] == "1") == ("--new-pid-ns" in mode)
    assert (os.getsid(pid) != os.getsid(0)) == ("--daemonize" in mode)
    assert os.getsid(pid) != pid


def test_the_program_leaves_a_session_that_ends_with_the_jailer(jail):
    pid = jail.start("--new-pid-ns", start_new_session=True)
    assert os.getsid(pid) == pid


def test_closed_standard_streams_become_dev_null(jail):
    pid = jail.start(preexec_fn=lambda: os.closerange(0, 3))
    assert descriptors(pid) == dict.fromkeys(range(3), "/dev/null")


@pytest.mark.parametrize("uid", [UID, 0])
def test_no_privilege_is_left(jail, uid):
    own, found = status("self"), status(jail.start(uid=uid, extra_groups=[7]))
    assert (found["Uid"], found["Gid"]) == ([str(uid)] * 4, [str(GID)] * 4)
    assert (found["Groups"], found["NoNewPrivs"]) == ([], ["1"])
    assert int(own["CapEff"][0], 16) and int(own["CapBnd"][0], 16)
    assert {int(value[0], 16) for key, value in found.items() if key.startswith("Cap")} == {0}


def test_by_default_only_open_files_are_limited(jail):
    assert limits(jail.start()) == limits("self") | {"open files": ("2048", "2048")}


def test_resource_limits_bind_the_program_and_not_the_jailer(jail):
    found = limits(jail.start("--daemonize --resource-limit fsize=0 --resource-limit no-file=3"))
    assert (found["file size"], found["open files"]) == (("0", "0"), ("3", "3"))


@pytest.mark.parametrize("joins", [False, True])
def test_a_network_namespace_is_joined_on_request(jail, joins):
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        other, own = proc(holder.pid, "ns/net"), proc("self", "ns/net")
        wait_until(lambda: not other.samefile(own))
        pid = jail.start(f"--netns {other}" if joins else "")
        assert proc(pid, "ns/net").samefile(other if joins else own)


@pytest.mark.parametrize("kind", ["hard link", "bind mount", "fifo"])
def test_what_the_caller_put_in_the_root_can_be_read(jail, tmp_path, kind):
    given, outside = jail.root / "given/file", tmp_path / "outside/file"
    given.parent.mkdir(parents=True)
    outside.parent.mkdir()
    outside.write_text("hello")
    if kind == "hard link":
        given.hardlink_to(outside)
    elif kind == "bind mount":
        jail.mount("--bind", outside.parent, given.parent)
    else:
        os.mkfifo(given)
        writer = os.open(given, os.O_RDWR)
        jail.undo.callback(os.close, writer)
        os.write(writer, b"hello")
    assert jail.run("-- print /given/file").stdout == "hello"
    assert given.stat().st_uid == 0


@pytest.mark.parametrize("propagation", ["shared", "private"])
def test_later_mounts_arrive_from_a_shared_mount_and_none_goes_back(jail, propagation):
    jail.mount("-t", "tmpfs", f"--make-{propagation}", "base", jail.base)
    before = proc("self", "mountinfo").read_text()
    pid = jail.start()
    assert proc("self", "mountinfo").read_text() == before
    jail.mount("-t", "tmpfs", "later", jail.root / "later")
    (jail.root / "later/disk").touch()
    assert proc(pid, "root/later/disk").exists() == (propagation == "shared")


@pytest.mark.parametrize(
    ("place", "link"),
    [(place, "folder") for place in ("../..", "..", ".", "dev", "dev/net", "run")]
    + [
        (place, link)
        for place in ("jailed", "jailed.pid", "dev/kvm", "dev/net/tun")
        for link in ("symbolic", "hard")
    ]
    + [("jailed", "dangling"), ("jailed.pid", "dangling")],
)
def test_a_planted_link_is_refused_and_its_target_is_untouched(jail, tmp_path, place, link):
    victims = tmp_path / "victims"
    victims.mkdir()
    (victims / "file").write_text("precious")
    planted = Path(os.path.normpath(jail.root / place))
    planted.parent.mkdir(parents=True, exist_ok=True)
    if link == "hard":
        planted.hardlink_to(victims / "file")
    else:
        planted.symlink_to(victims / {"folder": ".", "symbolic": "file", "dangling": "new"}[link])
    before = [facts(victims), facts(victims / "file")]

    assert re.search(rf": [^:]*\b{planted.name}\b[^:]*(link|already|: File exists)", jail.refusal())
    assert [facts(path) for path in (victims, *victims.iterdir())] == before
    assert (victims / "file").read_text() == "precious"


@pytest.mark.parametrize(
    ("place", "mode", "exit_status", "cause"),
    [
        ("harmless", "", 7, ""),
        ("dev/kvm", "", 1, "kvm was replaced"),
        ("jailed.pid", "", 1, "jailed.pid: File exists"),
        ("jailed.pid", "--daemonize", 1, "jailed.pid: File exists"),
    ],
)
def test_a_link_that_is_planted_midway_is_refused(jail, tmp_path, place, mode, exit_status, cause):
    victim = tmp_path / "victim"
    victim.write_text("precious")
    stop = shlex.split("strace -D -o /dev/null -e mknodat -e inject=mknodat:signal=STOP:when=1")
    command = stop + jail.command(f"{mode} -- exit 7")
    jail.jailer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until((jail.root / "dev/kvm").exists)
    (jail.root / place).unlink(missing_ok=True)
    (jail.root / place).hardlink_to(victim)
    jail.jailer.send_signal(signal.SIGCONT)

    assert cause in jail.jailer.communicate(timeout=20)[1]
    assert jail.jailer.returncode == exit_status
    assert (victim.read_text(), victim.stat().st_uid) == ("precious", 0)


def test_plain_folders_and_an_old_copy_in_the_same_places_are_accepted(jail):
    (jail.root / "dev/net").mkdir(parents=True)
    (jail.root / "run").mkdir()
    (jail.root / "jailed").write_bytes(b"x" * (JAILED.stat().st_size + 1))
    assert jail.run("-- exit 7").returncode == 7
    assert (jail.root / "jailed").read_bytes() == JAILED.read_bytes()


def test_a_urandom_that_is_there_is_left_alone(jail, tmp_path):
    (jail.root / "dev").mkdir(parents=True)
    (tmp_path / "file").touch()
    (jail.root / "dev/urandom").symlink_to(tmp_path / "file")
    result = jail.run("-- exit 7")
    assert result.returncode == 7 and "urandom" in result.stderr
    assert (tmp_path / "file").stat().st_uid == 0


def test_a_second_jailer_with_the_same_id_changes_nothing(jail):
    pid = jail.start()
    assert "another id" in jail.refusal(uid=UID + 1)
    assert jail.pid_file.read_text() == str(pid)
    assert proc(pid, "exe").samefile(jail.root / "jailed")
    assert {path.stat().st_uid for path in (jail.root, jail.root / "jailed")} == {UID}


@pytest.mark.parametrize(
    ("flags", "program", "cause"),
    [
        ("--colour", JAILED, '"--colour" is not an option'),
        ("", BUILD / "absent", "absent: No such file"),
        ("", BUILD, "not a regular file"),
        (f"--netns {BUILD}/absent", JAILED, "absent: No such file"),
        ("--netns /proc/self/ns/uts", JAILED, "not a network namespace"),
        ("--cgroup absent.max=1", JAILED, 'controller "absent"'),
        ("--cgroup absent.max=1 --cgroup-version 2", JAILED, 'controller "absent"'),
    ],
    ids=["flag", "no program", "folder", "no netns", "wrong netns", "v1", "v2"],
)
def test_a_mistake_is_named_before_anything_is_made(jail, flags, program, cause):
    assert cause in jail.refusal(flags, program=program)
    assert not any(jail.base.iterdir())


def test_the_base_directory_must_exist(jail):
    jail.base.rmdir()
    assert "base directory: No such file" in jail.refusal()
    assert not jail.base.exists()


@pytest.mark.parametrize("mode", MODES)
def test_a_failure_at_the_last_step_reaches_the_caller(jail, mode):
    assert "linked statically" in jail.refusal(mode, program="/bin/true")


def test_a_limit_that_the_kernel_refuses_is_named(jail):
    assert "no-file" in jail.refusal(f"--daemonize --resource-limit no-file={1 << 40}")


def mounted_at(kind, option):
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, path, its_kind, options, *_ = line.split()
        if its_kind == kind and option in options.split(","):
            return Path(path)
    return None


def remove_cgroups(top):
    def is_gone(path):
        with suppress(OSError):
            os.rmdir(path)
        return not os.path.exists(path)

    for path, _, _ in os.walk(top, topdown=False):
        wait_until(lambda path=path: is_gone(path))


def scratch_cgroup(jail, mount):
    top = mount / f"test-jailer-{os.getpid()}"
    jail.undo.callback(remove_cgroups, top)
    return top


@pytest.fixture
def unified(jail):
    """Returns the path for a new cgroup at the top of the v2 hierarchy, without creating it."""
    mount = mounted_at("cgroup2", "rw")
    if not mount or not {"pids", "memory"} <= {*(mount / "cgroup.controllers").read_text().split()}:
        pytest.skip("needs the pids and memory controllers on cgroup v2")
    return scratch_cgroup(jail, mount)


def version_1(jail, controllers):
    """Returns the path for a new cgroup at the top of a v1 hierarchy, without creating it. In the
    rig only, it mounts the hierarchy if that is missing."""
    mounts = {mounted_at("cgroup", one) for one in controllers.split(",")}
    if mounts == {None} and "DAYFLY_RIG" in os.environ:
        mounts = {jail.base.parent / controllers}
        with suppress(subprocess.CalledProcessError):
            jail.mount("-t", "cgroup", "-o", controllers, "cgroup", *mounts)
    if len(mounts) != 1 or not mounted_at("cgroup", controllers.split(",")[0]):
        pytest.skip(f"needs {controllers} on one cgroup v1 hierarchy")
    return scratch_cgroup(jail, *mounts)


def members(cgroup):
    return [int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()]


@pytest.mark.parametrize("mode", [MODES[0], MODES[-1]])
def test_cgroup_v2_gets_its_controllers_settings_and_process(jail, unified, mode):
    flags = f"--cgroup-version 2 --parent-cgroup {unified.name}/a"
    pid = jail.start(f"{mode} {flags} --cgroup pids.max=9 --cgroup memory.max=64M")
    own = unified / "a/vm-1"
    wait_until(lambda: members(own) == [pid])
    assert (own / "pids.max").read_text() == "9\n"
    assert (own / "memory.max").read_text() == f"{64 << 20}\n"
    assert (own.parent / "pids.max").read_text() == "max\n"


def test_cgroup_parent_is_the_programs_name_by_default(jail, unified):
    jail.undo.callback(remove_cgroups, unified.parent / "jailed")
    pid = jail.start("--cgroup-version 2 --cgroup pids.max=9")
    assert members(unified.parent / "jailed/vm-1") == [pid]


@pytest.mark.parametrize(("version", "exists"), [(2, True), (2, False), (1, True)])
def test_cgroup_v2_parent_is_entered_when_there_are_no_settings(jail, unified, version, exists):
    if exists:
        unified.mkdir()
    pid = jail.start(f"--cgroup-version {version} --parent-cgroup {unified.name}")
    if version == 2 and exists:
        assert members(unified) == [pid]
    else:
        assert proc(pid, "cgroup").read_text() == proc("self", "cgroup").read_text()
    assert unified.exists() == exists and not (unified / "vm-1").exists()


def test_cgroup_v2_parent_that_hands_controllers_down_cannot_be_entered(jail, unified):
    unified.mkdir()
    for cgroup in (unified.parent, unified):
        (cgroup / "cgroup.subtree_control").write_text("+memory")
    assert "give a --cgroup" in jail.refusal(f"--cgroup-version 2 --parent-cgroup {unified.name}")


@pytest.mark.parametrize("setting", ["pids.max=many", "pids.absent=1"])
def test_cgroup_setting_that_the_kernel_refuses_stops_the_start(jail, unified, setting):
    flags = f"--cgroup-version 2 --parent-cgroup {unified.name} --cgroup {setting}"
    assert '"{1}" to {0}'.format(*setting.split("=")) in jail.refusal(flags)
    assert not jail.pid_file.exists()


def test_cgroup_v1_is_entered_in_each_hierarchy_that_has_a_setting(jail):
    """Version 2 has none of these controllers, so it cannot be holding them."""
    both, freezer = version_1(jail, "net_cls,net_prio"), version_1(jail, "freezer")
    unused = version_1(jail, "devices")
    pid = jail.start(
        f"--parent-cgroup {both.name}/a --cgroup net_cls.classid=5 "
        "--cgroup freezer.state=THAWED --cgroup 'net_prio.ifpriomap=lo 3'"
    )
    assert members(both / "a/vm-1") == members(freezer / "a/vm-1") == [pid]
    assert (both / "a/vm-1/net_cls.classid").read_text() == "5\n"
    assert "lo 3\n" in (both / "a/vm-1/net_prio.ifpriomap").read_text()
    assert not unused.exists()


@pytest.mark.hybrid
def test_cgroup_v1_cpuset_inherits_what_is_not_given(jail):
    top = version_1(jail, "cpuset")
    pid = jail.start(f"--parent-cgroup {top.name}/a --cgroup cpuset.cpus=0")
    assert members(top / "a/vm-1") == [pid]
    assert status(pid)["Cpus_allowed_list"] == ["0"]
    assert (top / "a/vm-1/cpuset.mems").read_text() == (top.parent / "cpuset.mems").read_text()
