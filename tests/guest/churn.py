"""Runs in a guest. Keeps memory, the disk, the network and stdout busy with data that it can
check, until there is a file "stop". It then checks it all, and writes the file "verdict"."""

import mmap
import os
import socket
import sys
import zlib
from contextlib import suppress
from itertools import count

BLOCK, SLOTS = 1 << 16, 128
NOISE = os.urandom(2 * BLOCK)


def block(number):
    return NOISE[number % BLOCK :][:BLOCK]


def rounds():
    for number in count():
        if number >= SLOTS and os.path.exists("/dev/shm/stop"):
            return
        yield number


def churn_memory():
    memory = mmap.mmap(-1, SLOTS * BLOCK, mmap.MAP_PRIVATE)
    for number in rounds():
        place = slice(start := number % SLOTS * BLOCK, start + BLOCK)
        assert number < SLOTS or memory[place] == block(number - SLOTS)
        memory[place] = block(number)


def churn_disk():
    """Writes and checks blocks with direct I/O, so that the VMM itself writes the read buffer."""
    fd = os.open("slots", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
    buffer = mmap.mmap(-1, BLOCK)
    for number in rounds():
        offset = number % SLOTS * BLOCK
        if number >= SLOTS:
            os.preadv(fd, [buffer], offset)
            assert buffer[:] == block(number - SLOTS)
        buffer[:] = block(number)
        os.pwrite(fd, buffer, offset)


def churn_files():
    for number in rounds():
        with open("draft", "wb") as file:
            file.write(block(number))
            file.flush()
            os.fsync(file.fileno())
        os.rename("draft", f"file{number % 16}")
    with open("/proc/sys/vm/drop_caches", "w") as control:
        control.write("3")
    for recent in range(number - 15, number + 1):
        with open(f"file{recent % 16}", "rb") as file:
            assert file.read() == block(recent)


def churn_network():
    """Keeps a connection busy. It reconnects after a reset, which happens in a forked sandbox."""
    numbers = rounds()
    while True:
        with suppress(ConnectionError), socket.create_connection(sys.argv[1:]) as connection:
            reader = connection.makefile("rb")
            reader.readline()
            open("/dev/shm/connected", "w").close()
            for number in numbers:
                connection.sendall(block(number))
                if len(echo := reader.read(BLOCK)) < BLOCK:
                    raise ConnectionError
                assert echo == block(number)
            return
        with open("/dev/shm/resets", "a") as file:
            file.write("reset\n")


def churn_stdout():
    checksum = 0
    for number in rounds():
        checksum = zlib.crc32(block(number), checksum)
        sys.stdout.buffer.write(block(number) + checksum.to_bytes(4))
    sys.stdout.flush()


def start(work):
    if (pid := os.fork()) == 0:
        work()
        sys.exit()
    return pid


workers = [churn_memory, churn_disk, churn_files, churn_network, churn_stdout]
pids = {work.__name__: start(work) for work in workers}
failed = [name for name, pid in pids.items() if os.waitpid(pid, 0)[1] != 0]
with open("/dev/shm/verdict", "w") as verdict:
    verdict.write(" ".join(failed) or "sound")
