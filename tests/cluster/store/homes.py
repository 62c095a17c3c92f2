"""Dayfly's homes on two hosts, the stores between them, and what they hold."""

import json
import os
import random
import secrets
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

from layer_file import PAGE
from synthetic import Template, digest

# No test measures time. This only turns a hang into a failure.
TIMEOUT = 120
FAILED = 125
CHUNK_PAGES = 512
# With no endpoint a request would go to Amazon, and with no keys to an instance's metadata service.
NO_STORE = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED": "true"}


def noise(pages, seed):
    return random.Random(seed).randbytes(pages * PAGE)


def text(pages, seed):
    """Returns pages of data that compress well and all differ from each other."""
    return b"".join(f"{seed} {page}\n".encode().ljust(PAGE, b".") for page in range(pages))


def whole_chunks(count, seed):
    """Returns page runs that fill exactly `count` chunks."""
    return {0: text(count * CHUNK_PAGES, seed)}


def contents(folder):
    """Returns the parts of a directory that must be equal in a copy. The mark that a pulled
    template is foreign does not count."""

    def of(path):
        if path.is_symlink():
            return os.readlink(path)
        return digest(path) if path.is_file() else "a folder"

    assert folder.is_dir()
    found = {str(path.relative_to(folder)): of(path) for path in folder.rglob("*")}
    return {name: found[name] for name in found if name != "foreign"}


def manifest_of(folder):
    return json.loads((folder / "snapshot.json").read_text())


def modes(folder):
    return {
        path.relative_to(folder): (stat.filemode(path.lstat().st_mode), path.lstat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def child_of(parent):
    (pid,) = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return int(pid)


def helper_of(process):
    return child_of(process.pid)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}


def assert_powerless(pid):
    statuses = [status_of(pid)]
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # A worker thread may have ended since the listing.
        with suppress(FileNotFoundError, ProcessLookupError):
            statuses.append(status_of(thread.name))
    for status in statuses:
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert {int(status[name][0], 16) for name in ("CapPrm", "CapEff", "CapBnd")} == {0}
        assert status["NoNewPrivs"] == ["1"]


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "DAYFLY_HOME": str(folder), **NO_STORE}
        # No test reads the AWS files of whoever runs it.
        self.env["HOME"] = str(folder.with_name(f"{folder.name}-user"))
        self.started = []

    def close(self):
        for process in self.started:
            with process:
                process.kill()

    def start(self, *arguments, program=("dayfly",), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*program, *map(str, arguments)]
        self.started.append(subprocess.Popen(command, env=self.env, **pipes | options))
        return self.started[-1]

    def finish(self, process, status=0, stream=None):
        """Waits for the process, checks its status, saves its stderr and returns its stdout."""
        stdout, stderr = process.communicate(stream, TIMEOUT)
        self.stderr = stderr.decode()
        assert process.returncode == status, self.stderr
        return stdout

    def run(self, *arguments, stream=None):
        return self.finish(self.start(*arguments), stream=stream)

    def tally(self, *arguments, stream=None):
        return json.loads(self.run(*arguments, "--json", stream=stream))

    def refusal(self, *arguments, stream=None):
        assert self.finish(self.start(*arguments), FAILED, stream) == b""
        return self.stderr

    def template(self, name="mine", memory=None, disk=None, **keys):
        memory = memory or {3: noise(5, "memory"), 9000: text(7, "memory")}
        disk = disk or {0: noise(2, "disk"), 200_000: text(3, "disk")}
        return Template(self.folder, name, (64, 1024), memory, disk, **keys)

    def snapshot(self, name="login", memory=None, **keys):
        """Creates a snapshot with a template of its own. `keys` are added to its manifest."""
        memory = memory or {1: noise(3, name), 700: text(2, name)}
        folder = self.template(f"of-{name}").snapshot(name, memory, {5: text(1, name)})
        manifest = json.dumps(manifest_of(folder) | keys, separators=(",", ":"))
        (folder / "snapshot.json").write_text(manifest)
        return folder

    def stored(self, kind, name):
        return self.folder / f"{kind}s" / name

    def published(self):
        """Lists the home's snapshots, templates and disks, including any draft. Transfers in
        progress are kept elsewhere and are not listed."""
        folders = [self.folder / name for name in ("snapshots", "templates", "disks")]
        return sorted(path.name for one in folders for path in one.glob("*") if path.is_dir())

    def incoming(self):
        return list(self.folder.glob("incoming/*"))


def lender(home, key, *arguments):
    """Starts lender.c, which stands in for the service of a cluster's node."""
    build = Path(os.environ["DAYFLY_BUILD"])
    home.env["DAYFLY_PREFIX"] = str(build / "stage")
    return home.start(key.path, *arguments, program=[build / "tests/cluster/store/lender"])


class KeyFile:
    def __init__(self, path):
        self.digits = secrets.token_hex(32)
        path.write_text(self.digits + "\n")
        self.path, self.flag = path, f"--key-file={path}"


class FolderStore:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"file://{folder}/"

    def get(self, key):
        return (self.folder / key).read_bytes()

    def put(self, key, body):
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_bytes(body)

    def delete(self, key):
        (self.folder / key).unlink()

    def sizes(self):
        files = filter(Path.is_file, self.folder.rglob("*"))
        return {str(path.relative_to(self.folder)): path.stat().st_size for path in files}


class BucketStore:
    def __init__(self, seaweed, prefix):
        self.seaweed, self.prefix = seaweed, prefix
        self.url = f"s3://{seaweed.bucket}/{prefix}"

    def get(self, key):
        return self.seaweed.get(self.prefix + key)

    def put(self, key, body):
        self.seaweed.put(self.prefix + key, body)

    def delete(self, key):
        self.seaweed.delete(self.prefix + key)

    def sizes(self):
        sizes = self.seaweed.sizes(self.prefix)
        return {key.removeprefix(self.prefix): size for key, size in sizes.items()}


def objects(store):
    return {key: store.get(key) for key in store.sizes()}


def chunks_in(store):
    return {key for key in store.sizes() if key.startswith(".chunks/")}
