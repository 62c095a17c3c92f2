"""dayfly run behaves like a local command, in a guest that is fresh each time."""

import hashlib
import json
import os
import signal
import time

import pytest

from cli import TIMEOUT, dayfly, refusal, run_shell, start, wait_until

pytestmark = pytest.mark.usefixtures("baked")

ALL_BYTES = bytes(range(256))


def test_the_streams_carry_bytes_and_stay_apart():
    done = dayfly("run", "sh", "-c", r"cat; printf 'e\377\0' >/dev/stderr", input=ALL_BYTES)
    assert (done.stdout, done.stderr) == (ALL_BYTES, b"e\xff\0")


def test_output_comes_before_the_input_has_ended():
    with start("run", "cat", bufsize=0) as process:
        for line in (b"one\n", b"two\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line
    assert process.returncode == 0


@pytest.mark.slow
def test_100_mb_pass_through_cat():
    data = os.urandom(1_000_003) * 100
    output = dayfly("run", "cat", input=data).stdout
    assert hashlib.md5(output).digest() == hashlib.md5(data).digest()


def test_a_reader_that_leaves_ends_it_with_sigpipe():
    with start("run", "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (-signal.SIGPIPE, b"")


def test_a_command_need_not_read_all_its_input():
    with open("/dev/zero") as endless, start("run", "head", "-c3", stdin=endless) as process:
        assert process.communicate(timeout=TIMEOUT) == (bytes(3), b"")
    assert process.returncode == 0


def test_a_closed_stdin_is_empty():
    assert run_shell("wc -c", preexec_fn=lambda: os.close(0)) == "0"


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full, start("run", "echo", stdout=full) as process:
        assert b"cannot write the command's output: No space" in process.stderr.read()
    assert process.returncode == 125


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["true"], 0, ""),
        (["sh", "-c", "exit 255"], 255, ""),
        (["sh", "-c", "kill -USR1 $$"], 128 + signal.SIGUSR1, ""),
        (["--timeout", "0.2", "sleep", "1000"], 124, "the command ran out of time, and was killed"),
        (["/etc/passwd"], 126, "/etc/passwd: Permission denied"),
        (["absent"], 127, "absent: command not found"),
        (["/absent"], 127, "/absent: No such file or directory"),
    ],
)
def test_exit_statuses(arguments, status, message):
    done = dayfly("run", *arguments, status=status)
    assert (done.stdout, done.stderr.decode()) == (b"", message and f"dayfly: {message}\n")


def test_a_missing_template_is_dayflys_own_failure():
    assert '"absent"' in refusal("run", "--template", "absent", "true")


def test_it_runs_as_root_in_the_workspace_and_inherits_nothing():
    script = """id -u; pwd; echo "$HOME,$SECRET,$GIVEN"; umask; nice; ls /proc/$$/fd
        grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2"""
    output = run_shell(script, "--env", "GIVEN=1", env=os.environ | {"SECRET": "x"})
    assert output.split() == [*"0 /workspace /root,,1 0022 0 0 1 2".split(), "0" * 16, "0" * 16]


def test_arguments_stay_text():
    words = ["", "a b", "$HOME", "*", "'\"\\", "a\nb", "--help", "--", "\udcff", "x" * 100_000]
    output = dayfly("run", "printf", r"%s\0", *words).stdout
    assert os.fsdecode(output).split("\0") == [*words, ""]


def start_script(script):
    process = start("run", "sh", "-c", script)
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM"])
def test_a_signal_reaches_the_command(name):
    with start_script(f"trap 'exit 9' {name}; echo ready; while :; do sleep 1; done") as process:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(TIMEOUT) == 9


def test_it_dies_of_the_ctrl_c_that_killed_the_command():
    with start_script("echo ready; exec sleep 1000") as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == -signal.SIGINT


def test_a_second_signal_ends_a_command_that_ignores_the_first():
    with start_script("trap 'echo no' TERM; echo ready; while :; do sleep 1; done") as process:
        process.terminate()
        assert process.stdout.readline() == b"no\n"
        process.terminate()
        assert process.wait(TIMEOUT) == -signal.SIGTERM


@pytest.mark.uninstrumented
def test_a_stalled_reader_does_not_hold_a_signal_off():
    """TSan holds a signal's handler back until the write returns."""
    with start_script("echo ready; head -c 1M /dev/zero") as process:
        with open(f"/proc/{process.pid}/wchan", "rb", buffering=0) as waiting_in:
            wait_until(lambda: b"pipe_write" in os.pread(waiting_in.fileno(), 64, 0))
        process.terminate()
        assert process.wait(TIMEOUT) == -signal.SIGTERM


def test_two_runs_share_no_files_or_memory():
    count = "ls /workspace/mark /dev/shm/mark 2>/dev/null | wc -l; cat /proc/sys/kernel/domainname"
    mark = "touch /workspace/mark /dev/shm/mark; sync; echo mark >/proc/sys/kernel/domainname"
    assert run_shell(f"{mark}; {count}").split() == ["2", "mark"]
    assert run_shell(count).split() == ["0", "(none)"]


def test_two_runs_share_no_host_name_or_random_numbers():
    script = """cd /proc/sys/kernel
        cat hostname random/uuid random/boot_id; head -c16 /dev/urandom | base64"""
    assert len({*run_shell(script).split(), *run_shell(script).split()}) == 8


def test_the_wall_clock_is_right_and_sleep_wakes():
    before = time.time()
    first, second = map(float, run_shell("date +%s.%N; sleep 1; date +%s.%N").split())
    assert before <= first <= second - 1 <= time.time() - 1


def test_the_disk_returns_what_was_written():
    data = os.urandom(3_000_001)
    script = "cat >file; sync; echo 3 >/proc/sys/vm/drop_caches; md5sum <file"
    assert run_shell(script, input=data).split()[0] == hashlib.md5(data).hexdigest()


@pytest.mark.slow
def test_base_has_its_programs():
    python = "import httpx, requests, ssl; print(len(ssl.create_default_context().get_ca_certs()))"
    script = f"curl -s file:///proc/sys/kernel/ostype; python3 -c '{python}'"
    system, authorities = dayfly("run", "bash", "-c", script).stdout.split()
    assert system == b"Linux"
    assert int(authorities) > 100


def test_base_has_its_size():
    script = "nproc; cat /sys/block/vda/size; grep MemTotal /proc/meminfo"
    cpus, sectors, _, memory_kib, _ = run_shell(script).split()
    assert (int(cpus), int(sectors) * 512) == (1, 8 << 30)
    assert 400 << 10 < int(memory_kib) < 512 << 10


def test_timings_are_in_order():
    steps = json.loads(dayfly("run", "--timings", "true").stderr)
    assert {"started", "restored", "awake", "finished"} <= steps.keys()
    assert list(steps.values()) == sorted(set(steps.values()))
