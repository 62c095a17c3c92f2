import os

import pytest

from bare import SPARE, Probe
from vmm_process import Launcher


@pytest.fixture
def launch(tmp_path):
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        pytest.skip("/dev/kvm is missing, or this user may not open it")
    with Launcher(tmp_path, Probe) as launcher:
        yield launcher


@pytest.fixture
def snapshot(launch):
    """A snapshot of the probe guest with the value 42 at the address SPARE."""
    parent = launch().boot()
    parent.poke(SPARE, 42)
    return parent.save()
