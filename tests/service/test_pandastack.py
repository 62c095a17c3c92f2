"""PandaStack's published clients, unchanged."""

import subprocess
from pathlib import Path

import pandastack
import pytest
from pandastack.exceptions import AuthError, BadRequestError, NotFoundError, ServerError

from api import Api
from harness import TIMEOUT


@pytest.fixture(scope="module", autouse=True)
def pointed_at_the_service(service):
    key = service.new_key("pandastack")
    with pytest.MonkeyPatch.context() as patch, Api(key) as api:
        patch.setenv("PANDASTACK_API", service.url)
        patch.setenv("PANDASTACK_API_KEY", key)
        yield
        api.kill_all()


@pytest.fixture(scope="module")
def box():
    with pandastack.Sandbox.create(metadata={"job": "42"}, ttl_seconds=900) as made:
        yield made


def test_python_gets_and_lists_what_it_created(box):
    found = pandastack.Sandbox.get(box.id)
    assert (found.status, found.metadata, found.memory_mb) == ("running", {"job": "42"}, 512)
    assert [one.id for one in pandastack.Sandbox.list()] == [box.id]
    with pytest.raises(AuthError):
        pandastack.Client(api_key="wrong").sandboxes.list()


def test_python_runs_and_streams_commands(box):
    script = "echo é; echo err >&2; exit 3"
    result = box.exec(script)
    assert (result.stdout, result.stderr, result.exit_code) == ("é\n", "err\n", 3)
    out, err = [], []
    assert box.exec_stream(script, out.append, err.append) == 3
    assert ("".join(out), "".join(err)) == ("é\n", "err\n")
    assert box.exec("sleep 1000", timeout_seconds=1).exit_code == 124


def test_python_uses_files(box):
    files, path = box.filesystem, "/workspace/new/a b&é"
    files.write(path, bytes(range(256)))
    assert files.read(path) == bytes(range(256))
    assert [(one.path, one.size) for one in files.listdir("/workspace/new")] == [(path, 256)]
    assert files.stat("/workspace/new").is_dir
    assert not files.exists("/workspace/absent")


def test_python_sets_the_ttl(box):
    box.set_persistent(True)
    assert box.lifecycle()["ttl_seconds"] is None
    box.set_persistent(False)
    box.set_ttl(5000)
    assert 3600 < box.lifecycle()["ttl_seconds"] <= 5000


def test_python_explores_and_promotes(box):
    result = box.explore(["false", "echo won >/dev/shm/mark", "exit 2"])
    assert (result.errors, result.reap_failures, len(result.reaped)) == ([], {}, 2)
    assert result.winner.filesystem.read("/dev/shm/mark") == b"won\n"
    for id in result.reaped:
        with pytest.raises(NotFoundError):
            pandastack.Client().sandboxes.get(id)
    assert result.winner.promote(cleanup_siblings=True)["deleted"] == []
    result.winner.kill()


def test_python_forks_and_snapshots(box):
    box.filesystem.write("/dev/shm/mark", "parent")
    snapshot = box.snapshot()
    copies = [box.fork(), *box.fork_tree(2), pandastack.Sandbox.create(from_snapshot=snapshot)]
    assert len({one.id for one in [box, *copies]}) == 5
    for copy in copies:
        assert copy.filesystem.read("/dev/shm/mark") == b"parent"
        copy.kill()
    with pytest.raises(NotFoundError):
        copies[0].refresh()
    snapshots = pandastack.Client().snapshots
    assert [one["id"] for one in snapshots.list(sandbox_id=box.id)] == [snapshot]
    snapshots.delete(snapshot)
    assert snapshots.list() == []


def test_python_pauses_and_hibernates(box):
    box.pause()
    assert box.refresh().status == "paused"
    with pytest.raises(BadRequestError, match="paused"):
        box.exec("true")
    box.resume()
    box.hibernate()
    assert box.refresh().status == "hibernated"
    box.wake()
    assert box.refresh().status == "running"


def test_python_finds_ports_and_follows_logs(box):
    box.exec(
        "python3 -m http.server 8000 &>/dev/null &"
        "until curl -s localhost:8000; do sleep 0.1; done; echo mark >/dev/console"
    )
    assert list(box.preview_urls()) == [8000]
    assert "mark" in box.logs(follow=True)


def test_python_is_told_that_its_extras_are_not_offered(box, api):
    client = pandastack.Client()
    for extra in ("apps", "functions", "databases", "volumes"):
        assert api.get(f"/v1/{extra}").status_code == 501
        with pytest.raises(ServerError, match=extra):
            getattr(client, extra).list()
    with pytest.raises(ServerError, match="volumes"):
        pandastack.Sandbox.create(volumes=[{"name": "data"}])


def test_typescript_client_does_the_same():
    script = Path(__file__).with_name("pandastack_tour.cjs")
    done = subprocess.run(["node", script], capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
