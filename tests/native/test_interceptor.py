"""What the real host gets of a secret, and what the guest gets back."""

import base64
import gzip
import random
import socket
import ssl
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote

import pytest

from intercepting import SECRET, VALUE, Interceptor, Link
from internet import issue_certificate

BEARER, MASK = f"Bearer {VALUE}", "*" * len(VALUE)
CHUNKED = "Transfer-Encoding: chunked"
UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Interceptor(tmp_path_factory.mktemp("interceptor")) as made:
        yield made


@pytest.fixture
def interceptor(running):
    running.set(SECRET)
    yield running
    assert running.process.poll() is None


@pytest.fixture
def link(interceptor):
    return interceptor.connect()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def frame(first, payload):
    size = len(payload)
    length = bytes([size]) if size < 126 else b"\x7f" + size.to_bytes(8)
    return bytes([first]) + length + payload


def read_frame(reader):
    first, size = reader.read(2)
    if size > 125:
        size = int.from_bytes(reader.read(2 if size == 126 else 8))
    return first, reader.read(size)


def open_websocket(link):
    link.send("GET /", *UPGRADE, "Sec-WebSocket-Extensions: permessage-deflate")
    headers = link.received()
    assert (headers["authorization"], headers["upgrade"]) == (BEARER, "websocket")
    assert "sec-websocket-extensions" not in headers
    link.reply(*UPGRADE, f"Sec-WebSocket-Protocol: {VALUE}", status="101 Switching Protocols")
    assert MASK.encode() in b"".join(iter(link.at_guest.readline, b"\r\n"))


def test_each_request_gets_it_in_place_of_the_guests_header(interceptor, link):
    assert link.guest.selected_alpn_protocol() == "http/1.1"
    for _ in range(3):
        link.send("GET /user?key=private", "authorization: mine", "AUTHORIZATION: too", "A: b")
        head = b"".join(iter(link.at_host.readline, b"\r\n")).decode()
        assert head.lower().count("authorization") == 1
        assert f"\r\nAuthorization: {BEARER}\r\n" in head and "\r\nA: b\r\n" in head
        link.reply(body=b"hello")
        assert link.response().read() == b"hello"
    logged = {"secret": "api", "method": "GET", "path": "/user", "name": "web.test"}
    assert logged.items() <= interceptor.log()[-1].items()


def test_the_same_seed_gives_the_same_authority(interceptor, tmp_path):
    with Interceptor(tmp_path) as copy:
        copy.authority = interceptor.authority
        assert copy.connect().ask()["authorization"] == BEARER
    with Interceptor(tmp_path, seed="08") as stranger:
        stranger.authority = interceptor.authority
        with pytest.raises(ssl.SSLCertVerificationError):
            stranger.connect()


@pytest.mark.parametrize("fault", ["another authority", "another name"])
def test_a_host_with_a_bad_certificate_gets_nothing(interceptor, tmp_path, fault):
    name, server = "unlisted.example", None
    if fault == "another authority":
        name, server = "web.test", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(*issue_certificate(tmp_path))
    interceptor.set(SECRET | {"hosts": [name]})
    link = interceptor.connect(name, server=server)
    assert link.host is None
    link.send(host=name)
    response = link.response()
    assert response.status == 502 and b"certificate is refused" in response.read()


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize("host", ["other.test", "web.test:444", "web.test.other.test", "192.0.2.1"])
def test_another_host_in_the_request_is_refused(link, host, earlier):
    for _ in range(earlier):
        assert link.ask(host="WEB.test.:443")["authorization"] == BEARER
    link.send(host=host)
    assert link.response().status == 421
    assert link.received() is None


AMBIGUOUS = [
    b"POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: +1\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: web.test\r\nTransfer-Encoding : chunked\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: web.test\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
    b"POST / HTTP/1.0\r\nHost: web.test\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: web.test\r\nHost: other.test\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: web.test\r\nA: b\r\n Host: other.test\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: web.test\r\nA: b\rHost: other.test\r\n\r\n",
    b"GET https://other.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n",
    b"GET /a b HTTP/1.1\r\nHost: web.test\r\n\r\n",
    b"GET *@other.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n",
    b"CONNECT / HTTP/1.1\r\nHost: web.test\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: web.test\r\nA: " + b"a" * 40_000,
]


