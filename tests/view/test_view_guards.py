"""What the service lets through, and what the view page says, when a script plays the guest."""

import json
import socket
import threading
from contextlib import ExitStack
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

from remotes import service_for
from servers import in_thread, read_head
from view_site import MARKUP

TAB = {"id": 1, "title": "Title", "url": "https://web.test/", "shown": True}
STATE = {"number": 1, "tabs": [TAB], "drawn": True, "sized": True}
CROSSINGS = {
    "copy": ("POST", "copy"),
    "paste": ("POST", "paste"),
    "download": ("GET", "download?id=1"),
    "upload": ("POST", "upload?dialog=1&name=a"),
}


class Guest(ExitStack):
    """Answers each path from `answers`, and a poll for anything newer with a pause and 204."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.requests = folder, []
        self.answers = {"/state": (200, STATE, {}), "/copy": (200, {"text": "copied"}, {})}
        self.answers["/download"] = (200, b"bytes", {})
        self.is_awake = threading.Event()
        self.is_awake.set()
        self.callback(self.is_awake.set)
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        in_thread(self.accept)

    def accept(self):
        while True:
            in_thread(self.talk, self.listener.accept()[0])

    def talk(self, connection):
        with connection, connection.makefile("rb") as reader:
            (_, target, _), headers = read_head(reader)
            path, body = target.partition("?")[0], reader.read(int(headers["content-length"]))
            self.requests.append((path, headers["x-viewer"], body))
            self.is_awake.wait()
            status, body, more = self.answers.get(path, (204, b"", {}))
            if path == "/frame" or target.endswith("after=1"):
                threading.Event().wait(0.2)
                status, body = 204, b""
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            lines = [
                f"{name}: {value}" for name, value in ({"Content-Length": len(body)} | more).items()
            ]
            connection.sendall(
                "\r\n".join([f"HTTP/1.1 {status} x", *lines, "", ""]).encode() + body
            )

    def serve(self, *flags):
        port = self.listener.getsockname()[1]
        vars(self).update(self.enter_context(service_for(self.folder / "home", port, *flags)))
        return self.view_url

    def paths(self):
        return {path for path, _, _ in self.requests}


@pytest.fixture
def guest(root, tmp_path):
    with Guest(tmp_path) as made:
        yield made


def statuses(url):
    return {
        name: httpx.request(method, url + path, content=b"x" * (method == "POST")).status_code
        for name, (method, path) in CROSSINGS.items()
    }


@pytest.mark.parametrize("closed", CROSSINGS)
def test_the_operator_turns_off_each_way_alone(guest, closed):
    url = guest.serve(f"--no-view-{closed}")
    refused = {name: status for name, status in statuses(url).items() if status >= 300}
    assert refused == {closed: 403}
    assert (f"/{closed}" in guest.paths()) == (closed == "copy")
    assert [name for name, is_on in httpx.get(f"{url}setup").json().items() if not is_on] == [
        closed
    ]


def test_a_watch_link_opens_nothing_but_pictures_and_state(guest):
    view, watch = guest.serve(), guest.watch_url
    assert set(statuses(watch).values()) == {httpx.post(f"{watch}input").status_code} == {403}
    assert httpx.post(f"{watch.replace('/watch/', '/view/')}input").status_code == 404
    assert guest.requests == []
    assert httpx.get(f"{watch}state").is_success and httpx.post(f"{view}input").is_success
    assert guest.requests == [("/state", "watcher", b""), ("/input", "person", b"")]


def test_a_download_is_an_attachment_whatever_the_guest_says(guest):
    name = quote('../a\r\nSet-Cookie: "\u202efdp.exe')
    headers = {"Content-Type": "text/html", "Set-Cookie": "a=b", "X-Name": name}
    guest.answers["/download"] = (200, b"<script>", headers)
    url = f"{guest.serve()}download?id=1"
    saved = httpx.get(url)
    assert (saved.content, saved.headers["Content-Type"]) == (
        b"<script>",
        "application/octet-stream",
    )
    clean = "..aSet-Cookie%3A%20%22fdp.exe"
    assert saved.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{clean}"
    assert "Set-Cookie" not in saved.headers

    guest.answers["/download"] = (200, b"half", {"Content-Length": 8})
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.get(url)


def test_the_guests_words_stay_text(guest, new_person):
    state = STATE | {"tabs": [TAB | {"title": MARKUP}], "cursor": "url(http://web.test/), auto"}
    state |= {"dialog": {"id": 1, "kind": "select", "site": MARKUP, "options": [{"label": MARKUP}]}}
    state |= {"downloads": [{"id": 1, "name": MARKUP, "state": "ready"}], "link": MARKUP}
    state |= {"failure": {"host": MARKUP, "port": 1, "code": "X", "denial": "a forged reason"}}
    guest.answers["/state"] = (200, state, {})
    person = new_person().arrive(guest.serve())
    expect(person.page.get_by_text(MARKUP)).to_have_count(6)
    expect(person.page.locator("img")).to_have_count(0)
    expect(person.page.locator("#screen")).to_have_css("cursor", "auto")
    expect(person.failure).not_to_contain_text("forged")


def test_a_connection_that_hangs_shows(guest, new_person):
    person = new_person().arrive(guest.serve())
    guest.is_awake.clear()
    person.keyboard.press("a")
    expect(person.status).to_have_text("Waiting")
    expect(person.status).to_have_text("No answer")
    guest.is_awake.set()
    expect(person.status).to_have_text("Live")


def test_a_mistyped_link_says_so(guest, new_person):
    url, person = guest.serve(), new_person()
    person.page.goto(f"{url[:-2]}/")
    expect(person.notice).to_contain_text("Check that you have all of it")
    for wrong in (f"{url}more", url.partition("/view/")[0] + "/view"):
        person.page.goto(wrong)
        expect(person.role("heading")).to_have_text("This link is not valid")
    person.arrive(url[:-1])


def test_the_browser_of_an_old_snapshot_gets_only_the_events_that_it_knows(guest, new_person):
    guest.answers["/state"] = (404, b"", {})
    person = new_person()
    person.page.goto(guest.serve())
    expect(person.notice).to_contain_text("older template")
    person.set_clipboard("pasted")
    for key in ("Control+=", "Control+v", "F5"):
        person.keyboard.press(key)

    def events():
        return [
            one for path, _, body in guest.requests if path == "/input" for one in json.loads(body)
        ]

    person.wait_until(lambda: {"type": "reload"} in events())
    assert {one["type"] for one in events()} == {"key", "text", "reload"}
    assert {"type": "text", "text": "pasted"} in events()
