"""Requests that are odd, slow, too large or wrong."""

import json
import socket
from contextlib import ExitStack

import pytest

from api import refusal
from wire import Wire, chunk, exchange, head

pytestmark = pytest.mark.usefixtures("service")

MAX_JSON, MAX_HEAD = 4 << 20, 16 << 10
CHUNKED = "Transfer-Encoding: chunked"
ECHO = b'{"cmd": "echo hello"}'


def stdout_of(reply):
    assert reply.status == 200, reply
    return json.loads(reply.body)["stdout"]


def test_slow_clients_block_nobody(api, shared_box):
    request = head(f"POST {shared_box.path}/exec", api.key, f"Content-Length: {len(ECHO)}") + ECHO
    flood = b'{"cmd": "cat /dev/zero"}'
    stream = head(f"POST {shared_box.path}/exec/stream", api.key, f"Content-Length: {len(flood)}")
    with ExitStack() as stack:
        for cut in [0, 20, -5] * 20:
            slow = stack.enter_context(Wire(request[:cut]))
        assert stack.enter_context(Wire(stream + flood)).reply().status == 200
        assert shared_box.shell("echo served") == "served"
        slow.send(request[-5:])
        assert stdout_of(slow.reply()) == "hello\n"


def test_a_head_has_a_limit():
    assert exchange(head("GET /healthz", None, "Padding: " + "x" * (MAX_HEAD - 200))).status == 200
    assert exchange(head("GET /healthz", None, "Padding: " + "x" * MAX_HEAD)).status == 413


def test_a_json_body_has_a_limit(api, shared_box):
    def post(content):
        return refusal(shared_box.request("POST", "/exec", content=content))

    assert post(ECHO.ljust(MAX_JSON)) == 200
    assert post(ECHO.ljust(MAX_JSON + 1)) == "too_large"
    assert post(b'{"x": [%b{}]}' % (b"{}," * 40000)) == "too_large"
    assert post(iter([ECHO.ljust(MAX_JSON), b" "])) == "too_large"
    assert exchange(head("POST /v1/run", api.key, f"Content-Length: {1 << 40}")).status == 413


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nNo colon\r\n\r\n",
        head("GET /healthz", None, "Content-Length: -1"),
        head("GET /healthz", None, "Content-Length: 0", "Content-Length: 5"),
        head("GET /healthz", None, "Content-Length: 5", CHUNKED) + chunk(b""),
    ],
    ids=["TLS", "no colon", "negative length", "two lengths", "length and chunks"],
)
def test_malformed_http_is_refused_and_ends_the_connection(request_bytes):
    with Wire(request_bytes + head("GET /healthz")) as wire:
        assert wire.reply().status == 400
        assert wire.reader.read() == b""


def test_malformed_bodies_and_paths_are_refused(api, shared_box):
    for body in (b"", b"{", b"[]", b'{"cmd": "\xff"}', b'{"cmd": "a\\u0000"}', b"[" * 50_000):
        assert refusal(shared_box.request("POST", "/exec", content=body)) == "invalid_request"
    for query in ("", "?path=", "?path=/etc/passwd%00"):
        assert exchange(head(f"GET {shared_box.path}/fs{query}", api.key)).status == 400, query
    broken = head(f"POST {shared_box.path}/exec", api.key, CHUNKED) + b"zz\r\n"
    assert exchange(broken).status == 400


def test_chunked_and_pipelined_requests_are_answered_in_order(api, shared_box):
    chunks = chunk(ECHO[:5]) + chunk(ECHO[5:]) + chunk(b"")
    requests = [
        head(f"POST {shared_box.path}/exec", api.key, CHUNKED) + chunks,
        head(f"PUT {shared_box.path}/fs?path=piped", api.key, "Content-Length: 3") + b"abc",
        head("GET /v1/me"),
        head("GET /healthz", None, "Connection: close"),
    ]
    with Wire(b"".join(requests)) as wire:
        assert stdout_of(wire.reply()) == "hello\n"
        assert json.loads(wire.reply().body)["bytes"] == 3
        assert [wire.reply().status, wire.reply().status, wire.reader.read()] == [401, 200, b""]


def test_the_body_of_a_refused_request_is_not_taken_for_a_request():
    inner = head("GET /healthz")
    with Wire(head("POST /v1/run", "wrong", f"Content-Length: {len(inner)}") + inner) as wire:
        assert wire.reply().status == 401
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.reader.read() == b""


def test_expect_is_met_only_for_a_request_that_can_succeed(api, shared_box):
    line = f"PUT {shared_box.path}/fs?path=expected"
    headers = ["Content-Length: 3", "Expect: 100-continue"]
    assert exchange(head(line, "wrong", *headers)).status == 401
    with Wire(head(line, api.key, *headers)) as wire:
        assert wire.reply().status == 100
        wire.send(b"abc")
        assert wire.reply().status == 200
    assert shared_box.read("expected") == b"abc"
