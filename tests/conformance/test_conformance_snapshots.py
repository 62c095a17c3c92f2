"""Saving and loading, and the memory files that other tools read."""

import json
import os
import re
import socket

import pytest

import differences as differs
from bare import MIB, SPARE
from calls import (
    ABSENT,
    BACKEND,
    BALLOON,
    ENTROPY,
    KERNEL,
    LIMITER,
    LOAD,
    LOGGER,
    MACHINE,
    METRICS,
    MMDS_CONFIG,
    OTHER_BUCKET,
    PAUSE,
    RESUME,
    SAVE,
    START,
    VSOCK,
    configured,
    drive,
    interface,
    refused,
    shows,
    vary,
)
from differences import DEPRECATED
from subject import here
from vmm_process import TIMEOUT

RUN = vary(LOAD, resume_vm=True)
DIFF = vary(SAVE, snapshot_type="Diff", mem_file_path="../diff")
SIZE = 32 * MIB


def word(path, address):
    with open(path, "rb") as file:
        return int.from_bytes(os.pread(file.fileno(), 8, address), "little")


def is_hole(path, address):
    with open(path, "rb") as file:
        return os.lseek(file.fileno(), address, os.SEEK_HOLE) == address


@pytest.fixture
def save(launch):
    """Saves a machine that has 42 at SPARE, and leaves it paused."""

    def save(*steps, **options):
        vmm = launch(**options).play(MACHINE, KERNEL, *steps, START)
        vmm.poke(SPARE, 42)
        return vmm.play(PAUSE, SAVE)

    return save


def test_a_full_memory_file_is_a_flat_image(save, tmp_path):
    (tmp_path / "memory").write_bytes(b"\xff" * (SIZE + 1))
    save().play(vary(SAVE, snapshot_type="Full"), shows("/", {"state": "Paused"}))
    assert (tmp_path / "memory").stat().st_size == SIZE
    assert [word(tmp_path / "memory", SPARE + n * MIB) for n in (0, 1)] == [42, 0]


def test_wrong_saves_leave_the_machine_as_it_was(save):
    vmm = save().play(refused(SAVE, snapshot_type="full"), refused(SAVE, unknown=1))
    vmm.play(*[refused(SAVE, **{key: bad}) for key in SAVE[1] for bad in (ABSENT, "no/such")])
    assert vmm.play(RESUME, refused(SAVE)).answers()


def test_a_loaded_machine_waits_to_be_resumed(launch, save, tmp_path):
    save()
    vmm = launch().play(LOAD, shows("/", {"state": "Paused"}), shows("/machine-config", MACHINE[1]))
    vmm.play(*map(refused, [LOAD, START, MACHINE]), RESUME)
    assert vmm.peek(SPARE) == 42
    vmm.poke(SPARE, 43)
    assert word(tmp_path / "memory", SPARE) == 42


LOADS = {
    "mem_file_path": [vary(RUN, DEPRECATED, mem_backend=ABSENT, mem_file_path="../memory")],
    "enable_diff_snapshots": [
        vary(RUN, DEPRECATED, enable_diff_snapshots=True),
        shows("/machine-config", {"track_dirty_pages": True}),
    ],
    "default values": [
        vary(RUN, enable_diff_snapshots=False, network_overrides=[], clock_realtime=False),
        shows("/machine-config", {"track_dirty_pages": False}),
    ],
    "clock_realtime": [vary(RUN, clock_realtime=True)],
    "nulls": [vary(RUN, vsock_override=None, mem_file_path=None)],
    "after what describes no machine": [LOGGER, METRICS, ("PUT /serial", {}), RUN],
    "after metadata": [("PUT /mmds", {"a": "b"}), RUN],
    "after wrong bodies": [
        *[refused(LOAD, snapshot_path=ABSENT), refused(LOAD, mem_backend=ABSENT)],
        *[refused(LOAD, mem_file_path="../memory"), refused(LOAD, unknown=1)],
        refused(LOAD, mem_backend=BACKEND | {"backend_type": "file"}),
        *[refused(LOAD, mem_backend={"backend_type": "File"}), RUN],
    ],
}


@pytest.mark.parametrize("name", LOADS)
def test_ways_to_load(launch, save, name):
    save(vary(MACHINE, track_dirty_pages=True))
    assert launch().play(*LOADS[name], shows("/", {"state": "Running"})).peek(SPARE) == 42


def test_a_description_rules_out_a_load(launch, save):
    save()
    for step in MACHINE, KERNEL, drive(), interface(), VSOCK, ENTROPY, BALLOON:
        launch(taps=True).play(step, refused(LOAD), shows("/", {"state": "Not started"}))