@pytest.mark.parametrize("request_bytes", AMBIGUOUS, ids=range(len(AMBIGUOUS)))
def test_an_ambiguous_request_never_reaches_the_host(link, request_bytes):
    assert link.ask()["authorization"] == BEARER
    link.guest.sendall(request_bytes)
    assert link.response().status == 400
    assert link.received() is None


@pytest.mark.parametrize(
    ("method", "status", "keeps"),
    [("POST", "200 OK", True), ("GET", "200 OK", False), ("POST", "404 Not Found", False)],
)
def test_a_body_that_the_host_may_have_ignored_ends_the_connection(link, method, status, keeps):
    """Such a host would read the next request, with its secret, as the body of this one's body."""
    body = b"POST /publish HTTP/1.1\r\nHost: web.test\r\nContent-Length: 99\r\n\r\n"
    link.send(f"{method} /", f"Content-Length: {len(body)}", body=body)
    link.send("GET /next")
    assert link.received() and link.at_host.read(len(body)) == body
    link.reply(status=status)
    assert link.response().will_close != keeps
    assert (link.received() is not None) == keeps


def test_only_its_methods_and_paths_get_it(interceptor, link):
    interceptor.set(SECRET | {"methods": ["GET", "PUT"], "paths": ["/repos/me", "/other/"]})
    inside = ["/repos/me", "/repos/me/", "/repos/me?a=../..", "/repos/me/a...b", "/other"]
    inside += ["/repos/me/%40a%2Fb", "/repos/me/./.git", "/repos/me/%C3%A9"]
    outside = [
        "/",
        "/repos",
        "/repos/meg",
        "/Repos/me",
        "//repos/me",
        "/repos/me%2f..",
        "/x?/other",
    ]
    climbs = "../ .. %2e%2e/ .%2E/ ..%2f ..%5c ..\\ ..;/ %252e%252e/ %c0%ae%c0%ae/ ..%20/ ..%00/"
    climbs += " %u002e%u002e/ %ef%bc%8e%ef%bc%8e/ a/../../ ..%3f/ .%09./"
    outside += [f"/repos/me/{climb}" for climb in climbs.split()]
    got = {path: link.ask(f"GET {path}").get("authorization") for path in inside + outside}
    assert got == dict.fromkeys(inside, BEARER) | dict.fromkeys(outside)
    assert link.ask("DELETE /repos/me", "Authorization: mine")["authorization"] == "mine"
    assert "secret" not in interceptor.log()[-1]


def test_no_header_turns_a_request_with_a_secret_elsewhere(link):
    overrides = ["X-HTTP-Method-Override: DELETE", "X_Original_URL: /", "X-Forwarded-Host: a"]
    assert link.ask("GET /", *overrides).keys() == {"host", "accept-encoding", "authorization"}
    assert len(link.ask("TRACE /", *overrides)) == 5


def test_the_longest_prefix_wins_and_other_headers_add_up(interceptor, link):
    interceptor.set(
        SECRET,
        SECRET | {"name": "narrow", "value": "the-narrow-one", "paths": ["/a"]},
        SECRET | {"name": "key", "value": "another-header", "header": "X-Key: k={};"},
        SECRET
        | {"name": "far", "value": "another-host", "hosts": ["other.test"], "header": "B: {}"},
    )
    assert link.ask("GET /b")["authorization"] == BEARER
    assert link.ask("GET /a", "X_Key: mine") == {
        "host": "web.test",
        "accept-encoding": "identity",
        "authorization": "Bearer the-narrow-one",
        "x-key": "k=another-header;",
    }


@pytest.mark.parametrize("allows", [False, True])
def test_plain_http_gets_it_only_if_it_says_so(interceptor, allows):
    interceptor.set(SECRET | {"plain_http": allows})
    link = Link(*interceptor.hand_over(port=80, is_plain=True))
    assert ("authorization" in link.ask()) == allows


