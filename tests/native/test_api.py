"""The API's rules and errors, and descriptors in place of paths."""

import os
import socket

import pytest

from bare import PROBE, SPARE
from vmm_process import Fault, Snapshot, format_request, read_response

SIZE = {"vcpu_count": 1, "mem_size_mib": 16}
DRIVE = {"drive_id": "a", "path_on_host": "/dev/null", "is_root_device": False}
LOAD = {"snapshot_path": "s", "mem_file_path": "m"}

REFUSED = [
    ("GET /absent", None, "there is no route GET /absent"),
    ("DELETE /vsock", None, "there is no route DELETE /vsock"),
    ("PUT /drives/", DRIVE, "there is no route"),
    ("PUT /machine-config", b"{", "bad JSON at line 1"),
    ("PUT /machine-config", b'{"\xff": 1}', "bad JSON at line 1"),
    ("PUT /machine-config", b'{"smt": false, "smt": false}', "duplicate"),
    ("PUT /machine-config", b"[" * 5000, "nests deeper"),
    ("PUT /machine-config", [], "expected a JSON object"),
    ("PUT /machine-config", {"vcpu_count": 1}, '"mem_size_mib" is missing'),
    ("PUT /machine-config", {**SIZE, "vcpu_count": 0}, "from 1 to 32"),
    ("PUT /machine-config", {**SIZE, "vcpu_count": 33}, "from 1 to 32"),
    ("PUT /machine-config", {**SIZE, "mem_size_mib": "16"}, "must be a whole number"),
    ("PUT /machine-config", {**SIZE, "cpu_template": "T2"}, "Dayfly has no CPU templates"),
    ("PUT /machine-config", {**SIZE, "cpus": 1}, '"cpus" is not a supported field'),
    ("PUT /machine-config", {"a" + "é" * 99: 1}, "is not a supported field"),
    ("PUT /boot-source", {"kernel_image_path": "k", "boot_args": "x" * 2048}, "0 to 2047 bytes"),
    ("PUT /drives/b", DRIVE, "the path names drive b, but the body a"),
    ("PUT /drives/a.b", {**DRIVE, "drive_id": "a.b"}, "only letters, digits and underscores"),
    ("PUT /drives/a", {**DRIVE, "io_engine": "Fast"}, 'must be "Sync" or "Async"'),
    ("PUT /drives/a", {**DRIVE, "layers": ["l"]}, 'a writable drive needs a "top"'),
    ("PUT /drives/a", {**DRIVE, "is_read_only": True, "top": "t"}, 'takes no "top"'),
    ("PUT /vsock", {"guest_cid": 2, "uds_path": "v"}, "from 3 to"),
    ("PUT /actions", {"action_type": "Explode"}, 'must be "InstanceStart"'),
    ("PUT /actions", {"action_type": "InstanceStart"}, "no kernel is set"),
    ("PATCH /vm", {"state": "Paused"}, "not allowed before the machine has started"),
    ("PUT /snapshot/create", LOAD, "not allowed before the machine has started"),
    ("PUT /snapshot/load", {"snapshot_path": "s"}, 'either "mem_backend" or "mem_file_path"'),
    (
        "PUT /snapshot/load",
        {**LOAD, "drive_overrides": [{"drive_id": "a", "is_read_only": True}]},
        'drive_overrides: "is_read_only" is not a supported field',
    ),
    ("PUT /descriptors/a", None, "send exactly one descriptor"),
]


@pytest.mark.parametrize(("line", "body", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_bad_request_is_refused_and_changes_nothing(launch, line, body, message):
    vmm = launch()
    before = vmm.get("/vm/config")
    with pytest.raises(Fault, match=message):
        vmm.request(*line.split(), body)
    assert vmm.get("/vm/config") == before
    assert vmm.boot().answers()


def test_description_is_built_up_and_read_back(launch):
    vmm = launch()
    assert vmm.get("/machine-config")["mem_size_mib"] == 128
    vmm.put("/machine-config", SIZE)
    vmm.request("PATCH", "/machine-config", {"vcpu_count": 32})
    vmm.put("/drives/a", {**DRIVE, "is_read_only": True})
    vmm.put("/drives/a", DRIVE)
    described = vmm.get("/vm/config")
    assert described["machine-config"].items() >= {**SIZE, "vcpu_count": 32}.items()
    (drive,) = described["drives"]
    assert drive.items() >= {**DRIVE, "is_read_only": False}.items()


def test_machine_has_one_root_and_at_most_18_devices(launch):
    vmm = launch()
    for number in range(18):
        drive = {**DRIVE, "drive_id": f"d{number}", "is_root_device": number == 5}
        vmm.put(f"/drives/d{number}", drive)
    with pytest.raises(Fault, match="at most 18"):
        vmm.put("/drives/a", DRIVE)
    with pytest.raises(Fault, match="drive d5 is the root already"):
        vmm.put("/drives/d9", {**DRIVE, "drive_id": "d9", "is_root_device": True})


def test_started_machine_keeps_its_description(launch):
    vmm = launch().boot()
    for path in ("/machine-config", "/boot-source", "/drives/a", "/snapshot/load"):
        with pytest.raises(Fault, match="not allowed after the machine has started"):
            vmm.put(path, {})
    with pytest.raises(Fault, match="not allowed after the machine has started"):
        vmm.start()
    with pytest.raises(Fault, match="pause the machine first"):
        vmm.put("/snapshot/create", LOAD)
    assert vmm.answers()


def test_snapshot_is_not_loaded_over_a_description(launch, snapshot):
    vmm = launch()
    vmm.put("/machine-config", SIZE)
    with pytest.raises(Fault, match="a snapshot describes its own machine"):
        vmm.load(snapshot)


def test_overrides_name_only_devices_that_were_saved(launch, snapshot):
    vmm = launch()
    with pytest.raises(Fault, match="the machine has no drive a"):
        vmm.load(snapshot, drive_overrides=[{"drive_id": "a", "top": "t"}])
    with pytest.raises(Fault, match="the machine has no vsock"):
        vmm.load(snapshot, vsock_override={"uds_path": "v"})
    assert vmm.load(snapshot).answers()


def test_vsock_override_moves_the_socket(launch):
    parent = launch()
    parent.put("/vsock", {"guest_cid": 3, "uds_path": parent.folder / "vsock"})
    saved = parent.boot().save()
    clone = launch()
    with pytest.raises(Fault, match="Address already in use"):
        clone.load(saved)
    clone.load(saved, vsock_override={"uds_path": "moved"})
    assert (clone.folder / "moved").is_socket()
    assert (parent.folder / "vsock").is_socket()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", "bad HTTP request"),
        (b"PUT /vsock HTTP/1.1\r\nContent-Length: 51201\r\n\r\n", "larger than 51200 bytes"),
        (format_request("GET", "/" + "x" * 256), "the path is too long"),
    ],
    ids=["noise", "body", "path"],
)
def test_bad_or_stalled_client_holds_up_no_other(launch, tmp_path, text, message):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as stalled:
        listener.bind(str(tmp_path / "api"))
        listener.listen()
        vmm = launch("--api-sock", f"fd:{listener.fileno()}", pass_fds=[listener.fileno()])
        stalled.connect(str(tmp_path / "api"))
        stalled.sendall(b"GET / HT")
        vmm.connect(tmp_path / "api")
        vmm.api.sendall(text)
        with pytest.raises(Fault, match=message):
            read_response(vmm.api)
        assert vmm.api.recv(1) == b""
        assert vmm.connect(tmp_path / "api").state == "Not started"
        stalled.sendall(b"TP/1.1\r\n\r\n")
        assert read_response(stalled)["app_name"] == "Dayfly"


