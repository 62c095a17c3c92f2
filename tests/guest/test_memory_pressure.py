"""A host that runs short of memory, at the cap on all sandboxes or through another program."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from cli import FAILED, HOME, TIMEOUT, Sandbox, dayfly, refusal, start, wait_until
from host import hierarchy, is_alive, is_version_1, meminfo, service
from stored import tampering

MIB = 1 << 20
CAP_FILE = Path("/etc/dayfly/memory-max")
PARENT = hierarchy("memory") / "dayfly"
LIMIT = PARENT / ("memory.limit_in_bytes" if is_version_1("memory") else "memory.max")
USAGE = PARENT / ("memory.usage_in_bytes" if is_version_1("memory") else "memory.current")
HUGE_PAGES = Path("/proc/sys/vm/nr_hugepages")
OUT_OF_MEMORY = "the host ran out of memory"

# Fills that many MiB, and then answers each line in /tmp/ask with the number of pages that still
# hold its mark. The command returns when the memory is full. With a second argument it returns at
# once, and the filling waits for a line in /tmp/go.
HOLD = """import mmap, os, sys
pages, later = int(sys.argv[1]) << 8, sys.argv[2:]
for name in "go", "ask", "answer":
    os.mkfifo("/tmp/" + name)
full, filling = os.pipe()
if os.fork():
    sys.exit(0 if later else os.close(filling) or os.read(full, 1) != b"!")
if later:
    open("/tmp/go").read()
memory = mmap.mmap(-1, pages << 12, mmap.MAP_PRIVATE)
memory[::4096] = b"x" * pages
later or os.write(filling, b"!")
while open("/tmp/ask").read():
    with open("/tmp/answer", "w") as answer:
        print(memory[::4096].count(b"x"), file=answer)"""
ASK = "echo >/tmp/ask; cat /tmp/answer"
HOG = "import sys; held = b'x' * (int(sys.argv[1]) << 20); print(flush=True); sys.stdin.read()"

only_in_the_rig = pytest.mark.skipif(
    not os.environ.get("DAYFLY_RIG"), reason="it takes all of the host's memory"
)
pytestmark = pytest.mark.uninstrumented


@pytest.fixture
def cap(baked):
    """Sets the operator's cap for the length of the test."""
    ours = {path.name[:18] for path in HOME.glob("run/sandboxes/*")}
    if CAP_FILE.exists() or {path.name for path in PARENT.glob("*-*-*")} - ours:
        pytest.skip("the cap is the whole host's, and this host has its own or has other sandboxes")
    CAP_FILE.parent.mkdir(exist_ok=True)
    yield lambda size: CAP_FILE.write_text(f"{size}\n")
    CAP_FILE.unlink(missing_ok=True)


