"""Sandboxes that stop or end, and calls that race a hibernation."""

import json
from concurrent.futures import ThreadPoolExecutor

import dayfly
import pytest

from api import Api, refusal
from harness import wait_until

REBOOT = "echo b >/proc/sysrq-trigger; sleep 99"


@pytest.fixture
def client(service):
    with dayfly.Client(service.url, service.key) as made:
        yield made


def audited(service, box):
    text = service.audit_log()
    entries = map(json.loads, text.splitlines())
    return [one for one in entries if (one["operation"], one["sandbox"]) == ("end", box.id[:13])]


def test_any_call_boots_a_stopped_sandbox_and_a_cold_wake_a_hibernated_one(api, client):
    with api.create(persistent=True, metadata={"a": "b"}) as box:
        box.shell("echo '<0>last words' >/dev/kmsg; echo work >file; sync")
        cut = box.request("POST", "/exec", json={"cmd": REBOOT})
        assert refusal(cut) == "conflict" and "had started" in cut.json()["error"]
        stopped = box.ok("GET")
        assert (stopped["status"], stopped["cause"]) == ("stopped", "the guest rebooted")
        assert b"last words" in box.ok("GET", "/logs") and box.status() == "stopped"

        with ThreadPoolExecutor(3) as pool:
            assert {*pool.map(box.read, ["file"] * 3)} == {b"work\n"}
        now = box.ok("GET")
        assert all(now[key] == box.described[key] for key in ("status", "metadata", "preview_url"))
        assert now["cold_boots"] == 1

        same = dayfly.Sandbox.get(box.id, client=client)
        same.hibernate()
        same.wake(cold=True)
        assert (same.refresh().cold_boots, box.read("file")) == (2, b"work\n")


def test_an_end_leaves_a_record_for_its_key_alone(service, api, client):
    box = api.create(metadata={"a": "b"})
    assert refusal(box.request("GET", "/record")) == "conflict"
    box.request("POST", "/exec", json={"cmd": "echo c >/proc/sysrq-trigger; sleep 99"})

    gone = box.request("POST", "/exec", json={"cmd": "true"})
    assert gone.status_code == 404 and "the guest's kernel panicked" in gone.json()["error"]
    record = client.record(box.id)
    assert (record.status, record.metadata, record.persistent) == ("ended", {"a": "b"}, False)
    assert record.usage.cpu_ms > 0 and record.usage.peak_memory_bytes > 0
    assert "Kernel panic" in record.console == box.ok("GET", "/logs").decode()
    assert (
        record in client.ended() and box.ok("GET", "/record") in api.ok("GET", "/v1/ended")["items"]
    )

    with Api(service.new_key("outsider")) as stranger:
        assert stranger.ok("GET", "/v1/ended")["items"] == []
        for tail in ("", "/record", "/logs"):
            assert stranger.get(box.path + tail).json()["error"] == "there is no such sandbox"

    wait_until(lambda: audited(service, box))
    service.restart()
    with api.create() as later:
        pass
    wait_until(lambda: audited(service, later))
    (line,) = audited(service, box)
    assert (line["cause"], line["usage"]["cpu_ms"]) == (record.cause, record.usage.cpu_ms)


def test_a_command_that_races_a_hibernation_runs_once_or_says_that_it_had_started(api):
    def append(number):
        answer = box.request("POST", "/exec", json={"cmd": f"echo {number} >>log"})
        assert answer.is_success or "had started" in answer.json()["error"], answer.text
        return answer.is_success

    with api.create(persistent=True) as box, ThreadPoolExecutor(1) as pool:
        hibernating = pool.submit(lambda: [box.ok("POST", "/hibernate") for _ in range(4)])
        answered = []
        while not hibernating.done():
            answered.append(append(len(answered)))
        hibernating.result()
        ran = [*map(int, box.shell("cat log").split())]
        assert len(ran) == len(set(ran))
        assert {number for number, done in enumerate(answered) if done} <= set(ran)
        assert box.ok("GET")["cause"] == "it was hibernated" and any(answered)
