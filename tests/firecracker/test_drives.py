"""A dozen drives of every kind, and changing a drive's file while the guest runs."""

from itertools import cycle, product

import pytest

from files import MIB, first_line, make_disk
from microvm import drive
from vmm_process import Fault, wait_until

# The root is vda. A drive's id is its name in the guest.
KINDS = dict(
    zip(
        [f"vd{letter}" for letter in "bcdefghijkl"],
        cycle(product([False, True], ["Unsafe", "Writeback"], ["Sync", "Async"])),
        strict=False,
    )
)
SWAPPED = {"Sync": "vdj", "Async": "vdk"}
STEADY = [name for name in KINDS if name not in SWAPPED.values()]


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disks")
    return {name: make_disk(folder / name, f"this is {name}") for name in KINDS}


@pytest.fixture(scope="module")
def guest(shared_microvm, disks):
    drives = [
        drive(name, disks[name], is_read_only=read_only, cache_type=cache, io_engine=engine)
        for name, (read_only, cache, engine) in KINDS.items()
    ]
    return shared_microvm().boot(*drives)


def size(guest, name):
    return int(guest.run(f"cat /sys/block/{name}/size")) * 512


def test_the_guest_has_a_dozen_drives(guest):
    assert guest.run("ls /sys/block").split() == ["vda", *KINDS]


@pytest.mark.parametrize("name", STEADY, ids=lambda name: "-".join(map(str, KINDS[name])))
def test_a_drive_is_of_its_kind(guest, disks, name):
    read_only, cache, _ = KINDS[name]
    assert guest.first_line(name) == f"this is {name}"
    flag, policy = guest.run(f"cat /sys/block/{name}/ro /sys/block/{name}/cache_type").split("\n")
    assert flag == str(int(read_only))
    assert policy == ("write back" if cache == "Writeback" else "write through")

    assert guest.write_line(name, "changed") != read_only
    assert first_line(disks[name]) == (f"this is {name}" if read_only else "changed")


@pytest.mark.parametrize("engine", SWAPPED)
def test_a_patch_swaps_the_file_and_tells_the_new_size(guest, disks, tmp_path, engine):
    name = SWAPPED[engine]
    assert (guest.first_line(name), size(guest, name)) == (f"this is {name}", MIB)

    for text, new_size in [("larger", 3 * MIB), ("smaller", MIB // 2)]:
        disk = make_disk(tmp_path / text, text, new_size)
        guest.patch(f"/drives/{name}", drive_id=name, path_on_host=disk)
        wait_until(lambda expected=new_size: size(guest, name) == expected)
        assert guest.first_line(name) == text
        last = new_size // 512 - 1
        guest.run(f"echo end | dd of=/dev/{name} seek={last} conv=sync,fsync status=none")
        assert disk.read_bytes()[-512:].startswith(b"end\n")
    assert disks[name].read_bytes().rstrip(b"\0") == f"this is {name}\n".encode()


def test_a_refused_patch_leaves_the_drive_as_it_was(guest, tmp_path):
    before = guest.first_line("vdb")
    with pytest.raises(Fault):
        guest.patch("/drives/vdb", drive_id="vdb", path_on_host=tmp_path / "missing")
    assert guest.first_line("vdb") == before
