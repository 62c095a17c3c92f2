"""What a guest is told at boot, read back out of a saved memory file."""

import re
import struct
import subprocess

import pytest

from bare import GIB, MIB

BOOT_PARAMS = 0x7000
RAM, RESERVED = 1, 2


def first_mib(guest):
    with guest.save().memory.open("rb") as image:
        return image.read(MIB)


def boot_param(memory, layout, offset):
    return struct.unpack_from(layout, memory, BOOT_PARAMS + offset)


def find_tables(memory):
    def table(address):
        return memory[address : address + struct.unpack_from("<I", memory, address + 4)[0]]

    root = memory[boot_param(memory, "<Q", 0x70)[0] :][:36]
    assert root.startswith(b"RSD PTR ")
    assert sum(root[:20]) % 256 == sum(root) % 256 == 0
    xsdt = table(struct.unpack_from("<Q", root, 24)[0])
    tables = {table(at)[:4].decode(): table(at) for (at,) in struct.iter_unpack("<Q", xsdt[36:])}
    return {**tables, "XSDT": xsdt, "DSDT": table(struct.unpack_from("<Q", tables["FACP"], 140)[0])}


def iasl(*arguments):
    result = subprocess.run(["iasl", *arguments], capture_output=True, text=True, check=True)
    return result.stdout + result.stderr


@pytest.mark.parametrize(("vcpus", "drives"), [(1, 0), (32, 12)], ids=["smallest", "largest"])
def test_acpi_tables_disassemble_cleanly(launch, tmp_path, vcpus, drives):
    (tmp_path / "disk").write_bytes(bytes(4096))
    guest = launch()
    guest.put("/entropy", {})
    guest.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    disks = [{"drive_id": f"d{i}", "path_on_host": tmp_path / "disk"} for i in range(drives)]
    sources = {}
    for name, table in find_tables(first_mib(guest.boot(vcpus=vcpus, drives=disks))).items():
        (tmp_path / f"{name}.dat").write_bytes(table)
        output = iasl("-d", tmp_path / f"{name}.dat")
        sources[name] = (tmp_path / f"{name}.dsl").read_text()
        assert not re.search(
            r"(?i)error|warning|incorrect|invalid|\*\*\*\*", output + sources[name]
        )

    assert sorted(sources) == ["APIC", "DSDT", "FACP", "XSDT"]
    assert sources["APIC"].count("[Processor Local APIC]") == vcpus
    assert sources["DSDT"].count('"LNRO0005"') == drives + 2
    assert "0 Errors, 0 Warnings" in iasl(tmp_path / "DSDT.dsl")


@pytest.mark.parametrize(
    ("mib", "ram"),
    [
        (16, [(MIB, 15 * MIB, RAM)]),
        (3072, [(MIB, 3 * GIB - MIB, RAM)]),
        (3073, [(MIB, 3 * GIB - MIB, RAM), (4 * GIB, MIB, RAM)]),
    ],
)
def test_memory_map_leaves_a_hole_below_4_gib(launch, mib, ram):
    page = launch().boot(mib=mib).peek_bytes(BOOT_PARAMS, 0x400)
    entries = list(struct.iter_unpack("<QQI", page[0x2D0 : 0x2D0 + 20 * page[0x1E8]]))
    assert entries == [(0, 0x9FC00, RAM), (0x9FC00, MIB - 0x9FC00, RESERVED), *ram]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, b"quiet pci=off root=/dev/vda rw "),
        ({"is_read_only": True, "partuuid": "ab-01"}, b"quiet pci=off root=PARTUUID=ab-01 ro "),
    ],
)
def test_command_line_names_the_root_drive(launch, tmp_path, fields, expected):
    (tmp_path / "disk").write_bytes(bytes(4096))
    root = {"drive_id": "r", "path_on_host": tmp_path / "disk", "is_root_device": True, **fields}
    memory = first_mib(launch().boot(drives=[root], boot_args="quiet"))
    assert memory[boot_param(memory, "<I", 0x228)[0] :].startswith(expected)