def test_inherited_descriptors_stand_for_paths(launch, snapshot):
    with (
        snapshot.state.open() as state,
        snapshot.memory.open() as memory,
        open("/dev/kvm", "r+b", buffering=0) as kvm,
    ):
        fds = [file.fileno() for file in (state, memory, kvm)]
        vmm = launch("--kvm", f"fd:{fds[2]}", pass_fds=fds)
    assert vmm.load(Snapshot(f"fd:{fds[0]}", f"fd:{fds[1]}")).peek(SPARE) == 42


def test_number_names_no_descriptor_of_the_vmms_own(launch):
    vmm = launch().boot()
    for number in os.listdir(f"/proc/{vmm.process.pid}/fd"):
        with pytest.raises(Fault, match="no such descriptor was passed"):
            vmm.save(Snapshot(f"fd:{number}", "memory"))
    vmm.resume()
    assert vmm.answers()


def test_sent_descriptor_serves_once(launch):
    vmm = launch()
    with PROBE.open() as kernel:
        vmm.send_descriptor("kernel", kernel)
        with pytest.raises(Fault, match="initrd fd:absent"):
            vmm.boot("fd:kernel", initrd_path="fd:absent")
        with pytest.raises(Fault, match="or it has been used"):
            vmm.boot("fd:kernel")
        vmm.send_descriptor("kernel", kernel)
    assert vmm.boot("fd:kernel").answers()


def test_snapshot_goes_out_and_comes_back_through_the_same_descriptors(launch, tmp_path):
    """A descriptor's position is shared with its sender, and must not matter."""
    named = Snapshot("fd:state", "fd:memory")
    parent = launch().boot()
    parent.poke(SPARE, 42)
    with open(tmp_path / "s", "w+b") as state, open(tmp_path / "m", "w+b") as memory:

        def send(vmm):
            vmm.send_descriptor("state", state)
            vmm.send_descriptor("memory", memory)
            return vmm

        send(parent).save(named)
        assert [send(launch()).load(named).peek(SPARE) for _ in range(2)] == [42, 42]


@pytest.mark.parametrize(
    ("mode", "message"),
    [("rb", "not open for writing"), ("ab", "not open for writing"), ("r+b", "not an empty file")],
)
def test_save_never_overwrites_through_a_descriptor(launch, snapshot, mode, message):
    before = snapshot.memory.read_bytes()
    clone = launch().load(snapshot)
    with snapshot.memory.open(mode) as memory:
        clone.send_descriptor("memory", memory)
    with pytest.raises(Fault, match=message):
        clone.save(Snapshot("state", "fd:memory"))
    assert snapshot.memory.read_bytes() == before


def test_descriptors_that_are_refused_or_replaced_are_closed(launch):
    vmm = launch()
    with PROBE.open() as file:
        with pytest.raises(Fault, match="does not start with a digit"):
            vmm.send_descriptor("7", file)
        with pytest.raises(Fault, match="exactly one"):
            vmm.request("PUT", "/descriptors/two", fds=[file.fileno()] * 2)
        vmm.request("GET", "/", fds=[file.fileno()])
        vmm.send_descriptor("kept", file)
        vmm.send_descriptor("kept", file)
    assert vmm.descriptors().count(str(PROBE)) == 1


def test_failed_start_keeps_the_vsock_socket(launch):
    vmm = launch()
    vmm.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    before = (vmm.folder / "vsock").stat()
    with pytest.raises(Fault, match="not a kernel"):
        vmm.boot(__file__)
    assert vmm.boot().answers()
    assert (vmm.folder / "vsock").stat() == before


def test_dev_null_holds_the_place_of_a_drive(launch):
    vmm = launch().boot(drives=[{"drive_id": "a", "path_on_host": "/dev/null"}])
    assert vmm.ask("l", 0xD000_0100) == 0
