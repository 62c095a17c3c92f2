"""Uses what every release of the package e2b has, and prints its version."""

from importlib.metadata import version
from urllib.request import urlopen

from e2b import CommandExitException, PtySize, Sandbox, SandboxQuery

with Sandbox.create(metadata={"tour": "a b"}) as box:
    assert box.commands.run("whoami; pwd").stdout == "user\n/home/user\n"
    try:
        box.commands.run("exit 3")
        raise AssertionError("the command did not fail")
    except CommandExitException as failure:
        assert failure.exit_code == 3

    running = box.commands.run("head -c 5", background=True, stdin=True)
    box.commands.send_stdin(running.pid, "hello")
    assert running.wait().stdout == "hello"

    terminal, shown = box.pty.create(PtySize(rows=24, cols=80)), []
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.append)
    assert b"24 80" in b"".join(shown)

    assert box.files.make_dir("dir") and not box.files.make_dir("dir")
    watcher = box.files.watch_dir("dir")
    box.files.write("dir/file", "text")
    assert watcher.get_new_events()[0].name == "file"
    assert [one.path for one in box.files.list("dir")] == ["/home/user/dir/file"]
    assert not box.files.exists("missing")
    assert urlopen(box.download_url("dir/file")).read() == b"text"

    box.pause()
    assert not box.is_running()
    (listed,) = Sandbox.list(SandboxQuery(metadata={"tour": "a b"})).next_items()
    assert Sandbox.connect(listed.sandbox_id).files.read("dir/file") == "text"
    assert box.get_info().metadata == {"tour": "a b"} and box.get_metrics()
print(version("e2b"))
