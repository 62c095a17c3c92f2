"""A key's memory and storage, counted over all nodes."""

import pytest
from dayfly import QuotaExceededError, Sandbox

from fleet import GUEST_MIB, TEMPLATE
from hosts import wait_until


def test_memory_counts_over_all_nodes(fleet, a, b):
    key = a.dayfly("key", "create", "one-awake", "--max-memory", f"{GUEST_MIB}M")
    with a.connect(key) as client, fleet.create(on=a, template=TEMPLATE, client=client) as sleeper:
        with pytest.raises(QuotaExceededError, match="of memory awake"):
            sleeper.fork()
        sleeper.hibernate()
        with (
            b.connect(key),
            fleet.create(on=b, template=TEMPLATE, client=client),
            pytest.raises(QuotaExceededError, match=f"has {GUEST_MIB} MiB"),
        ):
            sleeper.wake()
        assert sleeper.exec("true").exit_code == 0


@pytest.mark.slow
def test_storage_counts_over_all_nodes(fleet, a, b):
    key = a.dayfly("key", "create", "little-room", "--max-storage", "30M")
    write = "dd if=/dev/urandom of=data bs=1M count={}; sync"
    with (
        a.connect(key) as client,
        b.connect(key),
        fleet.create(on=a, template=TEMPLATE, client=client) as first,
        fleet.create(on=b, template=TEMPLATE, client=client) as second,
    ):
        assert first.exec(write.format(24)).exit_code == 0
        second.exec(write.format(26), detach=True)
        wait_until(lambda: second.refresh().status == "paused")
        with pytest.raises(QuotaExceededError, match="may store 30"):
            Sandbox.create(template=TEMPLATE, client=client)
        first.kill()
        wait_until(lambda: second.refresh().status == "running")
