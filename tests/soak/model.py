"""A client that does random things, and knows what each of its sandboxes and snapshots holds."""

import hashlib
import math
import re
import time
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from cli import PATIENCE, dayfly, wait_until
from faces import Failed, Service

TEMPLATE = "soak"
# A guest whose disk has failed still has this.
SPARE_TOOLS = "/dev/shm/busybox"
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
    """What an operation that failed may have changed is left out."""

    files: dict = field(default_factory=dict)
    allowed: list | None = field(default_factory=list)
    # Since then its guest may have met a full disk.
    born: float = field(default_factory=time.monotonic)
    may_sleep: bool = False


class Client:
    def __init__(self, name, face, random, faults):
        self.name, self.face, self.random, self.faults = name, face, random, faults
        self.sandboxes, self.snapshots, self.doubtful_snapshots = {}, {}, {}
        self.done, self.excused = Counter(), Counter()
        self.wrongs = []
        self.began = math.inf

    def step(self):
        operation = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if not self.sandboxes and operation != "restore":
            operation = "create"
        if operation in ("create", "restore", "fork") and len(self.sandboxes) == SANDBOXES_MAX:
            operation = "kill"
        if operation == "restore" and not self.snapshots:
            operation = "create"
        id = None if operation in ("create", "restore") else self.random.choice([*self.sandboxes])
        if operation == "copy_out" and not self.sandboxes[id].files:
            operation = "copy_in"
        start = self.began = time.monotonic()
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
            if excuse in (False, None, "its end", "its disk") and self.sandboxes.pop(id, None):
                dayfly("kill", id, status=None)
        self.began = math.inf

    def find_excuse(self, operation, id, start):
        """Nothing excuses a hang. A new sandbox can be killed before its id is known."""
        if time.monotonic() - start >= PATIENCE:
            return None
        if id in self.faults.victims:
            return "its end"
        if operation in ("create", "restore", "fork") and self.faults.since("kill", start):
            return "a kill"
        if operation == "change_policy" and self.faults.since(f"gateway of {id}", start):
            return "its gateway"
        if isinstance(self.face, Service) and self.faults.since("service", start):
            return "the service's end"
        if id in self.sandboxes and self.has_lost_its_disk(id):
            return "its disk"
        return "a full disk" if self.faults.since("disk", start) else None

    def has_lost_its_disk(self, id):
        """Linux gives a file system up once a write to it has failed. No read may have."""
        log = dayfly("exec", "--cwd", "/", id, "--", SPARE_TOOLS, "dmesg", status=None).stdout
        failed = set(re.findall(rb"I/O error, dev vda, .*?\((\w+)\)", log))
        return (
            failed and b"READ" not in failed and self.faults.since("disk", self.sandboxes[id].born)
        )

    def awaken(self, id):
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
        self.sandboxes[id] = deepcopy(contents)

    def begin_write(self, id):
        """A path, what it held, and new bytes."""
        path = self.random.choice(PATHS)
        data = self.random.randbytes(self.random.randrange(1, SIZE_MAX))
        return path, self.sandboxes[id].files.pop(path, b""), data

    def exec_write(self, id):
        """In place, so that layers come to overlap."""
        path, held, data = self.begin_write(id)
        self.face.shell(id, f"dd of={path} bs=64k conv=fsync{',notrunc' if held else ''}", data)
        self.sandboxes[id].files[path] = data + held[len(data) :]

    def copy_in(self, id):
        path, _, data = self.begin_write(id)
        self.face.put(id, path, data)
        if path.startswith("/workspace"):
            self.face.shell(id, f"sync {path} /workspace")
        self.sandboxes[id].files[path] = data

    def copy_out(self, id):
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
        self.doubtful_snapshots[name] = deepcopy(self.sandboxes[id])
        self.face.snapshot(id, name)
        self.snapshots[name] = self.doubtful_snapshots.pop(name)

    def hibernate(self, id):
        self.sandboxes[id].may_sleep = True
        self.face.hibernate(id)

    def change_policy(self, id):
        """A lookup that is denied goes no further than the gateway, which it starts."""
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
        return name in self.face.denied(id)

    def kill(self, id):
        del self.sandboxes[id]
        self.face.kill(id)

    def check_all(self, id):
        try:
            self.exec_check(id)
        except Failed:
            if not self.has_lost_its_disk(id):
                raise
            for path, data in self.sandboxes[id].files.items():
                assert not path.startswith("/dev/shm") or self.face.get(id, path) == data, id
        self.check_policy(id)

    def audit(self):
        """Once the faults are over. A snapshot that was not acknowledged is whole or absent."""
        for id in [id for id in self.sandboxes if id not in self.faults.victims]:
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
