"""Runs "dayfly doctor --selftest" on Linux's real kvm_intel, in a host that Bochs emulates."""

import os
import re

import pytest

import bochs
import kernel
import media
from main import CACHE, CHECKOUT, take_lock

STAGE = CHECKOUT / "build/stage"
BASE = CACHE / "home/templates/base"
# The timeout in seconds of wall time. Only a hang takes this long.
TIMEOUT = 2400
TAIL_LINES = 30

# Bochs 3.0 has two faults in APICv. It wants the posted-interrupt descriptor aligned to a page, not
# to 64 bytes, and so refuses to enter KVM's guests. And if an EPT violation interrupts the delivery
# of a virtual interrupt, as is usual after a restore, it has KVM deliver an older event instead.
JOB = """
modprobe kvm_intel enable_apicv=0 dump_invalid_vmcs=1
echo "ept $(cat /sys/module/kvm_intel/parameters/ept)"
dayfly doctor --selftest
echo "status $?"
"""
# The newer one adds protection keys, WAITPKG and the MSRs that control speculation.
MODELS = ["corei7_skylake_x", "sapphire_rapids"]
CHECKS = [
    "kvm",
    "boot",
    "restore",
    "fork",
    "snapshot",
    "vector registers: 2 vCPUs with AVX-512",
    "clocks",
    "disk",
    "policy",
]


@pytest.fixture
def tools(monkeypatch):
    """Bochs and the kernel. The lock guards their downloads, and lets one Bochs run at a time."""
    assert STAGE.is_dir(), "run ./dev build"
    assert BASE.is_dir(), "run tools/build-base"
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    folder = CACHE / "intel"
    with open(take_lock(folder / "lock")):
        yield bochs.fetch(folder / "bochs"), kernel.fetch(kernel.DEFAULT, folder, media.DRIVERS)


@pytest.mark.parametrize("model", MODELS)
def test_the_selftest_passes_on_kvm_intel_with_ept(tools, model, tmp_path):
    emulator, linux = tools
    disks = media.make(emulator, linux, STAGE, BASE, JOB, tmp_path)
    try:
        outcome = emulator.run(model, disks, tmp_path, TIMEOUT)
    finally:
        for image in disks:
            image.unlink()

    # pytest shows these only after a failure.
    for name, text in [("Bochs' log", outcome.log), ("the console", outcome.console)]:
        print(f"the end of {name}, from {tmp_path}:", *text.splitlines()[-TAIL_LINES:], sep="\n")
    print("the job's output:", outcome.output, sep="\n")

    lines = outcome.output.splitlines()
    passed = re.findall(r"^ok +(.*)", outcome.output, re.MULTILINE)
    assert not outcome.timed_out
    assert "ept Y" in lines
    assert [check for check in CHECKS if check not in passed] == []
    assert "status 0" in lines
