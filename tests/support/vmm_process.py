"""Runs a dayfly-vmm process, and gives tests its console and a client for its API."""

import http.client
import json
import os
import select
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

# This timeout, in seconds, is so long that only a hang reaches it.
TIMEOUT = 120 if "DAYFLY_RIG" in os.environ else 20


class Fault(Exception):
    """The API refused a request."""

    def __init__(self, body):
        super().__init__(body["fault_message"])
        self.hint = body.get("fault_hint")
        self.kind = body.get("fault_kind")


@dataclass(frozen=True)
class Snapshot:
    state: Path
    memory: Path


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def read_response(connection):
    """Returns the body, or None if there is none. Raises Fault for a refusal."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    text = response.read()
    if response.status == 400:
        raise Fault(json.loads(text))
    assert response.status == (200 if text else 204)
    return json.loads(text) if text else None


def format_request(method, path, body=None):
    if not isinstance(body, bytes):
        body = b"" if body is None else json.dumps(body, default=str).encode()
    return f"{method} {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class Vmm:
    """A VMM that runs in `folder`. Its API is on a socket pair, unless `flags` say otherwise."""

    program = "dayfly-vmm"

    def __init__(self, folder, *flags, pass_fds=(), preexec_fn=None):
        folder.mkdir()
        self.folder = folder
        self.unread = b""
        self.api, theirs = socket.socketpair()
        self.api.settimeout(TIMEOUT)
        if not {"--api-sock", "--no-api"} & set(flags):
            flags = (*flags, "--api-sock", f"fd:{theirs.fileno()}")
        with theirs, open(folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [self.program, *flags],
                cwd=folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[theirs.fileno(), *pass_fds],
                preexec_fn=preexec_fn,
            )

    def close(self):
        with self.process, self.api:
            self.process.kill()

    def wait(self):
        return self.process.wait(TIMEOUT)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def descriptors(self):
        """Returns the sorted targets of the process's open file descriptors."""
        return sorted(os.readlink(fd) for fd in Path(f"/proc/{self.process.pid}/fd").iterdir())

    def connect(self, path):
        """Connects to the API socket at `path`, and sends all later requests there."""
        self.api.close()
        self.api = socket.socket(socket.AF_UNIX)
        self.api.settimeout(TIMEOUT)
        self.api.connect(str(path))
        return self

    def request(self, method, path, body=None, fds=()):
        message = format_request(method, path, body)
        sent = socket.send_fds(self.api, [message], fds) if fds else 0
        if sent < len(message):
            self.api.sendall(message[sent:])
        return read_response(self.api)

    def get(self, path):
        return self.request("GET", path)

    def put(self, path, body):
        return self.request("PUT", path, body)

    def send_descriptor(self, name, file):
        self.request("PUT", f"/descriptors/{name}", fds=[file.fileno()])

    @property
    def state(self):
        return self.get("/")["state"]

    def configure(self, kernel, *, vcpus=1, mib=16, drives=(), tracked=False, **boot_source):
        size = {"vcpu_count": vcpus, "mem_size_mib": mib}
        self.put("/machine-config", size | ({"track_dirty_pages": True} if tracked else {}))
        self.put("/boot-source", {"kernel_image_path": kernel, **boot_source})
        for drive in drives:
            self.put(f"/drives/{drive['drive_id']}", {"is_root_device": False, **drive})

    def start(self):
        self.put("/actions", {"action_type": "InstanceStart"})

    def boot(self, kernel, **description):
        self.configure(kernel, **description)
        self.start()
        return self

    def pause(self):
        self.request("PATCH", "/vm", {"state": "Paused"})

    def resume(self):
        self.request("PATCH", "/vm", {"state": "Resumed"})

    def save(self, snapshot=None):
        """Pauses the machine, and saves and returns a snapshot. The machine stays paused."""
        snapshot = snapshot or Snapshot(self.folder / "state", self.folder / "memory")
        self.pause()
        self.put(
            "/snapshot/create", {"snapshot_path": snapshot.state, "mem_file_path": snapshot.memory}
        )
        return snapshot

    def load(self, snapshot, **fields):
        backend = {"backend_type": "File", "backend_path": snapshot.memory}
        self.put(
            "/snapshot/load",
            {"snapshot_path": snapshot.state, "mem_backend": backend, "resume_vm": True, **fields},
        )
        return self

    def type(self, data):
        assert self.process.stdin.write(data) == len(data)

    def _receive(self, timeout):
        ready, _, _ = select.select([self.process.stdout], [], [], timeout)
        data = self.process.stdout.read(1 << 20) if ready else b""
        self.unread += data
        return bool(data)

    def _receive_until(self, condition):
        while not condition():
            assert self._receive(TIMEOUT), f"the console stopped: {self.unread[-4000:]}\n{self.log}"

    def read(self, size):
        self._receive_until(lambda: len(self.unread) >= size)
        data, self.unread = self.unread[:size], self.unread[size:]
        return data

    def read_until(self, marker):
        """Returns what the console showed before the marker."""
        self._receive_until(lambda: marker in self.unread)
        data, _, self.unread = self.unread.partition(marker)
        return data

    def drain(self):
        """Returns what the console has shown so far. The guest must be paused, or quiet."""
        while self._receive(0):
            pass
        return self.read(len(self.unread))


class Launcher:
    """Starts VMMs, each in a new folder, and ends them all when its `with` block ends."""

    def __init__(self, folder, kind=Vmm):
        self.folder = folder
        self.kind = kind
        self.started = []

    def __call__(self, *flags, **options):
        self.started.append(self.kind(self.folder / f"vmm{len(self.started)}", *flags, **options))
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for vmm in self.started:
            vmm.close()
