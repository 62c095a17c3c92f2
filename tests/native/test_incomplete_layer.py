"""A guest that runs on a layer of memory while a writer, here the test, is still filling it."""

import os
import socket
import struct
from pathlib import Path

import pytest

import layer_file
from bare import MIB, SPARE, command
from layer_file import DATA, PAGE
from vmm_process import TIMEOUT, Fault, wait_until

BLOCK = 2 * MIB
ALL = (1 << 64) - 1
NUMBER = struct.Struct("<Q")
DEVICE = "/dev/userfaultfd"


class Writer:
    """Its layer has two pieces, which are the two blocks from SPARE on."""

    def __init__(self, path):
        self.path = path
        with open(path, "wb") as layer:
            layer_file.seal(layer, 16 * MIB, [(SPARE // PAGE, 2 * BLOCK // PAGE, DATA)])
        self.socket, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.socket.settimeout(TIMEOUT)

    def start(self, guest, snapshot):
        with self.theirs:
            guest.send_descriptor("writer", self.theirs)
        return guest.load(snapshot, mem_layers=[self.path], mem_layer_writer="fd:writer")

    def write(self, piece, value):
        with open(self.path, "r+b") as layer:
            os.pwrite(layer.fileno(), NUMBER.pack(value), SPARE + piece * BLOCK)

    def request(self):
        return NUMBER.unpack(self.socket.recv(64))[0]

    def announce(self, piece):
        self.socket.send(NUMBER.pack(piece))


@pytest.fixture
def writer(tmp_path):
    made = Writer(tmp_path / "layer")
    with made.socket, made.theirs:
        yield made


@pytest.fixture
def guest(launch, snapshot, writer):
    if not os.access(DEVICE, os.R_OK | os.W_OK):
        pytest.skip(f"{DEVICE} is missing, or this user may not open it")
    return writer.start(launch("--sandboxed", "--userfaultfd", DEVICE), snapshot)


def test_the_guest_waits_for_the_piece_that_it_touches_and_for_no_other(guest, writer):
    assert guest.answers()
    guest.type(command("r", SPARE + BLOCK))
    assert writer.request() == 1
    writer.write(1, 7)
    writer.announce(1)
    assert guest.read(8) == NUMBER.pack(7)


def test_what_the_guest_wrote_outlasts_the_end_of_the_layer(guest, writer):
    writer.announce(1)
    guest.poke(SPARE + BLOCK, 8)
    writer.write(0, 5)
    for piece in (1, ALL):
        writer.announce(piece)
    writer.socket.close()
    wait_until(lambda: not any("userfaultfd" in target for target in open_files(guest)))
    assert [guest.peek(SPARE + piece * BLOCK) for piece in range(2)] == [5, 8]


def open_files(guest):
    return [os.path.realpath(fd) for fd in Path(f"/proc/{guest.process.pid}/fd").iterdir()]


def test_a_save_has_the_whole_layer(guest, writer):
    writer.write(1, 9)
    writer.announce(ALL)
    with open(guest.save().memory, "rb") as memory:
        assert os.pread(memory.fileno(), 8, SPARE + BLOCK) == NUMBER.pack(9)


@pytest.mark.parametrize("last_words", [b"", NUMBER.pack(2), b"x"])
def test_the_vmm_ends_rather_than_run_on_a_layer_with_holes(guest, writer, last_words):
    if last_words:
        writer.socket.send(last_words)
    writer.socket.close()
    assert guest.wait() == 1
    assert "the last layer of its memory was never completed" in guest.log


def test_a_writer_needs_a_userfaultfd(launch, snapshot, writer):
    with pytest.raises(Fault, match='"mem_layer_writer" needs --userfaultfd'):
        writer.start(launch(), snapshot)
