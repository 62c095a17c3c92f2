"""dayfly exec: its flags, its terminal, and what becomes of the processes that a command starts."""

import base64
import fcntl
import json
import os
import pty
import select
import signal
import termios
from contextlib import ExitStack

import pytest

from cli import FAILED, TIMEOUT, start, wait_until

# Starts a process in a session of its own, whose parent has gone, and prints its id.
ESCAPE = "(setsid sh -c 'echo $$; exec sleep 1000' &)"


@pytest.fixture
def box(shared_box):
    return shared_box


def exists(box, pid):
    """Returns whether the guest has a process with that pid. A zombie counts."""
    return box.shell(f"test -e /proc/{int(pid)} && echo yes || echo no") == "yes"


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_stdin_is_empty_unless_it_is_asked_for(box):
    assert box.exec("cat", input=b"text").stdout == b""
    assert box.exec("cat", input=b"text", flags=["-i"]).stdout == b"text"


def test_variables_override_the_defaults_for_one_command(box):
    flags = ["--env", "A=1", "-e", "A=b=c d", "--env=HOME=", "-eLANG=C"]
    assert box.shell('echo "$A,$HOME,$LANG"', flags=flags) == "b=c d,,C"
    assert box.shell('echo "$A,$HOME,$LANG"') == ",/root,C.UTF-8"


def test_a_program_is_found_along_the_commands_own_path(box):
    box.shell("mkdir tools; echo 'echo bare $1' >tools/bare; chmod +x tools/bare")
    assert box.exec("bare", "script", flags=["-e", "PATH=/no:tools"]).stdout == b"bare script\n"
    box.exec("bare", status=127)


def test_the_directory(box):
    box.shell("mkdir -p 'a b'")
    assert box.shell("pwd", flags=["--cwd", "/etc"]) == "/etc"
    assert box.shell("pwd", flags=["--cwd", "a b"]) == "/workspace/a b"


def test_the_user(box):
    box.shell("echo ada:x:1234:99::/home/ada:/bin/sh >>/etc/passwd; echo g:x:77:ada >>/etc/group")
    script = "echo $(id -u) $(id -G) $USER $HOME >/dev/stdout"
    assert box.shell(script, flags=["--user", "ada"]) == "1234 99 77 ada /home/ada"
    assert box.shell(script, flags=["-u", "4321"]) == "4321 4321 4321 /"
    assert b"denied" in box.exec("cat", "/etc/shadow", flags=["-u", "ada"], status=1).stderr
    assert box.exec("cat", "/etc/shadow").stdout.startswith(b"root:")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cwd /absent", "cannot enter the directory /absent: No such file or directory"),
        ("--cwd /root --user nobody", "cannot enter the directory /root: Permission denied"),
        ("--user absent", 'the guest has no user "absent"'),
        ("--env NAME", 'the variable "NAME" is not NAME=VALUE'),
    ],
)
def test_a_bad_setting_is_named(box, flags, message):
    done = box.exec("true", flags=flags.split(), status=FAILED)
    assert done.stderr.decode() == f"dayfly: cannot run the command: {message}\n"


@pytest.mark.parametrize("size", [1, 2, 3, 200_000])
def test_json_carries_bytes(box, size):
    data = os.urandom(size)
    script = "cat; echo e >&2; exit 3"
    done = box.exec("sh", "-c", script, flags=["-i", "--json"], input=data, status=3)
    *pieces, last = json_lines(done)
    streams = {"stdout": b"", "stderr": b""}
    for piece in pieces:
        streams[piece["stream"]] += base64.b64decode(piece["base64"], validate=True)
    assert streams == {"stdout": data, "stderr": b"e\n"}
    assert (last["exit_code"], last["signal"], last["timed_out"]) == (3, 0, False)


def test_the_duration_is_reported(box):
    (last,) = json_lines(box.exec("sleep", 9999, flags=["--json", "--timeout=300ms"], status=124))
    assert (last["exit_code"], last["signal"], last["timed_out"]) == (124, signal.SIGKILL, True)
    assert last["duration_ms"] >= 300
    *words, ms, unit = box.exec("sleep", 0.3, flags=["--time"]).stderr.decode().split()
    assert (" ".join(words), unit) == ("dayfly: exit status 0 after", "ms")
    assert float(ms) >= 300


def test_a_detached_command_runs_on(box):
    pid = box.exec("sleep", 1000, flags=["--detach"]).stdout
    assert box.shell(f"cat /proc/{int(pid)}/comm; kill {int(pid)}") == "sleep"
    wait_until(lambda: not exists(box, pid))
    assert b"not found" in box.exec("absent", flags=["-d"], status=127).stderr


def test_a_detached_command_keeps_its_time_out(box):
    (answer,) = json_lines(box.exec("sleep", 9999, flags=["-d", "--json", "--timeout", "0.2"]))
    assert answer["pid"] > 1
    wait_until(lambda: not exists(box, answer["pid"]))


def test_many_commands_run_at_once(box):
    with ExitStack() as stack:
        cats = [stack.enter_context(start("exec", "-i", box.id, "cat")) for _ in range(24)]
        for number, cat in enumerate(cats):
            os.write(cat.stdin.fileno(), b"%d\n" % number)
        assert [int(cat.stdout.readline()) for cat in cats] == list(range(24))
    assert {cat.returncode for cat in cats} == {0}


