"""The Python SDK against the service."""

import asyncio
import os

import dayfly
import pytest
from dayfly import AsyncClient, AsyncSandbox, Client, Exit, Output, Sandbox

from harness import TIMEOUT


@pytest.fixture(scope="module")
def box(client):
    with Sandbox.create(client=client, allow=["web.test"], metadata={"job": "sdk"}) as made:
        yield made


def test_a_sandbox_is_found_again(client, box):
    info = Sandbox.get(box.id, client=client).info
    assert (info.template, info.status, info.metadata) == ("base", "running", {"job": "sdk"})
    assert info.usage.memory_bytes > 0
    assert box.id in [one.id for one in Sandbox.list(client=client)]
    assert "//8000-" in box.preview_url(8000) and box.id not in box.preview_url(8000)
    assert box.set_ttl(9000).ttl_seconds > 3600


def test_a_command_gets_its_options_and_its_output_is_exact(box):
    command = 'cat; echo "$A $PWD $USER" >&2; exit 3'
    result = box.exec(command, stdin=b"\xff\0", env={"A": "é"}, cwd="/tmp", user="nobody")
    assert (result.stdout_bytes, result.stdout) == (b"\xff\0", "\ufffd\0")
    assert (result.stderr, result.exit_code) == ("é /tmp nobody\n", 3)
    assert box.exec(["sleep", "999"], timeout_seconds=0.1).timed_out
    assert box.exec(["true"], detach=True).pid > 0


def test_output_arrives_while_the_command_runs(box):
    events = box.exec_stream(r"printf '\377'; until [ -e go ]; do sleep 0.1; done; printf b >&2")
    assert next(events) == Output("stdout", "\ufffd", b"\xff")
    box.filesystem.write("go", "")
    output, end = events
    assert (output, type(end), end.exit_code) == (Output("stderr", "b", b"b"), Exit, 0)


def test_closing_a_stream_ends_its_command(box):
    events = box.exec_stream("echo $$; exec sleep 999")
    pid = int(next(events).text)
    events.close()
    wait = f"while [ -e /proc/{pid} ]; do sleep 0.1; done"
    assert box.exec(wait, timeout_seconds=TIMEOUT).exit_code == 0


def test_files_go_in_and_out_whole(box, tmp_path):
    name, data, files = "a b+&é%", os.urandom(300_000), box.filesystem
    (tmp_path / "in").write_bytes(data)
    files.upload(tmp_path / "in", f"new/{name}", mode=0o600)
    files.download(f"/workspace/new/{name}", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    entry = files.stat(f"new/{name}")
    assert (entry.name, entry.size, entry.mode, entry.is_dir) == (name, len(data), 0o600, False)
    assert files.listdir("new") == [entry]
    files.remove("new", recursive=True)
    with pytest.raises(dayfly.NotFoundError):
        files.read(f"new/{name}")


def test_writes_and_downloads_keep_modes_owners_and_links(box, tmp_path):
    box.filesystem.write("own/tool", "old", mode=0o755, user="nobody")
    box.filesystem.write("own/tool", "new")
    assert box.exec("stat -c '%a %U' own own/tool").stdout == "755 nobody\n" * 2

    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o700)
    link.symlink_to("real")
    box.filesystem.download("own/tool", link)
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode) == (True, "new", 0o100700)


def test_a_denied_name_shows_in_the_egress_log(box):
    assert box.set_egress(deny=["other.test"]).deny == ["other.test"]
    assert box.egress().allow == ["web.test"]
    assert box.exec("getent hosts other.test").exit_code != 0
    event = next(one for one in box.follow_egress_log() if one.name == "other.test")
    assert event.denied
    assert event in box.egress_log()
    assert box.set_egress(allow=["web.test"], deny=["a.test"]).deny == ["other.test", "a.test"]
    assert box.set_egress(remove_deny=["other.test"]).deny == ["a.test"]
    assert box.set_egress(clear_deny=True).deny == []


def test_a_paused_sandbox_refuses_commands(box):
    box.pause()
    with pytest.raises(dayfly.ConflictError):
        box.exec("true")
    box.resume()
    assert box.refresh().status == "running"


def test_a_block_kills_its_sandbox_unless_that_is_persistent(client, box):
    box.filesystem.write("note", "é")
    with box.fork(persistent=True) as fork:
        fork.hibernate()
    assert fork.refresh().status == "hibernated"
    with pytest.raises(ZeroDivisionError), fork:
        fork.wake()
        fork.set_persistent(False)
        assert fork.filesystem.read_text("note") == "é"
        raise ZeroDivisionError
    with pytest.raises(dayfly.NotFoundError):
        Sandbox.get(fork.id, client=client)


def test_a_command_runs_from_a_snapshot(client, box):
    box.filesystem.write("note", b"stored")
    snapshot = box.snapshot("sdk")
    assert client.snapshots(box.id) == [client.get_snapshot("sdk")] == [snapshot]
    assert client.run(["cat", "note"], sandbox={"from_snapshot": "sdk"}).stdout == "stored"
    client.remove_snapshot("sdk")
    assert client.snapshots(box.id) == []


def test_the_client_describes_the_service(service, client):
    assert client.health() == "ok"
    assert not client.me().admin
    assert ("base", "ready") in [(one.name, one.status) for one in client.templates()]
    assert "# TYPE " in client.metrics()
    assert client.openapi().startswith("openapi: ")
    with pytest.raises(dayfly.ForbiddenError):
        client.doctor()
    with Client(service.url, service.admin_key) as admin, pytest.raises(dayfly.DayflyError) as bad:
        list(admin.build_template("sdk", "colour = blue"))
    assert "colour" in bad.value.message
    with Client(service.url, "wrong") as stranger, pytest.raises(dayfly.UnauthorizedError):
        stranger.me()


def test_async_calls_overlap(service, box, tmp_path):
    async def pieces():
        yield b"\xff"
        yield b"b"

    async def main():
        async with AsyncClient(service.url, service.key) as client:
            parent = await AsyncSandbox.get(box.id, client=client)
            async with await parent.fork() as fork:
                await fork.exec("mkfifo pipe")
                read, _ = await asyncio.gather(fork.exec("cat pipe"), fork.exec("echo a >pipe"))
                assert read.stdout == "a\n"

                await fork.filesystem.write("first", pieces())
                await fork.filesystem.download("first", tmp_path / "file")
                await fork.filesystem.upload(tmp_path / "file", "second")
                *output, end = [event async for event in fork.exec_stream("cat second")]
                assert (b"".join(one.data for one in output), end.exit_code) == (b"\xffb", 0)
            assert fork.id not in [one.id for one in await AsyncSandbox.list(client=client)]

    asyncio.run(main())
