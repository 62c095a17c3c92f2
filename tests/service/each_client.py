"""The same few calls through each client that the service supports."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dayfly
import pandastack
from pandastack.exceptions import PandastackError

from harness import TIMEOUT
from scripted_front import ID


@dataclass
class Outcome:
    """`value` is the output, the file or the new id. If the client failed, `error` is all that it
    said."""

    value: str | None = None
    error: str | None = None
    status: int | None = None


def python(url, call, key):
    with dayfly.Client(url, key) as client:
        box = dayfly.Sandbox.get(ID, client=client)
        calls = {
            "exec": lambda: box.exec("a").stdout,
            "stream": lambda: "".join(getattr(one, "text", "") for one in box.exec_stream("a")),
            "create": lambda: dayfly.Sandbox.create(client=client).id,
            "wake": box.wake,
            "download": lambda: box.filesystem.read_text("a"),
        }
        try:
            return Outcome(calls[call]() or "")
        except dayfly.DayflyError as error:
            return Outcome(error=str(error), status=error.status)


def pandastack_python(url, call, key):
    def stream():
        pieces = []
        box.exec_stream("a", pieces.append)
        return "".join(pieces)

    client = pandastack.Client(api_url=url, api_key=key)
    statuses = []
    client.session.hooks["response"].append(lambda one, **_: statuses.append(one.status_code))
    box = client.sandboxes.get(ID)
    calls = {
        "exec": lambda: box.exec("a", check=True).stdout,
        "stream": stream,
        "create": lambda: client.sandboxes.create().id,
        "wake": box.wake,
        "download": lambda: box.filesystem.read("a").decode(),
    }
    try:
        return Outcome(calls[call]() or "")
    except PandastackError as error:
        said = f"{error} {getattr(error, 'stderr', '')}"
        return Outcome(error=said, status=statuses[-1])


def curl(url, call, key, flags=()):
    path = {
        "exec": f"/{ID}/exec",
        "stream": f"/{ID}/exec/stream",
        "create": "",
        "wake": f"/{ID}/wake",
        "download": f"/{ID}/fs?path=a",
    }[call]
    command = ["curl", "-sS", "--fail-with-body", "-w", "%{http_code}", *flags]
    command += ["-H", f"Authorization: Bearer {key}", f"{url}/v1/sandboxes{path}"]
    command += [] if call == "download" else ["-d", "{}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    body, status = done.stdout[:-3], int(done.stdout[-3:])
    # The body tells how a command went, as it does for a command that exits with an error.
    if done.returncode or (call in ("exec", "stream") and '"exit_code":0' not in body):
        return Outcome(error=body + done.stderr, status=status)
    if call == "stream":
        data = [json.loads(line[5:]) for line in body.splitlines() if line.startswith("data:")]
        return Outcome("".join(one.get("chunk", "") for one in data))
    field = {"exec": "stdout", "create": "id"}.get(call)
    return Outcome(json.loads(body)[field] if field else body)


def in_threads(attempt, url, cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(lambda case: attempt(url, *case), cases))


def in_node(client, url, cases):
    command = ["node", Path(__file__).with_suffix(".cjs"), url, client, *map(":".join, cases)]
    return [Outcome(**one) for one in json.loads(subprocess.check_output(command, timeout=TIMEOUT))]


CLIENTS = {
    "python": partial(in_threads, python),
    "typescript": partial(in_node, "typescript"),
    "pandastack-python": partial(in_threads, pandastack_python),
    "pandastack-typescript": partial(in_node, "pandastack"),
    "curl": partial(in_threads, curl),
}


def attempt_all(client, url, cases):
    """Makes the calls at the same time. A case is a call and a key, and maps to its outcome."""
    return dict(zip(cases, CLIENTS[client](url, cases), strict=True))
