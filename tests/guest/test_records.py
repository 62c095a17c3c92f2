"""What is known of a sandbox after its end, and what goes on across a hibernation."""

import json
import os
import signal
import uuid
from datetime import datetime

import pytest

from cli import FAILED, TIMEOUT, Sandbox, dayfly, refusal, start, wait_until
from host import is_alive
from internet import ECHO, WEB
from networked import Guest
from servers import BANNER
from stored import home, tampering

pytestmark = pytest.mark.usefixtures("baked")


def record(box):
    (found,) = [one for one in ended() if one["id"] == box.id]
    return found


def ended(*flags):
    return json.loads(dayfly("ls", "--ended", "--json", *flags).stdout)


def test_a_panic_leaves_its_cause_its_console_and_its_usage(internet):
    label = f"job={uuid.uuid4()}"
    with Guest("--label", label) as box:
        box.shell("head -c 16M /dev/zero >/dev/shm/file; head -c 4M /dev/urandom >file; sync")
        assert box.probe.greeting(WEB, ECHO) == BANNER
        was = box.inspect()
        refusal("exec", box.id, "sh", "-c", "echo c >/proc/sysrq-trigger; sleep 99")

        assert "it has ended: the guest's kernel panicked" in refusal("exec", box.id[:8], "true")
        (last,) = ended("--label", label)
        assert (last["id"], last["state"], last["created"]) == (box.id, "ended", was["created"])
        assert datetime.fromisoformat(last["ended"]) >= datetime.fromisoformat(last["created"])
        for key in ("cpu_used_ms", "disk_used_bytes", "sent_bytes", "received_bytes"):
            assert last[key] >= was[key] > 0
        assert last["memory_peak_bytes"] >= was["memory_used_bytes"] > 16 << 20
        assert "Kernel panic" in last["console"]
        logs = dayfly("logs", box.id)
        assert b"Kernel panic" in logs.stdout and b"the guest's kernel panicked" in logs.stderr
        assert f"{box.id}  base" in dayfly("ls", "--ended").stdout.decode()


@pytest.mark.parametrize(
    "cause", ["its time to live ran out", "it was killed", "its keeper was killed"]
)
def test_each_end_has_one_record_with_its_cause(box, cause):
    keeper = box.inspect()["keeper_pid"]
    if "time" in cause:
        dayfly("ttl", box.id, "1ms")
    elif "keeper" in cause:
        os.kill(keeper, signal.SIGKILL)
    else:
        dayfly("kill", box.id)
    wait_until(lambda: not is_alive(keeper))
    assert f"it has ended: {cause}" in refusal("inspect", box.id)
    assert record(box)["cause"] == cause


def test_usage_and_logs_go_on_across_a_hibernation_and_into_the_record(internet):
    with Guest() as box:
        box.shell("echo before >/dev/console")
        assert box.probe.greeting(WEB, ECHO) == BANNER
        wait_until(lambda: box.logged(address=WEB) and b"before" in dayfly("logs", box.id).stdout)
        was, events = box.inspect(), box.log()
        dayfly("hibernate", box.id)
        assert box.id not in [one["id"] for one in ended()]
        assert box.inspect()["cpu_used_ms"] >= was["cpu_used_ms"]
        assert b"before" in dayfly("logs", box.id).stdout

        dayfly("wake", box.id)
        box.shell("echo after >/dev/console")
        wait_until(lambda: b"before\nafter\n" in dayfly("logs", box.id).stdout)
        assert box.log()[: len(events)] == events
        now = box.inspect()
        assert now["cpu_used_ms"] > was["cpu_used_ms"]
        assert box.show()["sent_bytes"] >= now["sent_bytes"] >= was["sent_bytes"] > 0

        dayfly("hibernate", box.id)
    assert (record(box)["cause"], record(box)["console"]) == ("it was killed", "before\nafter\n")
    assert record(box)["cpu_used_ms"] >= now["cpu_used_ms"]


def test_calls_during_a_hibernation_wait_and_wake_it_and_one_that_was_cut_says_so(box):
    keeper = box.inspect()["keeper_pid"]
    cut = start("exec", box.id, "sh", "-c", "echo up; sleep 999")
    cut.stdout.readline()
    with tampering(keeper, "renameat2", "delay_enter=5s"), start("hibernate", box.id) as command:
        wait_until((home() / "run/sandboxes" / box.id / "unsettled").exists)
        calls = [
            start("exec", box.id, "sh", "-c", "echo once >>log"),
            start("egress", "set", box.id, "--egress", "none"),
        ]
        assert [(call.communicate()[1], call.returncode) for call in calls] == [(b"", 0)] * 2
        assert command.wait(TIMEOUT) == 0
    assert box.inspect()["keeper_pid"] != keeper
    assert box.shell("cat log") == "once"
    assert json.loads(dayfly("egress", "show", "--json", box.id).stdout)["mode"] == "none"
    assert b"the command had started" in cut.communicate()[1] and cut.returncode == FAILED


def test_a_call_during_a_hibernation_that_fails_goes_ahead(box):
    keeper = box.inspect()["keeper_pid"]
    failing = tampering(keeper, "renameat2", "error=EIO:delay_enter=3s")
    with failing, start("hibernate", box.id) as command:
        wait_until((home() / "run/sandboxes" / box.id / "unsettled").exists)
        assert box.shell("echo on") == "on"
        assert command.wait(TIMEOUT) == FAILED
    assert box.inspect()["keeper_pid"] == keeper


def test_a_bake_leaves_no_record():
    with Sandbox("--label", "dayfly/purpose=other"):
        pass
    assert ended("--label", "dayfly/purpose=other") and not ended("--label", "dayfly/purpose=bake")
