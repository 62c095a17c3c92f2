"""Has the probe read its command line, and act as the driver of a virtio-mmio device."""

import re
import struct

from bare import GIB, MIB, PAGE_POINTERS, SPARE
from vmm_process import wait_until

BOOT_PARAMS_COMMAND_LINE = 0x7000 + 0x228
NET, BLOCK, BALLOON_DEVICE = 1, 2, 5
DEVICE_ID, FEATURES, FEATURES_SELECT, ACCEPTED, ACCEPTED_SELECT = 0x08, 0x10, 0x14, 0x20, 0x24
QUEUE_SELECT, QUEUE_SIZE, QUEUE_READY = 0x30, 0x38, 0x44
INTERRUPT, STATUS, RINGS, CONFIG = 0x60, 0x70, (0x80, 0x90, 0xA0), 0x100
NOTIFY = 0x50
CONFIG_CHANGED = 2
# Each queue has a page for each of its three rings.
DESCRIPTORS, AVAILABLE, USED = (SPARE + MIB + 4096 * page for page in range(3))
HEADER, DATA, RESULT = (SPARE + 2 * MIB + 4096 * page for page in range(3))


def command_line(vmm):
    address, text = vmm.ask("l", BOOT_PARAMS_COMMAND_LINE), b""
    while b"\0" not in text:
        text += vmm.peek_bytes(address + len(text), 8)
    return text.partition(b"\0")[0].decode()


def map_device(vmm, address):
    """Adds the device to the guest's page tables, since a VMM need only map the first GiB."""
    table = SPARE + 4096
    vmm.poke(table + 8 * (address % GIB // (2 * MIB)), address & -2 * MIB | 0x83)
    vmm.poke(PAGE_POINTERS + 8 * (address // GIB), table | 0x3)


class Device:
    """Drives the first virtio-mmio device of its kind on the kernel command line."""

    def __init__(self, vmm, kind):
        self.vmm, self.reads = vmm, 0
        for address in re.findall(r"virtio_mmio\.device=4K@(0x\w+):\d+", command_line(vmm)):
            self.base = int(address, 16)
            map_device(vmm, self.base)
            if self.read(DEVICE_ID) == kind:
                return
        raise AssertionError(f"the command line has no device of kind {kind}")

    def read(self, register):
        return self.vmm.ask("l", self.base + register)

    def write(self, register, value):
        self.vmm.ask("L", self.base + register, value)

    def offers(self, bit):
        self.write(FEATURES_SELECT, 0)
        return bool(self.read(FEATURES) >> bit & 1)

    def activate(self, queues):
        """Accepts every feature, and sets up empty queues."""
        self.write(STATUS, 1)
        self.write(STATUS, 3)
        for half in (0, 1):
            self.write(FEATURES_SELECT, half)
            self.write(ACCEPTED_SELECT, half)
            self.write(ACCEPTED, self.read(FEATURES))
        self.write(STATUS, 11)
        for queue in range(queues):
            self.write(QUEUE_SELECT, queue)
            self.write(QUEUE_SIZE, 16)
            for ring, register in enumerate(RINGS):
                self.write(register, DESCRIPTORS + 4096 * (3 * queue + ring))
            self.write(QUEUE_READY, 1)
        self.write(STATUS, 15)
        assert self.read(STATUS) == 15
        return self

    def start_read(self):
        """Asks a drive for its first sector, for which the header is all zeros."""
        chain = struct.pack("<" + "QIHH" * 3, HEADER, 16, 1, 1, DATA, 512, 3, 2, RESULT, 1, 2, 0)
        for index, word in enumerate(struct.unpack("<6Q", chain)):
            self.vmm.poke(DESCRIPTORS + 8 * index, word)
        self.reads += 1
        self.vmm.poke(AVAILABLE, self.reads << 16)
        self.write(NOTIFY, 0)

    def finished(self):
        return self.vmm.ask("l", USED) >> 16

    def finish_read(self):
        """Returns the sector's first 8 bytes."""
        wait_until(lambda: self.finished() == self.reads)
        return self.vmm.peek_bytes(DATA, 8)
