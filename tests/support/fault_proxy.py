"""An HTTP proxy for the S3 store that records each request and injects faults.

A test sets `Proxy.rule` to a function that takes a request and returns the fault to inject.
"""

import contextlib
import http.client
import itertools
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT = 120

# A rule returns one of these faults, an HTTP status to answer with, or None to forward the request.
HANG_UP, CUT_BODY, LOSE_ANSWER = "hang up", "cut body", "lose answer"
CODES = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    size: int

    @property
    def moves_chunk(self):
        return self.method != "HEAD" and ".chunks/" in self.path

    @property
    def stores(self):
        """Whether the request uploads a part of a bundle. Writing a lock does not count."""
        return self.method == "PUT" and "/.locks/" not in self.path

    @property
    def lists(self):
        return "list-type=" in self.path


def after(count, fault):
    """Returns a rule that passes `count` chunk requests, and calls `fault` for each later one."""
    numbers = itertools.count()
    return lambda request: fault() if request.moves_chunk and next(numbers) >= count else None


class Gate:
    """A fault that holds each request until the test opens it."""

    def __init__(self):
        self.opened = threading.Event()
        self.held = []

    def __call__(self):
        self.held.append(None)
        self.opened.wait(TIMEOUT)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        proxy, size = self.server.proxy, int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, size)
        proxy.asked.append(request)
        fault = proxy.rule(request) if len(body) == size else HANG_UP
        self.close_connection = isinstance(fault, str) or self.server is not proxy.server
        if isinstance(fault, int):
            text = f"<Error><Code>{CODES.get(fault)}</Code><Message>staged</Message></Error>"
            self.answer(fault, {"Content-Length": len(text)}, text.encode())
        elif fault != HANG_UP and self.server is proxy.server:
            status, headers, body = proxy.forward(request, body)
            if fault != LOSE_ANSWER:
                self.answer(status, headers, body[: len(body) // 2] if fault else body)

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_DELETE = serve


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Proxy:
    def __init__(self, seaweed, tls=None, address="127.0.0.1"):
        self.seaweed, self.tls, self.address = seaweed, tls, address
        self.rule = lambda request: None
        # A test can replace this function to change the body of the store's response.
        self.edit = lambda request, body: body
        # `asked` lists requests as they arrive, and `served` as the store finishes answering them.
        self.asked, self.served = [], []
        self.port = 0
        self.server = None
        self.come_back()
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}"

    def come_back(self):
        self.server = Server((self.address, self.port), Handler)
        self.server.proxy = self
        self.port = self.server.server_port
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def go_away(self):
        """Refuses new connections, and closes each existing one at its next request."""
        server, self.server = self.server, None
        if server:
            server.socket.shutdown(socket.SHUT_RDWR)
            server.shutdown()
            server.socket.close()

    def forward(self, request, body):
        connection = http.client.HTTPConnection(self.seaweed.address, self.seaweed.port, TIMEOUT)
        headers = {name: value for name, value in request.headers.items() if name != "expect"}
        with contextlib.closing(connection):
            connection.request(request.method, request.path, body or None, headers)
            response = connection.getresponse()
            body = response.read()
        self.served.append(request)
        headers = dict(response.getheaders())
        if request.method != "HEAD":
            body = self.edit(request, body)
            headers.pop("Transfer-Encoding", None)
            headers.pop("Content-Length", None)
        return response.status, {"Content-Length": len(body)} | headers, body

    def chunks_asked(self):
        """Returns the paths of the chunk uploads and downloads requested since the last call."""
        asked, self.asked = self.asked, []
        return [request.path for request in asked if request.moves_chunk]