def test_an_echo_is_masked_in_all_its_forms(interceptor, link):
    interceptor.set(SECRET | {"basic": "me", "header": None})
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    link.send()
    assert link.received()["authorization"] == f"Basic {login}"
    forms = [VALUE, login.rstrip("="), VALUE.replace("/", "\\/"), quote(VALUE), quote(VALUE, "")]
    forms += [VALUE.replace("+", "\\u002B"), VALUE.replace("/", "%2f").replace("_", "\\u005f")]
    echo, masked = " ".join([*forms, VALUE[1:]]), " ".join(["*" * len(one) for one in forms])
    link.reply(
        f"Content-Length: {len(echo)}", f"A: {echo}", body=echo.encode(), status=f"400 {echo}"
    )
    response = link.response()
    shown = {response.reason, response.headers["A"], response.read().decode()}
    assert shown == {f"{masked} {VALUE[1:]}"}


def test_an_echo_is_masked_wherever_it_is_split(link):
    for cut in range(1, len(VALUE)):
        link.send()
        link.received()
        link.reply(CHUNKED, body=chunk(f"a {VALUE[:cut]}".encode()))
        response = link.response()
        assert response.read(2) == b"a "
        trailer = f"0\r\nEcho: {VALUE}\r\n\r\n".encode()
        link.host.sendall(chunk(f"{VALUE[cut:]}{VALUE}".encode()) + trailer)
        assert response.read().decode() == MASK * 2


def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(link):
    for guess in (VALUE[:5], "wrong"):
        link.send()
        link.received()
        link.reply(CHUNKED, body=chunk(f"a {guess}".encode()))
        response = link.response()
        assert response.read1() == b"a "
        link.host.sendall(chunk(b""))
        assert response.read().decode() == guess


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ],
)
def test_an_echo_is_masked_when_the_host_compresses_unasked(link, name, encode):
    link.send("GET /", "Accept-Encoding: br, gzip")
    assert link.received()["accept-encoding"] == "identity"
    body = encode(VALUE.encode() * 200_000)
    link.reply(f"Content-Encoding: {name}", f"Content-Length: {len(body)}", body=body)
    response = link.response()
    assert response.read() == MASK.encode() * 200_000
    assert "Content-Encoding" not in response.headers
    assert link.ask()


@pytest.mark.parametrize(
    "fields",
    [
        ["Content-Encoding: br"],
        ["Content-Encoding: gzip", "Content-Encoding: gzip"],
        ["Transfer-Encoding: gzip, chunked"],
        [f"A: {VALUE[:5]}", f" {VALUE[5:]}"],
        ["A: " + "a" * 70_000],
    ],
    ids=["brotli", "twice", "transfer", "folded", "long"],
)
def test_a_response_that_cannot_be_searched_is_withheld(link, fields):
    link.send()
    link.received()
    with suppress(OSError):
        link.reply(*fields, body=b"unreadable")
    response = link.response()
    assert response.status == 502 and response.read().startswith(b"dayfly: the host's response")


def test_events_and_uploads_pass_as_they_come(link):
    link.send("POST /", CHUNKED, "Expect: 100-continue")
    assert link.received()["transfer-encoding"] == "chunked"
    link.host.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    link.reply(CHUNKED, "Content-Type: text/event-stream", "Alt-Svc: h3")
    response = link.response()
    assert "Alt-Svc" not in response.headers
    for number in range(3):
        link.guest.sendall(chunk(b"%d" % number))
        assert link.at_host.read(6) == chunk(b"%d" % number)
        link.host.sendall(chunk(f"data: {VALUE}\n\n".encode()))
        assert response.read1().decode() == f"data: {MASK}\n\n"


def test_large_bodies_pass_unchanged_in_both_directions(link):
    body = random.Random(1).randbytes(8 << 20)
    with ThreadPoolExecutor() as pool:
        pool.submit(link.send, "PUT /", f"Content-Length: {len(body)}", body=body)
        assert link.received() and link.at_host.read(len(body)) == body
    with ThreadPoolExecutor() as pool:
        pool.submit(link.reply, body=body)
        assert link.response().read() == body


