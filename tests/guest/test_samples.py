"""A snapshot that a release has stored runs in every later one."""

import os
import shutil
import struct

import pytest

import state_file
from bare import SPARE, Probe
from host import BUILD
from layer_file import PAGE
from vmm_process import Launcher, Snapshot

KERNEL_GS_BASE = 0xC000_0102
TSC_RATE = slice(4, 8)


def set_tsc_rate(state, model):
    """The rig's rate is that of the machine around it, and cannot be scaled."""
    records, others = (state_file.parse(path.read_bytes()) for path in (state, model))
    state_file.find(records, "REGS")[TSC_RATE] = state_file.find(others, "REGS")[TSC_RATE]
    state.write_bytes(state_file.build(records, *struct.unpack_from("<I", state.read_bytes(), 8)))


@pytest.mark.skipif("DAYFLY_RIG" not in os.environ, reason="the sample needs the rig's CPU")
def test_snapshot_1(tmp_path):
    with Launcher(tmp_path, Probe) as launch:
        guest = launch()
        shutil.copytree(BUILD / "tests/samples/snapshot-1", guest.folder, dirs_exist_ok=True)
        set_tsc_rate(guest.folder / "state", launch().boot().save().state)
        guest.load(Snapshot("state", "memory.0"), mem_layers=["memory.1"])

        assert [guest.peek(SPARE), guest.peek(SPARE + PAGE)] == [1, 2]
        assert [guest.ask("g"), guest.ask("x"), guest.ask("m", KERNEL_GS_BASE)] == [3, 4, 5]
        described = guest.get("/vm/config")
        assert {"drives", "vsock", "entropy", "network-interfaces", "balloon"} <= described.keys()
