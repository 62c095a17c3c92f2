"""Runs dayfly-interceptor with the test as its keeper, its gateway, its guest and the real host.
All the sockets are pairs, so nothing touches a network."""

import json
import os
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

from internet import issue_certificate
from servers import read_head

PROGRAM = Path(os.environ["DAYFLY_BUILD"]) / "stage/libexec/dayfly/dayfly-interceptor"
# No test measures time. This only turns a hang into a failure.
TIMEOUT = 60
VALUE = "tok_Zm9v/YmFy+0123456789"
SECRET = {
    "name": "api",
    "value": VALUE,
    "hosts": ["web.test"],
    "header": "Authorization: Bearer {}",
}


def pair(kind=socket.SOCK_STREAM):
    ours, theirs = socket.socketpair(socket.AF_UNIX, kind)
    ours.settimeout(TIMEOUT)
    theirs.setblocking(False)
    return ours, theirs


class Link:
    """One intercepted connection, from both of its ends."""

    def __init__(self, guest, host):
        self.guest, self.host = guest, host
        self.at_host = host and host.makefile("rb")
        self.at_guest = guest.makefile("rb")

    def send(self, line="GET /", *fields, host="web.test", body=b""):
        lines = [f"{line} HTTP/1.1", f"Host: {host}", *fields, "", ""]
        self.guest.sendall("\r\n".join(lines).encode() + body)

    def received(self):
        """The headers of the next request that reaches the host, or None if it gets no more."""
        try:
            return read_head(self.at_host)[1]
        except (EOFError, OSError):
            return None

    def reply(self, *fields, body=b"", status="200 OK"):
        lines = [f"HTTP/1.1 {status}", *(fields or [f"Content-Length: {len(body)}"]), "", ""]
        self.host.sendall("\r\n".join(lines).encode() + body)

    def response(self, method="GET"):
        made = HTTPResponse(self.guest, method=method)
        made.begin()
        return made

    def ask(self, *arguments, **options):
        """Makes a whole exchange, and returns the headers that the host got."""
        self.send(*arguments, **options)
        headers = self.received()
        self.reply()
        assert self.response().status == 200
        return headers


class Interceptor(ExitStack):
    def __init__(self, folder, seed="07"):
        super().__init__()
        self.seed, self.log_file = seed * 32, folder / "egress.log"
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.load_cert_chain(*issue_certificate(folder))
        self.control, control = pair(socket.SOCK_SEQPACKET)
        self.handoffs, handoffs = pair(socket.SOCK_SEQPACKET)
        control.setblocking(True)
        with control, handoffs, self.log_file.open("w") as log:
            fds = control.fileno(), handoffs.fileno()
            script = 'exec 90<&"$1" 91<&"$2"; exec "$0" 3<&90 4<&91 5<"$3"'
            command = ["bash", "-c", script, PROGRAM, *map(str, fds), folder / "ca.pem"]
            self.process = self.enter_context(subprocess.Popen(command, pass_fds=fds, stdout=log))
        self.callback(self.process.kill)
        self.authority = self.set(SECRET)

    def set(self, *secrets):
        """Puts those secrets in force, and returns the authority's certificate."""
        with os.fdopen(os.memfd_create("grant"), "w+") as file:
            json.dump({"authority": "test", "seed": self.seed, "secrets": secrets}, file)
            file.seek(0)
            socket.send_fds(self.control, [b"\0"], [file.fileno()])
        return self.control.recv(4096).decode()

    def hand_over(self, name="web.test", port=443, is_plain=False):
        (guest, guests), (host, hosts) = pair(), pair()
        with guests, hosts:
            message = struct.pack("254sH?x", name.encode(), port, is_plain)
            socket.send_fds(self.handoffs, [message], [guests.fileno(), hosts.fileno()])
        return self.enter_context(guest), self.enter_context(host)

    def connect(self, name="web.test", port=443, server=None, protocols=("h2", "http/1.1")):
        """The link has no host if the interceptor has refused that one's certificate."""
        guest, host = self.hand_over(name, port)
        client = ssl.create_default_context(cadata=self.authority)
        client.verify_flags |= ssl.VERIFY_X509_STRICT
        client.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        client.set_alpn_protocols(protocols)
        with ThreadPoolExecutor() as pool:
            serving = pool.submit((server or self.server).wrap_socket, host, server_side=True)
            guest = client.wrap_socket(guest, server_hostname=name, suppress_ragged_eofs=False)
        return Link(
            self.enter_context(guest),
            None if serving.exception() else self.enter_context(serving.result()),
        )

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]
