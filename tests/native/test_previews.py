"""What a preview's host opens, as the agent of a mock sandbox sees it."""

import errno
import json
import os
import shutil
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from internet import namespace
from mock_sandbox import DONE, MockSandbox, failure, frame

SAMPLES = Path(__file__).parents[1] / "samples"
KEY_ID = "5a391e00"
KEY = f"dfly_{KEY_ID}_{'0' * 48}"
ID, OTHER_ID = "abcdef01-0000-4000-8000-0123456789ab", "12345678-0000-4000-8000-0123456789ab"
CONNECT, CONNECT_OUTWARD = 20, 24
TIMEOUT = 30

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the service needs root")


class Site(MockSandbox):
    """It notes each connection, and echoes the request. It then keeps the connection open."""

    def __init__(self, home, id):
        super().__init__(home, id)
        self.labels = {"dayfly/owner": KEY_ID}
        self.connections = []
        self.knows = {CONNECT, CONNECT_OUTWARD}

    def _play(self, peer):
        peer.recv(32)
        peer.sendall(b"OK 1073741824\n")
        _, type, _, port = struct.unpack("<IHHH", peer.recv(10, socket.MSG_WAITALL))
        if type not in self.knows:
            peer.sendall(failure(errno.ENOTSUP, b"it does not know that request"))
            return
        self.connections.append((type, port))
        peer.sendall(frame(DONE))
        head = peer.recv(65536)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(head), head))
        peer.recv(1)


class Service(ExitStack):
    def __init__(self, home):
        super().__init__()
        self.home = home

    def restart(self, *flags):
        self.close()
        env = os.environ | {"DAYFLY_HOME": str(self.home)}
        command = ["dayflyd", "--prepare", "none", *flags]
        daemon = self.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        self.callback(daemon.terminate)
        assert any(line.startswith(b"listening") for line in daemon.stdout)


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, ID) as made:
        yield made


@pytest.fixture(autouse=True)
def service(tmp_path, site):
    shutil.copytree(SAMPLES / "key-1", tmp_path, dirs_exist_ok=True)
    with namespace(), Service(tmp_path) as made:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        made.restart()
        yield made


