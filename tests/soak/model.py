"""A client that does random things, and knows what each of its sandboxes and snapshots holds."""

import hashlib
import math
import time
from collections import Counter
from dataclasses import dataclass, field

from cli import TIMEOUT, dayfly, wait_until
from faces import Failed, Service

TEMPLATE = "soak"
SANDBOXES_MAX, SNAPSHOTS_MAX = 3, 2
PATHS = [f"{folder}/{name}" for folder in ("/dev/shm", "/workspace") for name in "abc"]
SIZE_MAX = 70_000
WEIGHTS = {
    "create": 1,
    "restore": 1,
    "fork": 2,
    "exec_write": 8,
    "exec_check": 6,
    "copy_in": 6,
    "copy_out": 10,
    "snapshot": 1,
    "hibernate": 1,
    "change_policy": 2,
    "kill": 1,
}


@dataclass
class Contents:
    """What a sandbox or snapshot should hold. It omits whatever a failed operation may have
    changed."""

    files: dict = field(default_factory=dict)
    allowed: list | None = field(default_factory=list)
    # When the model last accounted for crashes. It does not yet reflect any later crash.
    reviewed: float = field(default_factory=time.monotonic)
    may_sleep: bool = False

    def lose_memory(self):
        self.files = {path: data for path, data in self.files.items() if "/dev/shm" not in path}


