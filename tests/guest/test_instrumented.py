"""A control case for the sanitizer suites, which would also pass if reporting were broken."""

import os
import signal
from pathlib import Path

import pytest

from cli import wait_until
from host import is_alive
from networked import Guest


@pytest.mark.instrumented
@pytest.mark.skipif("DAYFLY_REPORTS" not in os.environ, reason="the programs have no sanitizer")
@pytest.mark.parametrize("victim", ["gateway_pid", "vmm_pid", "keeper_pid"])
def test_a_fault_is_reported_from_each_jail(victim, internet):
    folder = Path(os.environ["DAYFLY_REPORTS"])
    before = set(folder.glob("report.*"))
    with Guest("--allow", "web.test") as guest:
        guest.probe.resolve("web.test")
        pid = (guest.inspect() | guest.show())[victim]
        os.kill(pid, signal.SIGSEGV)
        wait_until(lambda: not is_alive(pid))
    (report,) = set(folder.glob("report.*")) - before
    assert "Sanitizer: SEGV" in report.read_text()
    report.unlink()
