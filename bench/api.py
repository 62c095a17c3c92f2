"""Builds and sends requests of Firecracker's API, which dayfly-vmm also implements."""

import json
import socket
import sys

Call = tuple[str, dict[str, object]]

PAUSE: Call = ("PATCH /vm", {"state": "Paused"})
RESUME: Call = ("PATCH /vm", {"state": "Resumed"})
START: Call = ("PUT /actions", {"action_type": "InstanceStart"})


def create_snapshot(state: object, memory: object, kind: str = "Full") -> Call:
    files = {"snapshot_path": state, "mem_file_path": memory}
    return "PUT /snapshot/create", {"snapshot_type": kind, **files}


def load_snapshot(state: object, memory: object, tracked: bool = False) -> Call:
    backend = {"backend_type": "File", "backend_path": memory}
    options = {"resume_vm": True, "track_dirty_pages": tracked}
    return "PUT /snapshot/load", {"snapshot_path": state, "mem_backend": backend, **options}


def encode(call: Call) -> str:
    text = json.dumps(call[1], default=str)
    return f"{call[0]} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}"


def make_calls(api: socket.socket, *calls: Call) -> None:
    for call in calls:
        api.sendall(encode(call).encode())
        if not (answer := api.recv(4096)).startswith(b"HTTP/1.1 204"):
            sys.exit(f"bench: {call[0]} failed: {answer.decode()}")
