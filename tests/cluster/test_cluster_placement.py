"""Sandboxes as Nomad's allocations, and nodes that fail."""

import os
from contextlib import suppress

import pytest
from dayfly import DayflyError, NotFoundError, Sandbox

from fleet import (
    GUEST_MIB,
    MHZ_PER_VCPU,
    OVERHEAD_MIB,
    PEER_PORT,
    TEMPLATE,
    Counter,
    cut_off,
    job_of,
    shell,
)
from hosts import wait_until
from nomad import RPC_PORT


def programs_of(node, allocation):
    """Returns the names of the programs that run in the allocation's cgroup or below it."""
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
    assert task["Cpu"]["CpuShares"] == MHZ_PER_VCPU
    assert {"dayfly-vmm", "dayfly-keeper"} <= programs_of(b, allocation)

    fleet.nomad.call("DELETE", f"/job/{job_of(box)}")
    wait_until(lambda: not fleet.allocations(job_of(box)))
    assert programs_of(b, allocation) == b.residents() == set()
    with pytest.raises(NotFoundError):
        box.refresh()


def test_a_full_guest_that_forks_may_pass_what_its_allocation_declares(fleet, a):
    assert not fleet.nomad.get("/operator/scheduler/configuration")["SchedulerConfig"][
        "MemoryOversubscriptionEnabled"
    ]
    fleet.run_sandbox_job(overhead_mib=16)
    try:
        box = fleet.create(on=a)
    finally:
        fleet.run_sandbox_job()
    (allocation,) = fleet.allocations(job_of(box))
    (cgroup,) = a.cgroup.rglob(f"{allocation['ID']}*.scope")

    fill = "dd if=/dev/zero of=/dev/shm/fill bs=1M count=40 conv=notrunc"
    shell(box, f"dd if=/dev/zero of=fill bs=1M count=48 && sync && {fill}")
    box.exec(f"while :; do {fill}; sleep 1; done", detach=True)
    with fleet.only(a):
        box.fork().kill()
    assert shell(box, "echo alive") == "alive"
    peak, limit = (int((cgroup / f"memory.{name}").read_text()) >> 20 for name in ("peak", "max"))
    assert GUEST_MIB + 16 < peak <= limit == 2 * GUEST_MIB + GUEST_MIB // 32 + 16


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


@pytest.mark.slow
def test_a_node_that_returns_has_its_sandboxes_but_for_those_that_were_killed(fleet, a, b):
    def state_of_node():
        return fleet.nomad.nodes()["b"]["Status"]

    kept = fleet.create(on=b, through=a)
    killed, asleep = (
        fleet.create(on=b, through=a, template=TEMPLATE, persistent=True) for _ in range(2)
    )
    counter = Counter(kept)
    asleep.hibernate()
    # Nomad would forget the job by itself in some hours.
    fleet.nomad.call("DELETE", f"/job/{job_of(asleep)}", purge="true")

    with cut_off(b, f"{PEER_PORT}, {RPC_PORT}"):
        wait_until(lambda: state_of_node() != "ready")
        wait_until(lambda: not fleet.allocations(job_of(kept)))
        fleet.nomad.call("POST", f"/job/{job_of(kept)}/evaluate")
        assert kept.refresh().status == "unreachable"
        assert {info.status for info in a.listed().values()} == {"unreachable"}
        for call in (lambda: kept.exec("true"), kept.fork, asleep.refresh):
            assert refusal(call) == (503, "node_unreachable")
        killed.kill()
        assert refusal(killed.refresh) == (404, "not_found")
        assert set(a.listed()) == {kept.id}

    # Nomad replaces the node's service, so a call can be cut until the new one has started.
    wait_until(lambda: state_of_node() == "ready" and fleet.allocations(job_of(kept)))
    wait_until(lambda: b.residents() == {kept.id, asleep.id})
    fleet.wait_for_service(b)
    assert counter.next_in(kept) == 2
    assert asleep.refresh().status == "hibernated"
    wait_until(lambda: not fleet.nomad.get("/vars", prefix="dayfly/kills/"))


@pytest.mark.slow
def test_the_sandboxes_of_a_dead_node_are_lost_once_it_is_purged(fleet, a, doomed):
    box = fleet.create(on=doomed, through=a)

    with cut_off(doomed, PEER_PORT):
        assert refusal(lambda: box.exec("true")) == (503, "node_unreachable")
        assert box.refresh().status == "unreachable"
    assert shell(box, "echo back") == "back"

    doomed.die()
    wait_until(lambda: fleet.nomad.nodes()[doomed.name]["Status"] != "ready")
    assert (box.refresh().status, box.info.node) == ("unreachable", doomed.name)
    new = Sandbox.create(template=TEMPLATE, client=a.client)
    assert shell(new, "echo hello") == "hello"
    assert a.residents() == {new.id}

    fleet.nomad.call("POST", f"/node/{fleet.nomad.nodes()[doomed.name]['ID']}/purge")
    assert box.refresh().status == "lost"
    assert refusal(lambda: box.exec("true")) == refusal(box.fork) == (410, "lost")
    box.kill()
    assert set(a.listed()) == {new.id}
    wait_until(lambda: not fleet.nomad.get("/vars", prefix="dayfly/kills/"))
    assert refusal(box.refresh) == (404, "not_found")
