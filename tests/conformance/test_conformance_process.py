"""Flags, config files, exit statuses, the console, the log and the metrics."""

import json
import os
import re
import signal

import pytest

import differences as differs
from bare import CHATTER, command
from calls import (
    BALLOON,
    BOOT,
    FLUSH,
    KERNEL,
    LIMITER,
    LOGGER,
    MACHINE,
    METRICS,
    MMDS_CONFIG,
    PATCH_DRIVE,
    PAUSE,
    SAVE,
    SERIAL,
    START,
    VSOCK,
    drive,
    interface,
    refused,
    shows,
    vary,
)
from differences import CLOSED_CONSOLE_COUNTER, SIGXFSZ_ENDS_THE_PROCESS
from probe_driver import BLOCK, Device, map_device
from subject import here
from vmm_process import wait_until

CONFIG = {"boot-source": KERNEL[1], "drives": []}
BOOT_TIMER = 0xC0000000
STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}"
GROUPS = """api_server balloon block deprecated_api entropy get_api_requests i8042 interrupts
    latencies_us logger memory_hotplug mmds net patch_api_requests pmem put_api_requests seccomp
    signals uart utc_timestamp_ms vcpu vmm vsock""".split()


def from_config(launch, config, *flags, **options):
    return launch("--config-file", "config", *flags, files={"config": config}, **options)


def signal_boot(vmm, value=123):
    map_device(vmm, BOOT_TIMER)
    vmm.ask("b", BOOT_TIMER, value)
    return vmm


def test_the_version_is_the_same_everywhere(launch):
    status, text = launch("--version").ending()
    version = re.match(r"Firecracker v(1\.16\.\d+)\b", text)
    assert status == 0 and version, text
    info = {"vmm_version": version[1], "app_name": here(differs.APP_NAME)}
    launch().play(shows("/", info), shows("/version", {"firecracker_version": version[1]}))


def test_help_names_the_flags(launch):
    status, text = launch("--help").ending()
    flags = """api-sock id config-file no-api metadata boot-timer no-seccomp log-path level module
        show-level show-log-origin metrics-path http-api-max-payload-size mmds-size-limit
        start-time-us start-time-cpu-us parent-cpu-time-us version""".split()
    assert (status, [flag for flag in flags if f"--{flag}" not in text]) == (0, [])


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--unknown", 153),
        ("stray", 153),
        ("--id", 153),
        ("--id a --id b", 153),
        ("--no-api", 153),
        ("--no-seccomp --seccomp-filter disk", 153),
        ("--level loud", 152),
        ("--log-path no/such", 1),
        ("--metrics-path no/such", 1),
        ("--describe-snapshot initrd", 1),
    ],
)
def test_wrong_flags_have_an_exit_status(launch, flags, status):
    actual, text = launch(*flags.split(), log=False).ending()
    assert actual == status and text


# Firecracker aborts on these, so there is no status to match.
FATAL = ["--id a_b", f"--id {'a' * 65}", "--config-file missing", "--metadata missing"]
FATAL += ["--metadata initrd", "--http-api-max-payload-size x", "--mmds-size-limit -1"]
FATAL += ["--start-time-us x", "--start-time-cpu-us x", "--parent-cpu-time-us x"]


@pytest.mark.parametrize("flags", FATAL)
def test_wrong_values_of_flags_are_fatal(launch, flags):
    status, text = launch(*flags.split()).ending()
    assert status != 0 and text


@pytest.mark.parametrize("flags", ["--no-seccomp", "-- --ignored", f"--id A-{'1' * 62}"])
def test_right_flags(launch, flags):
    assert launch(*flags.split()).play(*BOOT).answers()


def test_pci(launch):
    vmm = launch("--enable-pci")
    if here(differs.PCI_IS_REFUSED):
        status, text = vmm.ending()
        assert status != 0 and "not supported" in text
    else:
        vmm.play(shows("/", 200))


def test_a_seccomp_filter_that_is_not_one(launch):
    status, text = launch("--seccomp-filter", "kernel").ending()
    assert status != 0
    assert ("not supported" in text) == here(differs.SECCOMP_FILTER_IS_REFUSED_UNREAD)


def test_a_file_in_the_sockets_place_is_kept(launch):
    vmm = launch(files={"api": b"mine"})
    assert (vmm.wait(), vmm.text("api")) == (1, "mine")


def test_metadata_from_a_file(launch):
    files = {"data": {"a": {"b": "c"}}}
    assert launch("--metadata", "data", files=files).get("/mmds") == files["data"]
    assert launch("--metadata", "data", "--mmds-size-limit", "5", files=files).wait() == 1


def test_a_config_file_with_every_section(launch):
    shown = {step[0].removeprefix("PUT /"): step[1] for step in (MACHINE, KERNEL, VSOCK, BALLOON)}
    shown |= {"drives": [drive()[1]], "network-interfaces": [interface()[1]]}
    shown |= {"mmds-config": MMDS_CONFIG[1], "entropy": {"rate_limiter": LIMITER}}
    vmm = from_config(launch, shown | {"logger": LOGGER[1], "metrics": METRICS[1]}, taps=True)
    vmm.play(shows("/", {"state": "Running"}), shows("/vm/config", shown), refused(START))
    assert vmm.answers() and vmm.metrics() and (vmm.folder / "other.log").exists()


