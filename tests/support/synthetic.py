"""Writes templates and stored snapshots as docs/formats.md describes them, without any guest."""

import errno
import json
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import xxhash

from layer_file import DATA, PAGE, seal

MIB = 1 << 20
SAMPLES = Path(__file__).parents[1] / "samples"
BLANK = bytes(PAGE)

# Maps the number of the first page of each run to the run's data.
Runs = Mapping[int, bytes]


def from_sample(name: str) -> bytes:
    with tarfile.open(SAMPLES / "snapshot-1.tar.xz") as archive:
        member = archive.extractfile(f"snapshot-1/{name}")
        assert member
        return member.read()


def write_image(path: Path, size: int, runs: Runs) -> None:
    with open(path, "xb") as image:
        image.truncate(size)
        for first, data in runs.items():
            os.pwrite(image.fileno(), data, first * PAGE)


def write_layer(path: Path, size: int, runs: Runs) -> None:
    write_image(path, size, runs)
    with open(path, "r+b") as layer:
        seal(layer, size, [(first, len(runs[first]) // PAGE, DATA) for first in sorted(runs)])


def read_pages(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields the offset and data of each nonzero page. The last page is padded with zeros."""
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return
            end = file.seek(start, os.SEEK_HOLE)
            for offset in range(start, end, PAGE):
                if (page := os.pread(file.fileno(), PAGE, offset).ljust(PAGE, b"\0")) != BLANK:
                    yield offset, page


def digest(path: Path) -> str:
    checksums = (xxhash.xxh3_64_intdigest(page, seed=offset) for offset, page in read_pages(path))
    return f"{(path.stat().st_size + sum(checksums)) % 2**64:016x}"


class Template:
    """A baked template in `home`. Its kernel and its stamp are placeholders, so it cannot run."""

    def __init__(
        self, home: Path, name: str, mib: tuple[int, int], memory: Runs, disk: Runs, **keys: object
    ) -> None:
        """`mib` holds the sizes of the memory and the disk. `keys` are added to the manifest."""
        self.home, self.name, self.folder = home, name, home / "templates" / name
        self.memory_mib, self.disk_mib = mib
        (self.folder / "bake").mkdir(parents=True)
        for file in ("kernel", "bzImage", "modules.cpio", "bake/stamp"):
            (self.folder / file).write_text(f"{file}\n")
        (self.folder / "bake/state").write_bytes(from_sample("state"))
        write_image(self.folder / "root.ext4", self.disk_mib * MIB, disk)
        write_image(self.folder / "bake/memory", self.memory_mib * MIB, memory)
        write_layer(self.folder / "bake/disk", self.disk_mib * MIB, {0: b"bake" * (PAGE // 4)})
        sizes = {"cpus": 1, "memory": self.memory_mib, "disk": self.disk_mib}
        manifest = {"version": 1, "built": 1, "packages": ["bash"], **sizes, **keys}
        (self.folder / "template.json").write_text(json.dumps(manifest))
        shared = {"memory.0": "bake/memory", "disk.0": "root.ext4", "disk.1": "bake/disk"}
        self.shared = {ours: self.folder / theirs for ours, theirs in shared.items()}
        self.digests = {ours: digest(path) for ours, path in self.shared.items()}

    def snapshot(self, name: str, memory: Runs, disk: Runs) -> Path:
        """Stores a snapshot of a sandbox that changed these pages, and returns its directory."""
        folder = self.home / "snapshots" / name
        folder.mkdir(parents=True)
        for file, path in self.shared.items():
            os.link(path, folder / file)
        (folder / "state").write_bytes(from_sample("state"))
        write_layer(folder / "memory.1", self.memory_mib * MIB, memory)
        write_layer(folder / "disk.2", self.disk_mib * MIB, disk)
        own = {file: digest(folder / file) for file in ("state", "memory.1", "disk.2")}
        digests = self.digests | own
        manifest = json.loads(from_sample("snapshot.json")) | {
            "template": self.name,
            "memory_mib": self.memory_mib,
            "disk_mib": self.disk_mib,
            "labels": {"name": name},
            # A push zeroes the id's last digits. They are zero already, so the id arrives
            # unchanged.
            "source": "5a3b1e00-0000-4000-0000-000000000000",
            "egress": {"mode": "none"},
            "state": digests["state"],
            "memory": [digests[f"memory.{number}"] for number in range(2)],
            "disk": [digests[f"disk.{number}"] for number in range(3)],
        }
        (folder / "snapshot.json").write_text(json.dumps(manifest, separators=(",", ":")))
        return folder
