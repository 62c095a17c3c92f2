"""Flags, the config file and exit statuses."""

import fcntl
import json
import os
import re
import signal
import subprocess
import termios

import pytest

from bare import PROBE, command
from vmm_process import Fault, wait_until

BAD_ARGUMENTS = 153
COMMAND_LINE = 0x20000
CONFIG = json.dumps(
    {"boot-source": {"kernel_image_path": str(PROBE), "boot_args": "quiet naïve"}},
    indent=2,
    ensure_ascii=False,
)


def run(*flags):
    return subprocess.run(["dayfly-vmm", *flags], capture_output=True, text=True, timeout=60)


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.json").write_text(CONFIG, encoding="utf-8")
    return tmp_path / "config.json"


def test_version_and_help():
    assert re.fullmatch(r"Dayfly v\d+\.\d+\.\d+\n", run("--version").stdout)
    result = run("--help")
    assert (result.returncode, result.stdout[:17]) == (0, "Usage: dayfly-vmm")


def test_mistakes_after_version_are_ignored():
    assert run("--version", "--level", "bogus", "--colour").returncode == 0


def test_an_empty_module_is_accepted():
    assert run("--module", "", "--snapshot-version").returncode == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--colour", "--colour is not an option"),
        ("-xy", "-xy is not an option"),
        ("--no-sec", "--no-sec is not an option"),
        ("stray", "stray is not an option"),
        ("--id", "--id needs a value"),
        ("--id a/b", "an id has 1 to 64 letters, digits and hyphens"),
        ("--no-api --no-api", "--no-api is given twice"),
        ("--mmds-size-limit 1k", "--mmds-size-limit takes a number up to 1073741824"),
        ("--enable-pci", "--enable-pci is not supported: Dayfly has no PCI"),
        ("--no-api", "--no-api needs --config-file"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, message):
    result = run("--api-sock", tmp_path / "api", *flags.split())
    assert result.returncode == BAD_ARGUMENTS
    assert result.stderr == f'dayfly-vmm: {message}\nhint: see "dayfly-vmm --help"\n'


@pytest.mark.parametrize(
    "text",
    [CONFIG, "\ufeff" + CONFIG, CONFIG.replace("\n", "\r\n") + "\r\n"],
    ids=["plain", "bom", "crlf"],
)
def test_config_file_boots(launch, config, text):
    config.write_bytes(text.encode())
    guest = launch("--no-api", "--config-file", config)
    assert guest.peek_bytes(COMMAND_LINE, 13) == "quiet naïve ".encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "bad JSON at line 1"),
        (CONFIG.encode("utf-16"), "bad JSON at line 1"),
        (CONFIG.encode()[:-3], "bad JSON at line 5"),
        (b'{"boot_source": {}}', '"boot_source" is not a supported field'),
        (b"{}", "no kernel is set"),
    ],
    ids=["empty", "utf-16", "cut", "misspelt", "no-kernel"],
)
def test_bad_config_file_is_refused_and_leaves_no_socket(launch, config, data, message):
    config.write_bytes(data)
    vmm = launch("--config-file", config, "--api-sock", "api")
    assert vmm.wait() == 1
    assert message in vmm.log
    assert not (vmm.folder / "api").exists()


def test_api_on_a_path_serves_a_machine_from_a_config_file(launch, config):
    vmm = launch("--config-file", config, "--api-sock", "api", "--id", "web-1")
    assert vmm.answers()
    instance = vmm.connect(vmm.folder / "api").get("/")
    assert (instance["id"], instance["state"]) == ("web-1", "Running")


def test_second_vmm_does_not_take_the_firsts_socket(launch, tmp_path):
    first = launch("--api-sock", tmp_path / "api", "--id", "first")
    wait_until((tmp_path / "api").exists)
    second = launch("--api-sock", tmp_path / "api")
    assert second.wait() == 1
    assert "Address already in use" in second.log
    assert first.connect(tmp_path / "api").get("/")["id"] == "first"


@pytest.mark.parametrize(("level", "lines"), [("Warning", 0), ("info", 1), ("Debug", 6)])
def test_level_chooses_what_is_logged(launch, level, lines):
    guest = launch("--level", level).boot()
    guest.type(command("t"))
    assert guest.wait() == 0
    assert len(guest.log.splitlines()) == lines


@pytest.mark.parametrize(
    ("path", "message"), [("absent", "absent: cannot open it"), ("log", "log is not KVM")]
)
def test_path_that_is_not_kvm_is_named(launch, path, message):
    with pytest.raises(Fault, match=message):
        launch("--kvm", path).boot()


@pytest.mark.parametrize("status", [0, -signal.SIGTERM])
def test_terminal_is_raw_while_the_guest_runs_and_is_then_put_back(launch, config, status):
    keyboard, terminal = os.openpty()
    before = termios.tcgetattr(terminal)

    def take_terminal():
        os.setsid()
        os.dup2(terminal, 0)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb"):
        vmm = launch("--no-api", "--config-file", config, preexec_fn=take_terminal)
        wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON)
        if status == 0:
            keys.write(command("o", 0x64, 0xFE))
        else:
            vmm.process.terminate()
        assert (vmm.wait(), termios.tcgetattr(terminal)) == (status, before)
