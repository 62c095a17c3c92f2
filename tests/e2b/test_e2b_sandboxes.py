"""Sandboxes: their lifecycle, their lists, their copies and their network."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from e2b import (
    ALL_TRAFFIC,
    CommandExitException,
    NotFoundException,
    RateLimitException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from harness import TIMEOUT, wait_until
from raw import control, visit

BOOT_ID = "/proc/sys/kernel/random/boot_id"
# It answers with the headers that it was sent.
ECHO_SERVER = """python -c '
import http.server as h
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(bytes(self.headers))
server = h.HTTPServer(("{address}", {port}), Echo); print(flush=True); server.serve_forever()'"""


def serve(box, port, address="0.0.0.0"):
    command = ECHO_SERVER.format(address=address, port=port)
    server = box.commands.run(command, background=True, timeout=0)
    next(iter(server))
    server.disconnect()


def await_pause(box):
    box.set_timeout(1)
    wait_until(lambda: box.get_info().state == SandboxState.PAUSED)


def reaches(box, host):
    try:
        return box.commands.run(f"curl -sS http://{host}/").exit_code == 0
    except CommandExitException:
        return False


def test_the_default_template_is_what_programs_expect(box):
    shown = box.commands.run("whoami; pwd; echo $HOME; shopt -q login_shell && sudo whoami")
    assert shown.stdout.split() == ["user", "/home/user", "/home/user", "root"]
    assert box.commands.run("command -v python pip node npm git").stdout.count("\n") == 5

    info = box.get_info()
    assert (info.template_id, info.state) == ("base", SandboxState.RUNNING)
    assert info.lifecycle["on_timeout"] == "kill" and not info.lifecycle["auto_resume"]
    assert timedelta(hours=1) <= info.end_at - info.started_at < timedelta(hours=1, minutes=1)


def test_connecting_only_lengthens_the_timeout():
    with Sandbox.create(timeout=600, envs={"GIVEN": "at the create"}) as made:
        end = made.get_info().end_at
        again = Sandbox.connect(made.sandbox_id, timeout=10)
        assert again.get_info().end_at == end
        assert again.commands.run("echo $GIVEN").stdout == "at the create\n"
        assert made.connect(timeout=6000).get_info().end_at > end + timedelta(hours=1)

        waiting = made.commands.run("sleep 1000", background=True, timeout=0)
        made.set_timeout(1)
        with pytest.raises(TimeoutException, match="killed or reached its end of life"):
            waiting.wait()
        assert not made.is_running()
        assert not made.kill()
        with pytest.raises(NotFoundException):
            made.get_info()


def test_a_paused_sandbox_waits_for_a_connect():
    with Sandbox.create(lifecycle={"on_timeout": "pause"}) as made:
        serve(made, 8000)
        boot = made.files.read(BOOT_ID)
        assert made.pause() and not made.pause()
        assert not made.is_running()
        with pytest.raises(TimeoutException):
            made.files.exists("/")
        assert visit(made, 8000).status_code == 409

        await_pause(made.connect())
        assert not made.is_running()
        assert visit(made.connect(timeout=2000), 8000).status_code == 200
        assert made.files.read(BOOT_ID) == boot
        assert made.get_info().end_at > made.get_info().started_at + timedelta(seconds=2000)


def test_any_use_resumes_a_sandbox_that_asks_for_it():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as made:
        serve(made, 8000)
        await_pause(made)
        assert visit(made, 8000).status_code == 200
        (child,) = made.fork()
        with child:
            await_pause(child)
            assert child.commands.run("pgrep -c -x python").stdout == "1\n"


def test_looking_at_a_sandbox_during_its_pause_does_not_resume_it():
    def look_until_paused(_):
        while (info := made.get_info()).state != SandboxState.PAUSED:
            assert time.monotonic() < deadline
        return info.network["deny_out"]

    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    deadline = time.monotonic() + TIMEOUT
    with Sandbox.create(lifecycle=lifecycle, network={"deny_out": ["other.test"]}) as made:
        for _ in range(3):
            made.set_timeout(1)
            with ThreadPoolExecutor() as pool:
                assert list(pool.map(look_until_paused, range(3))) == [["other.test"]] * 3


def test_a_pause_that_fails_at_the_timeout_loses_nothing(service):
    """A file in the place of the hibernated sandbox's directory makes the last step fail. The
    keeper removes it when it gives up."""
    with Sandbox.create(lifecycle={"on_timeout": "pause"}) as made:
        made.files.write("kept", "work")
        obstacle = f"{service.host_env['DAYFLY_HOME']}/hibernated/{made.sandbox_id}"
        service.run("install", "-D", "/dev/null", obstacle)
        made.set_timeout(1)
        wait_until(lambda: service.run("test", "-f", obstacle, status=None).returncode)
        wait_until(made.is_running)
        assert made.get_info().end_at > made.get_info().started_at + timedelta(seconds=300)
        assert made.files.read("kept") == "work"


def test_a_signed_url_does_not_tell_why_a_resume_fails(service):
    key = service.new_key("one-awake", "--max-memory", "3G")
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with Sandbox.create(lifecycle=lifecycle, api_key=key) as made:
        made.pause()
        with Sandbox.create(api_key=key):
            with pytest.raises(RateLimitException, match="memory"):
                made.files.read("/etc/hosts")
            answer = httpx.get(made.download_url("/etc/hosts"), timeout=TIMEOUT)
            assert answer.json() == {"code": 429, "message": "the sandbox cannot be reached"}


