"""An agent that sends garbage or endless output cannot crash its caller, exhaust its memory or hang
it."""

import errno
import os
import random
import stat
import subprocess
import sys
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from mock_sandbox import (
    CAPACITY,
    CREDIT,
    DATA,
    DETACHED,
    DONE,
    END,
    EXIT,
    FAILED,
    STDERR,
    STDOUT,
    MockSandbox,
    entry,
    failure,
    frame,
)

ID = "abcdef01-0000-4000-8000-000000000000"
MEMORY_LIMIT = 64 << 20
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
LIBRARY = [sys.executable, Path(__file__).with_name("library_call.py"), ID]

FOLDER = entry(b"folder", stat.S_IFDIR)
FILE = entry(b"file") + frame(DATA, b"text") + frame(END)

# Each call, and an honest answer to it.
CALLS = {
    "exec": (["dayfly", "exec", ID, "true"], frame(EXIT, bytes(4))),
    "detach": (["dayfly", "exec", "-d", ID, "true"], frame(DETACHED, b"\7\0\0\0")),
    "copy in": (["dayfly", "cp", __file__, f"{ID}:/path"], frame(DONE) * 2),
    "copy out": (["dayfly", "cp", f"{ID}:/path", "copy"], FILE + frame(DONE)),
    "read": ([*LIBRARY, "read_file"], FILE + frame(DONE)),
    "stat": ([*LIBRARY, "stat"], entry(b"file") + frame(DONE)),
    "list": ([*LIBRARY, "list_directory"], entry(b"file") + frame(DONE)),
}


@pytest.fixture
def agent(tmp_path, monkeypatch):
    if subprocess.run([*AS_ROOT, "true"]).returncode != 0:
        pytest.skip("it needs root, or user namespaces")
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path / "home"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with MockSandbox(tmp_path / "home", ID) as sandbox:
        yield sandbox


def run(command):
    limit = ["prlimit", f"--as={MEMORY_LIMIT}", "--nofile=1024"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run([*AS_ROOT, *limit, *command], **streams, text=True, timeout=300)
    return done.returncode, done.stderr


def refusal(call):
    status, message = run(CALLS[call][0])
    assert status == 125, message
    return message


@pytest.mark.parametrize("call", CALLS)
def test_an_honest_answer_is_taken(agent, call):
    command, agent.answer = CALLS[call]
    assert run(command) == (0, "")


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (random.Random(1).randbytes(4096), "a frame has protocol version"),
        (frame(DONE, version=2), "a frame has protocol version 2, not 1"),
        (frame(STDOUT, size=2**32 - 1), "a frame of 4294967295 bytes is too large"),
        (frame(999), "a frame of type 999 came out of turn"),
        (frame(FAILED), "a frame of type 2 is too short"),
        (failure(2**31, b"\x1b[2J\xff\n%n" + b"x" * 60000), "?[2J??%nxxx"),
    ],
    ids=["noise", "version", "huge", "type", "short", "escapes"],
)
def test_garbage_is_refused(agent, call, answer, message):
    agent.answer = answer
    said = refusal(call)
    assert message in said
    assert len(said) < 600
    assert os.listdir() == []


@pytest.mark.parametrize(
    "words",
    [
        ["ps", ID],
        ["attach", ID, "7"],
        ["signal", ID, "7"],
        ["exec", "-di", ID, "cat"],
        ["fs", "mv", ID, "a", "b"],
        ["fs", "ls", "-r", ID, "a"],
        ["fs", "watch", ID, "a"],
        ["ports", ID],
        ["cell", ID, "1"],
    ],
    ids=lambda words: " ".join(word for word in words if word != ID),
)
def test_a_newer_call_refuses_garbage_and_names_an_older_agent(agent, words):
    for agent.answer, message in [
        (frame(999), "a frame of type 999 came out of turn"),
        (failure(errno.ENOTSUP, b"it does not know that request"), "needs a newer agent"),
    ]:
        status, said = run(["dayfly", *words])
        assert (status, message in said) == (125, True), said


@pytest.mark.parametrize(
    ("claim", "believed"),
    [("ENOSPC", "ENOSPC"), ("ESRCH", "EIO"), ("EBUSY", "EIO"), ("ECANCELED", "EIO")],
)
def test_a_guest_cannot_claim_that_its_sandbox_has_ended_or_is_paused(agent, claim, believed):
    agent.answer = failure(getattr(errno, claim), b"so I say")
    assert refusal("stat") == f"{believed}: so I say\n"


