"""The faults that a soak test injects, and the record used to tell whether one of them explains a
failed operation."""

import json
import math
import os
import select
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from cli import TIMEOUT, dayfly, wait_until
from host import is_alive

PORT = 7878
KINDS = ["keeper", "vmm", "sigterm", "gateway", "service", "disk"]
SPELLS = {"gateway": "gateway", "sigterm": "stop"}
# Writes wait for room, so the clients could not end a full disk by getting on with their work.
FULL_DISK_SECONDS = 15


class Faults:
    def __init__(self, store, random):
        self.store, self.random = store, random
        self.counts = Counter()
        self.spells = defaultdict(list)
        self.filler = self.mender = None
        self.most_descriptors = self.last = 0
        self.start_service()

    def begin(self, kind):
        self.spells[kind].append([time.monotonic(), math.inf])

    def end(self, kind):
        self.spells[kind][-1][1] = time.monotonic()

    def since(self, kind, start):
        return any(end >= start for _, end in self.spells[kind])

    def has_struck(self, id, start):
        return self.since(f"crash of {id}", start) or self.since(f"stop of {id}", start)

    def start_service(self):
        command = ["dayflyd", "--listen", f"127.0.0.1:{PORT}", "--prepare", "none", "--idle", "1d"]
        self.service = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert any(line.startswith("listening on") for line in self.service.stdout)

    def stop_service(self):
        self.service.kill()
        self.service.wait()
        self.service.stdout.close()

    def kill_service(self):
        self.begin("service")
        self.stop_service()
        self.start_service()
        self.end("service")
        self.counts["service"] += 1

    def processes(self, program):
        """Yields (sandbox id, pid of `program`, keeper's pid) for each sandbox."""
        for info in json.loads(dayfly("ls", "--json").stdout):
            if program == "gateway":
                shown = dayfly("egress", "show", "--json", info["id"], status=None).stdout
                info |= json.loads(shown or "{}")
            with suppress(FileNotFoundError, ProcessLookupError):
                held = len(os.listdir(f"/proc/{info.get('keeper_pid')}/fd"))
                self.most_descriptors = max(self.most_descriptors, held)
            if pid := info.get(f"{program}_pid"):
                yield info["id"], pid, info["keeper_pid"]
                if program == "gateway":
                    return

    def kill(self, kind):
        """Signals a process of that kind in a random sandbox. A sandbox survives the death of its
        gateway, but has no network until its policy is next set."""
        program = "keeper" if kind == "sigterm" else kind
        if not (candidates := list(self.processes(program))):
            return
        id, pid, keeper = self.random.choice(candidates)
        with (
            suppress(FileNotFoundError, ProcessLookupError),
            open(os.pidfd_open(pid), "rb") as process,
        ):
            if Path(os.readlink(f"/proc/{pid}/exe")).name != f"dayfly-{program}":
                return
            spells = [f"{SPELLS.get(kind, 'crash')} of {id}"] + ["kill"] * (kind != "gateway")
            for spell in spells:
                self.begin(spell)
            try:
                number = signal.SIGTERM if kind == "sigterm" else signal.SIGKILL
                signal.pidfd_send_signal(process.fileno(), number)
                assert select.select([process], [], [], TIMEOUT)[0]
                if kind == "vmm":
                    wait_until(lambda: not is_alive(keeper))
                self.counts[kind] += 1
            finally:
                for spell in spells:
                    self.end(spell)

    def fill_disk(self):
        self.begin("disk")
        self.filler = self.store.folder / "filler"
        space = os.statvfs(self.store.folder)
        spare = self.random.choice([0, 1, 8]) << 20
        size = space.f_bavail * space.f_frsize - spare
        # It takes what there is, if others have taken some meanwhile.
        subprocess.run(["fallocate", "-l", str(size), self.filler], stderr=subprocess.DEVNULL)
        self.counts["disk"] += 1
        self.mender = threading.Timer(FULL_DISK_SECONDS, self.make_room)
        self.mender.start()

    def make_room(self):
        self.filler.unlink()
        # A sandbox says that the disk is full until it has tried its writes again.
        wait_until(lambda: b"disk_full" not in dayfly("ls").stdout)
        self.end("disk")

    def mend(self):
        if self.mender:
            self.mender.join()

    def strike(self, kind):
        self.last = time.monotonic()
        if kind == "disk":
            self.fill_disk()
        elif kind == "service":
            self.kill_service()
        else:
            self.kill(kind)
