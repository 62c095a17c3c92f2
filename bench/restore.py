"""From spawning the VMM to the first instruction of a restored bare-metal guest.

The guest's first act is to write to its console, and the time ends when that byte arrives. The
floor is floor.c, which runs the same memory file with only the unavoidable KVM calls.
"""

import json
import re
import socket
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import built, installed
from report import Measurement

SIZES_MIB = {"128 MiB": 128, "4 GiB": 4096}
TARGET_RATIO = 2
WARM_UP_RUNS = 5
NS_PER_MS = 1e6
LOG_LINE = re.compile(r"\S+ \[\S+\] \[(\d+)\] (.*)")


@dataclass(frozen=True)
class Run:
    total: float
    # Each is named for the log line that ends it.
    phases: dict[str, float]
    page_faults: int


def request(method: str, path: str, **body: object) -> str:
    text = json.dumps(body, default=str)
    return f"{method} {path} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}"


def save_guest(vmm: str, mib: int, state: Path, memory: Path) -> None:
    ours, theirs = socket.socketpair()

    def call(method: str, path: str, **body: object) -> None:
        ours.sendall(request(method, path, **body).encode())
        if not (answer := ours.recv(4096)).startswith(b"HTTP/1.1 204"):
            sys.exit(f"bench: {method} {path} failed: {answer.decode()}")

    with theirs:
        process = subprocess.Popen(
            [vmm, "--api-sock", f"fd:{theirs.fileno()}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
        )
    with ours, process:
        try:
            call("PUT", "/machine-config", vcpu_count=1, mem_size_mib=mib)
            call("PUT", "/boot-source", kernel_image_path=built("bench-guest.elf"))
            call("PUT", "/actions", action_type="InstanceStart")
            assert process.stdout
            process.stdout.read(1)
            call("PATCH", "/vm", state="Paused")
            call("PUT", "/snapshot/create", snapshot_path=state, mem_file_path=memory)
        finally:
            process.kill()


def time_in_turn(runs: int, message: str, *commands: Sequence[str | Path]) -> list[list[Run]]:
    """Returns the runs of each command."""
    words = [word for command in commands for word in ("--", *command)]
    with TemporaryDirectory() as folder, open(f"{folder}/log", "a+") as log:
        # A file, since a pipe would wake this process in the midst of a run.
        spawner = [str(built("bench-spawner")), str(WARM_UP_RUNS + runs), message]
        status = subprocess.call([*spawner, *words], stdout=log, stderr=log)
        lines = Path(log.name).read_text().splitlines()
    if status != 0:
        sys.exit("\n".join(lines[-5:]))

    results: list[list[Run]] = [[] for _ in commands]
    marks: dict[str, int] = {}
    for line in lines:
        if match := LOG_LINE.fullmatch(line):
            marks[match[2]] = int(match[1])
            continue
        number, start, end, faults = map(int, line.split())
        marks["first instruction"] = end
        begins = [start, *marks.values()]
        phases = {name: (at - begins[i]) / NS_PER_MS for i, (name, at) in enumerate(marks.items())}
        results[number].append(Run((end - start) / NS_PER_MS, phases, faults))
        marks = {}
    return [one[WARM_UP_RUNS:] for one in results]


def count_faults(runs: list[Run]) -> dict[str, float]:
    return {"page faults": statistics.median(run.page_faults for run in runs)}


def measure_size(clock: str, runs: int, size: str, folder: Path) -> Measurement:
    vmm = str(installed("dayfly-vmm"))
    state, memory = folder / "state", folder / "memory"
    save_guest(vmm, SIZES_MIB[size], state, memory)
    entry = int.from_bytes(built("bench-guest.elf").read_bytes()[24:32], "little")
    backend = {"backend_type": "File", "backend_path": memory}
    load = request(
        "PUT", "/snapshot/load", snapshot_path=state, mem_backend=backend, resume_vm=True
    )

    command = [vmm, "--api-sock", "fd:3"]
    least, ours = time_in_turn(runs, load, [built("bench-floor"), memory, str(entry)], command)
    (logged,) = time_in_turn(runs, load, [*command, "--level", "Debug"])
    floor = Measurement(
        f"floor, {size}", clock, [run.total for run in least], counts=count_faults(least)
    )
    return Measurement(
        f"restore to first instruction, {size}",
        clock,
        [run.total for run in ours],
        target=TARGET_RATIO * floor.p50,
        phases={name: [run.phases[name] for run in logged] for name in logged[0].phases},
        counts=count_faults(ours),
        floor=floor,
    )


def measure(clock: str, runs: int) -> list[Measurement]:
    with TemporaryDirectory() as folder:
        return [measure_size(clock, runs, size, Path(folder)) for size in SIZES_MIB]