FAILURES = {
    "no state": {"snapshot_path": "missing"},
    "not a state": {"snapshot_path": "initrd"},
    "no memory": {"mem_backend": BACKEND | {"backend_path": "missing"}},
    "short memory": {"mem_backend": BACKEND | {"backend_path": "disk"}},
    "no handler": {"mem_backend": {"backend_type": "Uffd", "backend_path": "missing"}},
    "no such interface": {"network_overrides": [{"iface_id": "a", "host_dev_name": "tap0"}]},
    "no vsock": {"vsock_override": {"uds_path": "other"}},
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_load_that_fails(launch, save, name):
    save()
    vmm = launch(taps=True).play(refused(LOAD, **FAILURES[name]))
    if here(differs.SURVIVES_A_FAILED_LOAD):
        assert vmm.play(RUN).answers()
    else:
        assert vmm.wait() == 1


def test_the_head_of_a_state_file_in_firecrackers_format(launch, save):
    save()
    head = b"\0" + 0x0710_1984_8664_0000.to_bytes(8, "little") + b"\x0610.0.0"
    vmm = launch(files={"foreign": head.ljust(4096, b"\0")})
    vmm.play(vary(LOAD, differs.DAMAGED_FIRECRACKER_STATE, snapshot_path="foreign"))


def test_devices_come_back_without_the_metadata(launch, save):
    devices = [drive(rate_limiter=LIMITER), interface(tx_rate_limiter=LIMITER), MMDS_CONFIG]
    devices += [VSOCK, BALLOON, vary(ENTROPY, rate_limiter={"ops": OTHER_BUCKET})]
    before = save(*devices, ("PUT /mmds", {"a": "b"}), taps=True).get("/vm/config")
    vmm = launch(taps=True).play(RUN, shows("/mmds", {}), ("PUT /mmds", {"c": "d"}))
    for section in "drives network-interfaces mmds-config vsock balloon entropy".split():
        vmm.play(configured(section, before[section]))


def test_the_tap_and_the_socket_can_be_overridden(launch, save):
    save(interface(), VSOCK, taps=True)
    tap, uds = {"iface_id": "a", "host_dev_name": "tap1"}, {"uds_path": "other"}
    vmm = launch(taps=True).play(vary(RUN, network_overrides=[tap], vsock_override=uds))
    vmm.play(configured("network-interfaces", [tap]), configured("vsock", uds))
    assert (vmm.folder / "other").is_socket()
    assert not (vmm.folder / "vsock").exists()


def test_drive_overrides(launch, save):
    save(drive())
    overrides = [{"drive_id": "a", "path_on_host": "../vmm0/disk"}]
    launch().play(vary(RUN, differs.DRIVE_OVERRIDES, drive_overrides=overrides))


@pytest.mark.parametrize("loaded", [False, True])
def test_a_diff_has_only_what_changed_since_the_last_save(launch, save, tmp_path, loaded):
    vmm = save(vary(MACHINE, track_dirty_pages=True))
    vmm = launch().play(vary(LOAD, track_dirty_pages=True)) if loaded else vmm
    for address, older in (SPARE + MIB, SPARE), (SPARE + 2 * MIB, SPARE + MIB):
        vmm.play(RESUME).poke(address, 7)
        diff = tmp_path / f"diff{address}"
        vmm.play(PAUSE, vary(DIFF, mem_file_path=diff))
        assert (diff.stat().st_size, word(diff, address)) == (SIZE, 7)
        assert is_hole(diff, older)


def test_a_diff_is_merged_into_a_file_of_the_right_size(launch, save):
    vmm = save(vary(MACHINE, track_dirty_pages=True)).play(RESUME)
    vmm.poke(SPARE + MIB, 7)
    vmm.play(PAUSE, vary(SAVE, snapshot_type="Diff"))
    child = launch().play(RUN)
    assert (child.peek(SPARE), child.peek(SPARE + MIB)) == (42, 7)


@pytest.mark.parametrize("tracked", [False, True])
def test_the_first_diff_of_a_booted_machine_is_enough_to_load(launch, tracked):
    vmm = launch().play(vary(MACHINE, track_dirty_pages=tracked), KERNEL, START)
    vmm.poke(SPARE, 42)
    vmm.play(PAUSE, vary(SAVE, snapshot_type="Diff"))
    assert launch().play(RUN).peek(SPARE) == 42


def test_a_page_fault_handler_gets_the_regions_and_a_descriptor(launch, save, tmp_path):
    save()
    vmm = launch()
    backend = {"backend_type": "Uffd", "backend_path": "../handler"}
    with socket.create_server(str(tmp_path / "handler"), family=socket.AF_UNIX) as server:
        server.settimeout(TIMEOUT)
        # No page is served, so the load need not end.
        vmm.new_client().request(*vary(LOAD, mem_backend=backend)[:2])
        with server.accept()[0] as connection:
            connection.settimeout(TIMEOUT)
            message, [descriptor], _, _ = socket.recv_fds(connection, 4096, 4)
    with open(descriptor, "rb"):
        assert os.readlink(f"/proc/self/fd/{descriptor}") == "anon_inode:[userfaultfd]"
    [region] = json.loads(message)
    assert region.pop("base_host_virt_addr") % 4096 == 0
    assert region == {"size": SIZE, "offset": 0, "page_size": 4096, "page_size_kib": 4096}


def test_a_state_file_has_the_version_that_the_program_names(launch, save):
    save()
    own, saved = launch("--snapshot-version"), launch("--describe-snapshot", "../state")
    version = own.read_until(b"\n")
    assert re.fullmatch(rb"v\d+\.\d+\.\d+", version)
    assert (saved.read_until(b"\n"), own.wait(), saved.wait()) == (version, 0, 0)
