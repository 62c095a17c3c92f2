import os
import shutil
from functools import partial
from pathlib import Path

import pytest

import files
from microvm import MEMORY_MIB, MicroVm
from taps import Taps, is_sealed
from vmm_process import Launcher

HUGE_POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    """The paths of a VMM installed as `firecracker`, a kernel and a root disk."""
    folder = tmp_path_factory.mktemp("kit")
    return {
        "program": files.install(files.VMM, folder / "firecracker"),
        "kernel": Path(shutil.copy(files.built("vmlinux"), folder)),
        "root": files.make_root(folder / "root.ext4"),
    }


@pytest.fixture(scope="session")
def new_tap():
    if not is_sealed():
        pytest.fail("network tests need the rig, or tools/sealed")
    with Taps() as taps:
        yield taps


@pytest.fixture
def microvm(kit, tmp_path_factory):
    """Starts VMMs that end with the test."""
    folder = tmp_path_factory.mktemp("vm")
    with Launcher(folder, partial(MicroVm, **kit)) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def shared_microvm(kit, tmp_path_factory):
    """Starts VMMs that end with the module."""
    folder = tmp_path_factory.mktemp("vm")
    with Launcher(folder, partial(MicroVm, **kit)) as launcher:
        yield launcher


@pytest.fixture
def huge_pages():
    """Provides enough huge pages for one guest. It resizes the pool only in the rig, and elsewhere
    skips the test if too few are free."""
    needed = MEMORY_MIB // 2
    if "DAYFLY_RIG" in os.environ:
        (HUGE_POOL / "nr_hugepages").write_text(str(needed))
    elif not HUGE_POOL.exists() or int((HUGE_POOL / "free_hugepages").read_text()) < needed:
        pytest.skip(f"this host does not have {needed} free huge pages of 2 MiB")