def test_a_head_keeps_its_length_and_an_unframed_body_its_end(link):
    link.send("HEAD /")
    link.received()
    link.reply("Content-Length: 7")
    assert link.response("HEAD").headers["Content-Length"] == "7"
    link.send()
    link.received()
    link.reply("A: b", body=VALUE.encode())
    with suppress(OSError):
        link.host.unwrap()
    assert link.response().read().decode() == MASK


def test_a_cut_does_not_look_like_an_end_or_release_a_part_of_the_secret(link):
    link.send()
    link.received()
    link.reply("A: b", body=f"half {VALUE[:-1]}".encode())
    link.at_host.close()
    link.host.close()
    response = link.response()
    assert response.read1() == b"half "
    with pytest.raises(OSError):
        response.read1()


def test_a_host_may_end_a_body_without_the_notice_of_tls(link):
    link.send()
    link.received()
    link.reply("A: b", body=b"the last word")
    link.host.shutdown(socket.SHUT_WR)
    assert link.response().read(13) == b"the last word"


def test_a_trailer_never_reaches_the_host(link):
    link.send("POST /", CHUNKED, body=b"0\r\nX-HTTP-Method-Override: DELETE\r\n\r\n")
    assert link.response().status == 400
    with suppress(OSError):
        assert b"DELETE" not in link.at_host.read()


def test_a_long_path_does_not_hide_its_end_from_the_log(interceptor, link):
    link.ask(f"GET /{'./' * 3000}admin")
    assert interceptor.log()[-1]["path"].endswith("./admin")


def test_websockets_work_and_their_echoes_are_masked(link):
    open_websocket(link)
    link.guest.sendall(b"any bytes")
    assert link.at_host.read(9) == b"any bytes"
    link.host.sendall(frame(0x81, VALUE[:4].encode()))
    assert read_frame(link.at_guest) == (0x81, VALUE[:4].encode())

    value = VALUE.encode()
    link.host.sendall(frame(0x01, b"a " + value[:9]) + frame(0x89, value) + frame(0x80, value[9:]))
    expected = [(0x01, b"a "), (0x89, MASK.encode()), (0x80, MASK.encode())]
    assert [read_frame(link.at_guest) for _ in expected] == expected

    link.host.sendall(frame(0x82, value * 3000))
    frames = [read_frame(link.at_guest)]
    while not frames[-1][0] & 0x80:
        frames.append(read_frame(link.at_guest))
    assert [first & 0x0F for first, _ in frames] == [2] + [0] * (len(frames) - 1)
    assert b"".join(payload for _, payload in frames) == MASK.encode() * 3000


@pytest.mark.parametrize("header", [(0xC1, 4), (0x81, 0x80), (0x80, 4)])
def test_a_frame_that_cannot_be_searched_ends_the_websocket(link, header):
    open_websocket(link)
    link.host.sendall(struct.pack("BB4s", *header, b"data"))
    with pytest.raises(OSError):
        link.at_guest.read(1)


def test_a_change_reaches_open_connections_and_a_removal_cuts_them(interceptor, link):
    other = interceptor.connect()
    open_websocket(other)
    interceptor.set(SECRET | {"value": "the-new-value"})
    assert link.ask()["authorization"] == "Bearer the-new-value"
    other.host.sendall(frame(0x81, VALUE.encode()))
    assert read_frame(other.at_guest) == (0x81, MASK.encode())

    interceptor.set()
    assert "authorization" not in link.ask()
    with pytest.raises(OSError):
        other.at_guest.read(1)


def test_it_takes_only_so_many_connections(tmp_path):
    with Interceptor(tmp_path) as interceptor:
        interceptor.set(SECRET | {"plain_http": True})
        links = [Link(*interceptor.hand_over(port=80, is_plain=True)) for _ in range(257)]
        assert links[-1].guest.recv(1) == b""
        assert links[-2].ask()["authorization"] == BEARER
