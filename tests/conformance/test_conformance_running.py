"""Calls to a machine that runs, and what its guest sees of them."""

import re

import pytest

from calls import (
    ABSENT,
    BALLOON,
    BOOT,
    BUCKET,
    ENTROPY,
    FLUSH,
    KERNEL,
    LIMITER,
    LOAD,
    LOGGER,
    MACHINE,
    METRICS,
    MMDS_CONFIG,
    NO_BUCKET,
    PATCH_BALLOON,
    PATCH_DRIVE,
    PATCH_INTERFACE,
    PATCH_STATISTICS,
    PAUSE,
    RESUME,
    SERIAL,
    START,
    VSOCK,
    action,
    configured,
    drive,
    interface,
    refused,
    shows,
    vary,
)
from differences import METADATA_INTEGER_PAST_63_BITS
from probe_driver import (
    BALLOON_DEVICE,
    BLOCK,
    CONFIG,
    CONFIG_CHANGED,
    INTERRUPT,
    NET,
    Device,
    command_line,
)
from vmm_process import wait_until

EVERYTHING = [drive(rate_limiter=LIMITER), interface(rx_rate_limiter=LIMITER), MMDS_CONFIG]
EVERYTHING += [VSOCK, ENTROPY, vary(BALLOON, stats_polling_interval_s=1)]
DEFAULT_ARGUMENTS = "reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux"
DEFAULT_ARGUMENTS += " i8042.dumbkbd swiotlb=noforce"


def limiter_cases(patch, section, field):
    def after(change, result):
        return [vary(patch, **{field: change}), configured(section, [{field: result}])]

    return [
        *after({"ops": BUCKET}, {"bandwidth": BUCKET, "ops": BUCKET}),
        *after({}, {"bandwidth": BUCKET, "ops": BUCKET}),
        *after({"bandwidth": NO_BUCKET, "ops": None}, {"bandwidth": None, "ops": BUCKET}),
        *after({"ops": BUCKET | {"refill_time": 0}}, None),
        *after(LIMITER, LIMITER),
        refused(patch, **{field: {"ops": {"size": 1}}}),
    ]


