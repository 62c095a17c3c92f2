"""Persistent sandboxes whose allocation stops, and the records of ended ones."""

import json
import os
import signal

import pytest
from dayfly import NotFoundError

from fleet import TEMPLATE, job_of, shell
from hosts import wait_until


def test_a_persistent_sandbox_outlives_its_allocation_and_its_keeper(fleet, a, b):
    box = fleet.create(on=b, through=a, template=TEMPLATE, persistent=True)
    shell(box, "echo memory >/dev/shm/mark; echo disk >file; sync")
    fleet.nomad.call("DELETE", f"/job/{job_of(box)}")
    wait_until(lambda: not fleet.allocations(job_of(box)))
    assert box.refresh().status == "hibernated"
    assert shell(box, "cat /dev/shm/mark") == "memory"

    os.kill(json.loads(b.dayfly("inspect", "--json", box.id))["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not fleet.allocations(job_of(box)))
    assert box.refresh().status == "stopped"
    assert shell(box, "cat file") == "disk"
    assert (box.refresh().cold_boots, len(fleet.allocations(job_of(box)))) == (1, 1)

    box.kill()
    with pytest.raises(NotFoundError, match="it has ended: it was killed"):
        box.refresh()
    record = a.client.record(box.id)
    assert record.node == "b" and record in a.client.ended()
