"""The service's real front process with scripted workers behind it. The API key of a call selects
the script."""

import json
import os
import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import CHECKOUT

CALL, ACCEPT, BODY, DATA, STDERR, ITEM, SOCKET, END, FAULT = range(1, 10)
BUILD = Path(os.environ.get("DAYFLY_INSTRUMENTED", CHECKOUT / "build"))
ID = "0123abcd-0000-4000-8000-0123456789ab"
SANDBOX = {"id": ID, "template": "base", "status": "running", "cpu": 1, "memory_mb": 1}
SANDBOX |= {"disk_mb": 1, "created_at": "2030-01-01T00:00:00Z", "metadata": {}, "usage": {}}
SANDBOX |= {"persistent": True, "ttl_seconds": None, "preview_url": None}


class Worker:
    def __init__(self, link):
        self.link = link
        self.call = self.receive()

    def receive(self):
        _, size = struct.unpack("II", self.link.recv(8, socket.MSG_WAITALL))
        return json.loads(self.link.recv(size, socket.MSG_WAITALL))

    def send(self, kind, data=b""):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.link.sendall(struct.pack("II", kind, len(data)) + data)

    def send_bytes(self, data, kind=DATA):
        # Of an odd size, so that the pieces line up with nothing.
        for start in range(0, len(data), 60_001):
            self.send(kind, data[start : start + 60_001])

    def accept(self, after=0):
        time.sleep(after)
        self.send(ACCEPT)
        self.receive()

    def succeed(self, output=b"late\n"):
        if self.call["op"] in ("exec", "read_file"):
            self.send_bytes(output)
        ended = {"exit_code": 0, "timed_out": False, "duration_ms": 1}
        self.send(
            END, {"exec": ended, "create": SANDBOX, "inspect": SANDBOX}.get(self.call["op"], b"")
        )

    def fail(self, cause):
        self.send(FAULT, {"error": cause, "code": "conflict"})


@contextmanager
def scripted_front(scripts):
    """Yields its port. Getting a sandbox always succeeds at once."""

    def work(fd):
        with socket.socket(fileno=fd) as link, suppress(ConnectionError):
            worker = Worker(link)
            if worker.call["op"] == "inspect":
                worker.accept()
                worker.succeed()
            else:
                scripts[worker.call["key"]](worker)

    def take_calls():
        with ours:
            while fds := socket.recv_fds(ours, 1, 1)[1]:
                threading.Thread(target=work, args=fds, daemon=True).start()

    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    program = BUILD / "stage/libexec/dayfly/dayfly-front"
    command = ["sh", "-c", 'exec "$0" "" "" 0 3<&0 4>&1', program]
    with theirs, socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        port = listener.getsockname()[1]
        front = subprocess.Popen(command, stdin=listener, stdout=theirs)
    threading.Thread(target=take_calls).start()
    with front:
        try:
            yield port
        finally:
            front.kill()
