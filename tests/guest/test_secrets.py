"""Secrets in real guests. tests/native/test_interceptor.py has the details of HTTP."""

import base64
import json
import os
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from cli import HOME, TIMEOUT, dayfly, refusal, start, wait_until
from host import status
from internet import ECHO, HTTP_PROXY, OTHER, OTHER_TLS, PROXY, SILENT, WEB, namespace
from manual import CHECKOUT, example, shell
from networked import AUTHORITY, Guest
from servers import BANNER, digest_of, read_head, serve_tcp
from stored import snapshot

pytestmark = pytest.mark.long

VALUE = "tok_the-stored-0123456789"
OWN = {"name": "own", "value": "tok_the-own-0123456789", "hosts": ["other.test"]}
BEARER, OWN_BEARER = f"Bearer {VALUE}", f"Bearer {OWN['value']}"
WITH_OWN = {"input": json.dumps(OWN).encode()}


def store(*flags, name="api", value=VALUE):
    dayfly("secret", "set", name, *(flags or ["--host", "web.test"]), input=f"{value}\n".encode())


@pytest.fixture(scope="module")
def trusting_host(running_internet, baked):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(running_internet.folder / "ca.pem"))
        yield


@pytest.fixture(scope="module")
def shared(trusting_host, running_internet):
    store("--host", "web.test", "--env", "API_TOKEN")
    with Guest("--secret", "api") as made:
        made.probe.write(AUTHORITY, running_internet.authority)
        yield made


@pytest.fixture
def guest(shared, internet):
    store()
    shared.set("--egress", "public", "--clear-deny", "--proxy", "none")
    return shared


@pytest.fixture
def sent(internet, trusting_host):
    """A function that runs curl in a sandbox, and returns the Authorization of each request that
    has reached a host. With --cacert, curl trusts only the real hosts."""

    def run(sandbox, *arguments, status=0):
        internet.forget()
        sandbox.exec("curl", "-sS", *(arguments or ["https://web.test/"]), status=status)
        return internet.web.authorizations.copy()

    return run


def children_of(sandbox):
    keeper = sandbox.inspect()["keeper_pid"]
    pids = Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()
    return {Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0]: int(pid) for pid in pids}


def test_the_manuals_example(internet, trusting_host, tmp_path):
    (tmp_path / "token.txt").write_text(f"{VALUE}\r\n")
    script = example("docs/secrets.md", "token.txt") + 'dayfly kill "$id"'
    shell(script, tmp_path)
    assert internet.web.authorizations == [BEARER]
    shell(example("docs/secrets.md", "--own-secret"), tmp_path, env=os.environ | {"TOKEN": VALUE})
    assert internet.web.authorizations == [BEARER] * 2


def test_the_host_gets_it_and_the_guest_a_placeholder(guest, internet):
    script = 'curl -sS -H "Authorization: $API_TOKEN" https://web.test/echo; echo "$API_TOKEN"'
    assert guest.shell(script).endswith(f"Bearer {'*' * len(VALUE)}\ndayfly-placeholder-api")
    assert internet.web.authorizations == [BEARER]
    assert guest.logged(event="request", secret="api", method="GET", path="/echo")
    assert (
        b"web.test:443 GET /echo, with the secret api" in dayfly("egress", "log", guest.id).stdout
    )
    assert guest.show()["secrets"] == ["api"]


@pytest.mark.slow
def test_pythons_clients_trust_it(guest, internet):
    script = "import urllib.request as u, requests, httpx\n"
    script += "for get in u.urlopen, requests.get, httpx.get: get('https://web.test/')"
    guest.exec("python3", "-c", script)
    assert internet.web.authorizations == [BEARER] * 3


STREAMER = r"""
import socket, ssl, sys
plain = socket.create_connection(("web.test", int(sys.argv[1])))
stream = ssl.create_default_context().wrap_socket(plain, server_hostname="web.test").makefile("rwb")

def send(data):
    stream.write(data)
    stream.flush()

def read_to(end):
    data = b""
    while not data.endswith(end):
        data += stream.read(1) or sys.exit("it has ended")
    return data

send(b"POST / HTTP/1.1\r\nHost: web.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
event = read_to(b"\n\n")
print(event[event.index(b"data:") :].decode().strip(), flush=True)
read_to(b"0\r\n\r\n")
send(b"GET / HTTP/1.1\r\nHost: web.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
read_to(b"\r\n\r\n")
send(b"\x81\x80mask")
print(stream.read(stream.read(2)[1]).decode())
"""