def test_the_returned_description_is_a_config_file(launch):
    config = launch(taps=True).play(MACHINE, KERNEL, drive(), interface()).get("/vm/config")
    assert from_config(launch, config, taps=True).play(shows("/vm/config", config)).answers()


CONFIGS = {
    "CRLF": (json.dumps(CONFIG, indent=1).replace("\n", "\r\n").encode(), True),
    "BOM": (json.dumps(CONFIG).encode("utf-8-sig"), differs.CONFIG_WITH_A_BOM_BOOTS),
    "unknown section": (CONFIG | {"unknown": 1}, differs.CONFIG_WITH_AN_UNKNOWN_SECTION_BOOTS),
    "defaults": (CONFIG | {"cpu-config": {}, "pmem": [], "memory-hotplug": None}, True),
    "empty": (b"", False),
    "no boot source": ({"drives": []}, False),
    "unknown field": (CONFIG | {"machine-config": MACHINE[1] | {"unknown": 1}}, False),
    "missing drive": (CONFIG | {"drives": [drive(path_on_host="missing")[1]]}, False),
    "not a kernel": (CONFIG | {"boot-source": {"kernel_image_path": "disk"}}, False),
}


@pytest.mark.parametrize("flags", [[], ["--no-api"]], ids=["api", "no-api"])
@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_file_boots_or_exits_with_1(launch, name, flags):
    config, boots = CONFIGS[name]
    vmm = from_config(launch, config, *flags)
    if here(boots):
        assert vmm.answers()
        assert (vmm.folder / "api").exists() != bool(flags)
    else:
        assert vmm.wait() == 1


@pytest.mark.parametrize("flags", [[], ["--no-api"]], ids=["api", "no-api"])
def test_a_reset_exits_with_0_and_writes_the_metrics(launch, flags):
    vmm = from_config(launch, CONFIG, "--metrics-path", "metrics", *flags)
    assert vmm.answers()
    vmm.type(command("o", 0x64, 0xFE))
    assert vmm.wait() == 0
    assert sum(json.loads(s)["i8042"]["reset_count"] for s in vmm.text("metrics").splitlines()) == 1


def test_a_triple_fault_ends_the_process(launch):
    vmm = launch().play(*BOOT)
    vmm.type(command("t"))
    # Firecracker gives either, from one run to the next.
    assert vmm.wait() in (0, 1)


@pytest.mark.parametrize(
    ("name", "status"),
    {"TERM": -15, "INT": -2, "HUP": 156, "XCPU": 154, "BUS": 149}.items(),
)
def test_a_signal_has_an_exit_status(launch, name, status):
    vmm = launch().play(*BOOT)
    vmm.process.send_signal(signal.Signals[f"SIG{name}"])
    assert vmm.wait() == status


def test_sigxfsz(launch):
    vmm = launch().play(*BOOT)
    vmm.process.send_signal(signal.SIGXFSZ)
    assert vmm.wait() == 151 if here(SIGXFSZ_ENDS_THE_PROCESS) else vmm.answers()


def test_the_machine_outlives_its_console(launch):
    vmm = launch().play(METRICS, *BOOT)
    vmm.process.stdout.close()
    vmm.type(command("e"))
    vmm.process.stdin.close()
    group, name = here(CLOSED_CONSOLE_COUNTER)
    wait_until(lambda: vmm.metrics()[group][name])
    vmm.play(shows("/", {"state": "Running"}))


def test_the_console_can_go_to_a_file(launch):
    vmm = launch().play(SERIAL, vary(KERNEL, kernel_image_path=CHATTER), START)
    wait_until(lambda: (vmm.folder / "console").read_bytes().startswith(bytes(range(256))))
    assert vmm.drain() == b""


def test_console_output_over_its_limit_is_dropped(launch):
    limited = vary(SERIAL, rate_limiter={"size": 5, "one_time_burst": 2, "refill_time": 10**9})
    vmm = launch().play(limited, METRICS, vary(KERNEL, kernel_image_path=CHATTER), START)
    wait_until(lambda: vmm.metrics()["uart"]["rate_limiter_dropped_bytes"])
    assert (vmm.folder / "console").read_bytes() == bytes(range(7))


@pytest.mark.parametrize(
    ("flags", "value", "lines"),
    [("--boot-timer", 123, 1), ("--boot-timer", 122, 0), ("", 123, 0)],
)
def test_the_boot_timer(launch, flags, value, lines):
    log = signal_boot(launch(*flags.split()).play(*BOOT), value).log
    line = r"\] Guest-boot-time = +\d+ us \d+ ms, +\d+ CPU us \d+ CPU ms\n"
    assert len(re.findall(line, log)) == lines


