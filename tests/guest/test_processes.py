"""Started processes, on the command line."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios
from contextlib import contextmanager

import pytest

from cli import Sandbox, dayfly, refusal, start, wait_until

KEPT = 1 << 20


def launch(box, script, *flags):
    return int(box.exec("sh", "-c", script, flags=["-d", *flags]).stdout)


def listed(box, pid):
    (found,) = (
        one for one in json.loads(dayfly("ps", "--json", box.id).stdout) if one["pid"] == pid
    )
    return found


def so_far(box, pid, *flags):
    return dayfly("attach", "--no-follow", *flags, box.id, pid, status=None).stdout


@contextmanager
def on_terminal(*arguments, rows=30, columns=100):
    """Runs dayfly on a terminal of its own. Yields it, the terminal, and a function that reads up
    to a pattern."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def expect(pattern):
        seen = b""
        while not re.search(pattern, seen):
            seen += os.read(ours, 4096)
        return seen

    with start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        yield process, ours, expect
    os.close(ours)


def test_attach_prints_the_kept_output_follows_and_has_the_status(shared_box):
    script = r"printf 'a\377'; echo b >&2; until [ -e go ]; do sleep 0.1; done; printf c; exit 3"
    pid = launch(shared_box, script)
    with start("attach", shared_box.id, pid) as one, start("attach", shared_box.id, pid) as other:
        assert one.stdout.read(2) == other.stdout.read(2) == b"a\xff"
        assert (listed(shared_box, pid)["running"], listed(shared_box, pid)["exit_code"]) == (
            True,
            None,
        )
        shared_box.exec("touch", "go")
        assert one.communicate() == other.communicate() == (b"c", b"b\n")
        assert one.returncode == other.returncode == 3
    assert dayfly("attach", shared_box.id, pid, status=3).stdout == b"a\xffc"
    assert so_far(shared_box, pid, "--offset", 4) == b"c"
    assert "past the end" in refusal("attach", "--offset", 6, shared_box.id, pid)
    assert re.search(
        rf"\n{pid} +exited 3 .* sh -c printf", dayfly("ps", shared_box.id).stdout.decode()
    )


def test_a_reader_that_leaves_or_stalls_holds_nothing_up(shared_box):
    pid = launch(shared_box, "echo ready; read -r _; head -c 8M /dev/zero; printf end", "-i")
    with (
        start("attach", shared_box.id, pid) as left,
        start("attach", shared_box.id, pid) as stalled,
    ):
        assert left.stdout.readline() == stalled.stdout.readline() == b"ready\n"
        left.send_signal(signal.SIGINT)
        assert left.wait() == -signal.SIGINT
        dayfly("attach", "-i", shared_box.id, pid, input=b"\n")
        total = listed(shared_box, pid)["output_end"]
        rest, notes = stalled.communicate()

    dropped = sum(map(int, re.findall(rb"(\d+) bytes of output are no longer kept", notes)))
    assert rest.endswith(b"end") and dropped > 0
    assert len("ready\n") + len(rest) + dropped == total == (8 << 20) + len("ready\nend")
    assert len(so_far(shared_box, pid)) == KEPT


def test_stdin_is_live_and_its_end_closes_it(shared_box):
    pid = launch(shared_box, "cat; echo closed", "-i")
    with start("attach", "-i", shared_box.id, pid) as attached:
        os.write(attached.stdin.fileno(), b"one\n")
        assert attached.stdout.readline() == b"one\n"
        assert attached.communicate(b"two\n")[0] == b"two\nclosed\n"
    assert (
        dayfly("attach", shared_box.id, launch(shared_box, "cat; echo empty")).stdout == b"empty\n"
    )


