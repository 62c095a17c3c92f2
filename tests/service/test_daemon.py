"""What an operator sees: processes, restarts, idleness, metrics and the audit log."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from api import events, refusal
from harness import wait_until


def front(service):
    """Returns the pid of dayfly-front, the process that parses HTTP."""
    return service.run("pgrep", "-P", service.pid, "-x", "dayfly-front", status=None).stdout.strip()


def is_healthy(api):
    with suppress(httpx.TransportError):
        return api.get("/healthz").is_success


def metrics(api):
    lines = api.ok("GET", "/metrics").decode().splitlines()
    samples = [line for line in lines if not line.startswith("#")]
    parsed = [re.fullmatch(r'(dayfly_\w+(?:{(?:\w+="[^"]*",?)+})?) (\S+)', one) for one in samples]
    assert all(parsed), samples
    return {one[1]: float(one[2]) for one in parsed}


def test_the_front_has_no_privilege_and_is_replaced_if_it_dies(service, api, shared_box):
    first = front(service)
    status = service.run("cat", f"/proc/{first}/status").stdout
    fields = {name.rstrip(":"): words for name, *words in map(str.split, status.splitlines())}
    assert "0" not in fields["Uid"] + fields["Gid"] + fields["Groups"]
    assert int(fields["CapPrm"][0], 16) == 0

    service.run("kill", "-KILL", first)
    wait_until(lambda: front(service) not in ("", first) and is_healthy(api))
    assert shared_box.shell("echo alive") == "alive"


def test_the_oom_killer_takes_the_service_last(service):
    scores = (f"/proc/{pid}/oom_score_adj" for pid in (service.pid, front(service), "self"))
    assert service.run("cat", *scores).stdout.split() == ["-900", "-900", "0"]


def test_a_restart_loses_no_sandbox(service, api, shared_box):
    def described():
        listed = api.ok("GET", "/v1/sandboxes")["items"]
        return {one["id"]: (one["status"], one["metadata"], one["persistent"]) for one in listed}

    shared_box.write("/dev/shm/mark", b"kept")
    with shared_box.fork(metadata={"a": "b"}) as paused, shared_box.fork(persistent=True) as asleep:
        paused.ok("POST", "/pause")
        asleep.ok("POST", "/hibernate")
        before = described()
        assert service.stop() == 0
        assert service.start(program=["dayfly", "serve"]) == [f"listening on {service.url}"]
        assert described() == before
        service.stop(signal.SIGKILL)
        service.start()
        assert described() == before
        assert shared_box.read("/dev/shm/mark") == asleep.read("/dev/shm/mark") == b"kept"


def test_only_an_idle_persistent_sandbox_hibernates_and_a_call_wakes_it(service, api, shared_box):
    def status(box):
        """Neither of these polls keeps the sandbox awake."""
        api.ok("GET", f"{box.path}/logs")
        return api.ok("GET", box.path)["status"]

    with service.restarted("--idle", 2), api.create(persistent=True) as busy:
        with api.stream(
            "POST", f"{busy.path}/exec/stream", json={"cmd": "echo; sleep 1000"}
        ) as held:
            stream = events(held)
            next(stream)
            with api.create(persistent=True) as idle:
                idle.write("/dev/shm/mark", b"kept")
                wait_until(lambda: status(idle) == "hibernated")
                assert (status(busy), status(shared_box)) == ("running", "running")
                with ThreadPoolExecutor(4) as pool:
                    assert {*pool.map(idle.read, ["/dev/shm/mark"] * 4)} == {b"kept"}
        wait_until(lambda: status(busy) == "hibernated")


def test_metrics_count_and_name_no_sandbox(api, shared_box):
    before = metrics(api)
    with api.create():
        after = metrics(api)
    for name in (
        'dayfly_sandboxes{state="awake"}',
        'dayfly_calls_total{operation="create",result="ok"}',
        'dayfly_call_seconds_count{operation="create"}',
    ):
        assert after[name] == before.get(name, 0) + 1
    assert shared_box.id[:8] not in str(after)


def test_the_audit_log_has_who_did_what_and_no_secret(service, api):
    with api.create(metadata={"token": "secret-label"}) as box:
        box.exec("echo secret-command", env={"TOKEN": "secret-variable"})
        box.write("file", b"secret-content")
        refused = api.try_create(proxy="http://user:secret-password@198.51.100.80:3128")
        assert refusal(refused) == "forbidden"
        assert box.request("GET", headers={"Authorization": "Bearer secret-guess"}).is_error
    text = service.audit_log()
    entries = [json.loads(line) for line in text.splitlines()]
    entries = [one for one in entries if one["operation"] != "end"]
    key, short = api.ok("GET", "/v1/me")["id"], box.id[:13]
    assert [
        (one["operation"], one["key"], one["sandbox"], one["result"]) for one in entries[-6:]
    ] == [
        ("create", key, short, "ok"),
        ("exec", key, short, "ok"),
        ("write_file", key, short, "ok"),
        ("create", key, "", "forbidden"),
        ("inspect", "", "", "unauthorized"),
        ("kill", key, short, "ok"),
    ]
    for secret in ("secret-", api.key[-16:], box.id):
        assert secret not in text
