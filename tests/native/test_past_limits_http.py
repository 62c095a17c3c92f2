"""A request far past a limit is refused by that limit, in little memory and time."""

import http.client
import json
import os
import select
import socket
import subprocess

import pytest

import caps
from caps import capped_fixture, crowded, nested  # noqa: F401
from internet import namespace
from vmm_process import TIMEOUT

KIB, MIB = 1 << 10, 1 << 20
# A server that has taken this much of a request with no end is not going to refuse it.
ENOUGH = 64 * MIB
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
CHUNK = b"1000\r\n%b\r\n" % (b" " * 0x1000)
TOO_DEEP = "nests deeper than 32 levels"


def declared(size):
    return b"Content-Length: %d\r\n\r\n" % size


def body(data):
    return declared(len(data)) + data


def ask(connection, request, refrain):
    """Sends the request, then the refrain until there is an answer. Returns its status and text."""
    connection.sendall(request)
    sent = 0
    while refrain and not select.select([connection], [connection], [], TIMEOUT)[0]:
        assert sent < ENOUGH, "it is never refused"
        more = refrain * (1 + 16 * KIB // len(refrain))
        connection.sendall(more)
        sent += len(more)
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read().decode()


def cases(table):
    names = ("sent", "refrain", "status", "words")
    return pytest.mark.parametrize(names, table.values(), ids=table)


PUT = b"PUT /mmds HTTP/1.1\r\n"
TO_THE_VMM = {
    "path": (b"GET /", b"x", 400, "255 bytes"),
    "blank lines": (b"", b"\r\n", 400, "8192 bytes"),
    "header": (PUT + b"A: ", b"x", 400, "8192 bytes"),
    "headers": (PUT, b"A: b\r\n", 400, "8192 bytes"),
    "length": (PUT + declared(2**60), b" ", 400, "51200 bytes"),
    "chunks": (PUT + CHUNKED, CHUNK, 400, "51200 bytes"),
    "chunk": (PUT + CHUNKED + b"fffffffffffffff\r\n", b" ", 400, "51200 bytes"),
    "chunk extension": (PUT + CHUNKED + b"1;", b"x", 400, "8192 bytes"),
    "trailers": (PUT + CHUNKED + b"0\r\n", b"A: b\r\n", 400, "8192 bytes"),
    "deep": (PUT + body(nested(25_000)), b"", 400, TOO_DEEP),
    "depth at the limit": (PUT + body(nested(32)), b"", 204, ""),
    "body at the limit": (PUT + body(crowded("a", 50 * KIB).ljust(50 * KIB)), b"", 204, ""),
}


@cases(TO_THE_VMM)
def test_request_to_the_vmm(capped, sent, refrain, status, words):
    answer = ask(capped().api, sent, refrain)
    assert answer[0] == status and words in answer[1], answer


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A key, and a function that connects. The service has a network namespace to itself."""
    if os.geteuid() != 0:
        pytest.skip("the service needs root")
    home = str(tmp_path_factory.mktemp("service"))
    env = os.environ | {"DAYFLY_HOME": home, "XDG_CONFIG_HOME": home}
    key = subprocess.check_output(["dayfly", "key", "create", "test"], env=env).strip()
    command = [*caps.NO_RAISING, "dayflyd", "--prepare", "none"]
    with namespace():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        options = {"env": env, "stdout": subprocess.PIPE, "preexec_fn": caps.impose}
        with subprocess.Popen(command, **options) as daemon:
            try:
                assert any(line.startswith(b"listening") for line in daemon.stdout)
                yield key, lambda: socket.create_connection(("127.0.0.1", 7878), TIMEOUT)
            finally:
                daemon.terminate()


def head(line):
    return line + b" HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer KEY\r\n"


GET, POST = head(b"GET /healthz"), head(b"POST /v1/sandboxes")
UPLOAD = head(b"PUT /v1/sandboxes/abcdef01-0000-4000-8000-000000000000/fs?path=a")
UNKNOWN = "is not a supported field"


def allowing(count):
    return body(json.dumps({"template": "absent", "allow": ["a.test"] * count}).encode())


TO_THE_SERVICE = {
    "path": (b"GET /", b"x", 413, "16 KiB"),
    "blank lines": (b"", b"\r\n", 413, "16 KiB"),
    "a few blank lines": (b"\r\n" * 100 + GET + b"\r\n", b"", 200, ""),
    "header": (GET + b"A: ", b"x", 413, "16 KiB"),
    "headers": (GET + b"A: b\r\n" * 2000 + b"\r\n", b"", 400, "100 headers"),
    "headers at the limit": (GET + b"A: b\r\n" * 98 + b"\r\n", b"", 200, ""),
    "length": (POST + declared(2**60), b" ", 413, "4194304 bytes"),
    "chunks": (POST + CHUNKED, CHUNK, 413, "4194304 bytes"),
    "chunk": (POST + CHUNKED + b"fffffffffffffff\r\n", b" ", 413, "4194304 bytes"),
    "chunk extension": (POST + CHUNKED + b"1;", b"x", 400, "too many header bytes"),
    "trailers": (POST + CHUNKED + b"0\r\n", b"A: b\r\n", 400, "too many header bytes"),
    "deep": (POST + body(nested(60_000)), b"", 400, TOO_DEEP),
    "crowded": (POST + body(crowded("a", 4 * MIB)), b"", 413, "65536 values"),
    "body at the limit": (POST + body(crowded("a", 96 * KIB).ljust(4 * MIB)), b"", 400, UNKNOWN),
    "rules": (POST + allowing(60_000), b"", 400, "at most 4096"),
    "file": (UPLOAD + declared(2**60), b" ", 413, "64 GiB"),
    "file at the limit": (UPLOAD + declared(64 << 30), b"", 404, "no such sandbox"),
}


@cases(TO_THE_SERVICE)
def test_request_to_the_service(service, sent, refrain, status, words):
    key, connect = service
    with connect() as connection:
        answer = ask(connection, sent.replace(b"KEY", key), refrain)
    assert answer[0] == status and words in answer[1], answer
