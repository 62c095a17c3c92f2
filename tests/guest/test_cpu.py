"""Baseline CPUs, and snapshots that do not fit this host's."""

import re
import struct
from pathlib import Path

import pytest

import state_file
from bare import PROBE, Probe
from cli import Sandbox, dayfly, refusal, run_shell
from stored import edit_state, snapshot
from templates import STORE, template
from vmm_process import Launcher

FLAGS = "grep -m1 ^flags /proc/cpuinfo"
CPUID_LEAF = struct.Struct("<7I12x")
AVX512ER = 1 << 27  # only the Xeon Phi has it
DEBUG_STORE, IBPB_RET = 1 << 21, 1 << 30
EBX, EDX = 4, 6  # in CPUID_LEAF
ARCH_CAPABILITIES, SMBASE, LSTAR, LAST_BRANCH_FROM = 0x10A, 0x9E, 0xC000_0082, 0x1DB


def host_cpu(field):
    return re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1]


def adding(leaf, register, bits):
    def add(leaves):
        for at in range(0, len(leaves), CPUID_LEAF.size):
            fields = list(CPUID_LEAF.unpack_from(leaves, at))
            if fields[:2] == [leaf, 0]:
                fields[register] |= bits
                CPUID_LEAF.pack_into(leaves, at, *fields)

    return add


def add_last_branch(msrs):
    msrs[:0] = struct.pack("<I4xQ", LAST_BRANCH_FROM, 0x1000)


LEVELS = {
    "x86-64-v2": ({"sse4_2", "popcnt", "cx16", "x2apic"}, {"avx", "xsave"}),
    "x86-64-v3": ({"avx2", "fma", "bmi2", "xsave", "aes"}, {"avx512f"}),
}


@pytest.mark.long
@pytest.mark.parametrize("level", [pytest.param("x86-64-v2", marks=pytest.mark.slow), "x86-64-v3"])
def test_a_baseline_template_shows_less_and_is_not_tied_to_the_model(baked, tmp_path, level):
    with template("test-level", tmp_path, f"cpu = {level}\nmemory = 128M") as name:
        stamp = (STORE / name / "bake/stamp").read_text()
        assert stamp.splitlines()[-1] == f"cpu {level} {host_cpu('vendor_id')}"
        with Sandbox("--template", name) as box, snapshot(box):
            shown = set(run_shell(FLAGS, "--from", "test").split())

    present, absent = LEVELS[level]
    assert present <= shown
    assert not shown & {*absent, "arch_capabilities"}
    # KVM offers this one on any CPU.
    assert "tsc_adjust" in set(run_shell(FLAGS).split()) - shown


def test_msrs_that_describe_the_host_stay_out_of_a_baselines_snapshots(tmp_path):
    def saved_msrs(vmm):
        entries = state_file.find(state_file.parse(vmm.save().state.read_bytes()), "MSRS")
        return {index for index, _ in struct.iter_unpack("<I4xQ", entries)}

    with Launcher(tmp_path, Probe) as launch:
        parent = launch()
        parent.configure(PROBE)
        parent.request("PATCH", "/machine-config", {"cpu_level": "x86-64-v2"})
        parent.start()
        parent.ask("M", LSTAR, 0x8000)
        clone = launch().load(parent.save())
        assert clone.ask("m", LSTAR) == 0x8000
        assert not (kept := saved_msrs(clone)) & {ARCH_CAPABILITIES, SMBASE}
        assert kept < saved_msrs(launch().boot())


def test_a_host_below_the_level_refuses_the_bake():
    if "avx512f" in host_cpu("flags").split():
        pytest.skip("this CPU has every level")
    message = refusal("template", "build", "test-v4", "--cpu", "x86-64-v4")
    lacking = re.search(r"x86-64-v4: it needs CPU feature (\w+), which this host lacks", message)
    assert lacking and lacking[1] not in host_cpu("flags").split(), message
    assert not (STORE / "test-v4").exists()


def test_a_snapshot_that_needs_a_feature_is_refused_with_its_name(box):
    with snapshot(box) as folder:
        edit_state(folder, "CPID", adding(7, EBX, AVX512ER))
        message = refusal("create", "--from", "test")
    assert 'snapshot "test"' in message
    assert "it needs CPU feature avx512er, which this host lacks" in message
    assert dayfly("ls", "-q").stdout.decode().split() == [box.id]


def test_a_snapshot_with_harmless_bits_of_another_kernel_starts(box):
    with snapshot(box) as folder:
        edit_state(folder, "CPID", adding(1, EDX, DEBUG_STORE))
        edit_state(folder, "CPID", adding(0x8000_0008, EBX, IBPB_RET))
        edit_state(folder, "MSRS", add_last_branch)
        shown = set(run_shell(FLAGS, "--from", "test").split())
    assert "sse2" in shown
    assert not shown & {"flush_l1d", "ibt", "dts", "dtes64"}
