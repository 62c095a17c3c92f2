"""What a snapshot carries, and that its users leave each other alone."""

import struct
from pathlib import Path

import pytest

import state_file
from bare import CHATTER, GIB, MIB, SPARE, command
from vmm_process import Fault, Snapshot

GENERATION_ID = 0xDF000
XSAVE_PARTS_IN_USE, XSAVE_X87_SSE_AMX = 512, 3 | 3 << 17
MSR_TSC = 0x10
MSRS = {
    0x175: 0x1234_5000,  # SYSENTER_ESP
    0x201: 0xF_C000_0800,  # an MTRR, which KVM does not list
    0xC000_0082: 0x7654_3000,  # LSTAR
    0xC000_0102: 0x7ABC_D000,  # KERNEL_GS_BASE
}


def contents(snapshot):
    return snapshot.state.read_bytes(), snapshot.memory.read_bytes()


def test_restore_carries_registers(launch):
    registers = {"g": 0x1111_2222_3333_4444, "d": 0x5555_6666, "c": 0x7777_8888, "x": 2**63 + 9}
    parent = launch().boot()
    for letter, value in registers.items():
        parent.ask(letter, b=value)
    for index, value in MSRS.items():
        parent.ask("M", index, value)
    clone = launch().load(parent.save())
    assert {letter: clone.ask(letter) for letter in registers} == registers
    assert {index: clone.ask("m", index) for index in MSRS} == MSRS


def test_xsave_parts_that_the_guest_never_saw_do_not_stop_a_restore(launch):
    parent = launch().boot()
    parent.ask("x", b=7)
    saved = parent.save()
    records = state_file.parse(saved.state.read_bytes())
    struct.pack_into("<Q", state_file.find(records, "XSAV"), XSAVE_PARTS_IN_USE, XSAVE_X87_SSE_AMX)
    saved.state.write_bytes(state_file.build(records))
    assert launch().load(saved).ask("x") == 7


def test_restore_turns_neither_clock_back(launch):
    parent = launch().boot()
    tsc = parent.ask("m", MSR_TSC)
    first = parent.save()
    clone = launch().load(first)
    assert clone.ask("m", MSR_TSC) > tsc
    clocks = [
        struct.unpack("<QQ", state_file.find(state_file.parse(saved.state.read_bytes()), "CLCK"))[0]
        for saved in (first, clone.save())
    ]
    assert clocks[0] < clocks[1]


def test_restore_goes_on_at_the_very_next_instruction(launch):
    guest = launch().boot(CHATTER)
    for _ in range(5):
        first = guest.read(1)
        saved = guest.save()
        last = (first + guest.drain())[-1]
        guest = launch().load(saved)
        assert guest.read(1)[0] == (last + 1) % 256


def test_restore_carries_half_a_command(launch):
    parent = launch().boot()
    second = command("e", b=7)
    parent.type(command("e") + second[:10])
    parent.read(8)
    clone = launch().load(parent.save())
    clone.type(second[10:])
    assert clone.read(8) == struct.pack("<Q", 7)


def test_clones_share_nothing_and_leave_the_files_unchanged(launch, snapshot):
    before = contents(snapshot)
    clones = [launch().load(snapshot) for _ in range(3)]
    for number, clone in enumerate(clones):
        assert clone.peek(SPARE) == 42
        clone.poke(SPARE, number)
    assert [clone.peek(SPARE) for clone in clones] == [0, 1, 2]
    assert contents(snapshot) == before


def test_each_clone_has_a_new_generation_id_and_the_parent_keeps_its_own(launch):
    parent = launch().boot()
    original = parent.peek_bytes(GENERATION_ID, 16)
    saved = parent.save()
    parent.resume()
    clones = {launch().load(saved).peek_bytes(GENERATION_ID, 16) for _ in range(2)}
    assert len(clones | {original}) == 3
    assert parent.peek_bytes(GENERATION_ID, 16) == original


def test_load_leaves_the_machine_paused_unless_asked(launch, snapshot):
    clone = launch()
    clone.put("/snapshot/load", {"snapshot_path": snapshot.state, "mem_file_path": snapshot.memory})
    assert clone.state == "Paused"
    clone.resume()
    assert clone.peek(SPARE) == 42


def test_saving_over_a_mapped_snapshot_harms_nobody(launch, snapshot):
    bystander, writer = launch().load(snapshot, resume_vm=False), launch().load(snapshot)
    writer.poke(SPARE, 43)
    writer.save(snapshot)
    writer.resume()
    bystander.resume()
    assert [guest.peek(SPARE) for guest in (bystander, writer, launch().load(snapshot))] == [
        42,
        43,
        43,
    ]


def test_memory_above_4_gib_is_saved_sparsely_and_restored_lazily(launch):
    places = {3 * GIB - 8: 1, 4 * GIB: 2, 5 * GIB - 8: 3}
    parent = launch().boot(mib=4096)
    parent.map_fifth_gib()
    for address, value in places.items():
        parent.poke(address, value)
    saved = parent.save()
    with saved.memory.open("rb") as image:
        image.seek(3 * GIB - 8)
        assert struct.unpack("<QQ", image.read(16)) == (1, 2)
    assert saved.memory.stat().st_size == 4 * GIB
    assert saved.memory.stat().st_blocks * 512 < MIB

    clone = launch().load(saved)
    assert {address: clone.peek(address) for address in places} == places
    resident_pages = int(Path(f"/proc/{clone.process.pid}/statm").read_text().split()[1])
    assert resident_pages * 4096 < 32 * MIB


def test_machine_of_32_vcpus_is_restored(launch):
    clone = launch().load(launch().boot(vcpus=32).save())
    assert clone.answers()
    assert sum("kvm-vcpu:" in name for name in clone.descriptors()) == 32


@pytest.mark.parametrize(
    ("state", "memory", "message"),
    [
        ("same", "same", "the state and the memory need a file each"),
        ("same", "./same", "the state and the memory need a file each"),
        ("state", "absent/memory", "cannot create absent/memory: No such file or directory"),
        ("state", ".", "cannot replace .: it is not a file"),
    ],
)
def test_failed_save_leaves_no_file_and_can_be_retried(launch, state, memory, message):
    guest = launch().boot()
    with pytest.raises(Fault, match=f"^cannot save the snapshot: {message}$"):
        guest.save(Snapshot(state, memory))
    assert [path.name for path in guest.folder.iterdir()] == ["log"]
    assert launch().load(guest.save()).answers()
