"""Commands and terminals."""

import asyncio
import hashlib

import pytest

from e2b import (
    AsyncSandbox,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    TimeoutException,
)
from harness import wait_until
from raw import envelope, guest, stream


def test_a_command_has_its_streams_and_its_status(box):
    box.files.make_dir("inner")
    done = box.commands.run("echo $WORD $PWD; echo é >&2", envs={"WORD": "a b"}, cwd="inner")
    assert (done.stdout, done.stderr) == ("a b /home/user/inner\n", "é\n")
    assert box.commands.run("whoami; pwd; cat", user="root", cwd="~").stdout == "root\n/root\n"
    assert box.commands.run("pwd", user="root").stdout == "/root\n"
    with Sandbox.create("agent") as plain:
        assert plain.commands.run("pwd", user="root").stdout == "/workspace\n"
    with pytest.raises(CommandExitException) as failed:
        box.commands.run("echo said; exit 3")
    assert (failed.value.exit_code, failed.value.stdout) == (3, "said\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"cwd": "/none"}, "/none"), ({"user": "nobody2"}, "nobody2"), ({"shell": ["/x"]}, "/x")],
)
def test_a_command_that_cannot_start_says_why(box, options, cause):
    with pytest.raises(InvalidArgumentException, match=cause):
        box.commands.run("true", **options)


def test_a_slow_reader_loses_no_output(box):
    """The guest keeps only 1 MiB of a process's output."""
    command = "head -c 9M /dev/urandom | base64 >data; touch begun; cat data"
    running = box.commands.run(command, background=True, timeout=0)
    wait_until(lambda: box.files.exists("begun"))
    digest = box.commands.run("sha256sum <data").stdout[:64]
    assert hashlib.sha256(running.wait().stdout.encode()).hexdigest() == digest


def test_a_timeout_ends_the_command(box):
    with pytest.raises(TimeoutException):
        box.commands.run("sleep 1234", timeout=3)
    wait_until(lambda: "sleep 1234" not in box.commands.run("ps ax").stdout)


def test_a_background_command_outlasts_its_stream(box):
    running = box.commands.run("read -r a; cat", background=True, stdin=True, timeout=0)
    running.disconnect()
    (listed,) = [one for one in box.commands.list() if one.pid == running.pid]
    assert [listed.cmd, *listed.args] == ["/bin/bash", "-l", "-c", "read -r a; cat"]

    again = box.commands.connect(running.pid)
    box.commands.send_stdin(running.pid, "first\nsecond ")
    box.commands.stream_input(running.pid, [b"third \xff", "x" * 200_000])
    again.close_stdin()
    assert again.wait().stdout == "second third \ufffd" + "x" * 200_000
    assert running.pid not in [one.pid for one in box.commands.list()]
    assert not box.commands.kill(running.pid)
    with pytest.raises(NotFoundException):
        box.commands.send_stdin(running.pid, "late")


def test_signals(box):
    running = box.commands.run("sleep 1000", background=True)
    assert running.kill()
    with pytest.raises(CommandExitException) as failed:
        running.wait()
    assert failed.value.exit_code == -1

    running = box.commands.run("trap 'exit 7' TERM; echo; sleep 1000 & wait", background=True)
    next(iter(running))
    request = {"process": {"pid": running.pid}, "signal": "SIGNAL_SIGTERM"}
    assert guest("POST", "/process.Process/SendSignal", box, json=request).json() == {}
    with pytest.raises(CommandExitException, match="code 7"):
        running.wait()


def test_a_terminal_is_resized_and_joined_again(box):
    terminal = box.pty.create(PtySize(rows=24, cols=80), envs={"WORD": "given"}, timeout=0)
    terminal.disconnect()
    again, shown = box.pty.connect(terminal.pid), []
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"echo $WORD $(stty size); exit\n")
    assert again.wait(on_pty=shown.append).exit_code == 0
    assert b"given 30 100" in b"".join(shown)


def test_a_silent_stream_is_kept_alive(box):
    request = {"process": {"cmd": "sleep", "args": ["17"]}}
    *events, ending = stream("/process.Process/Start", box, envelope(request))
    assert [next(iter(one["event"])) for one in events] == ["start", "keepalive", "end"]
    assert ending == {}


def test_the_asynchronous_client(box):
    async def run_and_watch():
        again = await AsyncSandbox.connect(box.sandbox_id)
        await again.files.make_dir("seen")
        events = asyncio.Queue()
        watch = await again.files.watch_dir("seen", events.put_nowait, include_entry=True)
        await again.commands.run("mkdir seen/new")
        event = await events.get()
        await watch.stop()
        return event.type.value, event.name, event.entry.path

    assert asyncio.run(run_and_watch()) == ("create", "new", "/home/user/seen/new")
