"""Times a create and a first command in E2B's protocol, alternating with the same `dayfly run`."""

import json
import socket
import struct
import sys
import time

from report import Measurement, percentile
from service import ADDED_TARGET_MS, serving
from setting import Setting
from timing import NS_PER_MS, WARM_UP_RUNS, rest

# This is what the SDKs send for Sandbox.create() and commands.run("true").
CREATE = json.dumps({"templateID": "base", "metadata": {}, "envVars": {}}).encode()
COMMAND = ["/bin/bash", "-l", "-c", "true"]
START = json.dumps({"process": {"cmd": COMMAND[0], "args": COMMAND[1:]}, "stdin": False}).encode()
SAME_RUN = ["run", "--template", "agent", "--user", "user", "--cwd", "/home/user", "--", *COMMAND]


def ask(connection: socket.socket, head: str, body: bytes, ending: bytes) -> bytes:
    request = f"{head}\r\nHost: bench\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(request.encode() + body)
    answer = b""
    while not answer.endswith(ending):
        answer += connection.recv(1 << 16) or sys.exit("bench: the service hung up")
    if not answer.startswith(b"HTTP/1.1 20") or b'"error"' in answer:
        sys.exit(f"bench: the service answered {answer!r}")
    return answer


def time_requests(connection: socket.socket, key: str) -> float:
    login = f"HTTP/1.1\r\nX-API-Key: {key}"
    start = time.monotonic_ns()
    answer = ask(connection, f"POST /v2/sandboxes {login}", CREATE, b"}")
    made = json.loads(answer.partition(b"\r\n\r\n")[2])
    head = (
        "POST /process.Process/Start HTTP/1.1\r\nContent-Type: application/connect+json\r\n"
        f"E2b-Sandbox-Id: {made['sandboxID']}\r\nX-Access-Token: {made['envdAccessToken']}\r\n"
        "Connect-Timeout-Ms: 60000"
    )
    ask(connection, head, struct.pack(">BI", 0, len(START)) + START, b"\r\n0\r\n\r\n")
    end = time.monotonic_ns()
    ask(connection, f"DELETE /sandboxes/{made['sandboxID']} {login}", b"", b"\r\n\r\n")
    return (end - start) / NS_PER_MS


def measure(setting: Setting) -> list[Measurement]:
    served, direct = [], []
    with serving(setting) as (port, key), socket.create_connection(("127.0.0.1", port)) as client:
        for _ in range(WARM_UP_RUNS + setting.runs):
            rest()
            direct.append(setting.dayfly(*SAME_RUN).ms)
            rest()
            served.append(time_requests(client, key))
    floor = Measurement(
        "dayfly run of a login shell in agent", setting.clock, direct[WARM_UP_RUNS:]
    )
    target = percentile(direct[WARM_UP_RUNS:], 50) + ADDED_TARGET_MS
    name = "the same in E2B's protocol"
    return [Measurement(name, setting.clock, served[WARM_UP_RUNS:], target, floor=floor)]
