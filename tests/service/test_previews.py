"""A guest's port under a host name of its own."""

import random
from pathlib import Path

import dayfly
import httpx
import pytest

from harness import PORT, TIMEOUT, Service, wait_until
from wire import Wire, exchange, head

SITE_PORT, LOOPBACK_PORT = 8000, 9222


def host_of(sandbox_id, port=SITE_PORT):
    return f"{port}-{sandbox_id}.localhost:{PORT}"


def visit(host, path="/", method="GET", headers=None, **options):
    headers = {"Host": host, **(headers or {})}
    return httpx.request(method, Service.url + path, headers=headers, timeout=TIMEOUT, **options)


def signed(box, port):
    return box.ok("POST", "/previews", json={"port": port})["url"].removeprefix("http://")


def start_site(box):
    source = Path(__file__).with_name("guest_site.py").read_text()
    box.exec(argv=["python3", "-S", "-c", source, str(SITE_PORT), str(LOOPBACK_PORT)], detach=True)
    wait_until(lambda: visit(signed(box, SITE_PORT)).status_code != 502)


@pytest.fixture(scope="module")
def site(api):
    with api.create(egress="none") as box:
        start_site(box)
        yield box


def test_a_request_reaches_the_port_without_a_key(site):
    assert site.described["preview_url"].format(port=SITE_PORT) == f"http://{host_of(site.id)}"
    body = random.randbytes(5 << 20)
    echo = visit(host_of(site.id), "/a%20b?c=d", "POST", content=body).content
    assert echo.startswith(b"POST /a%20b?c=d HTTP/1.1\n")
    assert echo.endswith(b"\n\n" + body)
    assert visit(host_of(site.id, SITE_PORT + 1)).status_code == 502


def test_only_its_own_signed_url_reaches_a_server_on_the_loopback(site):
    assert visit(signed(site, LOOPBACK_PORT)).is_success
    by_id = visit(host_of(site.id, LOOPBACK_PORT))
    assert by_id.status_code == 502 and "0.0.0.0" in by_id.json()["hint"]
    altered = signed(site, SITE_PORT).replace(f"{SITE_PORT}-", f"{LOOPBACK_PORT}-")
    assert visit(altered).status_code == 404


def test_a_fork_inherits_neither_urls_nor_revocations(service, site):
    site.ok("POST", "/previews/revoke")
    host = signed(site, SITE_PORT)
    with site.fork() as child:
        assert child.described["signed_previews"]["generations"] == {}
        its_host = signed(child, SITE_PORT)
        child.ok("POST", "/previews/revoke", json={"port": LOOPBACK_PORT})
        child.ok("POST", "/pause")
        assert (visit(host).status_code, visit(its_host).status_code) == (200, 409)
        stored = f"{service.host_env['DAYFLY_HOME']}/service/previews/{child.id}"
        service.run("test", "-e", stored)
    assert (visit(host).status_code, visit(its_host).status_code) == (200, 404)
    wait_until(lambda: service.run("test", "-e", stored, status=None).returncode == 1)


def test_the_sdks_url_outlasts_a_hibernation_and_a_cold_boot(service, api):
    with api.create(persistent=True) as box, dayfly.Client(service.url, api.key) as client:
        same = dayfly.Sandbox.get(box.id, client=client)
        revoked = httpx.URL(same.preview_url(LOOPBACK_PORT)).netloc.decode()
        same.revoke_previews()
        host = httpx.URL(same.preview_url(LOOPBACK_PORT, ttl_seconds=3600)).netloc.decode()
        same.hibernate()
        assert (visit(revoked).status_code, box.status()) == (404, "hibernated")
        same.wake(cold=True)
        start_site(box)
        assert (visit(revoked).status_code, visit(host).status_code) == (404, 200)


def test_a_response_streams(site):
    host = {"Host": host_of(site.id)}
    with httpx.stream("GET", f"{Service.url}/stream", headers=host, timeout=TIMEOUT) as response:
        lines = response.iter_lines()
        assert next(lines) == "first"
        visit(host_of(site.id), "/release")
        assert list(lines) == ["second"]


def test_a_websocket_passes(site):
    upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"]
    upgrade.append("Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==")
    with Wire(head("GET /socket", None, *upgrade, host=host_of(site.id))) as wire:
        status, headers, _ = wire.reply()
        assert (status, headers["sec-websocket-accept"]) == (101, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")
        wire.send(b"\x81\x82\x20\x20\x20\x20hi")
        assert wire.reader.read() == b"\x81\x02HI"


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_the_guest_never_learns_its_id(site, case):
    host = case(host_of(site.id))
    headers = {"Origin": f"http://{host}", "Referer": f"http://{host}/page", "Kept": "yes"}
    headers |= {"X-Forwarded-Host": host, "Forwarded": f"host={host}"}
    seen = visit(host, headers=headers).text.lower()
    assert "kept: yes" in seen
    assert site.id[:8] not in seen + site.shell("hostname; env; cat /proc/cmdline")


def test_only_the_whole_id_opens_it(site):
    other = site.id[:-1] + ("0" if site.id[-1] != "0" else "1")
    for wrong in (site.id[:8], site.id[:-1], site.id + "0", other):
        assert visit(host_of(wrong)).status_code == 404, wrong


def test_a_preview_host_never_reaches_the_api(api, site):
    def ask(host):
        return exchange(head("GET /v1/me", api.key, host=host))

    assert b"max_sandboxes" in ask(f"localhost:{PORT}").body
    assert ask(host_of(site.id)).body.startswith(b"GET /v1/me ")
    for host in (host_of(site.id[:8]), host_of(site.id, 0), host_of(site.id, 65536)):
        assert ask(host).status == 404, host
    assert b"max_sandboxes" not in ask(f"{SITE_PORT}-{site.id}.localhost.:{PORT}").body


def test_a_visit_wakes_it(site):
    for host in (host_of(site.id), signed(site, SITE_PORT)):
        site.ok("POST", "/hibernate")
        assert visit(host).is_success
        assert site.status() == "running"


def test_the_operator_moves_previews_or_turns_them_off(service, site):
    with service.restarted("--preview-url", "https://previews.test"):
        assert site.ok("GET")["preview_url"] == f"https://{{port}}-{site.id}.previews.test"
        assert visit(f"{SITE_PORT}-{site.id}.previews.test").is_success
        assert visit(host_of(site.id)).is_client_error
        service.restart("--no-previews")
        assert site.ok("GET")["preview_url"] is None
        assert visit(host_of(site.id)).is_client_error
    assert visit(host_of(site.id)).is_success
