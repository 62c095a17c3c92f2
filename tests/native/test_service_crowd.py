"""dayflyd with more clients than it has connection slots. No guest is needed."""

import os
import resource
import socket
import subprocess
from contextlib import ExitStack

import pytest

from internet import namespace

PLACES = 2048
UNFINISHED = {
    "head": b"GET /healthz HTTP/1.1\r\n",
    "keyless body": b"POST /view/x/input HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n[",
}

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the service needs root")


@pytest.fixture
def connect(tmp_path):
    """Connects to a service that has the network namespace to itself."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    env = os.environ | {"DAYFLY_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    command = ["dayflyd", "--prepare", "none"]
    with namespace(), ExitStack() as stack:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        daemon = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        stack.callback(daemon.terminate)
        assert any(line.startswith(b"listening") for line in daemon.stdout)
        yield lambda: stack.enter_context(socket.create_connection(("127.0.0.1", 7878), 30))


@pytest.mark.parametrize("kind", UNFINISHED)
def test_a_full_house_of_slow_clients_blocks_nobody(connect, kind):
    for _ in range(PLACES + 50):
        connect().sendall(UNFINISHED[kind])
    client = connect()
    client.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
    assert client.recv(100).startswith(b"HTTP/1.1 200")
