"""A sandbox of the browser template, driven through its viewer server."""

import json
from collections import namedtuple
from contextlib import closing
from functools import cached_property
from http.client import HTTPConnection
from urllib.parse import unquote

from cli import TIMEOUT
from networked import Guest
from website import FIELD, SITE

VIEWER_PORT = 9223

Answer = namedtuple("Answer", "status headers body")
Frame = namedtuple("Frame", "number url jpeg")


def click(x, y):
    event = {"type": "mouse", "x": x, "y": y, "button": "left", "clicks": 1, "modifiers": 0}
    return [event | {"action": action} for action in ("down", "up")]


def press(key, code=0, modifiers=0):
    event = {"type": "key", "key": key, "code": "", "keyCode": code, "modifiers": modifiers}
    return [event | {"action": action} for action in ("down", "up")]


def keys(text):
    return [event for letter in text for event in press(letter, ord(letter.upper()))]


class Browser(Guest):
    def __init__(self, *flags):
        super().__init__("--template", "browser", "--ttl", "1h", *flags)

    @cached_property
    def viewer(self):
        return self.forward(VIEWER_PORT)

    def ask(self, method, path, body=None, headers=None):
        with closing(HTTPConnection(*self.viewer, timeout=TIMEOUT)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def send(self, *events):
        answer = self.ask("POST", "/input", json.dumps(events))
        assert answer.status == 204, answer

    def navigate(self, url):
        self.send({"type": "navigate", "url": url})

    def frame(self, after=0):
        """Returns a frame later than number `after`, or None if none arrives in time."""
        status, headers, body = self.ask("GET", f"/frame?after={after}")
        assert status in (200, 204), body
        if status == 204:
            return None
        return Frame(int(headers["X-Frame"]), unquote(headers["X-Url"]), body)

    def frame_of(self, url, after=0):
        for _ in range(TIMEOUT // 20):
            frame = self.frame(after)
            if frame and frame.url == url:
                return frame
            after = frame.number if frame else after
        raise AssertionError(f"{url} was never shown")

    def open(self, website, path):
        self.navigate(SITE + path)
        return website.expect_shown(path)

    def log_in(self, website, user):
        self.open(website, "/login")
        self.send(*click(*FIELD), *keys(user), *press("Enter", 13))
        return website.expect_shown("/home")
