"""Files that cannot be used. Each is refused clearly, and a good one then works in the same VMM."""

import os
import struct

import pytest

import state_file
from bare import MIB, PROBE, SPARE
from vmm_process import Fault, Snapshot

CPUID_LEAF = struct.Struct("<7I12x")
EBX, ECX = 4, 5


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def edited(change):
    """Returns a function that applies `change` to a state file and keeps its checksum valid."""

    def damage(data):
        records = state_file.parse(data)
        change(records)
        return state_file.build(records)

    return damage


def overwrite(tag, offset, data):
    def change(records):
        state_file.find(records, tag)[offset : offset + len(data)] = data

    return edited(change)


def toggle_cpuid(function, register, bit):
    def change(records):
        leaves = state_file.find(records, "CPID")
        index = [leaf[0] for leaf in CPUID_LEAF.iter_unpack(leaves)].index(function)
        leaves[index * CPUID_LEAF.size + register * 4 + bit // 8] ^= 1 << bit % 8

    return edited(change)


STATE_DAMAGE = {
    "empty": (lambda data: b"", "it is cut short: it has only 0 bytes"),
    "cut-header": (lambda data: data[:20], "it is cut short: it has only 20 bytes"),
    "cut-body": (lambda data: data[:-1], r"it is cut short: it has \d+ of its \d+ bytes"),
    "flipped": (lambda data: flip(data, 3000), "it is corrupt: its checksum does not match"),
    "longer": (lambda data: data + b"\0", "it is corrupt"),
    "foreign": (lambda data: b"#!/bin/sh\n" * 9, "it is not a Dayfly state file"),
    "huge": (lambda data: data + bytes(4 * MIB), "it is not a Dayfly state file: it is too large"),
    "newer": (
        lambda data: state_file.build(state_file.parse(data), version=4),
        "it has version 4, newer than this build's 3",
    ),
    "never-released": (
        lambda data: state_file.build(state_file.parse(data), version=1),
        "it has version 1, which no release wrote",
    ),
    "record-missing": (edited(lambda all: all.pop(-2)), "its UART record is missing"),
    "record-extra": (edited(lambda all: all.append(("MORE", b""))), "it has records to spare"),
    "description": (overwrite("CONF", 0, b"?"), "the saved description is corrupt"),
    "keys": (overwrite("KEYB", 2, b"\xff"), "the state of the keyboard is corrupt"),
    "run-state": (overwrite("REGS", 0, b"\xff"), "KVM_SET_MP_STATE failed"),
    "msr": (
        overwrite("MSRS", 16, struct.pack("<QQ", 0x2FF, 0xBAD0BAD)),
        "this host refuses the value 0xbad0bad for MSR 0x2ff",
    ),
    # Only the Xeon Phi has this one.
    "feature": (toggle_cpuid(7, EBX, 27), "it needs CPU feature avx512er, which this host lacks"),
    "unnamed-feature": (toggle_cpuid(1, ECX, 16), r"CPUID 0x1\.0, ECX bit 16, which this host"),
    "maker": (toggle_cpuid(0, EBX, 0), "it was taken on another maker's CPU"),
}


def refused_load(vmm, bad, good, message):
    """Checks that the VMM refuses `bad` and can still load `good`. Returns the refusal."""
    with pytest.raises(Fault, match=f"^cannot restore the snapshot: .*{message}") as caught:
        vmm.load(bad)
    assert vmm.state == "Not started"
    assert not any("kvm-v" in name for name in vmm.descriptors())
    assert vmm.load(good).peek(SPARE) == 42
    return caught.value


def test_state_file_follows_its_documented_format(snapshot):
    data = snapshot.state.read_bytes()
    records = state_file.parse(data)
    assert state_file.build(records) == data
    assert " ".join(tag for tag, _ in records) == (
        "CONF CPID FITS REGS XSAV MSRS CHIP CHIP CHIP CLCK WALL UART KEYB"
    )


@pytest.mark.parametrize(("damage", "message"), STATE_DAMAGE.values(), ids=STATE_DAMAGE)
def test_unusable_state_file_is_refused(launch, snapshot, tmp_path, damage, message):
    bad = Snapshot(tmp_path / "bad", snapshot.memory)
    bad.state.write_bytes(damage(snapshot.state.read_bytes()))
    assert refused_load(launch(), bad, snapshot, message).kind == "unusable_snapshot"


@pytest.mark.parametrize("size", [0, 16 * MIB - 4096, 16 * MIB + 1])
def test_memory_file_of_the_wrong_size_is_refused(launch, snapshot, tmp_path, size):
    bad = Snapshot(snapshot.state, tmp_path / "bad")
    bad.memory.write_bytes(bytes(size))
    message = f"has {size} bytes, but the machine has {16 * MIB}"
    assert refused_load(launch(), bad, snapshot, message).kind == "unusable_snapshot"


@pytest.mark.parametrize("part", ["state", "memory"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file or directory"),
        (os.mkdir, "it is neither a file nor a block device"),
        (os.mkfifo, "it is neither a file nor a block device"),
    ],
    ids=["absent", "folder", "fifo"],
)
def test_path_to_no_file_is_not_blamed_on_the_snapshot(
    launch, snapshot, tmp_path, part, make, message
):
    make(tmp_path / "bad")
    bad = Snapshot(**{**vars(snapshot), part: tmp_path / "bad"})
    assert refused_load(launch(), bad, snapshot, f"{part} file .*/bad: .*{message}").kind is None


def test_failed_load_leaves_no_top_in_the_way_of_the_next(launch, tmp_path):
    (tmp_path / "disk").write_bytes(bytes(8192))
    parent = launch()
    parent.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    parent.boot(drives=[{"drive_id": "d", "path_on_host": tmp_path / "disk", "top": "top"}])
    good = parent.save()
    bad = Snapshot(tmp_path / "bad", good.memory)
    bad.state.write_bytes(edited(list.pop)(good.state.read_bytes()))
    clone = launch()
    with pytest.raises(Fault, match="its VSCK record is missing"):
        clone.load(bad)
    assert clone.load(good).answers()


KERNEL_DAMAGE = {
    "empty": (lambda elf: b"", "it is not a kernel: neither a bzImage nor an ELF vmlinux"),
    "text": (lambda elf: b"hello\n" * 1000, "it is not a kernel"),
    "cut": (lambda elf: elf[:4100], "it is cut short"),
    "other-cpu": (lambda elf: flip(elf, 18), "it is an ELF file, but not an x86-64 kernel"),
    "entry": (lambda elf: flip(elf, 28), "its entry point lies outside it"),
    "too-high": (lambda elf: flip(elf, 64 + 27), "it needs more than 17 MiB of memory"),
    "past-4-gib": (lambda elf: flip(elf, 64 + 31), "it asks for memory at .*, where none can go"),
}


@pytest.mark.parametrize(("damage", "message"), KERNEL_DAMAGE.values(), ids=KERNEL_DAMAGE)
def test_file_that_is_no_kernel_is_refused(launch, tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage(PROBE.read_bytes()))
    vmm = launch()
    with pytest.raises(Fault, match=f"^cannot boot: kernel .*/bad: {message}"):
        vmm.boot(tmp_path / "bad")
    assert vmm.state == "Not started"
    assert vmm.boot().answers()


def test_initrd_that_does_not_fit_is_refused(launch, tmp_path):
    (tmp_path / "initrd").write_bytes(bytes(15 * MIB))
    vmm = launch()
    with pytest.raises(Fault, match="it does not fit in memory") as caught:
        vmm.boot(initrd_path=tmp_path / "initrd")
    assert caught.value.hint == 'raise "mem_size_mib"'
    assert vmm.boot(initrd_path=tmp_path / "initrd", mib=17).answers()
