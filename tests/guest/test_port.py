"""A guest's port on the host's loopback. The guest has no egress, and listens on its loopback."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from cli import TIMEOUT, dayfly, refusal
from internet import HOST
from networked import Guest

GREETING = b"guest 8000\n"


@pytest.fixture(scope="module")
def server(running_internet, baked):
    with Guest("--egress", "none") as guest:
        guest.probe.serve("127.0.0.1", 8000)
        yield guest


@pytest.fixture
def forwarded(server):
    yield server.forward(8000)
    dayfly("port", "--close", server.id, 8000)


def connect(address):
    return socket.create_connection(address, timeout=TIMEOUT)


def read_all(connection):
    with connection.makefile("rb") as reader:
        return reader.read()


def converse(address, data=b""):
    """Sends the data, shuts down the sending side, and returns all that the server replies."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with connect(address) as connection, ThreadPoolExecutor() as pool:
        pool.submit(send)
        return read_all(connection)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_it_carries_much_both_ways_and_passes_on_a_half_close(forwarded):
    data = os.urandom(2 << 20)
    assert converse(forwarded, data) == GREETING + data + b"bye"


def test_it_listens_only_on_the_hosts_loopback(forwarded):
    assert forwarded[0] == "127.0.0.1" and converse(forwarded) == GREETING + b"bye"
    with pytest.raises(ConnectionRefusedError):
        connect((HOST, forwarded[1]))


def test_many_connections_at_once_stay_apart(forwarded):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(forwarded)) for _ in range(20)]
        for number, connection in enumerate(connections):
            connection.sendall(b"%d" % number)
            connection.shutdown(socket.SHUT_WR)
        said = [read_all(connection) for connection in reversed(connections)]
    assert said[::-1] == [GREETING + b"%dbye" % number for number in range(20)]


def test_a_client_that_does_not_read_holds_up_nothing_else(server, forwarded):
    with connect(forwarded) as stuck:
        stuck.settimeout(1)
        with suppress(TimeoutError):
            while True:
                stuck.send(bytes(1 << 20))
        assert converse(forwarded) == GREETING + b"bye"
        assert server.shell("echo alive") == "alive"


def test_a_chosen_port_is_open_until_it_is_closed(server):
    address = ("127.0.0.1", free_port())
    assert server.forward(8000, address[1]) == address
    assert converse(address) == GREETING + b"bye"
    dayfly("port", "--close", server.id, 8000)
    with pytest.raises(ConnectionRefusedError):
        connect(address)


def test_a_port_may_be_forwarded_before_its_server_starts(server):
    shown = json.loads(dayfly("port", "--json", server.id, 8001).stdout)
    address = ("127.0.0.1", shown["host_port"])
    with connect(address) as early, suppress(ConnectionResetError):
        assert early.recv(100) == b""
    server.probe.serve("", 8001)
    assert converse(address) == b"guest 8001\nbye"


def test_a_port_that_is_taken_or_is_no_port_is_refused(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        said = refusal("port", server.id, 8000, taken)
    assert str(taken) in said and "in use" in said
    for port in ("0", "65536", "http"):
        assert port in refusal("port", server.id, port)


def test_it_ends_with_the_sandbox(internet):
    with Guest() as guest:
        guest.probe.serve("127.0.0.1", 8000)
        address = guest.forward(8000)
        connection = connect(address)
        assert connection.recv(100) == GREETING
    with connection, suppress(ConnectionResetError):
        assert connection.recv(100) == b""
    with pytest.raises(ConnectionRefusedError):
        connect(address)
