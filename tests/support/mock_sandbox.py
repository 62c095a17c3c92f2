"""A sandbox with no machine behind it: a keeper that only describes, and a scripted agent."""

import fcntl
import json
import os
import socket
import stat
import struct
import threading
from contextlib import ExitStack, suppress

DONE, FAILED = 1, 2
STDOUT, STDERR, CREDIT, DETACHED, EXIT = range(40, 45)
ENTRY, DATA, END = range(50, 53)

CAPACITY = 2 << 20


def frame(type, payload=b"", version=1, size=None):
    return struct.pack("<IHH", len(payload) if size is None else size, type, version) + payload


def entry(name, kind=stat.S_IFREG):
    return frame(ENTRY, struct.pack("<QqII", 0, 0, kind | 0o755, 0) + name)


def failure(code, text):
    return frame(FAILED, struct.pack("<I", code) + text)


class MockSandbox(ExitStack):
    """Answers each request with `answer`, then with `refrain` for ever, or else with silence."""

    def __init__(self, home, id):
        super().__init__()
        self.id = id
        self.answer = self.refrain = b""
        self.hangs_up = False
        self.labels = {}
        folder = home / "run/sandboxes" / id
        folder.mkdir(parents=True)
        lock = os.open(folder, os.O_RDONLY)
        self.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._listen(f"/proc/self/fd/{lock}/keeper.sock", socket.SOCK_SEQPACKET, self._keep)
        self._listen(f"/proc/self/fd/{lock}/vsock.sock", socket.SOCK_STREAM, self._play)

    def _listen(self, path, type, serve):
        def serve_one(peer):
            with peer, suppress(ConnectionError):
                serve(peer)

        def accept():
            with listener, suppress(OSError):
                while True:
                    threading.Thread(target=serve_one, args=listener.accept()[:1]).start()

        listener = socket.socket(socket.AF_UNIX, type)
        listener.bind(path)
        listener.listen()
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=accept).start()

    def _keep(self, peer):
        info = {"id": self.id, "template": "mock", "state": "running", "labels": self.labels}
        info |= dict.fromkeys(("memory_mib", "disk_mib"), CAPACITY >> 21)
        while peer.recv(4096):
            peer.send(json.dumps(info).encode())

    def _play(self, peer):
        peer.recv(32)
        peer.sendall(b"OK 1073741824\n")
        peer.recv(4096)
        peer.sendall(self.answer)
        while self.refrain:
            peer.sendall(self.refrain * (1 + 65536 // len(self.refrain)))
        while not self.hangs_up and peer.recv(65536):
            pass
