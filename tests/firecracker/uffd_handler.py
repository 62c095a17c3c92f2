"""Serves a restored guest's page faults from a memory file, after Firecracker's handshake."""

import ctypes
import errno
import fcntl
import json
import os
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from vmm_process import TIMEOUT

# From linux/userfaultfd.h.
UFFD_EVENT_PAGEFAULT = 0x12
UFFD_EVENT_REMOVE = 0x15
UFFDIO_COPY = 0xC028AA03
MESSAGE = struct.Struct("B7xQQ8x")
COPY = struct.Struct("QQQQq")


class Handler:
    """Listens on `path`, and serves one VMM until its `with` block ends."""

    def __init__(self, path, memory):
        self.path = path
        self.memory = memory
        self.regions = []
        self.removed = set()
        self.copied = self.zeroed = 0
        self.ending = False

    def __enter__(self):
        listener = socket.socket(socket.AF_UNIX)
        listener.settimeout(TIMEOUT)
        listener.bind(str(self.path))
        listener.listen()
        self.served = ThreadPoolExecutor(1).submit(self._run, listener)
        return self

    def __exit__(self, *_):
        self.ending = True
        self.served.result()

    def _run(self, listener):
        with listener, listener.accept()[0] as vmm:
            layout, (descriptor,), _, _ = socket.recv_fds(vmm, 4096, 1)
            self.regions = json.loads(layout)
            with open(descriptor, "rb", buffering=0) as uffd, open(self.memory, "rb") as memory:
                self._serve(uffd, memory)

    def _serve(self, uffd, memory):
        faults = []
        while not self.ending:
            ready, _, _ = select.select([uffd], [], [], 0 if faults else 0.05)
            messages = uffd.read(64 * MESSAGE.size) if ready else None
            for event, first, second in MESSAGE.iter_unpack(messages or b""):
                if event == UFFD_EVENT_REMOVE:
                    self.removed.update(range(first, second, self._region(first)["page_size"]))
                else:
                    assert event == UFFD_EVENT_PAGEFAULT
                    faults.append(second)
            faults = [address for address in faults if not self._fill(uffd, memory, address)]

    def _region(self, address):
        (region,) = (r for r in self.regions if 0 <= address - r["base_host_virt_addr"] < r["size"])
        return region

    def _fill(self, uffd, memory, address):
        """Returns False if it must be tried again, because a removal is under way."""
        region = self._region(address)
        size = region["page_size"]
        address -= address % size
        page = ctypes.create_string_buffer(size)
        if address in self.removed:
            self.zeroed += 1
        else:
            offset = region["offset"] + address - region["base_host_virt_addr"]
            assert os.preadv(memory.fileno(), [page], offset) == size
            self.copied += 1
        try:
            fcntl.ioctl(uffd, UFFDIO_COPY, COPY.pack(address, ctypes.addressof(page), size, 0, 0))
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EEXIST):
                raise
            return error.errno == errno.EEXIST
        return True
