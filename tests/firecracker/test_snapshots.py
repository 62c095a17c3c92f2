"""Full and diff snapshots as flat images, and what a load may override."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from files import MIB, VMM, first_line, make_disk
from microvm import ECHO_PORT, MEMORY_MIB, drive, interface
from vmm_process import Snapshot

FORKED = "dmesg | grep -q 'reseeded due to virtual machine fork'"


def data_extents(file):
    end = 0
    while True:
        try:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
        except OSError as error:
            assert error.errno == errno.ENXIO
            return
        end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
        yield start, end - start


def merge(base, diff):
    """Writes the diff's data over the base. Returns the merged snapshot and the bytes written."""
    assert diff.memory.stat().st_size == base.memory.stat().st_size == MEMORY_MIB * MIB
    written = 0
    with open(base.memory, "r+b") as target, open(diff.memory, "rb") as source:
        for start, size in data_extents(source):
            written += os.pwrite(target.fileno(), os.pread(source.fileno(), size, start), start)
    return Snapshot(diff.state, base.memory), written


@pytest.mark.parametrize("tracked", [True, False], ids=["tracked", "untracked"])
def test_diffs_merge_over_a_full_snapshot(microvm, tmp_path, tracked):
    # It is the VMM that writes this into the guest's memory, which KVM's log does not see.
    content = os.urandom(MIB)
    disk = tmp_path / "disk"
    disk.write_bytes(content)
    guest = microvm().boot(drive("data", disk), track_dirty_pages=tracked)
    digests = {"early": guest.keep_random("early")}
    # Memory that is resident and unchanged, which a tracked diff leaves out.
    guest.touch_memory(8)
    merged = guest.save()

    guest.resume()
    digests["late"] = guest.keep_random("late")
    merged, first = merge(merged, guest.save_diff("first"))
    guest.resume()
    # The drive's cache lasts while it is open.
    guest.run("exec 7</dev/vdb; cat /dev/vdb >/dev/null")
    merged, second = merge(merged, guest.save_diff("second"))
    assert max(first, second) < 8 * MIB or not tracked

    make_disk(disk, "not what the guest has cached")
    clone = microvm().load(merged)
    assert {name: clone.digest(name) for name in digests} == digests
    assert clone.run("md5sum </dev/vdb").split()[0] == hashlib.md5(content).hexdigest()


def test_the_first_diff_after_a_boot_is_sparse_and_loads_alone(microvm):
    guest = microvm().boot()
    digest = guest.keep_random("kept")
    diff = guest.save_diff("first")
    with open(diff.memory, "rb") as memory:
        assert sum(size for _, size in data_extents(memory)) < MEMORY_MIB * MIB * 3 // 4
    assert microvm().load(diff).digest("kept") == digest


@pytest.fixture(scope="module")
def tap(new_tap):
    return new_tap()


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return make_disk(tmp_path_factory.mktemp("disk") / "original", "original")


@pytest.fixture(scope="module")
def snapshot(shared_microvm, tap, disk):
    """A snapshot of a guest with ACPI and one device of each kind, whose VMM has exited."""
    guest = shared_microvm()
    socket = {"/vsock": {"guest_cid": 3, "uds_path": guest.folder / "vsock"}}
    guest.boot(drive("data", disk), interface("eth0", tap), socket, {"/entropy": {}}, acpi=True)
    guest.bring_up("eth0", tap)
    guest.run(f"vsock_peer echo {ECHO_PORT}; echo saved >/tmp/note; head -c 1 /dev/random >/tmp/r")
    assert guest.attempt(FORKED)[0] == 1
    saved = guest.save()
    guest.close()
    return saved


@pytest.fixture
def restore(microvm, snapshot):
    def load(saved=snapshot, **fields):
        return microvm().load(saved, vsock_override={"uds_path": "vsock"}, **fields)

    return load


def test_a_restored_guest_goes_on_and_reseeds(restore, tap):
    clone = restore()
    assert clone.run("cat /tmp/note") == "saved"
    assert clone.first_line("vdb") == "original"
    assert clone.pings(tap)
    clone.await_success(FORKED)


def test_the_vsock_override_moves_both_directions(restore, snapshot):
    clone = restore()
    assert clone.folder != snapshot.state.parent
    assert clone.send_over_vsock("outward") == "outward"
    assert clone.echo_over_vsock(b"inward") == b"inward"


def test_a_network_override_lets_a_clone_run_beside_another(restore, tap, new_tap):
    other = new_tap()
    first = restore()
    second = restore(network_overrides=[{"iface_id": "eth0", "host_dev_name": other.name}])
    second.bring_up("eth0", other)
    assert second.pings(other)
    assert first.pings(tap)


@pytest.mark.skipif(not Path(VMM).name.startswith("dayfly"), reason="only Dayfly has it")
def test_a_drive_override_gives_a_clone_its_own_file(restore, disk, tmp_path):
    own = make_disk(tmp_path / "own", "own")
    clone = restore(drive_overrides=[{"drive_id": "data", "path_on_host": own}])
    assert clone.first_line("vdb") == "own"
    assert clone.write_line("vdb", "changed")
    assert (first_line(own), first_line(disk)) == ("changed", "original")


@pytest.mark.parametrize("tracked", [True, False], ids=["tracked", "untracked"])
def test_a_restored_guests_diff_merges_over_what_it_came_from(restore, snapshot, tmp_path, tracked):
    clone = restore(track_dirty_pages=tracked)
    digest = clone.keep_random("late")
    diff = clone.save_diff("diff")
    clone.close()

    base = Snapshot(snapshot.state, Path(shutil.copy(snapshot.memory, tmp_path)))
    merged, written = merge(base, diff)
    assert written < 8 * MIB or not tracked
    again = restore(merged)
    assert (again.run("cat /tmp/note"), again.digest("late")) == ("saved", digest)