def test_one_connection_carries_a_stream_of_events_and_then_a_websocket(guest, internet):
    def talk(connection):
        with internet.web.tls.wrap_socket(connection, server_side=True) as secured:
            reader = secured.makefile("rb")
            got.append(read_head(reader)[1]["authorization"])
            got.append(reader.read(5))
            event = f"data: {BEARER}\n\n".encode()
            secured.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            secured.sendall(b"%x\r\n%s\r\n" % (len(event), event))
            has_event.wait(TIMEOUT)
            secured.sendall(b"0\r\n\r\n")
            got.append(read_head(reader)[1]["authorization"])
            secured.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            got.append(reader.read(6))
            secured.sendall(bytes([0x81, len(VALUE)]) + VALUE.encode())
            reader.read()

    got, has_event, port, mask = [], threading.Event(), OTHER_TLS + 1, "*" * len(VALUE)
    with namespace(internet.fd):
        serve_tcp("", port, talk)
    store("--host", f"web.test:{port}")
    with start("exec", guest.id, "--", "python3", "-c", STREAMER, port) as client:
        assert client.stdout.readline().decode() == f"data: Bearer {mask}\n"
        has_event.set()
        assert client.stdout.read().decode() == f"{mask}\n"
    assert got == [BEARER, b"0\r\n\r\n", BEARER, b"\x81\x80mask"]


def test_all_other_traffic_stays_as_it_is(guest, sent):
    real = "--cacert", AUTHORITY
    assert sent(guest, *real, "https://other.test/") == [None]
    assert sent(guest, *real, f"https://web.test:{OTHER_TLS}/") == [None]
    assert sent(guest, "http://web.test/") == [None]
    assert sent(guest, "-k", "-H", "Host: web.test", f"https://{WEB}/") == [None]
    assert sent(guest, *real, "--capath", "/", "https://web.test/", status=60) == []

    store("--host", f"web.test:{ECHO}", "--host", f"web.test:{OTHER_TLS}")
    assert guest.probe.greeting(OTHER, ECHO) == BANNER
    assert sent(guest, f"https://web.test:{OTHER_TLS}/") == [BEARER]


def test_bytes_that_only_look_like_the_start_of_http_pass(guest, internet):
    store("--host", f"web.test:{SILENT}")
    script = f"exec 3>/dev/tcp/{OTHER}/{SILENT}; printf PING >&3; sleep 600"
    guest.exec("bash", "-c", script, flags=["-d"])
    wait_until(lambda: internet.has_seen("PING"))


def test_a_redirect_or_another_host_header_gets_nothing(guest, sent):
    def follow(place):
        return sent(guest, "-k", "--location-trusted", f"https://web.test/to/{place}")

    assert follow("https://web.test/") == [BEARER, BEARER]
    for place in ("https://other.test/", f"https://web.test:{OTHER_TLS}/", "http://web.test/"):
        assert follow(place) == [BEARER, None]
    assert sent(guest, "-f", "-H", "Host: other.test", "https://web.test/", status=22) == []


@pytest.mark.parametrize("policy", [[], ["--allow", "web.test", "--allow", OTHER]])
@pytest.mark.parametrize(("scheme", "port"), [("https", 443), ("http", 80)])
def test_a_forged_address_leads_to_the_real_host(guest, internet, sent, policy, scheme, port):
    """The test hosts share a certificate, so only the address tells them apart."""
    forged = "--resolve", f"web.test:{port}:{OTHER}", "-k", f"{scheme}://web.test/"
    guest.set(*policy or ["--egress", "public"])
    store("--host", "notweb.test", "--plain-http")
    assert (sent(guest, *forged), internet.web.requests[0].address) == ([None], OTHER)
    store("--host", "web.test", "--plain-http")
    assert (sent(guest, *forged), internet.web.requests[0].address) == ([BEARER], WEB)


def test_it_does_not_open_the_policy(guest, internet, sent):
    direct = "--resolve", f"web.test:443:{WEB}", "https://web.test/"
    for flags in (["--egress", "none"], ["--allow", "other.test"], ["--deny", "web.test"]):
        guest.set("--egress", "public")
        assert sent(guest, *direct) == [BEARER]
        guest.set(*flags)
        assert sent(guest, *direct, status=None) == []
        assert internet.resolver.queries == []


@pytest.mark.slow
def test_it_goes_through_the_proxy_with_a_large_body(guest, internet):
    guest.set("--proxy", f"http://{PROXY}:{HTTP_PROXY}")
    assert digest_of(1 << 20) in guest.shell("curl -sS https://web.test/bytes/1048576 | sha256sum")
    assert (internet.web.authorizations, len(internet.proxy.tunnels)) == ([BEARER], 1)


def test_a_change_and_a_removal_reach_running_sandboxes(guest, sent):
    with guest.fork() as child:
        store(value="tok_the-second-one")
        assert sent(guest) == sent(child) == ["Bearer tok_the-second-one"]
        dayfly("secret", "rm", "api")
        assert (
            sent(guest, "-k", "https://web.test/")
            == sent(child, "-k", "https://web.test/")
            == [None]
        )
    assert 'no secret "api"' in refusal("create", "--secret", "api")


