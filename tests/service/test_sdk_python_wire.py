"""The Python SDK against a scripted server, for what the real service does not do on demand."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dayfly
import pytest
import yaml
from dayfly import AsyncSandbox, Client, Sandbox
from dayfly._events import Events

from harness import CHECKOUT


def answer(body, status=200, headers=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return status, {"Content-Length": len(data)} | (headers or {}), data


HEALTHY = answer({"status": "ok"})
BUILDING = answer({"error": "wait", "code": "template_not_ready"}, 503, {"Retry-After": 7})
CREATED = answer(
    dict.fromkeys(dayfly.SandboxInfo.__annotations__) | {"id": "one", "usage": {}, "newer": 1}
)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        status, headers, data = self.server.answers.pop(0)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = respond


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Starts a server with these answers, and points DAYFLY_API_URL at it."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("DAYFLY_API_KEY", raising=False)
    servers = []

    def start(*answers):
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.answers, server.requests = list(answers), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        monkeypatch.setenv("DAYFLY_API_URL", server.url)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def store(folder, text):
    (folder / "dayfly").mkdir()
    (folder / "dayfly/client.json").write_text(text)


def test_the_stored_key_goes_only_to_the_stored_url(serve, monkeypatch, tmp_path):
    local, other = serve(HEALTHY, HEALTHY), serve(HEALTHY, HEALTHY)
    store(tmp_path, json.dumps({"version": 1, "url": local.url, "key": "stored"}))
    Client().health()
    Client(f"{local.url}/").health()
    monkeypatch.delenv("DAYFLY_API_URL")
    Client().health()
    monkeypatch.setenv("DAYFLY_API_KEY", "set")
    Client(other.url).health()
    assert [key for _, key in local.requests] == ["Bearer stored"] * 2
    assert [key for _, key in other.requests] == [None, "Bearer set"]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "url": "http://a.test", "key": "k"}'])
def test_a_bad_client_file_matters_only_when_it_is_needed(serve, tmp_path, text):
    serve(HEALTHY)
    store(tmp_path, text)
    with pytest.raises(dayfly.ConfigError, match=r"client\.json"):
        Client()
    assert Client(key="given").health() == "ok"


def test_loopback_is_reached_without_the_proxy(serve, monkeypatch):
    proxy, _ = serve(HEALTHY), serve(HEALTHY)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    Client().health()
    Client("http://service.test").health()
    assert proxy.requests == [("http://service.test/healthz", None)]


def test_each_code_of_the_api_has_its_own_error(serve):
    described = yaml.safe_load((CHECKOUT / "service/openapi.yaml").read_text())
    codes = described["components"]["schemas"]["Error"]["properties"]["code"]["enum"]
    serve(*(answer({"error": "no", "code": code, "hint": "do"}, 400) for code in codes))
    for code in codes:
        with pytest.raises(getattr(dayfly, f"{code.title().replace('_', '')}Error")) as caught:
            Client().me()
        assert (caught.value.code, caught.value.hint, caught.value.status) == (code, "do", 400)


def test_an_unknown_code_and_a_proxys_page_are_dayfly_errors(serve):
    serve(answer({"error": "no", "code": "newer"}, 400), answer(b"<html>", 502))
    for expected in [("newer", 400), ("unknown", 502)]:
        with pytest.raises(dayfly.DayflyError) as caught:
            Client().me()
        assert (caught.value.code, caught.value.status) == expected


def test_a_create_waits_as_it_is_told_up_to_a_limit(serve, monkeypatch):
    serve(BUILDING, BUILDING, CREATED, BUILDING)
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    assert Sandbox.create().id == "one"
    with pytest.raises(dayfly.TemplateNotReadyError):
        Sandbox.create(wait_seconds=0)
    assert waits == [7, 7]


def test_an_async_create_waits_too(serve):
    serve(answer({"error": "wait", "code": "template_not_ready"}, 503), CREATED)
    assert asyncio.run(AsyncSandbox.create()).id == "one"


@pytest.mark.parametrize(
    ("end", "error"),
    [
        (b"", dayfly.TransportError),
        (
            b'event: error\ndata: {"error":"gone","code":"guest_failed"}\n\n',
            dayfly.GuestFailedError,
        ),
    ],
)
def test_a_stream_that_ends_without_its_exit_fails(serve, end, error):
    stream = answer(b'event: stdout\ndata: {"chunk":"a"}\n\n' + end)
    serve(CREATED, stream, CREATED, stream)
    seen = []

    async def follow():
        async for event in (await AsyncSandbox.create()).exec_stream("true"):
            seen.append(event)

    with pytest.raises(error):
        seen.extend(Sandbox.create().exec_stream("true"))
    with pytest.raises(error):
        asyncio.run(follow())
    assert seen == [dayfly.Output("stdout", "a", b"a")] * 2


def test_events_may_be_cut_anywhere():
    text = ': alive\n\nevent: item\r\ndata: "é\u2028"\r\n\r\nevent: exit\ndata: {}\n\n'
    events = Events({"item": str})
    pieces = [bytes([byte]) for byte in text.encode()] + [b""]
    assert [item for piece in pieces for item in events.feed(piece)] == ["é\u2028"]


def test_a_download_that_breaks_off_leaves_the_old_file(serve, tmp_path):
    serve(CREATED, answer(b"half", headers={"Content-Length": 8}))
    (tmp_path / "file").write_text("old")
    with pytest.raises(dayfly.TransportError):
        Sandbox.create().filesystem.download("file", tmp_path / "file")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_browser_has_urls_and_previews_that_are_off_have_none(serve):
    urls = answer({"cdp_url": "ws://cdp", "view_url": "http://view", "watch_url": "http://eye"})
    serve(CREATED, urls, CREATED, urls, urls)

    async def pages():
        browser = (await AsyncSandbox.create()).browser
        return await browser.view_url, await browser.watch_url

    box = Sandbox.create()
    assert (box.browser.cdp_url, *asyncio.run(pages())) == ("ws://cdp", "http://view", "http://eye")
    with pytest.raises(dayfly.UnsupportedError):
        box.preview_url(80)


def test_a_preview_is_signed_with_no_request_and_anew_after_a_revocation(serve, monkeypatch):
    """The values are those of tests/samples/previews-1."""

    def described(generations):
        signed = {"url": "{port}-{token}", "generations": generations}
        sandbox = {"id": "abcdef01-0000-4000-8000-0123456789ab", "signed_previews": signed}
        return answer(json.loads(CREATED[2]) | sandbox)

    server = serve(described({"*": 1}), described({"*": 1}), described({"*": 1, "8000": 2}))
    monkeypatch.setenv("DAYFLY_API_KEY", "dfly_5a391e00_" + "0" * 48)
    awaited, box = asyncio.run(AsyncSandbox.create()), Sandbox.create()
    before = box.preview_url(8000)
    assert awaited.preview_url(8000) == before
    box.revoke_previews(8000)
    assert server.requests[-1][0] == f"/v1/sandboxes/{box.id}/previews/revoke"
    after = "8000-22b51798d6b3d62a000000000fdbcd5642198b8aaf52e91ddf3731da"
    assert before != box.preview_url(8000) == after

    monkeypatch.setattr("time.time", lambda: 4e9 - 60)
    expiring = "9000-22b51798d6b3d62aee6b280070d7f26c51a878590b05b2d6781792bd"
    assert box.preview_url(9000, ttl_seconds=60) == expiring
    for port, ttl_seconds in [(0, None), (65536, None), (80.5, None), ("a", None), (80, 0)]:
        with pytest.raises(dayfly.InvalidRequestError):
            box.preview_url(port, ttl_seconds=ttl_seconds)


def test_a_build_yields_its_lines_and_a_name_cannot_leave_its_route(serve):
    server = serve(answer(b'event: item\ndata: {"line":"baking"}\n\nevent: exit\ndata: {}\n\n'))
    assert list(Client().build_template("../a?")) == ["baking"]
    with pytest.raises(dayfly.InvalidRequestError):
        Client().remove_template("..")
    assert server.requests == [("/v1/templates/..%2Fa%3F", None)]
