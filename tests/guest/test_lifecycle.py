"""create, ls, inspect, logs, ttl, pause, resume, kill and doctor."""

import json
import os
import signal
import time
import uuid
from contextlib import ExitStack
from datetime import datetime

import pytest

from cli import FAILED, HOME, TIMEOUT, Sandbox, dayfly, refusal, start, wait_until

pytestmark = pytest.mark.usefixtures("baked")

HOUR_MS = 3_600_000
LOG_SIZE_MAX = 256 << 10


def listed(*flags):
    return set(dayfly("ls", "-q", *flags).stdout.decode().split())


def await_end(box):
    wait_until(lambda: not (HOME / "run/sandboxes" / box.id).exists())


def start_waiting(box):
    """Starts a command that keeps running until it reads a line from stdin."""
    process = start("exec", "-i", box.id, "sh", "-c", "echo ready; read line; echo $line")
    assert process.stdout.readline() == b"ready\n"
    return process


def test_create_gives_a_random_uuid_and_an_hour():
    before = int(time.time())
    with Sandbox() as box:
        info = box.inspect()
    assert (str(uuid.UUID(box.id)), uuid.UUID(box.id).version) == (box.id, 4)
    assert HOUR_MS - 2000 * TIMEOUT < info["ttl_left_ms"] <= HOUR_MS
    assert before <= datetime.fromisoformat(info["created"]).timestamp() <= time.time()
    expected = {"id": box.id, "template": "base", "state": "running", "labels": {}}
    expected |= {"cpus": 1, "memory_mib": 512, "disk_mib": 8192}
    assert {key: info[key] for key in expected} == expected


def test_create_prints_json_and_a_sandbox_outlives_it():
    id = json.loads(dayfly("create", "--json", "--persistent").stdout)["id"]
    try:
        assert dayfly("exec", id, "echo", "alive").stdout == b"alive\n"
        assert json.loads(dayfly("inspect", "--json", id).stdout)["ttl_left_ms"] is None
    finally:
        dayfly("kill", id)


def test_a_sandbox_whose_id_cannot_be_printed_is_destroyed():
    with open("/dev/full", "w") as full, start("create", "--label=lost=1", stdout=full) as process:
        assert b"cannot write the output" in process.stderr.read()
    assert (process.returncode, listed("--label=lost=1")) == (FAILED, set())


@pytest.mark.parametrize("end", ["sigterm", "kill"])
def test_create_in_the_foreground_ends_with_its_sandbox(end):
    with start("create", "--foreground") as process:
        id = process.stdout.readline().decode().strip()
        assert id in listed()
        assert process.poll() is None
        process.terminate() if end == "sigterm" else dayfly("kill", id)
        assert process.wait(TIMEOUT) == 0
    assert id not in listed()


def test_ls_shows_and_filters_by_labels():
    with (
        Sandbox("--label", "job=7", "--label", "note=é = b") as first,
        Sandbox("--label", "job=7", "--persistent") as second,
    ):
        assert listed("--label", "job=7") == {first.id, second.id}
        assert listed("--label", "job=7", "--label", "note=é = b") == {first.id}
        assert listed("--label", "job=") == set()
        (info,) = json.loads(dayfly("ls", "--json", "--label", "note=é = b").stdout)
        assert (info["id"], info["labels"]) == (first.id, {"job": "7", "note": "é = b"})
        head, *rows = (" ".join(row.split()) for row in dayfly("ls").stdout.decode().splitlines())
        assert head == "ID TEMPLATE STATE TIME LEFT LABELS"
        assert f"{second.id} base running no limit job=7" in rows
    assert json.loads(dayfly("ls", "--json", "--label", "job=7").stdout) == []


def test_inspect_counts_what_is_used(box):
    before = box.inspect()
    box.shell("head -c 16M /dev/zero >/dev/shm/file; head -c 4M /dev/urandom >file; sync")
    after = box.inspect()
    assert after["cpu_used_ms"] > before["cpu_used_ms"]
    assert after["memory_used_bytes"] >= before["memory_used_bytes"] + (16 << 20)
    assert after["disk_used_bytes"] >= before["disk_used_bytes"] + (4 << 20)
    text = dayfly("inspect", box.id[:8].upper()).stdout.decode()
    assert text.startswith(f"id         {box.id}\ntemplate   base\nstate      running\n")