CASES = {
    "the description is closed": [
        *map(refused, [MACHINE, KERNEL, VSOCK, ENTROPY, BALLOON, LOGGER, METRICS, SERIAL]),
        *map(refused, [MMDS_CONFIG, START, LOAD, drive(), drive("b"), ("PUT /cpu-config", {})]),
        refused(interface("b", host_dev_name="tap1")),
        ("PATCH /machine-config", {"vcpu_count": 1}, 400),
        ("DELETE /drives/a", None, 400),
    ],
    "the description can be read": [
        *[shows("/machine-config", MACHINE[1]), shows("/balloon", BALLOON[1])],
        *[configured("boot-source", KERNEL[1]), configured("vsock", VSOCK[1])],
        *[configured("mmds-config", MMDS_CONFIG[1]), shows("/version", 200), shows("/mmds", {})],
    ],
    "pause and resume can be repeated": [
        *[RESUME, shows("/", {"state": "Running"}), PAUSE, PAUSE, shows("/", {"state": "Paused"})],
        *[RESUME, RESUME, shows("/", {"state": "Running"})],
    ],
    "wrong states and actions": [
        *[refused(PAUSE, state=state) for state in (ABSENT, "paused", "Running")],
        *[refused(FLUSH, action_type=name) for name in (ABSENT, "InstanceHalt", "flushmetrics")],
        *[refused(PAUSE, unknown=1), refused(FLUSH, unknown=1)],
    ],
    "a flush needs no metrics file": [FLUSH],
    "routes of what is not there": [
        *[shows("/hotplug/memory", 400), ("PATCH /hotplug/memory", {"requested_size_mib": 0}, 400)],
        *[shows("/balloon/hinting/status", 400), ("PATCH /balloon/hinting/start", None, 400)],
        ("PATCH /balloon/hinting/stop", None, 400),
        ("PATCH /pmem/a", {"id": "a", "rate_limiter": LIMITER}, 400),
    ],
    "a drive's limiter": limiter_cases(PATCH_DRIVE, "drives", "rate_limiter"),
    "a drive's file": [
        vary(PATCH_DRIVE, path_on_host="bigger"),
        refused(PATCH_DRIVE, path_on_host="missing"),
        configured("drives", [{"path_on_host": "bigger", "rate_limiter": LIMITER}]),
    ],
    "wrong changes to a drive": [
        refused(PATCH_DRIVE),
        refused(PATCH_DRIVE, path_on_host="disk", is_read_only=True),
        *[refused(PATCH_DRIVE, path_on_host="disk", drive_id=name) for name in (ABSENT, "b")],
        ("PATCH /drives/b", {"drive_id": "b", "path_on_host": "disk"}, 400),
    ],
    "an interface's limiters": [
        *limiter_cases(PATCH_INTERFACE, "network-interfaces", "rx_rate_limiter"),
        *[PATCH_INTERFACE, vary(PATCH_INTERFACE, tx_rate_limiter={"ops": BUCKET})],
        configured("network-interfaces", [{"tx_rate_limiter": {"bandwidth": None, "ops": BUCKET}}]),
        configured("network-interfaces", [{"rx_rate_limiter": LIMITER}]),
    ],
    "wrong changes to an interface": [
        *[refused(PATCH_INTERFACE, iface_id="b"), refused(PATCH_INTERFACE, host_dev_name="tap1")],
        ("PATCH /network-interfaces/b", {"iface_id": "b"}, 400),
    ],
    "a balloon without a driver": [
        refused(PATCH_BALLOON),
        shows("/balloon/statistics", {"target_pages": 0, "actual_pages": 0}),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_calls_get_their_outcomes(launch, name):
    assert launch(taps=True).play(*EVERYTHING, *BOOT, *CASES[name]).answers()


def test_absent_devices_cannot_be_used(launch):
    vmm = launch().play(*BOOT, refused(PATCH_BALLOON), refused(PATCH_STATISTICS))
    vmm.play(shows("/balloon", 400), shows("/balloon/statistics", 400))
    vmm.play(shows("/mmds", 400), ("PUT /mmds", {}, 400), ("PATCH /mmds", {}, 400))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([vary(KERNEL, boot_args=ABSENT)], f"{DEFAULT_ARGUMENTS} pci=off"),
        ([drive()], "acpi=off pci=off DEVICE"),
        ([drive(is_root_device=True)], "acpi=off pci=off root=/dev/vda rw DEVICE"),
        (
            [drive(is_root_device=True, is_read_only=True, partuuid="a-1"), ENTROPY],
            "acpi=off pci=off root=PARTUUID=a-1 ro DEVICE DEVICE",
        ),
        (
            [vary(KERNEL, boot_args="acpi=off -- for init"), drive(is_root_device=True)],
            "acpi=off pci=off root=/dev/vda rw DEVICE -- for init",
        ),
    ],
    ids=["default", "drive", "root", "partition", "init"],
)
def test_the_kernel_command_line(launch, steps, expected):
    line = command_line(launch().play(MACHINE, KERNEL, *steps, START))
    assert re.sub(r"virtio_mmio\.device=4K@0x[0-9a-f]+:\d+", "DEVICE", line) == expected


def test_ctrl_alt_del_comes_from_the_keyboard(launch):
    vmm = launch().play(*BOOT, action("SendCtrlAltDel"))
    keys = [vmm.ask("i", 0x60) for _ in range(8) if vmm.ask("i", 0x64) & 1]
    assert keys == [0x14, 0x11, 0xE0, 0x71]


def test_the_initrd_is_in_memory(launch):
    vmm = launch(files={"initrd": b"12345678"})
    vmm.play(MACHINE, vary(KERNEL, initrd_path="initrd"), START)
    address, size = vmm.ask("l", 0x7218), vmm.ask("l", 0x721C)
    assert vmm.peek_bytes(address, size) == b"12345678"


@pytest.mark.parametrize(("read_only", "cache"), [(True, "Unsafe"), (False, "Writeback")])
def test_the_guest_sees_how_a_drive_is_described(launch, read_only, cache):
    disk = Device(launch().play(drive(is_read_only=read_only, cache_type=cache), *BOOT), BLOCK)
    assert (disk.offers(5), disk.offers(9)) == (read_only, cache == "Writeback")


@pytest.mark.parametrize("engine", ["Sync", "Async"])
def test_the_guest_is_told_the_size_of_a_swapped_file(launch, engine):
    vmm = launch(files={"bigger": b"new disk".ljust(3 << 20)}).play(drive(io_engine=engine), *BOOT)
    disk = Device(vmm, BLOCK).activate(queues=1)
    assert (disk.read(CONFIG), disk.read(INTERRUPT)) == (2048, 0)
    vmm.play(vary(PATCH_DRIVE, path_on_host="bigger"))
    assert (disk.read(CONFIG), disk.read(INTERRUPT)) == (6144, CONFIG_CHANGED)
    disk.start_read()
    assert disk.finish_read() == b"new disk"