@pytest.mark.parametrize("by_flags", [False, True], ids=["api", "flags"])
@pytest.mark.parametrize(
    ("settings", "tag"),
    [
        ({}, ""),
        ({"show_level": True, "level": "debug"}, ":INFO"),
        ({"show_log_origin": True}, r":[^:\]]+:\d+"),
        ({"show_level": True, "show_log_origin": True}, r":INFO:[^:\]]+:\d+"),
        ({"level": "Warning"}, None),
        ({"level": "Off"}, None),
        ({"module": "no_such_module"}, None),
    ],
    ids="plain level origin both warning off module".split(),
)
def test_the_shape_of_a_log_line(launch, by_flags, settings, tag):
    flags = ["--id", "my-vm", "--boot-timer"]
    for key, value in settings.items() if by_flags else ():
        flags += [f"--{key.replace('_', '-')}", *([] if value is True else [value])]
    vmm = launch(*flags).play(*([] if by_flags else [vary(LOGGER, **settings)]), *BOOT)
    log = signal_boot(vmm).text("log" if by_flags else "other.log")
    if tag is None:
        assert "Guest-boot-time" not in log
    else:
        assert re.search(rf"^{STAMP} \[my-vm:[^:\]]+{tag}\] Guest-boot-time", log, re.M), log


def test_the_log_is_on_stdout_by_default(launch):
    vmm = launch("--boot-timer", log=False).play(*BOOT)
    for words in ("w", 0x801000, BOOT_TIMER | 0x83), ("w", 0xA018, 0x801003):
        vmm.type(command(*words))
    vmm.type(command("b", BOOT_TIMER, 123))
    assert b"[anonymous-instance:" in vmm.read_until(b"Guest-boot-time")


def test_pipes_need_no_reader_yet(launch):
    vmm = launch()
    for name in ("other.log", "metrics"):
        os.mkfifo(vmm.folder / name)
    vmm.play(LOGGER, METRICS, *BOOT, FLUSH)
    with open(vmm.folder / "metrics") as pipe:
        assert "vcpu" in json.loads(pipe.readline())


def test_the_metrics_have_every_group_and_one_for_each_device(launch):
    metrics = launch(taps=True).play(METRICS, drive(), interface("b"), *BOOT).metrics()
    assert sorted(metrics) == sorted([*GROUPS, "block_a", "net_b"])
    assert metrics.pop("utc_timestamp_ms") > 1.6e12
    assert all(isinstance(group, dict) for group in metrics.values())
    for group in ("net", "net_b"):
        assert set(metrics[group]) >= {"rx_bytes_count", "tx_bytes_count", "tx_packets_count"}


@pytest.mark.parametrize(
    ("counter", "count", "steps"),
    [
        ("get_api_requests.instance_info_count", 2, [shows("/", 200)] * 2),
        ("get_api_requests.machine_cfg_count", 1, [shows("/machine-config", 200)]),
        ("get_api_requests.vmm_version_count", 1, [shows("/version", 200)]),
        ("put_api_requests.drive_count", 1, [refused(drive(), unknown=1)]),
        ("put_api_requests.drive_fails", 1, [refused(drive(), unknown=1)]),
        ("patch_api_requests.drive_count", 1, [vary(PATCH_DRIVE, path_on_host="bigger")]),
        ("block.update_count", 1, [vary(PATCH_DRIVE, path_on_host="bigger")]),
    ],
)
def test_a_counter_starts_again_at_each_flush(launch, counter, count, steps):
    group, name = counter.split(".")
    vmm = launch().play(METRICS, drive(), *BOOT, FLUSH, *steps)
    assert [vmm.metrics()[group][name] for _ in range(2)] == [count, 0]


def test_the_console_is_counted(launch):
    vmm = launch().play(METRICS, *BOOT, FLUSH)
    assert vmm.answers()
    metrics = vmm.play(PAUSE).metrics()
    assert (metrics["uart"]["write_count"], metrics["vcpu"]["exit_io_out"]) == (8, 8)
    assert vmm.metrics()["uart"]["write_count"] == 0


def test_a_drive_is_counted_alone_and_in_the_total(launch):
    vmm = launch().play(METRICS, drive(), *BOOT)
    disk = Device(vmm, BLOCK).activate(queues=1)
    disk.start_read()
    disk.finish_read()
    for expected in (1, 512), (0, 0):
        metrics = vmm.metrics()
        for group in metrics["block"], metrics["block_a"]:
            assert (group["read_count"], group["read_bytes"]) == expected


def test_times_are_kept_over_a_flush(launch):
    flags = "--start-time-us 1 --start-time-cpu-us 1 --parent-cpu-time-us 1000000000".split()
    vmm = launch(*flags).play(METRICS, *BOOT, PAUSE, SAVE, FLUSH)
    metrics = vmm.metrics()
    assert metrics["api_server"]["process_startup_time_us"] > 0
    assert metrics["api_server"]["process_startup_time_cpu_us"] >= 1_000_000_000
    assert metrics["latencies_us"]["full_create_snapshot"] > 0
