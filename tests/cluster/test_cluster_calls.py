"""The API, through a node that does not have the sandbox."""

import random

import httpx
import pytest
from dayfly import Exit, NotFoundError, Sandbox

from cli import TIMEOUT
from fleet import TEMPLATE, Counter, job_of, shell
from hosts import wait_until


def test_both_nodes_list_a_sandbox_that_one_has(a, b, resident):
    assert (a.residents(), b.residents()) == ({resident.id}, set())
    for node in (a, b):
        assert {id: info.node for id, info in node.listed().items()} == {resident.id: "a"}


def test_a_command_has_its_streams_and_status(resident):
    result = resident.exec("tr a-z A-Z; echo oops >&2; exit 3", stdin="hello")
    assert (result.stdout, result.stderr, result.exit_code) == ("HELLO", "oops\n", 3)


def test_output_streams(resident):
    shell(resident, "mkfifo gate")
    events = resident.exec_stream("echo first; cat gate", timeout_seconds=TIMEOUT)
    assert next(events).text == "first\n"
    shell(resident, "echo second >gate")
    second, end = events
    assert second.text == "second\n"
    assert isinstance(end, Exit) and end.exit_code == 0


def test_a_file_goes_up_and_comes_down(a, resident, tmp_path):
    data = random.randbytes(3 << 20)
    (tmp_path / "up").write_bytes(data)
    resident.filesystem.upload(tmp_path / "up", "file")
    assert a.get(resident).filesystem.stat("file").size == len(data)
    resident.filesystem.download("file", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == data
    with pytest.raises(NotFoundError, match="absent"):
        resident.filesystem.read("absent")


def test_a_started_process_is_reached_through_another_node(resident):
    process = resident.start("cat; exit 3")
    process.send_stdin(iter([b"one ", b"two"]))
    process.close_stdin()
    assert "".join(piece.text for piece in process.output(follow=True)) == "one two"
    assert process.wait().exit_code == 3


def test_a_list_is_filtered_and_paged_across_nodes(fleet, a, b, resident):
    with fleet.create(on=b, through=a, template=TEMPLATE, metadata={"job": "7"}) as other:
        first = Sandbox.list(client=a.client, limit=1)
        second = Sandbox.list(client=b.client, limit=1, after=first.next)
        assert ([*(one.id for one in (*first, *second))], second.next) == (
            [resident.id, other.id],
            None,
        )
        (found,) = Sandbox.list(client=a.client, metadata={"job": "7"})
        assert found.id == other.id


def test_a_preview_reaches_its_port(b, resident):
    def visit(url):
        host = {"Host": httpx.URL(url).netloc.decode()}
        return httpx.get(f"{b.url}/page", headers=host, timeout=TIMEOUT, verify=False)

    shell(resident, "echo hello >page && httpd -p 8000")
    url = resident.preview_url(8000)
    assert visit(url).text == visit(resident.info.preview_url.format(port=8000)).text == "hello\n"
    assert visit(resident.preview_url(8001)).status_code == 502
    assert visit(url.replace("//8000-", "//8001-")).status_code == 404
    resident.revoke_previews(8000)
    assert visit(url).status_code == 404
    assert visit(resident.preview_url(8000)).text == "hello\n"


def test_run_leaves_no_job(fleet, a, b, resident):
    with fleet.only(a):
        result = b.client.run("echo $((6 * 7))", sandbox={"template": TEMPLATE})
    assert result.stdout == "42\n"
    fleet.wait_for_jobs(resident)
    assert a.residents() == {resident.id}


def test_hibernating_frees_the_allocation_and_a_wake_takes_one_on_the_same_node(fleet, a, b):
    box = fleet.create(on=b, through=a)
    counter = Counter(box)
    (first,) = fleet.allocations(job_of(box))
    box.hibernate()
    wait_until(lambda: not fleet.allocations(job_of(box)))
    assert a.listed()[box.id].status == "hibernated"

    assert counter.next_in(box) == 2
    (second,) = fleet.allocations(job_of(box))
    assert second["ID"] != first["ID"]
    assert second["NodeName"] == box.refresh().node == "b"


def test_a_snapshot_of_one_node_is_listed_and_used_on_the_other(fleet, a, b, resident):
    counter = Counter(resident)
    snapshot = resident.snapshot("warm")
    assert a.client.snapshots() == b.client.snapshots() == [b.client.get_snapshot(snapshot.id)]
    copy = fleet.create(on=b, from_snapshot=snapshot.id)
    assert counter.next_in(copy) == 2

    b.client.remove_snapshot(snapshot.id)
    assert a.client.snapshots() == []
    with pytest.raises(NotFoundError):
        Sandbox.create(from_snapshot=snapshot.id, client=b.client)
