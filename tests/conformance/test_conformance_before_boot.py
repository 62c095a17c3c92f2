"""Describing a machine. Each case is a list of calls to a new VMM."""

import pytest

import differences as differs
from calls import (
    ABSENT,
    BALLOON,
    BOOT,
    BUCKET,
    ENTROPY,
    FLUSH,
    KERNEL,
    LIMITER,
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
    SAVE,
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
from differences import DEPRECATED, SERIAL_PATH_FAILS_AT_ONCE
from subject import here

PATCH_MACHINE = "PATCH /machine-config", {}
PLAIN = {"vcpu_count": 1, "mem_size_mib": 128, "smt": False, "track_dirty_pages": False}
PLAIN |= {"huge_pages": "None"}
RICH = {"vcpu_count": 32, "mem_size_mib": 64, "smt": True, "track_dirty_pages": True}
EMPTY = {
    "machine-config": PLAIN,
    "boot-source": {"kernel_image_path": "", "initrd_path": None, "boot_args": None},
    **{name: [] for name in "drives network-interfaces pmem".split()},
    **dict.fromkeys("balloon cpu-config logger metrics mmds-config".split()),
    **dict.fromkeys("vsock entropy memory-hotplug".split()),
}
PLAIN_DRIVE = {"partuuid": None, "is_read_only": False, "cache_type": "Unsafe", "socket": None}
PLAIN_DRIVE |= {"io_engine": "Sync", "rate_limiter": None}
RICH_DRIVE = {"partuuid": "0eaa91a0-01", "is_read_only": True, "cache_type": "Writeback"}
RICH_DRIVE |= {"io_engine": "Async", "rate_limiter": LIMITER, "is_root_device": True}
PLAIN_INTERFACE = dict.fromkeys("guest_mac mtu rx_rate_limiter tx_rate_limiter".split())
RICH_INTERFACE = {"guest_mac": "06:00:ac:10:00:02", "mtu": 9000, "rx_rate_limiter": LIMITER}
RICH_INTERFACE |= {"tx_rate_limiter": {"bandwidth": None, "ops": BUCKET}}
PLAIN_BALLOON = {"stats_polling_interval_s": 0, "free_page_hinting": False}
PLAIN_BALLOON |= {"free_page_reporting": False}
RICH_BALLOON = {"amount_mib": 128, "stats_polling_interval_s": 5, "free_page_reporting": True}
RICH_MMDS = {"ipv4_address": "169.254.1.2", "imds_compat": True}
MSR = {"addr": "0x10a", "bitmap": "0b" + "x" * 64}

CASES = {
    "defaults": [shows("/machine-config", PLAIN), shows("/vm/config", EMPTY), shows("/mmds", {})],
    "instance": [shows("/", {"id": "anonymous-instance", "state": "Not started"})],
    "unknown routes": [
        *[(f"GET {path}", None, 400) for path in "/nope /vm /drives /actions /balloon/x".split()],
        *[(f"PUT {path}", {}, 400) for path in "/ /nope /vm /version /snapshot /mmds/x".split()],
        *[(f"PATCH {path}", {}, 400) for path in "/boot-source /vsock /entropy /logger".split()],
        ("DELETE /machine-config", None, 400),
    ],
    "GET takes no body": [("GET /", {}, 400), ("GET /machine-config", {}, 400)],
    "spare slashes": [shows("/machine-config/", PLAIN), shows("//machine-config", PLAIN)],
    "what needs a running machine": [
        *[drive(), interface(), vary(BALLOON, stats_polling_interval_s=1), METRICS],
        *map(refused, [PAUSE, RESUME, SAVE, FLUSH, action("SendCtrlAltDel")]),
        *map(refused, [PATCH_INTERFACE, PATCH_BALLOON, PATCH_STATISTICS]),
        refused(PATCH_DRIVE, path_on_host="bigger"),
        shows("/balloon/statistics", 400),
    ],
    "machine: PUT resets what it leaves out": [
        *[vary(MACHINE, **RICH), shows("/machine-config", RICH)],
        *[MACHINE, shows("/machine-config", PLAIN | MACHINE[1])],
    ],
    "machine: PATCH keeps what it leaves out": [
        *[vary(MACHINE, **RICH), vary(PATCH_MACHINE, vcpu_count=2, smt=None)],
        *[refused(PATCH_MACHINE), refused(PATCH_MACHINE, vcpu_count=3, mem_size_mib=8)],
        shows("/machine-config", RICH | {"vcpu_count": 2}),
    ],
    "machine: odd vCPUs": [vary(MACHINE, vcpu_count=3), vary(MACHINE, smt=True)],
    "machine: huge pages": [
        *[vary(MACHINE, huge_pages="2M"), shows("/machine-config", {"huge_pages": "2M"})],
        *[refused(PATCH_MACHINE, mem_size_mib=33), vary(PATCH_MACHINE, track_dirty_pages=True)],
    ],
    "machine: no CPU template": [
        *[vary(MACHINE, DEPRECATED, cpu_template="None"), vary(MACHINE, cpu_template=None)],
        *[vary(PATCH_MACHINE, DEPRECATED, cpu_template="None"), ("PUT /cpu-config", {})],
        ("PUT /cpu-config", {"cpuid_modifiers": [], "msr_modifiers": [], "kvm_capabilities": []}),
    ],
    "boot source: PUT replaces": [
        vary(KERNEL, initrd_path="initrd"),
        configured("boot-source", KERNEL[1] | {"initrd_path": "initrd"}),
        vary(KERNEL, boot_args=None, initrd_path=None),
        configured("boot-source", {"boot_args": None, "initrd_path": None}),
    ],
    "boot source: longest line": [vary(KERNEL, boot_args="x" * 2047)],
    "boot source: is needed": [refused(START), *BOOT, shows("/", {"state": "Running"})],
    "boot source: is read at the start": [
        *[vary(KERNEL, kernel_image_path="disk"), refused(START)],
        *[shows("/", {"state": "Not started"}), *BOOT],
    ],
    "drive: defaults": [drive(), configured("drives", [drive(**PLAIN_DRIVE)[1]])],
    "drive: every field": [drive(**RICH_DRIVE), configured("drives", [RICH_DRIVE])],
    "drive: nulls": [drive(partuuid=None, is_read_only=None, rate_limiter=None, socket=None)],
    "drive: PUT replaces in place": [
        *[drive(cache_type="Writeback"), drive("b"), drive(path_on_host="bigger")],
        configured("drives", [drive(path_on_host="bigger", **PLAIN_DRIVE)[1], drive("b")[1]]),
    ],
    "drive: one root, which comes first": [
        *[drive(), drive("b", is_root_device=True), refused(drive("c", is_root_device=True))],
        *[drive("b", is_root_device=True), configured("drives", [{"drive_id": n} for n in "ba"])],
    ],
    "drive: a dozen": [*[drive(f"d_{n}", is_read_only=True) for n in range(12)], *BOOT],
    "drive: empty limiters": [
        *[drive(rate_limiter={}), drive("b", rate_limiter={"ops": NO_BUCKET})],
        configured("drives", [{"rate_limiter": None}] * 2),
    ],
    "interface: defaults": [
        interface(),
        configured("network-interfaces", [interface(**PLAIN_INTERFACE)[1]]),
    ],
    "interface: PUT replaces": [
        *[interface(), interface(**RICH_INTERFACE)],
        configured("network-interfaces", [RICH_INTERFACE]),
    ],
    "interface: a busy tap": [interface(), refused(interface("b"))],
    "interface: a replaced tap is free": [
        *[interface(), interface(host_dev_name="tap1"), interface("b")],
    ],
    "interface: a busy address": [
        interface(guest_mac="06:00:00:00:00:01"),
        refused(interface("b", host_dev_name="tap1", guest_mac="06:00:00:00:00:01")),
        interface("b", host_dev_name="tap1", guest_mac="06:00:00:00:00:02"),
    ],
    "vsock: PUT replaces": [
        *[VSOCK, vary(VSOCK, guest_cid=4), configured("vsock", VSOCK[1] | {"guest_cid": 4})],
    ],
    "vsock: its id is deprecated": [vary(VSOCK, DEPRECATED, vsock_id="v")],
    "entropy": [
        *[ENTROPY, configured("entropy", {"rate_limiter": None})],
        *[vary(ENTROPY, rate_limiter=LIMITER), configured("entropy", {"rate_limiter": LIMITER})],
    ],
    "balloon: defaults": [
        *[shows("/balloon", 400), BALLOON, shows("/balloon", BALLOON[1] | PLAIN_BALLOON)],
        vary(BALLOON, **PLAIN_BALLOON),
    ],
    "balloon: every field": [
        *[vary(BALLOON, **RICH_BALLOON), shows("/balloon", RICH_BALLOON)],
        configured("balloon", RICH_BALLOON),
    ],
    "balloon: memory must hold it": [vary(BALLOON, amount_mib=33), refused(MACHINE)],
    "logger: any number of times": [
        *[vary(LOGGER, level=name) for name in "Error Warning warn INFO Debug Trace Off".split()],
        ("PUT /logger", {}),
        vary(LOGGER, show_level=True, show_log_origin=True, module="api_server"),
    ],
    "metrics: once": [METRICS, refused(METRICS)],
    "serial": [SERIAL, ("PUT /serial", {}), vary(SERIAL, rate_limiter=BUCKET)],
    "mmds config: defaults": [
        *[interface(), vary(MMDS_CONFIG, DEPRECATED, version=ABSENT)],
        configured("mmds-config", {"version": "V1", "ipv4_address": "169.254.169.254"}),
        configured("mmds-config", {"network_interfaces": ["a"], "imds_compat": False}),
    ],
    "mmds config: every field": [
        *[interface(), vary(MMDS_CONFIG, DEPRECATED, version="V1"), vary(MMDS_CONFIG, **RICH_MMDS)],
        configured("mmds-config", MMDS_CONFIG[1] | RICH_MMDS),
    ],
    "custom CPU: unknown field": [("PUT /cpu-config", {"unknown": 1}, 400)],
    "CPU template": [vary(MACHINE, differs.STATIC_CPU_TEMPLATE, cpu_template="T2")],
    "custom CPU": [("PUT /cpu-config", {"msr_modifiers": [MSR]}, differs.CUSTOM_CPU_TEMPLATE)],
    "pmem": [("PUT /pmem/a", {"id": "a", "path_on_host": "bigger"}, differs.PMEM)],
    "hotplug": [("PUT /hotplug/memory", {"total_size_mib": 1024}, differs.MEMORY_HOTPLUG)],
    "hinting": [vary(BALLOON, differs.FREE_PAGE_HINTING, free_page_hinting=True)],
    "vhost-user": [
        vary(drive(), differs.VHOST_USER_WITHOUT_A_BACK_END, path_on_host=ABSENT, socket="none"),
    ],
}

BAD_LIMITERS = [1, {"x": 1}, {"ops": {"size": 1}}, {"bandwidth": {"refill_time": 1}}]
BAD_LIMITERS += [{"ops": BUCKET | {name: -1}} for name in BUCKET]

# A right call, and for each of its fields the values that make it wrong.
WRONG = [
    (MACHINE, "vcpu_count", [ABSENT, None, 0, 33, 256, -1, 1.5, "1"]),
    (MACHINE, "mem_size_mib", [ABSENT, 0, -1, "32"]),
    (vary(MACHINE, smt=True), "vcpu_count", [3]),
    (MACHINE, "smt", [1, "true"]),
    (MACHINE, "track_dirty_pages", [0]),
    (MACHINE, "huge_pages", ["1G", "2m", True]),
    (MACHINE, "cpu_template", ["nope"]),
    (KERNEL, "kernel_image_path", [ABSENT, "", "missing", 1]),
    (KERNEL, "initrd_path", ["missing", ""]),
    (KERNEL, "boot_args", [1, "x" * 2048]),
    (drive(), "drive_id", [ABSENT, "b", ""]),
    (drive(), "path_on_host", [ABSENT, "missing", "."]),
    (drive(), "is_root_device", [ABSENT, None, "no"]),
    (drive(), "is_read_only", [0]),
    (drive(), "cache_type", ["unsafe", "None"]),
    (drive(), "io_engine", ["sync"]),
    (drive(), "socket", ["with-a-path"]),
    (drive(), "rate_limiter", BAD_LIMITERS),
    (interface(), "iface_id", [ABSENT, "b"]),
    (interface(), "host_dev_name", [ABSENT, "x" * 16, "lo"]),
    (interface(), "guest_mac", ["", "06:00:00:00:00", "06-00-00-00-00-01", "zz:00:00:00:00:01"]),
    (interface(), "mtu", [67, 65536]),
    (interface(), "rx_rate_limiter", BAD_LIMITERS),
    (interface(), "tx_rate_limiter", BAD_LIMITERS),
    (VSOCK, "guest_cid", [ABSENT, -1, 1 << 32]),
    (VSOCK, "uds_path", [ABSENT, "disk", "api", "no/such", "x" * 108]),
    (ENTROPY, "rate_limiter", BAD_LIMITERS),
    (BALLOON, "amount_mib", [ABSENT, -1, 129]),
    (BALLOON, "deflate_on_oom", [ABSENT, 1]),
    (BALLOON, "stats_polling_interval_s", [-1, 65536]),
    (LOGGER, "log_path", ["no/such", 1]),
    (LOGGER, "level", ["loud", 1]),
    (LOGGER, "show_level", ["yes"]),
    (METRICS, "metrics_path", [ABSENT, "no/such"]),
    (SERIAL, "serial_out_path", [1]),
    (SERIAL, "rate_limiter", [LIMITER]),
    (MMDS_CONFIG, "network_interfaces", [ABSENT, [], ["b"], ["a", "b"], "a"]),
    (MMDS_CONFIG, "version", ["V3", "v2"]),
    (MMDS_CONFIG, "ipv4_address", ["10.0.0.1", "169.254.0.1", "169.254.255.1", "169.254.1"]),
]
STRICT = [MACHINE, KERNEL, drive(), interface(), VSOCK, ENTROPY, BALLOON, LOGGER, SERIAL]
WRONG += [(step, "unknown", [1]) for step in [*STRICT, MMDS_CONFIG]]


@pytest.mark.parametrize("name", CASES)
def test_calls_get_their_outcomes(launch, name):
    launch(taps=name.startswith(("interface", "mmds", "what"))).play(*CASES[name])


@pytest.mark.parametrize(
    ("step", "field", "values"), WRONG, ids=[f"{step[0]} {field}" for step, field, _ in WRONG]
)
def test_a_wrong_field_is_refused_and_changes_nothing(launch, step, field, values):
    vmm = launch(taps=step in (MMDS_CONFIG, interface()))
    if step == MMDS_CONFIG:
        vmm.play(interface())
    before = vmm.get("/vm/config")
    vmm.play(*[refused(step, **{field: value}) for value in values])
    assert vmm.get("/vm/config") == before
    vmm.play(step)


def test_a_body_must_be_one_json_object(launch):
    bodies = [None, b"{", b"1", b"null", b'"x"', b"{} {}", b'{"\xff": 1}']
    launch().play(*[(step[0], body, 400) for step in [*STRICT, START] for body in bodies])


def test_a_field_may_come_only_once(launch):
    launch().call(MACHINE[0], b'{"vcpu_count": 1, "vcpu_count": 1, "mem_size_mib": 32}', 400)


@pytest.mark.parametrize("make", [drive, interface])
def test_an_id_has_only_letters_digits_and_underscores(launch, make):
    launch(taps=True).play(*[refused(make(name)) for name in ("", "a-b", "a.b")], make("A_1"))


def test_vsock_listens_at_once_and_a_replaced_socket_is_removed(launch):
    vmm = launch().play(VSOCK)
    assert (vmm.folder / "vsock").is_socket()
    vmm.play(vary(VSOCK, uds_path="other"))
    assert (vmm.folder / "other").is_socket()
    assert not (vmm.folder / "vsock").exists()


def test_a_serial_path_that_cannot_be_opened_is_refused_by_the_start(launch):
    if here(SERIAL_PATH_FAILS_AT_ONCE):
        launch().play(refused(SERIAL, serial_out_path="no/such"))
    else:
        launch().play(vary(SERIAL, serial_out_path="no/such"), KERNEL, refused(START))
