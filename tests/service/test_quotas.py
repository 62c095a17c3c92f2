"""A key's quotas of memory and of storage."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from api import Api, refusal
from harness import wait_until

# Past the guest's cache, so that the bytes are on the disk and in no layer of memory.
WRITE = "yes | dd of=data bs=1M count={} iflag=fullblock oflag=direct 2>/dev/null"
TRUE = {"cmd": "true"}


@contextmanager
def client(service, name, *flags):
    with Api(service.new_key(name, *flags)) as api:
        try:
            yield api
        finally:
            api.kill_all()


def over_quota(response):
    assert (response.status_code, refusal(response)) == (429, "quota_exceeded"), response.text
    return response.json()["error"]


def stored_mib(response):
    return float(re.search(r"may store [\d.]+ MiB, and has ([\d.]+) MiB", over_quota(response))[1])


def write_until_paused(box, mib):
    box.exec(WRITE.format(mib) + "; touch written", detach=True)
    wait_until(lambda: box.status() == "paused")


def written_bytes(box):
    command = "until test -e written; do sleep 0.1; done; stat -c %s data"
    response = box.request("POST", "/exec", json={"cmd": command})
    return response.is_success and int(response.json()["stdout"])


def resume_until_written(box):
    """Resumes the sandbox until its write finishes. The service pauses it again whenever more than
    its allowance was left to write."""

    def resume_and_check():
        box.ok("POST", "/resume")
        return size.done()

    with ThreadPoolExecutor() as pool:
        size = pool.submit(wait_until, lambda: written_bytes(box))
        wait_until(resume_and_check)
        return size.result()


def test_the_quotas_are_shown(service, api):
    def quotas(key):
        return key["max_memory_mb"], key["max_storage_bytes"]

    assert quotas(api.ok("GET", "/v1/me")) == (64 << 10, 100 << 30)
    with client(service, "shown", "--max-memory", "3G", "--max-storage", "5G") as shown:
        assert quotas(shown.ok("GET", "/v1/me")) == (3 << 10, 5 << 30)
    service.new_key("boundless", "--max-storage", "none")
    listed = json.loads(service.run("dayfly", "key", "ls", "--json").stdout)
    assert [quotas(one) for one in listed if one["name"] == "shown"] == [(3 << 10, 5 << 30)]
    table = service.run("dayfly", "key", "ls").stdout
    assert re.search(r"^boundless .* 64G +none\n(.*\n)*shown .* 3G +5G$", table, re.M)


def test_awake_sandboxes_stay_within_the_memory_quota(service):
    with client(service, "memory", "--max-memory", "1G") as api, ThreadPoolExecutor(5) as pool:
        sleeper = api.create()
        sleeper.ok("POST", "/snapshots", json={"name": "saved"})
        assert "needs 1024 MiB" in over_quota(
            sleeper.request("POST", "/fork-tree", json={"count": 2})
        )
        sleeper.ok("POST", "/hibernate")
        answers = pool.map(lambda _: api.try_create().status_code, range(5))
        assert sorted(answers) == [201, 201, 429, 429, 429]

        message = "this key may have 1024 MiB of memory awake, has 1024 MiB, and needs 512 MiB more"
        assert over_quota(api.try_create(from_snapshot="saved")) == message
        assert over_quota(api.post("/v1/run", json={"command": TRUE})) == message
        assert over_quota(sleeper.request("POST", "/exec", json=TRUE)) == message

        # Calls that wake one sandbox together need room for it only once.
        api.ok("DELETE", f"/v1/sandboxes/{(api.ids() - {sleeper.id}).pop()}")
        assert set(pool.map(lambda _: sleeper.shell("echo awake"), range(4))) == {"awake"}
        api.ok("DELETE", "/v1/snapshots/saved")


def test_a_sandbox_that_is_larger_than_the_memory_quota_can_still_wake_alone(service):
    with client(service, "tiny", "--max-memory", "256M") as api:
        over_quota(api.try_create())
        label = f"dayfly/owner={api.ok('GET', '/v1/me')['id']}"
        made = service.run("dayfly", "create", "--label", label).stdout.strip()
        api.ok("POST", f"/v1/sandboxes/{made}/hibernate")
        assert api.ok("POST", f"/v1/sandboxes/{made}/exec", json=TRUE)["exit_code"] == 0


def test_a_stopped_sandbox_takes_storage_and_no_memory(service):
    with client(service, "stopped", "--max-memory", "512M", "--max-storage", "16M") as api:
        stopped = api.create(persistent=True)
        stopped.shell(WRITE.format(8))
        described = json.loads(service.run("dayfly", "inspect", "--json", stopped.id).stdout)
        service.run("kill", "-KILL", described["keeper_pid"])
        wait_until(lambda: stopped.status() == "stopped")

        other = api.create()
        other.shell("head -c 16M /dev/zero >/dev/shm/ballast")
        assert "of memory awake" in over_quota(stopped.request("POST", "/wake"))
        assert 8 <= stored_mib(other.request("POST", "/snapshots")) < 16


@pytest.mark.long
def test_a_shared_layer_counts_once_and_for_as_long_as_anything_uses_it(service):
    with client(service, "sharing", "--max-storage", "128M") as api:
        parent = api.create()
        parent.shell(WRITE.format(48))
        parent.ok("POST", "/snapshots", json={"name": "saved"})
        parent.ok("POST", "/fork-tree", json={"count": 3})
        hog = api.create()
        hog.shell("head -c 128M /dev/zero >/dev/shm/ballast")
        assert 48 < stored_mib(hog.request("POST", "/snapshots")) < 96

        for one in api.ids() - {hog.id}:
            api.ok("DELETE", f"/v1/sandboxes/{one}")
        assert 48 < stored_mib(hog.request("POST", "/fork")) < 96
        api.ok("DELETE", "/v1/snapshots/saved")
        assert stored_mib(hog.request("POST", "/fork")) < 8


@pytest.mark.long
def test_sandboxes_that_write_past_the_storage_quota_are_paused_and_lose_nothing(service):
    with client(service, "writers", "--max-storage", "80M") as api:
        large, small, last = (api.create(persistent=True) for _ in range(3))
        write_until_paused(large, 100)
        assert stored_mib(large.request("POST", "/exec", json=TRUE)) > 80
        over_quota(api.try_create())
        over_quota(api.post("/v1/run", json={"command": TRUE}))
        over_quota(small.request("POST", "/fork"))
        over_quota(small.request("POST", "/snapshots"))

        write_until_paused(small, 20)
        over_quota(small.request("POST", "/resume"))
        small.ok("POST", "/hibernate")
        over_quota(small.request("POST", "/wake"))
        write_until_paused(last, 20)

        assert resume_until_written(large) == 100 << 20
        large.ok("DELETE")
        wait_until(lambda: last.status() == "running")
        assert written_bytes(small) == written_bytes(last) == 20 << 20
        audit = f"{service.host_env['DAYFLY_HOME']}/service/audit.log"
        assert large.id[:13] in service.run("grep", "pause_over_quota", audit).stdout


@pytest.mark.long
def test_what_a_sandbox_writes_before_it_is_first_measured_counts_as_growth(service):
    # The broker's third child measures the store.
    broker = service.pid
    watcher = service.run("cat", f"/proc/{broker}/task/{broker}/children").stdout.split()[2]
    with client(service, "quick-writer", "--max-storage", "20M") as api:
        service.run("kill", "-STOP", watcher)
        try:
            box = api.create()
            box.exec(WRITE.format(40))
        finally:
            service.run("kill", "-CONT", watcher)
        wait_until(lambda: box.status() == "paused")
