"""Right and wrong calls, for any VMM that claims Firecracker's interface.

DAYFLY_CONFORMANCE_VMM names the binary, which is dayfly-vmm by default. Firecracker 1.16.1 meets
every expectation; differences.py lists those that are otherwise for Dayfly.
"""

import os
import subprocess

import pytest

pytest.register_assert_rewrite("subject", "probe_driver")

from subject import SEALED, Subject  # noqa: E402
from vmm_process import Launcher  # noqa: E402


@pytest.fixture(scope="session")
def host():
    for device in ("/dev/kvm", "/dev/net/tun"):
        if not os.access(device, os.R_OK | os.W_OK):
            pytest.skip(f"{device} is missing, or this user may not open it")
    if subprocess.run([*SEALED, "true"], check=False).returncode:
        pytest.skip("this user may not make a network namespace")


@pytest.fixture
def launch(host, tmp_path):
    with Launcher(tmp_path, Subject) as launcher:
        yield launcher
