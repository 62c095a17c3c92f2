"""Forks from one node to another, through the store."""

import itertools
import random
import threading

import pytest
from dayfly import HostFullError, Sandbox, StoreFailedError

from fault_proxy import HANG_UP
from fleet import ROOM, TEMPLATE, Counter, shell
from hosts import wait_until

CHANGE = random.Random(0).randbytes(1 << 20)


@pytest.fixture(scope="module")
def parent(running_fleet):
    with running_fleet.create(on=running_fleet.a) as box:
        box.filesystem.write("change", CHANGE)
        yield box
    running_fleet.wait_for_jobs()


def chunks(requests, method):
    """The size of each request's body, by the chunk's digest."""
    moving = [one for one in requests if one.moves_chunk and one.method == method]
    return {one.path.rpartition("/")[2]: one.size for one in moving}


def test_a_process_and_its_files_go_on_in_a_child_on_another_node(fleet, a, b, parent):
    counter = Counter(parent)
    shell(parent, "cp change synced && sync")
    stored = fleet.seaweed.sizes()
    fleet.proxy.asked.clear()
    with fleet.only(b):
        child = parent.fork()

    assert (a.residents(), b.residents()) == ({parent.id}, {child.id})
    assert child.info.node == "b"
    assert [counter.next_in(box) for box in (child, child, parent)] == [2, 3, 2]
    shell(child, "echo 3 >/proc/sys/vm/drop_caches")
    assert child.filesystem.read("synced") == CHANGE

    sent, fetched = (chunks(fleet.proxy.asked, method) for method in ("PUT", "GET"))
    assert len(CHANGE) < sum(sent.values()) < fleet.template_bytes / 4
    assert fetched and set(fetched) <= set(sent)
    # The fork's objects must be deleted, because they held all of the guest's data.
    wait_until(lambda: fleet.seaweed.sizes() == stored)


def test_a_fork_of_six_lands_on_both_nodes_and_then_the_cluster_fills(fleet, a, b, parent):
    children = parent.fork_tree(6)
    for node in fleet.nodes:
        here = {box.id for box in (parent, *children) if box.info.node == node.name}
        assert node.residents() == here
        assert ROOM - 1 <= len(here) <= ROOM
    for number, child in enumerate(children):
        shell(a.get(child), f"echo {number} >mine")
    for number, child in enumerate(children):
        assert shell(b.get(child), "cat mine; wc -c <change") == f"{number}\n{len(CHANGE)}"

    # There is room for one more, so a fork of two makes none.
    with pytest.raises(HostFullError):
        parent.fork_tree(2)
    fleet.wait_for_jobs(parent, *children)
    last = Sandbox.create(template=TEMPLATE, client=a.client)
    with pytest.raises(HostFullError) as refusal:
        Sandbox.create(template=TEMPLATE, client=b.client)
    assert refusal.value.status == 503
    fleet.wait_for_jobs(parent, *children, last)
    assert set(a.listed()) == set(b.listed()) == {box.id for box in (parent, *children, last)}


def after_one_chunk(method, fault):
    """Returns a proxy rule that lets the first chunk through and applies `fault` to the rest."""
    seen = itertools.count()
    return lambda request: (
        fault(request) if request.moves_chunk and request.method == method and next(seen) else None
    )


def store_faults(fleet):
    """Yields each rule, and what the error must say."""
    alone = threading.Lock()

    def leave(_):
        with alone:
            fleet.proxy.go_away()
        return HANG_UP

    def damage(request):
        key = request.path.split("/", 2)[2]
        with alone:
            chunk = bytearray(fleet.seaweed.get(key))
            chunk[len(chunk) // 2] += 1 if chunk[len(chunk) // 2] < 255 else -1
            fleet.seaweed.put(key, bytes(chunk))

    yield after_one_chunk("PUT", leave), "cannot reach the store"
    yield after_one_chunk("GET", leave), "cannot reach the store"
    yield after_one_chunk("PUT", lambda _: 500), "InternalError"
    yield after_one_chunk("GET", lambda _: 500), "InternalError"
    yield after_one_chunk("GET", damage), "damaged"


def test_a_fork_that_the_store_fails_leaves_nothing_and_a_second_completes(fleet, a, b, parent):
    with fleet.only(b):
        for rule, reason in store_faults(fleet):
            fleet.proxy.rule = rule
            with pytest.raises(StoreFailedError, match=reason):
                parent.fork()
            fleet.mend_store()
            assert set(b.listed()) == {parent.id}
            assert b.residents() == set()
            fleet.wait_for_jobs(parent)
        child = parent.fork()
    assert b.residents() == {child.id}
    assert child.filesystem.read("change") == CHANGE


def test_a_child_on_another_node_is_merged_restored_and_promoted(fleet, a, b):
    parent = fleet.create(on=a)
    with fleet.only(b):
        winner, loser = parent.fork_tree(2)
    shell(winner, "echo won | tee file >/dev/shm/memory")
    assert (winner.info.parent_id, parent.merge(winner, ".")) == (parent.id, 1)
    assert shell(parent, "cat file") == "won"
    parent.restore(winner)
    assert shell(parent, "cat /dev/shm/memory") == "won"
    assert winner.promote(cleanup_siblings=True).deleted == [loser.id]