def test_logs_show_the_console_as_plain_text(box):
    box.shell(r"printf 'a\033[2J\377b\n' >/dev/console")
    wait_until(lambda: b"a?[2J?b\n" in dayfly("logs", box.id).stdout)
    assert "a?[2J?b" in json.loads(dayfly("logs", "--json", box.id).stdout)


@pytest.mark.slow
def test_logs_keep_only_the_end_of_a_flood(box):
    box.shell(f"(echo first; head -c {LOG_SIZE_MAX + 8192} /dev/zero; echo last) >/dev/console")
    wait_until(lambda: b"last\n" in dayfly("logs", box.id).stdout)
    log = dayfly("logs", box.id).stdout
    assert b"first" not in log
    assert LOG_SIZE_MAX // 4 < len(log) <= LOG_SIZE_MAX


def test_ttl_changes_the_time_left(box):
    dayfly("ttl", box.id, "2d")
    assert 47 * HOUR_MS < box.inspect()["ttl_left_ms"] <= 48 * HOUR_MS
    dayfly("ttl", box.id, "none")
    assert box.inspect()["ttl_left_ms"] is None


def test_the_ttl_given_at_creation_ends_it():
    with Sandbox("--ttl", 5) as box:
        assert box.inspect()["ttl_left_ms"] <= 5000
        await_end(box)


@pytest.mark.parametrize("state", ["running", "paused", "wedged"])
def test_the_ttl_ends_a_sandbox_and_its_caller_is_told(box, state):
    with start_waiting(box) as caller:
        if state == "paused":
            dayfly("pause", box.id)
        if state == "wedged":
            os.kill(box.inspect()["vmm_pid"], signal.SIGSTOP)
        dayfly("ttl", box.id, "100ms")
        assert caller.wait(TIMEOUT) == FAILED
        assert b"the sandbox has ended: its time to live ran out" in caller.stderr.read()
    await_end(box)
    assert f'there is no sandbox "{box.id}"' in refusal("exec", box.id, "true")


def test_a_paused_sandbox_refuses_work_until_it_is_resumed(box):
    dayfly("pause", box.id, box.id)
    assert box.inspect()["state"] == "paused"
    for work in (["exec", box.id, "true"], ["cp", __file__, f"{box.id}:"]):
        assert f'is paused\nhint: run "dayfly resume {box.id}"' in refusal(*work)
    dayfly("resume", box.id, box.id)
    assert (box.inspect()["state"], box.shell("echo on")) == ("running", "on")


def test_a_command_in_flight_stands_still_and_goes_on(box):
    with start_waiting(box) as caller:
        dayfly("pause", box.id)
        os.write(caller.stdin.fileno(), b"word\n")
        time.sleep(1)
        assert caller.poll() is None
        dayfly("resume", box.id)
        assert (caller.stdout.read(), caller.wait(TIMEOUT)) == (b"word\n", 0)
    before = time.time()
    assert before - 0.5 < float(box.shell("date +%s.%N")) < time.time() + 0.5


def test_kill_takes_several_and_goes_on_after_a_failure():
    with ExitStack() as stack:
        first, second, spared = (stack.enter_context(Sandbox()) for _ in range(3))
        dayfly("pause", second.id)
        with start_waiting(first) as caller:
            assert refusal("kill", first.id[:13], "absent", second.id).count("dayfly: ") == 1
            assert b"the sandbox has ended: it was killed" in caller.stderr.read()
        assert listed() & {first.id, second.id, spared.id} == {spared.id}


def test_doctor_finds_this_host_fit():
    verdicts = {f["check"]: f["verdict"] for f in json.loads(dayfly("doctor", "--json").stdout)}
    for check in ("kvm", "root", "kernel", "installation", "jail", "seccomp", "store"):
        assert verdicts[check] == "ok"
    assert dayfly("doctor", "--kvm").stdout == b"ok       kvm\n"