@pytest.mark.parametrize(
    ("call", "answer"),
    [("exec", frame(EXIT, size=4)), ("copy out", FILE[:-9])],
    ids=["exec", "copy out"],
)
def test_an_answer_that_breaks_off_is_a_failure(agent, call, answer):
    agent.answer, agent.hangs_up = answer, True
    assert "the connection to the guest was closed" in refusal(call)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("call", "answer", "refrain", "message"),
    [
        ("copy out", entry(b"file"), frame(DATA, bytes(65536)), "passed its limit"),
        ("copy out", entry(b"file"), frame(DATA), "passed its limit"),
        ("copy out", FOLDER, FILE, "passed its limit"),
        ("copy out", b"", FOLDER, "deeper than 256"),
        ("read", entry(b"file"), frame(DATA, bytes(65536)), "EFBIG"),
        ("read", entry(b"file"), frame(DATA), "EPROTO"),
        ("stat", b"", entry(b"file"), "EPROTO"),
        ("list", b"", entry(b"file"), "EFBIG"),
        ("detach", b"", frame(CREDIT, bytes(4)), "out of turn"),
        ("detach", b"", frame(STDERR, b"."), "out of turn"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_an_answer_without_end_is_cut_off(agent, call, answer, refrain, message):
    agent.answer, agent.refrain = answer, refrain
    assert message in refusal(call)


def holds_a_file_here(pid):
    held = Path(f"/proc/{pid}/fd").iterdir()
    with suppress(FileNotFoundError):
        return any(fd.readlink().parent == Path.cwd() for fd in held)


def test_a_copy_out_that_is_killed_leaves_nothing(agent):
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no O_TMPFILE")
    agent.answer = entry(b"file") + frame(DATA, b"text")
    with subprocess.Popen([*AS_ROOT, *CALLS["copy out"][0]]) as copy:
        while not holds_a_file_here(copy.pid):
            assert copy.poll() is None
            time.sleep(0.01)
        copy.kill()
    assert os.listdir() == []


def test_empty_directories_cannot_take_more_room_than_the_sandbox_has(agent):
    folders = (entry(b"%d" % n, stat.S_IFDIR) + frame(END) for n in range(10000))
    agent.answer = FOLDER + b"".join(folders)
    assert "passed its limit" in refusal("copy out")
    assert 0 < len(os.listdir("copy")) * 4096 <= CAPACITY


@pytest.mark.parametrize(
    "refrain",
    [frame(STDOUT, bytes(65536)), frame(STDOUT), frame(CREDIT, b"\xff" * 4), b""],
    ids=["output", "empty output", "heartbeats", "silence"],
)
def test_a_time_out_holds_without_the_agents_help(agent, refrain):
    agent.refrain = refrain
    assert run(["dayfly", "exec", "--timeout", "0.5", ID, "true"])[0] == 124


def test_silence_is_a_failure_in_the_end(agent):
    with ThreadPoolExecutor(len(CALLS)) as pool:
        for message in pool.map(refusal, CALLS):
            assert "the guest does not answer" in message


@pytest.mark.parametrize("name", [b"../escaped", b"file", b".", b"escaped"])
def test_the_guest_does_not_name_the_copy(agent, name):
    os.mkdir("copy")
    agent.answer = entry(name) + frame(END) + frame(DONE)
    status, _ = run(CALLS["copy out"][0])
    made = sorted(map(str, Path().rglob("*")))
    assert (status, made) == ((125, ["copy"]) if b"/" in name else (0, ["copy", "copy/path"]))


def test_a_prefix_must_fit_one_sandbox(agent, tmp_path):
    agent.answer = CALLS["exec"][1]
    with MockSandbox(tmp_path / "home", ID.replace("01", "02", 1)):
        assert run(["dayfly", "exec", "ABCDEF01", "true"]) == (0, "")
        for prefix, message in [
            ("abcdef0", '2 sandboxes have an id that starts "abcdef0"'),
            ("bcdef", 'there is no sandbox "bcdef"'),
            ("", "the sandbox's id is empty"),
        ]:
            status, said = run(["dayfly", "exec", prefix, "true"])
            assert (status, said.splitlines()[0]) == (125, f"dayfly: {message}")


def link(name, target):
    return entry(name.encode(), stat.S_IFLNK) + frame(DATA, target.encode()) + frame(END)


def directory(name, *children):
    return entry(name.encode(), stat.S_IFDIR) + b"".join(children) + frame(END)


def copy_out(agent, *children, flags=()):
    """Copies a scripted tree out of the mock sandbox. Returns the symlinks created and the
    command's output."""
    agent.answer = directory("top", *children) + frame(DONE)
    status, said = run(["dayfly", "cp", *flags, f"{ID}:/path/.", "copy"])
    assert status == 0, said
    found = (Path(top, name) for top, dirs, files in os.walk("copy") for name in dirs + files)
    return {str(one)[5:]: os.readlink(one) for one in found if one.is_symlink()}, said


def test_a_copy_out_keeps_only_the_links_that_stay_inside_it(agent):
    inside = {"a": ".", "b": "a/file", "c": "deep/../file", "d": "absent", "e": "e", "f": "..x/y"}
    outside = {"g": "/etc/hostname", "h": "../../../etc", "i": "a/..", "j": "z/..", "k": "../copy"}
    outside |= {"l": "deep/../..", "m": "absent/../file", "n": "deep/up/..", "o": "..//\x1b[2J"}
    links = [link(*one) for one in (inside | outside).items()]
    deep = directory("deep", link("up", ".."), link("far", "../.."), link("late", "../last/.."))
    same = directory(".", link("p", ".."))
    tree = [*links, deep, same, FILE, link("z", "."), directory("last")]

    kept, said = copy_out(agent, *tree)
    assert kept == inside | {"z": ".", "deep/up": "..", "deep/late": "../last/.."}
    assert Path("copy/c").read_text() == "text" and os.stat("copy/deep").st_mtime == 0
    assert said.count("left out") == len(outside) + 2 and "\x1b" not in said
    assert "/g -> /etc/hostname\n" in said and "--all-links" in said

    kept, said = copy_out(agent, *tree, flags=["--all-links"])
    assert outside.items() <= kept.items() and said == ""


def test_a_link_cannot_leave_by_a_link_of_the_hosts_or_remove_a_file(agent):
    os.mkdir("copy")
    os.symlink("..", "copy/own")
    Path("copy/file").write_text("old")
    kept, _ = copy_out(agent, link("a", "own/secret"), link("file", "/etc/hostname"))
    assert kept == {"own": ".."} and Path("copy/file").read_text() == "old"


def test_a_later_link_cannot_lead_an_earlier_one_through_a_link_of_the_hosts(agent):
    os.mkdir("copy")
    os.symlink("..", "copy/own")
    kept, said = copy_out(agent, link("a", "z/own/secret"), link("b", "z/none"), link("z", "."))
    assert kept == {"own": "..", "b": "z/none", "z": "."} and "z/own/secret" in said


def test_only_so_many_links_wait_for_a_directory(agent, monkeypatch):
    monkeypatch.setattr("mock_sandbox.CAPACITY", 16 << 20)
    links = [link(str(number), "last/..") for number in range(1025)]
    kept, said = copy_out(agent, *links, directory("last"))
    assert len(kept) == 1024 and "/1024 -> last/.." in said


@pytest.mark.parametrize("umask", [0, 0o022, 0o077])
def test_a_copy_out_applies_the_umask(agent, umask):
    def open_to_all(name, kind):
        return entry(name, kind | 0o6777)

    file = open_to_all(b"file", stat.S_IFREG) + frame(END)
    agent.answer = open_to_all(b"top", stat.S_IFDIR) + file * 2 + frame(END) + frame(DONE)
    subprocess.run([*AS_ROOT, *CALLS["copy out"][0]], umask=umask, check=True)
    modes = [stat.S_IMODE(os.stat(path).st_mode) for path in ("copy", "copy/file")]
    assert modes == [0o777 & ~umask] * 2


ESCAPES = "\x1b]52;c;aGk=\aé\x1b[2J\x1b[31mred\n".encode()
COLOURS = "é\x1b[31mred\n\x1b[0m".encode()


@pytest.mark.parametrize(
    ("terminal", "flags", "shown"),
    [("stdout", [], COLOURS), ("stderr", [], COLOURS), ("stdout", ["-t"], ESCAPES)],
    ids=["stdout", "stderr", "-t"],
)
def test_only_colours_reach_a_terminal_and_a_pipe_gets_every_byte(agent, terminal, flags, shown):
    pieces = (frame(stream, bytes([byte])) for byte in ESCAPES for stream in (STDOUT, STDERR))
    agent.answer = b"".join(pieces) + CALLS["exec"][1]
    screen, theirs = os.openpty()
    tty.setraw(theirs)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, terminal: theirs}
    done = subprocess.run([*AS_ROOT, "dayfly", "exec", *flags, ID, "true"], **streams, check=True)
    os.close(theirs)
    seen = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while data := reader.read(4096):
            seen += data
    assert (seen, done.stdout or done.stderr) == (shown, ESCAPES)
