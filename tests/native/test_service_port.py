"""dayflyd starting while its port is held, as it is for a moment after a kill -9."""

import os
import socket
import subprocess
import time

import pytest

from internet import namespace
from vmm_process import wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the service needs root")


@pytest.fixture
def rivals(tmp_path):
    """A socket that holds the service's port, and a dayflyd that is already trying to bind it."""
    env = os.environ | {"DAYFLY_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    options = {"env": env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with namespace():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        with (
            socket.create_server(("127.0.0.1", 7878)) as holder,
            subprocess.Popen(["dayflyd", "--prepare", "none"], **options) as daemon,
        ):
            wait_until(lambda: daemon.poll() is not None or (tmp_path / "service").exists())
            time.sleep(0.3)
            yield holder, daemon
            daemon.terminate()


def test_it_waits_for_a_port_that_is_given_up(rivals):
    holder, daemon = rivals
    holder.close()
    assert any(line.startswith("listening on") for line in daemon.stdout)


def test_it_names_a_port_that_is_not(rivals):
    _, daemon = rivals
    assert "127.0.0.1:7878: Address already in use" in daemon.stdout.read()
    assert daemon.wait() != 0