def test_a_pause_can_keep_the_files_alone():
    with Sandbox.create(
        lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}}
    ) as made:
        boots = [made.files.read(BOOT_ID)]
        made.files.write("kept", "written just before")
        await_pause(made)
        boots.append(made.connect().files.read(BOOT_ID))
        made.pause()
        assert made.connect().files.read(BOOT_ID) == boots[1] != boots[0]
        made.pause(mode="filesystem")
        assert made.connect().files.read(BOOT_ID) not in boots
        assert made.commands.run("whoami; cat kept").stdout == "user\nwritten just before"


def test_lists_have_filters_and_pages():
    metadata = {"team": "a&b=c d+e%41"}

    def listed(order=None, **query):
        pages = Sandbox.list(SandboxQuery(metadata=metadata, **query), limit=2, order=order)
        ids = []
        while pages.has_next:
            ids += [one.sandbox_id for one in pages.next_items()]
        return ids

    with Sandbox.create(metadata=metadata) as first, Sandbox.create(metadata={"team": "a"}):
        second, third = first.fork() + first.fork()
        with second, third:
            ids = [one.sandbox_id for one in (first, second, third)]
            assert listed("asc") == listed()[::-1] == ids
            second.pause()
            assert listed(state=[SandboxState.PAUSED]) == [ids[1]]
            assert listed("asc", started_after=second.get_info().started_at) == ids[1:]
            assert listed(template="base") and not listed(template="other")


def test_snapshots_and_forks_are_copies(box):
    box.files.write("state", "first")
    snapshot = box.create_snapshot(name="saved")
    children = box.fork(count=2)
    box.files.write("state", "second")
    for copy in (*children, Sandbox.create(snapshot.snapshot_id), Sandbox.create("saved")):
        with copy:
            assert copy.commands.run("whoami; cat state").stdout == "user\nfirst"

    assert box.list_snapshots().next_items() == [snapshot]
    assert Sandbox.list_snapshots(name="other").next_items() == []
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match='no template "saved"'):
        Sandbox.create("saved")


def test_metrics_and_logs(service, box):
    (sample,) = box.get_metrics()
    assert 0 < sample.mem_used < sample.mem_total == box.get_info().memory_mb << 20
    assert 0 < sample.cpu_used_pct <= 100
    assert box.get_metrics(end=datetime(2020, 1, 1, tzinfo=UTC)) == []

    box.commands.run("echo a line of the console >/dev/console", user="root")
    path = f"/sandboxes/{box.sandbox_id}/logs"
    found = wait_until(
        lambda: control("GET", f"/v2{path}?search=a+line", service.key).json()["logs"]
    )
    assert [one["message"] for one in found] == ["a line of the console"]
    assert "a line of the console" in [
        one["line"] for one in control("GET", path, service.key).json()["logs"]
    ]


def test_ports_are_previews(box):
    serve(box, 8000)
    serve(box, 8001, "127.0.0.1")
    answer = visit(box, 8000, Referer=f"http://{box.get_host(8000)}/page")
    assert "Host: localhost:8000" in answer.text and box.sandbox_id not in answer.text
    assert visit(box, 8001).status_code == 502


def test_private_ports_need_the_traffic_token(box):
    network = {"allow_public_traffic": False, "mask_request_host": "app.test:${PORT}"}
    with Sandbox.create(network=network) as made:
        serve(made, 8000)
        (child,) = made.fork()
        with child:
            for one in (made, child):
                for token in ("", box.traffic_access_token, one._envd_access_token):
                    assert visit(one, 8000, E2B_Traffic_Access_Token=token).status_code == 403
                seen = visit(one, 8000, E2B_Traffic_Access_Token=one.traffic_access_token).text
                assert "Host: app.test:8000" in seen and one.traffic_access_token not in seen
        assert made.get_info().network.items() >= network.items()


def test_network_rules_become_the_policy(service):
    token = "tok_0123456789"
    rules = {"web.test": [{"transform": {"headers": {"Authorization": f"Bearer {token}"}}}]}
    network = {"allow_out": ["web.test"], "deny_out": [ALL_TRAFFIC], "rules": rules}

    def sent():
        service.call("take_authorizations")
        made.commands.run("curl -ksS https://web.test/")
        return service.call("take_authorizations")

    with Sandbox.create(network=network) as made:
        assert sent() == [f"Bearer {token}"]
        assert not reaches(made, "other.test")
        assert made.get_info().allow_internet_access is None
        shown = made.get_info().network
        assert (shown["allow_out"], shown["deny_out"]) == (["web.test"], [ALL_TRAFFIC])

        made.update_network({})
        assert sent() == [None]
        assert reaches(made, "other.test")
        made.update_network({"deny_out": ["other.test"], "rules": rules})
        assert sent() == [f"Bearer {token}"] and not reaches(made, "other.test")
        made.update_network({"allow_internet_access": False})
        assert not reaches(made, "web.test")
    with Sandbox.create(allow_internet_access=False) as made:
        assert not reaches(made, "web.test")
        assert made.get_info().allow_internet_access is False
        made.update_network({})
        assert made.get_info().allow_internet_access is None
    assert token not in service.audit_log()


def test_quotas_the_ceiling_and_the_audit_log_apply(service):
    key = service.new_key("small", "--max-sandboxes", 1)
    with service.restarted("--allow", "web.test"):
        with pytest.raises(SandboxException, match="403"):
            Sandbox.create(network={"allow_out": ["other.test"], "deny_out": [ALL_TRAFFIC]})
        with Sandbox.create(api_key=key) as made:
            assert reaches(made, "web.test") and not reaches(made, "other.test")
            with pytest.raises(RateLimitException):
                Sandbox.create(api_key=key)
    assert f'"key":"{key[4:12]}","operation":"follow_process"' in service.audit_log()
