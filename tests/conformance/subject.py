"""The VMM under test, whichever it is: its process, and calls with their expected outcomes."""

import http.client
import json
import os
import shutil
import socket
import subprocess
from functools import cache
from pathlib import Path

from bare import PROBE, Probe
from calls import FLUSH
from differences import DEPRECATED, UNSUPPORTED, Difference
from vmm_process import TIMEOUT, format_request, wait_until

SEALED = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
TAPS = ("tap0", "tap1")
# In each VMM's folder, with their sizes. "kernel" is there too.
FILES = {"disk": 1 << 20, "bigger": 3 << 20, "initrd": 4096}


@cache
def binary():
    name = os.environ.get("DAYFLY_CONFORMANCE_VMM", "dayfly-vmm")
    path = shutil.which(name)
    assert path, f"there is no program {name}"
    return Path(path).resolve()


@cache
def is_dayfly():
    return b"dayfly" in subprocess.check_output([binary(), "--version"]).lower()


def here(expected):
    """Resolves a Difference to the value expected of the VMM under test. Other values pass
    through."""
    if isinstance(expected, Difference):
        return expected.dayfly if is_dayfly() else expected.firecracker
    return expected


def narrowed(actual, expected):
    """Drops the keys that `expected` does not name, at every depth."""
    if isinstance(actual, dict) and isinstance(expected, dict) and expected:
        return {key: narrowed(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [narrowed(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


class Client:
    """One connection. It reads through one buffer, so that pipelined responses are not lost."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.stream = self.socket.makefile("rb")
        self.send = self.socket.sendall
        self.connected = self.socket.connect_ex(str(path)) == 0

    def close(self):
        self.stream.close()
        self.socket.close()

    def request(self, route, body=None):
        self.send(format_request(*route.split(), body))

    def receive(self):
        line = self.stream.readline()
        assert line.startswith(b"HTTP/1."), line
        headers = http.client.parse_headers(self.stream)
        return int(line.split()[1]), headers, self.stream.read(int(headers["Content-Length"] or 0))


class Subject(Probe):
    """Runs as `firecracker`, in `folder` and in a network namespace of its own."""

    def __init__(self, folder, *flags, taps=False, files=None, log=True):
        folder.mkdir()
        self.folder, self.unread, self.clients = folder, b"", []
        (folder / "firecracker").symlink_to(binary())
        (folder / "kernel").symlink_to(PROBE)
        for name, size in FILES.items():
            with open(folder / name, "wb") as file:
                file.truncate(size)
        for name, content in {"log": b"", **(files or {})}.items():
            text = content if isinstance(content, bytes) else json.dumps(content).encode()
            (folder / name).write_bytes(text)
        setup = [f"ip tuntap add {tap} mode tap vnet_hdr" for tap in TAPS if taps]
        script = " && ".join([*setup, "ulimit -c 0", 'exec ./firecracker "$@"'])
        # Without a file, Firecracker's log would be mixed with the console.
        flags = ["--api-sock", "api", *(["--log-path", "log"] if log else []), *flags]
        with open(folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                [*SEALED, "sh", "-c", script, "sh", *flags],
                cwd=folder,
                env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )

    def close(self):
        with self.process:
            self.process.kill()
        for client in self.clients:
            client.close()

    def text(self, name):
        return (self.folder / name).read_text()

    def ending(self):
        """Waits for the exit. Returns its status, and all that the VMM said."""
        return self.wait(), self.drain().decode() + self.text("stderr") + self.log

    def new_client(self):
        def connected():
            assert self.process.poll() is None, self.ending()
            self.clients.append(Client(self.folder / "api"))
            return self.clients[-1].connected or self.clients.pop().close()

        wait_until(connected)
        return self.clients[-1]

    def call(self, route, body=None, expected=204):
        """Checks the outcome, and returns the body. `route` is like "PUT /vsock"."""
        client = self.clients[0] if self.clients else self.new_client()
        client.request(route, body)
        status, headers, text = client.receive()
        expected = here(expected)
        story = f"{route} {str(body)[:300]} got {status} {text[:1000]}"
        wanted = {DEPRECATED: 204, UNSUPPORTED: 400}.get(str(expected), expected)
        assert status == (200 if isinstance(expected, dict) else wanted), story
        if status == 204:
            assert not text, story
            assert headers["Deprecation"] == ("true" if expected == DEPRECATED else None), story
            return None
        assert headers["Content-Type"] == "application/json", story
        reply = json.loads(text)
        if status != 200:
            assert isinstance(reply["fault_message"], str) and reply["fault_message"], story
            assert expected != UNSUPPORTED or "not supported" in reply["fault_message"], story
        if isinstance(expected, dict):
            assert narrowed(reply, expected) == expected, story
        return reply

    def play(self, *steps):
        """Makes a series of API calls. Each step is a tuple of arguments for `call`."""
        for step in steps:
            self.call(*step)
        return self

    def metrics(self):
        return json.loads(self.play(FLUSH).text("metrics").splitlines()[-1])

    def get(self, path):
        return self.call(f"GET {path}", None, 200)