def test_a_limiter_holds_a_request_back_until_it_is_lifted(launch):
    vmm = launch().play(METRICS, drive(), *BOOT)
    disk = Device(vmm, BLOCK).activate(queues=1)
    vmm.play(vary(PATCH_DRIVE, rate_limiter={"ops": {"size": 1, "refill_time": 10**9}}))
    disk.start_read()
    disk.finish_read()
    disk.start_read()
    wait_until(lambda: vmm.metrics()["block"]["rate_limiter_throttled_events"])
    assert disk.finished() == 1
    vmm.play(vary(PATCH_DRIVE, rate_limiter={"ops": NO_BUCKET}))
    assert disk.finish_read() == bytes(8)


def test_the_guest_sees_its_address_and_mtu(launch):
    vmm = launch(taps=True).play(interface(guest_mac="06:01:02:03:04:05", mtu=9000), *BOOT)
    card = Device(vmm, NET)
    assert card.offers(3) and card.offers(5)
    assert (card.read(CONFIG), card.read(CONFIG + 8) >> 16) == (0x03020106, 9000)


def test_a_balloon_has_the_hosts_target_and_the_guests_size(launch):
    vmm = launch().play(vary(BALLOON, amount_mib=1, stats_polling_interval_s=1), *BOOT)
    balloon = Device(vmm, BALLOON_DEVICE).activate(queues=3)
    assert balloon.read(CONFIG) == 256
    vmm.play(PATCH_BALLOON, *[refused(PATCH_BALLOON, amount_mib=n) for n in (33, -1, ABSENT)])
    assert (balloon.read(CONFIG), balloon.read(INTERRUPT)) == (1024, CONFIG_CHANGED)
    balloon.write(CONFIG + 4, 512)
    sizes = {"target_pages": 1024, "target_mib": 4, "actual_pages": 512, "actual_mib": 2}
    assert vmm.get("/balloon/statistics") == sizes
    vmm.play(PATCH_STATISTICS, refused(PATCH_STATISTICS, stats_polling_interval_s=0))
    vmm.play(shows("/balloon", {"amount_mib": 4, "stats_polling_interval_s": 2}))


def test_balloon_statistics_cannot_be_turned_on_later(launch):
    vmm = launch().play(BALLOON, *BOOT)
    Device(vmm, BALLOON_DEVICE).activate(queues=2)
    vmm.play(refused(PATCH_STATISTICS), shows("/balloon/statistics", 400))


@pytest.mark.parametrize("running", [False, True])
def test_metadata_is_replaced_by_put_and_merged_by_patch(launch, running):
    vmm = launch(taps=True).play(interface(), MMDS_CONFIG, *(BOOT if running else ()))
    vmm.call("PATCH /mmds", {"a": "before any PUT"}, 400)
    first = {"a": {"b": "é\n", "c": [1, 2]}, "d": 1.5, "e": None}
    for method, body, result in [
        ("PUT", first, first),
        ("PATCH", {"a": {"b": None, "c": [3]}, "d": None}, {"a": {"c": [3]}, "e": None}),
        ("PATCH", {"a": "x", "e": {"f": True, "g": None}}, {"a": "x", "e": {"f": True}}),
        ("PUT", {"z": (1 << 63) - 1}, {"z": (1 << 63) - 1}),
        ("PATCH", ["no object"], ["no object"]),
        ("PUT", "text", "text"),
    ]:
        vmm.play((f"{method} /mmds", body), (f"{method} /mmds", b"{", 400))
        assert vmm.get("/mmds") == result
    vmm.call("PUT /mmds", 1 << 63, METADATA_INTEGER_PAST_63_BITS)


def test_the_limit_on_metadata_counts_its_compact_form(launch):
    vmm = launch("--mmds-size-limit", "100")
    fits = {"a": "x" * 92}
    vmm.play(("PUT /mmds", fits), ("PUT /mmds", {"a": "x" * 93}, 413))
    vmm.play(("PATCH /mmds", {"b": "x"}, 413))
    assert vmm.get("/mmds") == fits
    vmm.play(("PATCH /mmds", {"a": None, "b": "x" * 92}))