def request(method, path, headers, body=None):
    with closing(HTTPConnection("127.0.0.1", 7878, TIMEOUT)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def call(method, path="", id=ID, status=200, **fields):
    headers = {"Authorization": f"Bearer {KEY}"}
    got, text = request(method, f"/v1/sandboxes/{id}{path}", headers, json.dumps(fields))
    assert got == status, text
    return json.loads(text)


def sign(port, **fields):
    return call("POST", "/previews", port=port, **fields)["url"].removeprefix("http://")


def visit(host, **headers):
    return request("GET", "/", {"Host": host, **headers})


def statuses(*hosts):
    return [visit(host)[0] for host in hosts]


def stay(host):
    """Opens a connection to a preview host, and returns it once the response has begun."""
    client = socket.create_connection(("127.0.0.1", 7878), TIMEOUT)
    client.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    assert client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
    return client


def await_end(client):
    while client.recv(4096):
        pass


def test_a_signed_host_opens_its_port_and_no_other(site):
    host = sign(8000)
    assert statuses(host, host.upper(), host.replace("8000-", "9000-")) == [200, 200, 404]
    assert site.connections == [(CONNECT, 8000)] * 2


def test_a_signed_host_has_nothing_of_the_id_and_fits_dns():
    label = sign(65535).partition(".")[0]
    assert len(label) <= 63
    assert ID[:8] not in label and ID[-8:] not in label


def test_every_digit_of_a_token_counts(site):
    host = sign(8000, ttl_seconds=600)
    places = range(len("8000-"), host.index("."))
    forged = [f"{host[:at]}{int(host[at], 16) ^ 1:x}{host[at + 1 :]}" for at in places]
    assert set(statuses(*forged, host.replace(".", "0."), host[:20] + host[21:])) == {404}
    assert site.connections == []
    assert statuses(host) == [200]


def test_a_signature_is_for_one_sandbox(tmp_path):
    with Site(tmp_path, OTHER_ID) as other:
        ours, theirs = sign(8000), sign(8000, id=OTHER_ID)
        handle = len("8000-") + 16
        assert statuses(theirs[:handle] + ours[handle:], ours) == [404, 200]
        assert other.connections == []
        call("POST", "/previews/revoke")
        assert statuses(ours, theirs) == [404, 200]


def test_a_host_expires_and_takes_its_connections_with_it():
    start = time.time()
    host = sign(8000, ttl_seconds=2)
    with stay(host) as client:
        await_end(client)
    assert time.time() >= start + 2
    assert statuses(host) == [404]


def test_a_revocation_ends_a_port_or_all_and_outlasts_a_restart(service):
    first, other = sign(8000), sign(9000)
    with stay(first) as revoked, stay(other) as spared:
        call("POST", "/previews/revoke", port=8000)
        await_end(revoked)
        spared.settimeout(1.5)
        with pytest.raises(TimeoutError):
            await_end(spared)
    second = sign(8000)
    service.restart()
    assert statuses(first, second, other) == [404, 200, 200]
    call("POST", "/previews/revoke")
    assert statuses(first, second, other, sign(8000), sign(9000)) == [404, 404, 404, 200, 200]


def test_only_so_many_ports_are_revoked_one_by_one(tmp_path):
    (tmp_path / "service/previews").mkdir()
    generations = {str(port): port for port in range(1, 256)}
    (tmp_path / "service/previews" / ID).write_text(
        json.dumps({"version": 1, "generations": generations})
    )
    call("POST", "/previews/revoke", port=256)
    assert "revoke all" in call("POST", "/previews/revoke", port=257, status=409)["error"]
    assert call("POST", "/previews/revoke")["signed_previews"]["generations"] == {"*": 257}


def test_revocations_that_cannot_be_read_open_nothing(tmp_path):
    host = sign(8000)
    call("POST", "/previews/revoke")
    for text in ("", "{}", '{"version": 2, "generations": {}}'):
        (tmp_path / "service/previews" / ID).write_text(text)
        assert statuses(host) == [404]


def test_revoking_the_key_ends_its_hosts(tmp_path):
    host = sign(8000)
    with stay(host) as client:
        env = os.environ | {"DAYFLY_HOME": str(tmp_path)}
        subprocess.run(["dayfly", "key", "revoke", KEY_ID], env=env, check=True)
        await_end(client)
    assert statuses(host) == [404]


def test_no_header_tells_the_guest_of_a_token():
    host, other = sign(8000), sign(9000)
    _, seen = visit(host, Origin=f"http://{other}", Referer=f"http://{host}/a", Via=host)
    assert "Origin: null" in seen and "Referer: http://localhost:8000/a" in seen
    assert host[5:21] not in seen


def test_bad_fields_are_named():
    for fields in ({}, {"port": 0}, {"port": 65536}, {"port": "80"}):
        assert "port" in call("POST", "/previews", status=400, **fields)["error"]
    assert "ttl_seconds" in call("POST", "/previews", status=400, port=1, ttl_seconds=0)["error"]
    assert "port" in call("POST", "/previews/revoke", status=400, port=0)["error"]


def test_the_hosts_and_revocations_of_version_1_still_hold(tmp_path):
    shutil.copytree(SAMPLES / "previews-1", tmp_path, dirs_exist_ok=True)
    labels = {
        "8000-22b51798d6b3d62a00000000e0d613ac80ca894c8fbe166c834c26fd": 404,
        "8000-22b51798d6b3d62a000000000fdbcd5642198b8aaf52e91ddf3731da": 200,
        "9000-22b51798d6b3d62aee6b280070d7f26c51a878590b05b2d6781792bd": 200,
    }
    assert {label: visit(f"{label}.localhost")[0] for label in labels} == labels


def test_an_id_asks_only_for_the_outward_address_even_of_an_old_agent(site):
    assert statuses(f"9222-{ID}.localhost") == [200]
    site.knows = {CONNECT}
    status, text = visit(f"9222-{ID}.localhost")
    assert status == 501 and "newer agent" in text
    assert site.connections == [(CONNECT_OUTWARD, 9222)]
    assert statuses(sign(8000)) == [200]


def test_the_operator_turns_off_previews_by_id_or_all(service):
    hosts = f"8000-{ID}.localhost", sign(8000)
    assert statuses(*hosts) == [200, 200]
    service.restart("--no-id-previews")
    assert statuses(*hosts) == [404, 200]
    assert call("GET")["preview_url"] is None
    service.restart("--no-previews")
    assert statuses(*hosts) == [404, 404]
    assert call("GET")["signed_previews"] is None
    call("POST", "/previews", port=8000, status=501)


def test_a_preview_does_not_tell_why_a_wake_failed(tmp_path):
    shutil.copytree(SAMPLES / "sandboxes-1/persistent", tmp_path / "persistent")
    (folder,) = (tmp_path / "persistent").iterdir()
    manifest = json.loads((folder / "sandbox.json").read_text())
    manifest["labels"] = {"dayfly/owner": KEY_ID}
    (folder / "sandbox.json").write_text(json.dumps(manifest))

    status, text = visit(sign(8000, id=folder.name))
    assert folder.name in call("POST", "/wake", id=folder.name, status=500)["error"]
    assert status == 409 and "cannot be reached" in text and folder.name[:8] not in text