@contextmanager
def only_available(mib):
    """Shrinks the host with huge pages, which are much faster to reserve than memory is to fill."""
    try:
        Path("/proc/sys/vm/drop_caches").write_text("1")
        for _ in range(3):
            spare = meminfo("MemAvailable") // MIB - mib
            HUGE_PAGES.write_text(str(max(int(HUGE_PAGES.read_text()) + spare // 2, 0)))
        yield
    finally:
        HUGE_PAGES.write_text("0")


@contextmanager
def hog(mib):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["python3", "-Sc", HOG, str(mib)], **pipes) as process:
        process.stdout.readline()
        yield process


@contextmanager
def stopped(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def hold(box, mib):
    box.exec("python3", "-Sc", HOLD, mib)


def held_mib(box):
    return int(box.shell(ASK)) >> 8


@contextmanager
def waiting_caller(box):
    """A call that lasts until the sandbox ends."""
    with start("exec", box.id, "--", "sh", "-c", "echo; sleep 1d") as caller:
        caller.stdout.readline()
        try:
            yield caller
        finally:
            caller.kill()


def error_of(caller):
    assert caller.wait(TIMEOUT) == FAILED
    return caller.stderr.read().decode()


def state(box):
    done = dayfly("inspect", "--json", box.id, status=None)
    return json.loads(done.stdout)["state"] if done.returncode == 0 else "ended"


def cpu_percent(box):
    file = "cpu.cfs_quota_us" if is_version_1("cpu") else "cpu.max"
    return int((hierarchy("cpu") / "dayfly" / box.id[:18] / file).read_text().split()[0]) // 1000


def await_limit(mib):
    wait_until(lambda: LIMIT.read_text() == f"{mib * MIB}\n")


def test_the_cap_is_below_the_hosts_memory_and_follows_the_operators_file(cap, box):
    total = meminfo("MemTotal")
    default = (total - min(max(total // 16, 256 * MIB), 8192 * MIB)) // MIB
    await_limit(default)
    cap("0.5G")
    await_limit(512)
    CAP_FILE.unlink()
    await_limit(default)


@pytest.mark.parametrize("size", ["", "lots", "255M", "1G 2G"])
def test_a_bad_cap_is_refused(cap, size):
    cap(size)
    assert f'{CAP_FILE} must hold a size of 256M or more, not "{size}"' in refusal("create")


def test_one_keeper_watches_and_another_takes_over_when_it_has_gone(cap):
    with Sandbox() as first:
        cap("512M")
        await_limit(512)
        with Sandbox() as second:
            os.kill(first.inspect()["keeper_pid"], signal.SIGKILL)
            cap("640M")
            await_limit(640)
            assert state(second) == "running"
    dayfly("ls")


def test_the_cap_follows_the_file_where_run_is_read_only(cap):
    script = "mount -t tmpfs -o ro none /run && dayfly create"
    cap("576M")
    with Sandbox.adopt(subprocess.check_output(["unshare", "--mount", "sh", "-c", script])):
        await_limit(576)


@pytest.mark.long
def test_at_the_cap_the_heaviest_ends_but_page_cache_ends_none(cap):
    cap("256M")
    with Sandbox() as light, Sandbox() as heavy:
        await_limit(256)
        hold(light, 40)
        heavy.shell("dd if=/dev/zero of=file bs=1M count=300 oflag=direct")
        assert int(USAGE.read_text()) > 224 * MIB, "the cache has not filled the cap"
        heavy.shell("dd if=file of=/dev/null bs=1M iflag=direct")

        error = refusal("exec", heavy.id, "--", "python3", "-Sc", HOLD, 300)
        assert f"{OUT_OF_MEMORY}: all sandboxes together were near their cap of 256 MiB" in error
        assert held_mib(light) == 40


@pytest.mark.long
def test_at_the_cap_a_persistent_sandbox_hibernates_and_keeps_its_processes(cap):
    """The hibernation is held up until the sandbox that goes on growing has been slowed."""
    cap("256M")
    with Sandbox("--persistent") as kept, Sandbox() as light, Sandbox() as idle:
        hold(kept, 140)
        light.exec("python3", "-Sc", HOLD, 120, "later")
        with waiting_caller(kept) as caller:
            with tampering(kept.inspect()["keeper_pid"], "splice", f"delay_enter={TIMEOUT}s"):
                light.shell("echo >/tmp/go")
                wait_until(lambda: cpu_percent(light) == 1)
                assert cpu_percent(idle) == 200
            assert OUT_OF_MEMORY in error_of(caller)
        wait_until(lambda: state(kept) == "hibernated")
        assert (held_mib(light), cpu_percent(light)) == (120, 200)
        cap("1G")
        dayfly("wake", kept.id)
        assert held_mib(kept) == 140


@pytest.mark.long
def test_a_sandbox_in_its_callers_cgroup_counts_toward_the_cap(cap):
    """The kernel does not hold it to the cap, so it may fill its memory before the next check."""
    cap("256M")
    fill_and_wait = ["sh", "-c", 'python3 -Sc "$0" 300 && sleep 1d', HOLD]
    with service() as unit, start("create", "--foreground", preexec_fn=unit.enter) as caller:
        with Sandbox.adopt(caller.stdout.readline()) as box:
            assert OUT_OF_MEMORY in refusal("exec", box.id, "--", *fill_and_wait)
        assert OUT_OF_MEMORY in error_of(caller)


@pytest.mark.long
def test_a_keeper_that_does_not_answer_is_passed_over(cap):
    """The cap is lowered below the use, which the kernel's limit must not follow at once."""
    with Sandbox() as heavy, Sandbox() as light:
        hold(heavy, 140)
        hold(light, 90)
        with waiting_caller(light) as caller, stopped(heavy.inspect()["keeper_pid"]):
            cap("256M")
            assert "near their cap" in error_of(caller)
        await_limit(256)
        assert held_mib(heavy) == 140


@pytest.mark.slow
@only_in_the_rig
@pytest.mark.parametrize("flags", [[], ["--persistent"]], ids=["disposable", "persistent"])
def test_another_program_that_fills_the_host_costs_only_the_heaviest(cap, flags):
    floor = min(meminfo("MemTotal") // 12 // MIB, 192)
    with Sandbox(*flags) as heavy, Sandbox() as light:
        hold(heavy, 140)
        hold(light, 70)
        vmm = heavy.inspect()["vmm_pid"]

        def has_left():
            return not is_alive(vmm)

        with waiting_caller(heavy) as caller, only_available(floor + 120), hog(40):
            assert (held_mib(heavy), held_mib(light)) == (140, 70)
            with ExitStack() as stack:
                programs = []
                # The kernel's estimate of what is available is too rough for one allocation.
                while not has_left() and len(programs) < 20:
                    programs.append(stack.enter_context(hog(24)))
                    wait_until(lambda: has_left() or meminfo("MemAvailable") > floor * MIB)
                assert has_left() and held_mib(light) == 70
                assert all(program.poll() is None for program in programs)
            assert f"{OUT_OF_MEMORY}: almost none was available" in error_of(caller)
        if flags:
            dayfly("wake", heavy.id)
            assert held_mib(heavy) == 140


@pytest.mark.long
@pytest.mark.skipif(is_version_1("memory"), reason="cgroup v1 refuses a limit below the use")
def test_the_oom_killer_takes_a_disposable_sandbox_first_and_is_named(cap):
    """The kernel frees a victim's pages late, and may go on to kill the persistent one too."""
    with Sandbox("--persistent") as kept, Sandbox() as light:
        kept.shell("echo kept >file; sync")
        hold(kept, 140)
        hold(light, 110)
        infos = [one.inspect() for one in (kept, light)]
        used = sum(info["memory_used_bytes"] for info in infos)
        with waiting_caller(light) as caller:
            with stopped(*(info["keeper_pid"] for info in infos)):
                LIMIT.write_text(str(used - 4 * MIB))
                wait_until(lambda: not is_alive(infos[1]["vmm_pid"]))
            assert OUT_OF_MEMORY in error_of(caller)
        log = subprocess.check_output("dmesg", text=True)
        pids = [str(info["vmm_pid"]) for info in infos]
        assert re.findall(f"Killed process ({'|'.join(pids)}) ", log)[0] == pids[1]
        cap("1G")
        dayfly("wake", kept.id)
        assert kept.shell("cat file") == "kept"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--persistent"]], ids=["disposable", "persistent"])
@pytest.mark.parametrize("limit", ["cap", pytest.param("host", marks=only_in_the_rig)])
def test_four_sandboxes_that_each_allocate_400_mib_on_a_small_host(cap, limit, flags):
    """There is room for one of them, so three must leave and no more."""
    with ExitStack() as stack:
        if limit == "cap":
            cap("704M")
        else:
            stack.enter_context(only_available(894))
        boxes = [stack.enter_context(Sandbox(*flags)) for _ in range(4)]
        callers = [stack.enter_context(waiting_caller(box)) for box in boxes]
        for box in boxes:
            box.exec("python3", "-Sc", HOLD, 400, "later")
        for box in boxes:
            box.shell("echo >/tmp/go")
        gone = "hibernated" if flags else "ended"
        wait_until(lambda: [state(box) for box in boxes].count(gone) >= 3, interval=1)

        (survivor,) = [box for box in boxes if state(box) == "running"]
        assert held_mib(survivor) == 400
        victims = [pair for pair in zip(boxes, callers, strict=True) if pair[0] != survivor]
        for _, caller in victims:
            assert re.search(f"{OUT_OF_MEMORY}: .*this sandbox used", error_of(caller))
        dayfly("kill", survivor.id)
        if flags:
            woken, _ = victims[0]
            dayfly("wake", woken.id)
            assert held_mib(woken) == 400
