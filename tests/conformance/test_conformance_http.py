"""Awkward and broken HTTP, which must stall neither the guest nor another client."""

import json

import pytest

from calls import BOOT, shows
from differences import CHUNKED_BODY
from subject import here
from vmm_process import format_request

GET = b"GET / HTTP/1.1\r\n\r\n"
BODY = b'{"state": "Resumed"}'
LIMIT = 51200


def head(*headers, length=20):
    lines = ["PATCH /vm HTTP/1.1", *headers, f"Content-Length: {length}"]
    return "\r\n".join(lines).encode() + b"\r\n\r\n"


def assert_alive(vmm):
    assert vmm.play(shows("/", {"state": "Running"})).answers()


@pytest.fixture
def vmm(launch):
    return launch().play(*BOOT)


REQUESTS = {
    "HTTP/1.0": (b"GET / HTTP/1.0\r\n\r\n", 200),
    "absolute URI": (b"GET http://localhost/version HTTP/1.1\r\n\r\n", 200),
    "any content type": (head("Content-Type: application/x-www-form-urlencoded") + BODY, 204),
    "usual headers": (head("Host: x", "Accept: */*", "Accept-Encoding: gzip") + BODY, 204),
    "lower case": (head().replace(b"Content-Length", b"content-length") + BODY, 204),
    "largest body": (head(length=LIMIT) + BODY.ljust(LIMIT), 204),
    "oversized body": (head(length=LIMIT + 1), 400),
    "oversized header": (head("X: " + "x" * 20000), 400),
    "oversized path": (b"GET /" + b"x" * 20000 + b" HTTP/1.1\r\n\r\n", 400),
    "huge length": (head(length=1 << 64), 400),
    "negative length": (head(length=-1), 400),
    "length in words": (head(length="twenty"), 400),
    "no colon": (head("nonsense") + BODY, 400),
    "no version": (b"GET /\r\n\r\n", 400),
    "unknown version": (b"GET / HTTP/2.0\r\n\r\n", 400),
    "POST": (b"POST /actions HTTP/1.1\r\n\r\n", 400),
    "binary": (bytes(range(128, 256)) + b"\r\n\r\n", 400),
    "chunked": (
        b"PATCH /vm HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n14\r\n%b\r\n0\r\n\r\n" % BODY,
        CHUNKED_BODY,
    ),
    "deep JSON": (format_request("PUT", "/mmds", b"[" * 40000), 400),
    "query": (b"GET /version?a=b HTTP/1.1\r\n\r\n", 400),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_gets_its_status(vmm, name):
    request, status = REQUESTS[name]
    client = vmm.new_client()
    client.send(request)
    assert client.receive()[0] == here(status)
    assert_alive(vmm)


def test_a_slow_request_holds_nothing_up(vmm):
    client = vmm.new_client()
    for byte in head() + BODY:
        assert_alive(vmm)
        client.send(bytes([byte]))
    assert client.receive()[0] == 204


def test_pipelined_requests_are_answered_in_order(vmm):
    client = vmm.new_client()
    client.send(
        (format_request("PATCH", "/vm", {"state": "Paused"}) + GET + head() + BODY + GET) * 3
    )
    replies = [client.receive() for _ in range(12)]
    outcomes = [json.loads(body)["state"] if body else status for status, _, body in replies]
    assert outcomes == [204, "Paused", 204, "Running"] * 3
    assert_alive(vmm)


def test_a_client_that_expects_100_continue_gets_it(vmm):
    client = vmm.new_client()
    client.send(head("Expect: 100-continue"))
    assert client.receive()[0] == 100
    assert_alive(vmm)
    client.send(BODY)
    assert client.receive()[0] == 204


def test_an_oversized_body_is_not_invited(vmm):
    client = vmm.new_client()
    client.send(head("Expect: 100-continue", length=LIMIT + 1))
    assert client.receive()[0] == 400


@pytest.mark.parametrize("sent", [b"", GET[:5], GET, head() + BODY[:5]])
def test_clients_may_leave_at_any_point(vmm, sent):
    for _ in range(20):
        client = vmm.new_client()
        client.send(sent)
        client.close()
        assert_alive(vmm)


def test_a_client_that_never_reads_holds_nothing_up(vmm):
    vmm.new_client().send(b"GET /vm/config HTTP/1.1\r\n\r\n" * 1000)
    for _ in range(50):
        assert_alive(vmm)


def test_ten_clients_at_once(vmm):
    clients = [vmm.new_client() for _ in range(9)]
    for client in clients:
        client.send(GET)
    assert [client.receive()[0] for client in clients] == [200] * 9
    assert_alive(vmm)


@pytest.mark.parametrize("limit", [100, 1_000_000])
def test_a_flag_sets_the_largest_body_and_with_it_the_largest_metadata(launch, limit):
    vmm = launch("--http-api-max-payload-size", str(limit))
    vmm.call("PUT /mmds", b'{"a":"%b"}' % (b"x" * (limit - 8)))
    vmm.call("PATCH /mmds", {"b": "x"}, 413)
    client = vmm.new_client()
    client.send(head(length=limit + 1))
    assert client.receive()[0] == 400