def test_a_signal_reaches_the_group_and_a_kill_all_that_it_started(shared_box):
    pid = launch(shared_box, "trap 'exit 7' USR1; echo; sleep 999 & wait")
    wait_until(lambda: so_far(shared_box, pid))
    dayfly("signal", shared_box.id, pid, "sigusr1")
    dayfly("attach", shared_box.id, pid, status=7)
    dayfly("signal", shared_box.id, pid)

    pid = launch(shared_box, "setsid sh -c 'echo $$; exec sleep 999' & wait")
    stray = int(wait_until(lambda: so_far(shared_box, pid)))
    dayfly("signal", shared_box.id, pid, "9")
    dayfly("attach", shared_box.id, pid, status=137)
    shared_box.shell(f"while [ -e /proc/{stray} ]; do sleep 0.1; done")


def test_a_timeout_ends_it(shared_box):
    pid = launch(shared_box, "sleep 999", "--timeout", "0.1")
    dayfly("attach", shared_box.id, pid, status=124)
    assert listed(shared_box, pid)["timed_out"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["attach", "1"], "no started process 1"),
        (["signal", "1"], "no started process 1"),
        (["attach", "x"], '"x" is no process id'),
        (["signal", "1", "SIG"], 'no signal "SIG"'),
    ],
)
def test_a_mistake_is_named(shared_box, words, cause):
    assert cause in refusal(words[0], shared_box.id, *words[1:])


def test_a_terminal_can_be_left_and_come_back_to(shared_box):
    pid = launch(shared_box, 'while read -r word; do echo "$word: $(stty size)"; done', "-t")
    with on_terminal("attach", "-it", shared_box.id, pid) as (attached, keys, expect):
        wait_until(lambda: not termios.tcgetattr(keys)[3] & termios.ICANON)
        os.write(keys, b"first\r")
        expect(b"first: 30 100")
        os.write(keys, b"\x1d")
        assert attached.wait() == 0
        assert termios.tcgetattr(keys)[3] & termios.ICANON

    with on_terminal("attach", "-it", shared_box.id, pid) as (attached, keys, expect):
        expect(b"first: 30 100")
        fcntl.ioctl(keys, termios.TIOCSWINSZ, struct.pack("HHHH", 11, 22, 0, 0))
        attached.send_signal(signal.SIGWINCH)
        while b"11 22" not in (os.write(keys, b"later\r") and expect(rb"later: \d+ \d+\r")):
            pass
        os.write(keys, b"\x04")
        assert attached.wait() == 0


def test_shell_opens_a_terminal(shared_box):
    with on_terminal("shell", "--cwd", "/tmp", shared_box.id) as (shell, keys, expect):
        expect(b"# ")
        os.write(keys, b'echo "${BASH_VERSION:+bash} $PWD $(stty size)"; exit 5\r')
        expect(b"bash /tmp 30 100")
        assert shell.wait() == 5


def test_a_fork_and_a_hibernation_keep_it_with_its_output(box):
    pid = launch(box, 'echo before; read -r word; echo "$word"; exit 4', "-i")
    with start("attach", box.id, pid) as follower:
        assert follower.stdout.readline() == b"before\n"
        with box.fork() as child:
            answer = dayfly("attach", "-i", child.id, pid, input=b"child\n", status=4)
        assert (answer.stdout, listed(box, pid)["running"]) == (b"before\nchild\n", True)
        dayfly("hibernate", box.id)
        assert follower.wait() == 125
    dayfly("wake", box.id)
    answer = dayfly("attach", "-i", box.id, pid, input=b"woken\n", status=4)
    assert answer.stdout == b"before\nwoken\n"


@pytest.mark.slow
def test_old_processes_lose_their_output_and_then_their_record(baked):
    with Sandbox() as box:
        running = launch(box, "echo alive; sleep 999")
        large = [launch(box, "head -c 1M /dev/zero") for _ in range(17)]
        for pid in large:
            dayfly("attach", box.id, pid)
        sizes = [len(so_far(box, pid)) for pid in large]
        assert sorted(sizes) == [0] + [KEPT] * 16

        for _ in range(256):
            dayfly("attach", box.id, launch(box, ""))
        assert "no started process" in refusal("attach", box.id, large[-1])
        assert so_far(box, running) == b"alive\n"
