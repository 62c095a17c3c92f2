"""Sandboxes as Nomad's allocations, and nodes that fail."""

import os
from contextlib import suppress

import pytest
from dayfly import DayflyError, NotFoundError, Sandbox

from fleet import GUEST_MIB, MHZ_PER_VCPU, OVERHEAD_MIB, PEER_PORT, TEMPLATE, job_of, shell
from hosts import wait_until


def programs_of(node, allocation):
    """Those whose cgroup is the allocation's, or below it."""
    found = set()
    for pid, cgroup in node.processes().items():
        with suppress(FileNotFoundError, ProcessLookupError):
            if allocation["ID"] in cgroup:
                found.add(os.path.basename(os.readlink(f"/proc/{pid}/exe")))
    return found


def refusal(call):
    with pytest.raises(DayflyError) as raised:
        call()
    return raised.value.status, raised.value.code


def test_a_sandbox_counts_against_its_allocation_and_ends_with_it(fleet, a, b):
    box = fleet.create(on=b, through=a)
    (allocation,) = fleet.allocations(job_of(box))
    resources = fleet.nomad.get(f"/allocation/{allocation['ID']}")["AllocatedResources"]
    (task,) = resources["Tasks"].values()
    assert task["Memory"]["MemoryMB"] == GUEST_MIB + OVERHEAD_MIB
    assert task["Memory"]["MemoryMaxMB"] == 2 * GUEST_MIB + OVERHEAD_MIB
    assert task["Cpu"]["CpuShares"] == MHZ_PER_VCPU
    assert {"dayfly-vmm", "dayfly-keeper"} <= programs_of(b, allocation)

    fleet.nomad.call("DELETE", f"/job/{job_of(box)}")
    wait_until(lambda: not fleet.allocations(job_of(box)))
    assert programs_of(b, allocation) == b.residents() == set()
    with pytest.raises(NotFoundError):
        box.refresh()


@pytest.mark.slow
def test_a_drain_ends_the_sandboxes_of_a_node_and_starts_none_elsewhere(fleet, a, b):
    fleet.create(on=b)
    drain = {"DrainSpec": {"Deadline": -1, "IgnoreSystemJobs": True}}
    fleet.nomad.call("POST", f"/node/{fleet.nomad.nodes()['b']['ID']}/drain", drain)
    try:
        fleet.wait_for_jobs()
        assert a.residents() == b.residents() == set()
        assert a.listed() == {}
    finally:
        wait_until(lambda: not fleet.nomad.nodes()["b"]["Drain"])
        fleet.set_eligible(b, True)


@pytest.mark.slow
def test_the_job_is_dispatched_by_hand(fleet, a):
    with fleet.only(a):
        fleet.nomad.command(
            "job", "dispatch", "-detach", f"-meta=template={TEMPLATE}", "dayfly-sandbox"
        )
        (id,) = wait_until(a.residents)
    assert a.dayfly("exec", id, "--", "echo", "hello") == "hello"
    (job,) = fleet.jobs()
    fleet.nomad.call("DELETE", f"/job/{job}")
    wait_until(lambda: not a.residents())


@pytest.mark.slow
def test_a_node_pulls_a_template_that_it_lacks(fleet, b):
    b.dayfly("template", "rm", TEMPLATE)
    fleet.proxy.chunks_asked()
    assert shell(fleet.create(on=b), "echo hello") == "hello"
    assert fleet.proxy.chunks_asked()


@pytest.mark.slow
def test_an_allocation_that_cannot_start_gives_its_cause(fleet, a):
    fleet.run_sandbox_job(dayfly="/absent/dayfly")
    try:
        with pytest.raises(DayflyError, match=r"has ended: .*/absent/dayfly"):
            Sandbox.create(template=TEMPLATE, client=a.client)
    finally:
        fleet.run_sandbox_job()


@pytest.mark.slow
def test_a_node_that_refuses_a_sandbox_is_passed_over(fleet, a, b):
    parent = fleet.create(on=b)
    assert parent.fork().info.node == "b"
    berths = b.home / "run/berths"
    berths.rmdir()
    berths.touch()
    try:
        assert parent.fork().info.node == "a"
    finally:
        berths.unlink()


def test_the_sandboxes_of_a_dead_node_are_lost_and_new_ones_land_on_the_other(fleet, a, doomed):
    box = fleet.create(on=doomed, through=a)

    # While Nomad hears from the node, its silence toward its peers loses nothing.
    rule = f"type filter hook input priority 0; tcp dport {PEER_PORT} reject with tcp reset;"
    doomed.run("nft", f"table inet test {{ chain input {{ {rule} }}; }}")
    assert refusal(lambda: box.exec("true")) == (503, "node_unreachable")
    doomed.run("nft", "delete table inet test")
    assert shell(box, "echo back") == "back"

    doomed.die()
    wait_until(lambda: fleet.nomad.nodes()[doomed.name]["Status"] == "down")
    wait_until(lambda: [info.status for info in a.listed().values()] == ["lost"])
    assert (box.refresh().status, box.info.node) == ("lost", doomed.name)
    assert refusal(lambda: box.exec("true")) == refusal(box.fork) == (410, "lost")

    new = Sandbox.create(template=TEMPLATE, client=a.client)
    assert shell(new, "echo hello") == "hello"
    assert a.residents() == {new.id}
    box.kill()
    assert set(a.listed()) == {new.id}
    assert refusal(box.refresh) == (404, "not_found")
