"""Linux on raw disks and layer stacks, through io_uring and without it."""

import ctypes
import errno
import hashlib
import os
import random
import struct

import pytest

from internet import tool
from vmm_linux import Linux
from vmm_process import Launcher, wait_until

pytestmark = pytest.mark.long

DISK_BYTES = 4 << 20
SECTOR = 512
ORIGINAL = random.Random(0).randbytes(DISK_BYTES)
RING = "anon_inode:[io_uring]"
FALLBACK = "falls back to plain reads and writes: cannot use io_uring: Operation not permitted"
DRIVES = {
    "vda": {"io_engine": "Async", "cache_type": "Writeback"},
    "vdb": {"io_engine": "Sync", "cache_type": "Writeback"},
    "vdc": {"io_engine": "Async", "is_read_only": True},
    "vdd": {"io_engine": "Async", "top": "top"},
}


def forbid_io_uring():
    """Puts the calling process under a seccomp filter like a container runtime's."""
    io_uring_setup, set_no_new_privs, set_seccomp, mode_filter = 425, 38, 22, 2
    steps = [
        (0x20, 0, 0, 0),  # load the call's number
        (0x15, 0, 1, io_uring_setup),  # if it is this one,
        (0x06, 0, 0, 0x50000 | errno.EPERM),  # fail it,
        (0x06, 0, 0, 0x7FFF0000),  # and else allow it
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(set_no_new_privs, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, mode_filter, program, 0, 0) == 0


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with Launcher(tmp_path_factory.mktemp("block"), Linux) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def parent(launch):
    guest = launch()
    for name in DRIVES:
        (guest.folder / name).write_bytes(ORIGINAL)
    drives = [
        {"drive_id": name, "path_on_host": guest.folder / name, **fields}
        for name, fields in DRIVES.items()
    ]
    return guest.boot(drives=drives)


@pytest.fixture(scope="module")
def snapshot(parent):
    """A snapshot of the parent. The saved path of the top is relative, so each clone has its
    own."""
    saved = parent.save()
    parent.resume()
    return saved


def digest(data):
    return hashlib.md5(data).hexdigest()


def read_digest(guest, disk):
    return guest.run(f"dd if=/dev/{disk} bs=1M iflag=direct status=none | md5sum").split()[0]


def fill(guest, disk, model, letter, sector, count):
    """Writes sectors in one request, to the disk and to the model of it."""
    guest.run(
        f"yes {letter} | dd of=/dev/{disk} bs={count * SECTOR} count=1 seek={sector * SECTOR} "
        "iflag=fullblock oflag=direct,seek_bytes conv=notrunc,fsync"
    )
    model[sector * SECTOR : (sector + count) * SECTOR] = f"{letter}\n".encode() * (count * 256)


def assert_reads_writes_and_flushes(guest, disk, image):
    def flushes():
        return int(guest.run(f"cat /sys/block/{disk}/stat").split()[15])

    before, flushes_before = digest(image.read_bytes()), flushes()
    assert read_digest(guest, disk) == before
    written = guest.run(f"head -c {DISK_BYTES} /dev/urandom | tee /dev/{disk} | md5sum").split()[0]
    guest.run(f"sync /dev/{disk}")
    assert digest(image.read_bytes()) == written != before
    assert read_digest(guest, disk) == written
    assert flushes() > flushes_before


@pytest.mark.parametrize("disk", ["vda", "vdb"], ids=["io_uring", "sync"])
def test_raw_disk_is_read_written_and_flushed(parent, disk):
    assert_reads_writes_and_flushes(parent, disk, parent.folder / disk)


def test_only_async_drives_have_a_ring(parent):
    assert parent.descriptors().count(RING) == len(DRIVES) - 1
    assert "falls back" not in parent.log


def test_drive_works_and_says_so_where_io_uring_is_forbidden(launch, parent, snapshot):
    guest = launch(preexec_fn=forbid_io_uring).load(snapshot)
    assert f"drive vda {FALLBACK}" in guest.log
    assert "drive vdb" not in guest.log
    assert RING not in guest.descriptors()
    assert_reads_writes_and_flushes(guest, "vda", parent.folder / "vda")


def test_guest_sees_each_drives_id_and_size(parent):
    for disk in DRIVES:
        assert parent.run(f"cat /sys/block/{disk}/serial") == disk
        assert parent.run(f"blockdev --getsize64 /dev/{disk}") == str(DISK_BYTES)


def test_read_only_drive_takes_no_write(parent):
    status, _ = parent.attempt("dd if=/dev/zero of=/dev/vdc count=1 conv=notrunc,fsync")
    assert status != 0
    assert read_digest(parent, "vdc") == digest(ORIGINAL)
    assert (parent.folder / "vdc").read_bytes() == ORIGINAL


def test_sealed_tops_stack_and_nothing_below_changes(launch, parent, snapshot):
    """One top is sealed by a save, and one by a power-off. The writes split pages, and overlap."""
    model = bytearray(ORIGINAL)
    first = launch().load(snapshot)
    fill(first, "vdd", model, "a", 3, 21)
    fill(first, "vdd", model, "b", DISK_BYTES // SECTOR - 1, 1)
    saved = first.save()
    layers = [first.folder / "top"]
    frozen = layers[0].read_bytes()

    second = launch().load(saved, drive_overrides=[{"drive_id": "vdd", "layers": layers}])
    assert read_digest(second, "vdd") == digest(model)
    fill(second, "vdd", model, "c", 17, 30)
    second.type(b"poweroff -f\n")
    assert second.wait() == 0
    layers.append(second.folder / "top")

    third = launch().load(saved, drive_overrides=[{"drive_id": "vdd", "layers": layers}])
    assert read_digest(third, "vdd") == digest(model)
    assert read_digest(parent, "vdd") == digest(ORIGINAL)
    assert (parent.folder / "vdd").read_bytes() == ORIGINAL
    assert layers[0].read_bytes() == frozen
    assert os.stat(layers[1]).st_blocks * SECTOR < DISK_BYTES / 10


def test_save_amid_disk_reads_loses_no_request(launch, snapshot):
    guest = launch().load(snapshot)
    guest.run(
        "(until [ -e /stop ]; do dd if=/dev/vdc bs=16k iflag=direct status=none | md5sum; done "
        ">/sums; touch /done) &"
    )
    guest.run("until [ -s /sums ]; do sleep 0.1; done")
    clone = launch().load(guest.save())
    clone.run("touch /stop; until [ -e /done ]; do sleep 0.1; done")
    assert clone.run("sort -u /sums").split() == [digest(ORIGINAL), "-"]


def test_only_a_drive_with_a_top_offers_discards(parent):
    limits = [parent.run(f"cat /sys/block/{disk}/queue/discard_max_bytes") for disk in DRIVES]
    assert [int(limit) > 0 for limit in limits] == ["top" in drive for drive in DRIVES.values()]


def test_a_mapped_top_has_each_write_of_a_guest_that_cannot_flush(launch, snapshot):
    model = bytearray(ORIGINAL)
    guest = launch().load(snapshot)
    fill(guest, "vdd", model, "a", 0, 8)
    guest.put("/layers/map", {"drive_id": "vdd", "map": "map"})
    fill(guest, "vdd", model, "b", 17, 8)
    guest.close()

    pages = int.from_bytes((guest.folder / "map").read_bytes()[4096:], "little")
    top = (guest.folder / "top").read_bytes()
    assert pages == 0b1101
    assert (top[:4096], top[8192:16384]) == (model[:4096], model[8192:16384])


def test_a_raw_drive_passes_a_full_host_disk_on_to_the_guest(launch, snapshot, tmp_path):
    """Firecracker does so. The same write to a top waits, and then succeeds."""
    write = "dd if=/dev/zero of=/dev/{} bs=1M count=2 oflag=direct"
    tool("mount", "-t", "tmpfs", "-o", "size=1M", "small", tmp_path)
    try:
        tool("truncate", "-s", str(DISK_BYTES), tmp_path / "raw")
        overrides = [
            {"drive_id": "vda", "path_on_host": tmp_path / "raw"},
            {"drive_id": "vdd", "top": tmp_path / "top"},
        ]
        guest = launch().load(snapshot, drive_overrides=overrides)
        status, output = guest.attempt(write.format("vda"))
        assert status != 0 and "Input/output error" in output

        guest.run(f"({write.format('vdd')}; echo $? >/status) 2>/dev/null &")
        wait_until(lambda: "the host's disk is full" in guest.log)
        tool("mount", "-o", "remount,size=8M", tmp_path)
        assert guest.run("until [ -s /status ]; do sleep 0.1; done; cat /status") == "0"
    finally:
        tool("umount", "--lazy", tmp_path)
