"""Creates that ask for another size than their template's."""

import os
import time

import pytest

from archives import busybox
from cli import Sandbox, dayfly, refusal, start
from stored import snapshot
from templates import STORE, template

pytestmark = pytest.mark.long

RECIPE = "rootfs = rootfs.tar\nmemory = 128M\ndisk = 64M\nsetup = echo made >/made\n"
LARGER = ["--template", "sized", "--cpus", "2", "--memory", "256M", "--disk", "200M"]
MEASURE = "nproc; awk '/^MemTotal/ {print $2}' /proc/meminfo; df -k / | awk 'END {print $2}'"
SIZES = STORE / "sized/sizes"


@pytest.fixture(scope="module")
def first_uses(baked, tmp_path_factory):
    """What two creates of a new size have printed, which started at the same time."""
    folder = tmp_path_factory.mktemp("sized")
    (folder / "rootfs.tar").write_bytes(busybox())
    with template("sized", folder, RECIPE, "--no-bake"):
        with start("run", *LARGER, "true") as one, start("run", *LARGER, "true") as two:
            printed = [each.communicate()[1].decode() for each in (one, two)]
        assert (one.returncode, two.returncode) == (0, 0), printed
        yield printed


def size_of(box):
    info = box.inspect()
    return info["cpus"], info["memory_mib"], info["disk_mib"]


def test_a_size_is_baked_once_with_progress(first_uses):
    assert sum("baking" in text for text in first_uses) == 1
    assert dayfly("run", *LARGER, "true").stderr == b""


def test_the_guest_has_that_size_and_so_do_its_copies(first_uses):
    with Sandbox(*LARGER) as box, box.fork() as child, snapshot(box):
        cpus, memory_kib, disk_kib = map(int, child.shell(MEASURE).split())
        assert cpus == 2 and 128 < memory_kib >> 10 <= 256 and 150 < disk_kib >> 10 <= 200
        assert child.shell("cat /made") == "made"
        with Sandbox("--from", "test", "--memory", "256M") as copy:
            assert size_of(box) == size_of(child) == size_of(copy) == (2, 256, 200)
        assert "a snapshot keeps its size" in refusal("create", "--from", "test", "--cpus", "1")


def test_a_size_that_cannot_be_leaves_nothing(first_uses):
    assert "memory must be from 128" in refusal("run", "--memory", "64M", "true")
    assert "cpus must be from 1 to 32" in refusal("run", "--cpus", "33", "true")
    assert "a disk of 16 MiB is too small" in refusal("run", "--disk", "16M", "true")
    assert not (STORE / "base/sizes/1-512-16").exists()


def test_only_the_eight_sizes_that_were_used_last_are_kept_and_only_for_a_week(first_uses):
    def add(name, days):
        (SIZES / name).mkdir(exist_ok=True)
        os.utime(SIZES / name, (time.time() - days * 86400,) * 2)

    def kept():
        dayfly("template", "ls")
        return {path.name for path in SIZES.iterdir()}

    add("2-256-200", 6)
    for number in range(8):
        add(f"3-{number}", 5 - number / 2)
    with Sandbox(*LARGER) as box:
        assert kept() == {"2-256-200", *(f"3-{number}" for number in range(1, 8))}
        add("2-256-200", 8)
        assert kept() == {f"3-{number}" for number in range(1, 8)}
        with box.fork() as child, snapshot(child), Sandbox("--from", "test") as copy:
            assert copy.shell("cat /made") == "made"
