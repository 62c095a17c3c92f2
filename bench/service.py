"""Times a run through dayflyd, from request to response, alternating with `dayfly run`."""

import json
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from programs import installed
from report import Measurement, percentile
from setting import Setting
from timing import NS_PER_MS, WARM_UP_RUNS, rest

ADDED_TARGET_MS = 3
BODY = json.dumps({"command": {"argv": ["/bin/true"]}})


def time_request(connection: socket.socket, key: str) -> float:
    head = f"POST /v1/run HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key}\r\n"
    request = f"{head}Content-Length: {len(BODY)}\r\n\r\n{BODY}".encode()
    rest()
    start = time.monotonic_ns()
    connection.sendall(request)
    answer = connection.recv(1 << 16)
    while answer.endswith(b"\r\n\r\n"):
        answer += connection.recv(1 << 16) or b"?"
    end = time.monotonic_ns()
    if b'"exit_code":0' not in answer:
        sys.exit(f"bench: the service answered {answer.decode()}")
    return (end - start) / NS_PER_MS


def time_in_turn(setting: Setting, port: int, key: str) -> tuple[list[float], list[float]]:
    served, direct = [], []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for _ in range(WARM_UP_RUNS + setting.runs):
            served.append(time_request(connection, key))
            rest()
            direct.append(setting.dayfly("run", "--", "/bin/true").ms)
    return served[WARM_UP_RUNS:], direct[WARM_UP_RUNS:]


@contextmanager
def serving(setting: Setting) -> Iterator[tuple[int, str]]:
    """Runs dayflyd, and yields its port and a key."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    (key,) = setting.dayfly("key", "create", name).stdout
    command = [str(installed("dayflyd")), "--listen", "127.0.0.1:0", "--prepare", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stdout
            yield int(daemon.stdout.readline().rpartition(":")[2]), key
        finally:
            daemon.terminate()
            setting.dayfly("key", "revoke", name)


def measure(setting: Setting) -> list[Measurement]:
    with serving(setting) as (port, key):
        served, direct = time_in_turn(setting, port, key)
    floor = Measurement("dayfly run", setting.clock, direct)
    target = percentile(direct, 50) + ADDED_TARGET_MS
    return [Measurement("the same through dayflyd", setting.clock, served, target, floor=floor)]
