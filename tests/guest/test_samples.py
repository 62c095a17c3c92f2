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
BALLOON_PAGES, KEYBOARD_STATUS = 0xD000_2104, 0x64

pytestmark = pytest.mark.skipif("DAYFLY_RIG" not in os.environ, reason="they need the rig's CPU")


def set_tsc_rate(state, model):
    """Copies the TSC rate from the state file `model` into `state`. The rig has the rate of the
    machine that it runs on, and cannot scale it."""
    records, others = (state_file.parse(path.read_bytes()) for path in (state, model))
    state_file.find(records, "REGS")[TSC_RATE] = state_file.find(others, "REGS")[TSC_RATE]
    state.write_bytes(state_file.build(records, *struct.unpack_from("<I", state.read_bytes(), 8)))


@pytest.fixture
def load(tmp_path):
    with Launcher(tmp_path, Probe) as launch:

        def load_sample(name, memory, **fields):
            guest = launch()
            shutil.copytree(BUILD / "tests/samples" / name, guest.folder, dirs_exist_ok=True)
            set_tsc_rate(guest.folder / "state", launch().boot().save().state)
            return guest.load(Snapshot("state", memory), **fields)

        yield load_sample


def test_snapshot_1(load):
    guest = load("snapshot-1", "memory.0", mem_layers=["memory.1"])
    assert [guest.peek(SPARE), guest.peek(SPARE + PAGE)] == [1, 2]
    assert [guest.ask("g"), guest.ask("x"), guest.ask("m", KERNEL_GS_BASE)] == [3, 4, 5]
    described = guest.get("/vm/config")
    assert {"drives", "vsock", "entropy", "network-interfaces", "balloon"} <= described.keys()


def test_state_2(load):
    guest = load("state-2", "memory")
    assert [guest.peek(SPARE), guest.ask("g"), guest.ask("l", BALLOON_PAGES)] == [1, 3, 6]
    assert guest.ask("i", KEYBOARD_STATUS) & 1
    described = guest.get("/vm/config")
    assert described["drives"][0]["rate_limiter"]["ops"]["size"] == 7
    assert described["balloon"]["stats_polling_interval_s"] == 5
    assert described["mmds-config"]["version"] == "V2"