def test_a_background_child_with_the_pipe_delays_nothing_and_lives_on(box):
    child = "read _ <gate; head -c 1M /dev/zero && echo wrote >gate"
    assert box.shell(f"mkfifo gate; ({child}) & echo started") == "started"
    assert box.shell("echo >gate; cat gate") == "wrote"


def test_a_background_child_that_floods_the_pipe_delays_nothing(box):
    pid = box.exec("sh", "-c", "yes & echo $! >&2; sleep 0.2").stderr
    assert box.shell(f"cat /proc/{int(pid)}/comm; kill {int(pid)}") == "yes"


def test_a_time_out_ends_every_descendant_and_no_other_process(box):
    bystander = box.shell(f"{ESCAPE} | head -1")
    victim = box.shell(f"{ESCAPE}; sleep 1000", flags=["--timeout", 3], status=124)
    wait_until(lambda: not exists(box, victim))
    assert exists(box, bystander)


def test_killing_the_caller_ends_every_descendant(box):
    with start("exec", box.id, "sh", "-c", f"{ESCAPE}; sleep 1000") as caller:
        victim = caller.stdout.readline()
        assert exists(box, victim)
        caller.kill()
    wait_until(lambda: not exists(box, victim))


def test_orphans_are_reaped(box):
    orphans = box.shell("for i in 1 2 3 4 5; do (sleep 0.1 & echo $!); done").split()
    assert len(orphans) == 5
    wait_until(lambda: not any(exists(box, pid) for pid in orphans))


def test_a_slow_reader_holds_back_only_its_command_and_loses_nothing(box):
    with start("exec", box.id, "sh", "-c", "seq 1000000; touch finished") as slow:
        assert slow.stdout.readline() == b"1\n"
        assert box.shell("sleep 1; test -e finished || echo waiting") == "waiting"
        rest = slow.stdout.read()
    assert (slow.returncode, len(rest), rest[-15:]) == (0, 6_888_894, b"999999\n1000000\n")


def test_a_time_out_does_not_wait_for_a_slow_reader(box):
    with start("exec", "--timeout", 2, box.id, "sh", "-c", "echo $$; exec yes") as slow:
        pid = slow.stdout.readline()
        wait_until(lambda: not exists(box, pid))
        assert slow.stdout.read().startswith(b"y\ny\n")
    assert slow.returncode == 124


def test_a_command_outlives_its_streams(box):
    box.shell("exec <&- >&- 2>&-; sleep 0.2; exit 3", flags=["-i"], input=bytes(1 << 20), status=3)


@pytest.mark.long
def test_dev_shm_is_large_and_open_to_all(box):
    script = "fallocate -l 128M /dev/shm/big && stat -c %s /dev/shm/big && rm /dev/shm/big"
    assert int(box.shell(script, flags=["--user", "nobody"])) == 128 << 20


def test_commands_leave_the_agent_no_descriptor(box):
    def count():
        return int(box.shell("ls /proc/1/fd | wc -l"))

    before = count()
    for flags in (["-i"], ["-it"], ["-d"], ["--cwd", "/absent"], ["--timeout", "1ms"]) * 2:
        box.exec("sleep", 0.01, flags=flags, status=None)
    wait_until(lambda: count() <= before)


def test_a_terminal_only_if_asked_for(box):
    script = "test -t 0 && test -t 1 && echo $TERM $(stty size) >&2"
    assert box.exec("sh", "-c", script, flags=["-t"]).stdout == b"xterm 24 80\r\n"
    box.shell(script, status=1)


def test_piped_input_ends_on_a_terminal(box):
    assert box.exec("wc", "-c", flags=["-it"], input=b"a\nbc").stdout.endswith(b"4\r\n")


def test_closing_its_streams_does_not_hang_a_terminal_up(box):
    box.shell("exec <&- >&- 2>&-; sleep 0.2; exit 3", flags=["-t"], status=3)


def test_a_terminal_loses_no_output_at_the_exit(box):
    assert box.shell("seq 20000", flags=["-t"]).split() == [str(n + 1) for n in range(20000)]


def test_a_terminal_takes_resizes_and_ctrl_c_and_is_restored(box):
    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], TIMEOUT)[0], seen
            seen += os.read(ours, 4096)

    script = """trap 'stty size' WINCH; trap 'echo interrupted; exit 5' INT
        stty size; read line; echo "got $line"; while :; do sleep 0.1; done"""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    settings = termios.tcgetattr(theirs)
    with start(
        *("exec", "-it", box.id, "sh", "-c", script),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            expect(b"31 97")
            assert not termios.tcgetattr(theirs)[3] & termios.ISIG
            os.write(ours, b"word\r")
            expect(b"got word")
            termios.tcsetwinsize(ours, (50, 132))
            expect(b"50 132")
            os.write(ours, b"\x03")
            expect(b"interrupted")
            assert process.wait(TIMEOUT) == 5
            assert termios.tcgetattr(theirs) == settings
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
