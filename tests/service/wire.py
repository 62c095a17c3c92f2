"""A raw HTTP client, for requests that a client library refuses to send."""

import socket
from collections import namedtuple
from http.client import parse_headers

from harness import PORT, TIMEOUT

Reply = namedtuple("Reply", "status headers body")


def head(line, key=None, *headers, host=f"127.0.0.1:{PORT}"):
    login = [f"Authorization: Bearer {key}"] if key else []
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *login, *headers, "", ""]).encode()


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Wire:
    def __init__(self, sent=b""):
        self.socket = socket.create_connection(("127.0.0.1", PORT), timeout=TIMEOUT)
        self.reader = self.socket.makefile("rb")
        self.send = self.socket.sendall
        self.send(sent)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.reader.close()
        self.socket.close()

    def reply(self):
        """Reads the next response. A chunked body is left unread."""
        status = int(self.reader.readline().split()[1])
        headers = parse_headers(self.reader)
        return Reply(status, headers, self.reader.read(int(headers.get("content-length", 0))))


def exchange(request):
    with Wire(request) as wire:
        return wire.reply()