def test_a_running_sandbox_gets_and_loses_one(internet, sent):
    store()
    with Guest() as box:
        assert sent(box, "-k", "https://web.test/") == [None]
        assert "dayfly-interceptor" not in children_of(box)
        point = dayfly("checkpoint", "create", box.id).stdout.decode().strip()
        dayfly("egress", "set", box.id, "--secret", "api", "--own-secret", "-", **WITH_OWN)
        dayfly("restore", box.id, "--checkpoint", point)
        assert sent(box, "https://web.test/", "https://other.test/") == [BEARER, OWN_BEARER]
        box.set("--remove-secret", "own")
        assert sent(box, "-k", "https://web.test/", "https://other.test/") == [BEARER, None]
        assert 'no secret "own"' in refusal("egress", "set", box.id, "--remove-secret", "own")


@pytest.mark.slow
def test_a_diff_and_a_merge_leave_each_sandboxs_authority_alone(sent):
    store()
    with Guest("--secret", "api") as one, Guest("--secret", "api") as other:
        one.shell("touch /etc/ssl/mine")
        assert dayfly("diff", one.id, "/etc/ssl").stdout == b"A /etc/ssl/mine\n"
        one.shell("mkdir -p .pki/nssdb")
        assert dayfly("diff", one.id, ".").stdout == b"A /workspace/.pki\nA /workspace/.pki/nssdb\n"
        for path in ("/etc/ssl", "/usr/local/share"):
            dayfly("merge", one.id, other.id, path)
        other.exec("test", "-e", "/etc/ssl/mine")
        assert sent(other) == [BEARER]


@pytest.mark.slow
def test_copies_and_wakes_keep_them_but_another_keys_copy_does_not(sent):
    def both(sandbox, *flags):
        return sent(sandbox, *flags, "https://web.test/", "https://other.test/")

    store()
    with Guest("--persistent", "--secret", "api", "--own-secret", "-", **WITH_OWN) as box:
        with box.fork() as child:
            assert both(child) == [BEARER, OWN_BEARER]
        for flags in ([], ["--cold"]):
            dayfly("hibernate", box.id)
            dayfly("wake", *flags, box.id)
            assert both(box) == [BEARER, OWN_BEARER]
        with snapshot(box):
            with Guest("--from", "test") as copy:
                assert both(copy) == [BEARER, OWN_BEARER]
            with Guest("--from", "test", "--label", "dayfly/owner=0123abcd") as others:
                assert both(others, "-k") == [None, None]


def data_of(path):
    """Yields a file's contents without its holes. A file of /proc has no size, and may vanish."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if not (size := path.stat().st_size):
            yield file.read()
        while file.tell() < size:
            start = file.seek(file.tell(), os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            file.seek(start)
            yield file.read(end - start)


def holders(*paths):
    """Returns the files among those that have a secret's value."""
    values = [VALUE.encode(), OWN["value"].encode(), base64.b64encode(f"me:{VALUE}".encode())]
    files = [path for path in paths if path.is_file()]
    return {path for path in files for data in data_of(path) for one in values if one in data}


@pytest.mark.slow
def test_the_value_is_in_no_layer_log_or_process_list(sent):
    store("--host", "web.test", "--basic", "me")
    with Guest("--secret", "api", "--own-secret", "-", **WITH_OWN) as box:
        echoes = "https://web.test/echo", "https://other.test/echo"
        assert None not in sent(box, "-o", "one", "-o", "two", *echoes)
        box.shell("sync")
        commands = [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]
        with snapshot(box) as folder:
            layers = [path for path in folder.iterdir() if path.suffix != ".0"]
            kept = [*HOME.glob("secrets/**/*"), *HOME.glob("run/sandboxes/*/*")]
            assert not holders(*layers, *commands, *kept)

        # The control is a token that is given in the old way.
        box.exec("true", flags=["--env", f"TOKEN={VALUE}"])
        with snapshot(box) as folder:
            assert holders(*(path for path in folder.glob("memory.*") if path.suffix != ".0"))


def test_the_interceptor_is_jailed_and_its_end_cuts_the_network(guest, sent):
    assert sent(guest) == [BEARER]
    programs = children_of(guest)
    pid, gateway = programs["dayfly-interceptor"], programs["dayfly-gateway"]
    facts = status(pid)
    assert (facts["Seccomp"], int(facts["CapEff"], 16)) == ("2", 0)
    assert facts["Uid"] not in (status(gateway)["Uid"], status(os.getpid())["Uid"])
    assert os.listdir(f"/proc/{pid}/root") == []
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink(f"/proc/{gateway}/ns/net")

    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: guest.show()["cut_off"])
    guest.set("--egress", "public")
    assert sent(guest) == [BEARER]


def test_a_sample_of_a_grant_opens(box, sent):
    sample = CHECKOUT / "tests/samples/secrets-1"
    shutil.copytree(sample / "secrets", HOME / "secrets", dirs_exist_ok=True)
    with snapshot(box) as folder:
        manifest = json.loads((folder / "snapshot.json").read_text())
        manifest["egress"]["secrets"] = (sample / "grant").read_text().strip()
        (folder / "snapshot.json").write_text(json.dumps(manifest))
        with Guest("--from", "test") as copy:
            got = sent(copy, "http://web.test/", "http://other.test/")
    assert got == ["Bearer the-stored-sample", "Bearer the-own-sample"]