class Client:
    def __init__(self, name, face, random, faults):
        self.name, self.face, self.random, self.faults = name, face, random, faults
        self.sandboxes, self.snapshots, self.doubtful_snapshots = {}, {}, {}
        self.done, self.excused = Counter(), Counter()
        self.wrongs = []
        self.began = math.inf
        self.copies = []  # of a sandbox, that the present step has made

    def step(self):
        start = self.began = time.monotonic()
        operation = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if not self.sandboxes and operation != "restore":
            operation = "create"
        if operation in ("create", "restore", "fork") and len(self.sandboxes) == SANDBOXES_MAX:
            operation = "kill"
        if operation == "restore" and not self.snapshots:
            operation = "create"
        id = None if operation in ("create", "restore") else self.random.choice([*self.sandboxes])
        self.copies = []
        if id:
            self.review(id)
        if operation == "copy_out" and not self.sandboxes[id].files:
            operation = "copy_in"
        try:
            if id and operation != "kill":
                self.awaken(id)
            getattr(self, operation)(id)
            self.done[operation] += 1
        except (Failed, AssertionError) as failure:
            excuse = isinstance(failure, Failed) and self.find_excuse(operation, id, start)
            if excuse:
                self.excused[excuse] += 1
            else:
                self.wrongs.append(f"{self.name}: {operation} of {id}: {failure}")
            if not excuse and self.sandboxes.pop(id, None):
                dayfly("kill", id, status=None)
        if id in self.sandboxes:
            self.review(id)
        self.began = math.inf

    def review(self, id):
        """Updates the model after a crash of the sandbox. A crash loses only the sandbox's memory,
        and an orderly stop loses nothing. The service boots a stopped sandbox by itself, so a copy
        may date from after the crash."""
        contents, now = self.sandboxes[id], time.monotonic()
        if self.faults.since(f"crash of {id}", contents.reviewed):
            for one in (contents, *self.copies):
                one.lose_memory()
        contents.may_sleep |= self.faults.has_struck(id, contents.reviewed)
        contents.reviewed = now

    def find_excuse(self, operation, id, start):
        """Returns the injected fault that explains a failed operation, or None. No fault explains a
        hang. Any kill can explain a failure to make a sandbox, whose id is not yet known."""
        if time.monotonic() - start >= TIMEOUT:
            return None
        if id and self.faults.has_struck(id, start):
            return "its stop"
        if operation in ("create", "restore", "fork") and self.faults.since("kill", start):
            return "a kill"
        if operation == "change_policy" and self.faults.since(f"gateway of {id}", start):
            return "its gateway"
        if isinstance(self.face, Service) and self.faults.since("service", start):
            return "the service's end"
        return "a full disk" if self.faults.since("disk", start) else None

    def awaken(self, id):
        self.review(id)
        if self.sandboxes[id].may_sleep:
            self.face.wake(id)
            self.sandboxes[id].may_sleep = False

    def create(self, _):
        contents = Contents()
        self.sandboxes[self.face.create(TEMPLATE)] = contents

    def restore(self, _):
        name = self.random.choice([*self.snapshots])
        self.adopt(self.face.restore(name), self.snapshots[name])

    def fork(self, id):
        self.adopt(self.face.fork(id), self.sandboxes[id])

    def adopt(self, id, contents):
        self.sandboxes[id] = self.copy(contents)

    def copy(self, contents):
        """Returns the expected contents of a new copy. A fault may hit the copy before its id is
        known, so faults count from the start of the current step."""
        self.copies.append(Contents(dict(contents.files), contents.allowed, self.began))
        return self.copies[-1]

    def begin_write(self, id):
        """Picks a path and drops it from the model. Returns the path, its old bytes and new
        ones."""
        path = self.random.choice(PATHS)
        data = self.random.randbytes(self.random.randrange(1, SIZE_MAX))
        return path, self.sandboxes[id].files.pop(path, b""), data

    def exec_write(self, id):
        """Overwrites a file in place, so that successive layers hold the same pages."""
        path, held, data = self.begin_write(id)
        self.face.shell(id, f"dd of={path} bs=64k conv=fsync{',notrunc' if held else ''}", data)
        self.sandboxes[id].files[path] = data + held[len(data) :]

    def copy_in(self, id):
        """Copies a file in and syncs it. If the sandbox crashes between those two calls, the
        service boots it again and the sync succeeds although the data may be lost."""
        path, _, data = self.begin_write(id)
        self.face.put(id, path, data)
        if path.startswith("/workspace"):
            self.face.shell(id, f"sync {path} /workspace")
        if not (isinstance(self.face, Service) and self.faults.since(f"crash of {id}", self.began)):
            self.sandboxes[id].files[path] = data

    def copy_out(self, id):
        if not self.sandboxes[id].files:
            raise Failed("a crash has just taken its last file")
        path, data = self.random.choice([*self.sandboxes[id].files.items()])
        is_right = self.face.get(id, path) == data
        assert is_right, f"{path} of {id} has a wrong byte"

    def exec_check(self, id):
        contents = self.sandboxes[id]
        script = f"echo 1 >/proc/sys/vm/drop_caches; md5sum /dev/null {' '.join(contents.files)}"
        found = self.face.shell(id, script).split()[2::2]
        assert found == [hashlib.md5(data).hexdigest() for data in contents.files.values()], id

    def check_policy(self, id):
        assert self.sandboxes[id].allowed in (None, self.face.allowed(id)), id

    def snapshot(self, id):
        if len(self.snapshots) == SNAPSHOTS_MAX:
            oldest = next(iter(self.snapshots))
            self.doubtful_snapshots[oldest] = self.snapshots.pop(oldest)
            self.face.remove(oldest)
            del self.doubtful_snapshots[oldest]
        name = f"{self.name}-{self.random.getrandbits(32):x}"
        self.doubtful_snapshots[name] = self.copy(self.sandboxes[id])
        self.face.snapshot(id, name)
        self.snapshots[name] = self.doubtful_snapshots.pop(name)

    def hibernate(self, id):
        self.sandboxes[id].may_sleep = True
        self.face.hibernate(id)

    def change_policy(self, id):
        """Sets a new policy and looks up a denied name, which starts the gateway. The gateway
        refuses the lookup without forwarding it."""
        name = f"site-{self.random.getrandbits(16)}.test"
        self.check_policy(id)
        self.sandboxes[id].allowed = None
        self.face.allow(id, name)
        self.sandboxes[id].allowed = [name]
        self.face.shell(id, f"! nslookup -type=a other-{name}")
        wait_until(lambda: self.is_denied(id, f"other-{name}"))

    def is_denied(self, id, name):
        if self.faults.since(f"gateway of {id}", self.began):
            raise Failed("it has no gateway to ask")
        if self.faults.has_struck(id, self.began):
            raise Failed("it has been stopped")
        return name in self.face.denied(id)

    def kill(self, id):
        del self.sandboxes[id]
        self.face.kill(id)

    def check_all(self, id):
        self.exec_check(id)
        self.check_policy(id)

    def audit(self):
        """Checks every sandbox and snapshot after the faults have stopped. A snapshot that was
        never acknowledged must be either complete or absent."""
        self.copies = []
        for id in self.sandboxes:
            self.awaken(id)
            self.check_all(id)
        listed = self.face.snapshots()
        assert set(self.snapshots) <= listed
        for name, contents in (self.doubtful_snapshots | self.snapshots).items():
            if name in listed:
                id = self.face.restore(name)
                self.adopt(id, contents)
                self.check_all(id)
                self.kill(id)
                self.face.remove(name)
