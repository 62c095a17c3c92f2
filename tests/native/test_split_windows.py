"""The mirror of a busy disk's registers, as a driver sees it. The test is that driver."""

import pytest

from bare import PROBE, SPARE
from vmm_process import wait_until

WINDOW = 0xD000_0FA0
FEATURES, FEATURES_PAGE, QUEUE_SIZE, QUEUE_READY, NOTIFY = 0x20, 0x24, 0x38, 0x44, 0x50
INTERRUPT_STATUS, ACKNOWLEDGE, STATUS, CAPACITY = 0x60, 0x64, 0x70, 0x100
DESCRIPTORS, AVAILABLE, USED, HEADER = (SPARE + page * 4096 for page in range(4))
RINGS = {0x80: DESCRIPTORS, 0x90: AVAILABLE, 0xA0: USED}
FOUND, AGREED, RUNNING = 3, 11, 15
BUFFERS_USED, CONFIG_CHANGED = 1, 2
BUSY = 64


class Disk:
    def __init__(self, guest):
        self.guest = guest
        self.start()

    def read(self, offset):
        return self.guest.ask("l", WINDOW + offset)

    def write(self, offset, value):
        self.guest.ask("L", WINDOW + offset, value)

    def start(self):
        """Resets the device and sets it up, with one request that every ring entry names."""
        self.requests = 0
        memory = {AVAILABLE: 0, USED: 0, DESCRIPTORS: HEADER, DESCRIPTORS + 8: 1 | 2 << 32}
        for address, value in memory.items():
            self.guest.poke(address, value)
        steps = [(STATUS, 0), (STATUS, FOUND), (FEATURES_PAGE, 1), (FEATURES, 1), (STATUS, AGREED)]
        for step in [*steps, (QUEUE_SIZE, 8), *RINGS.items(), (QUEUE_READY, 1), (STATUS, RUNNING)]:
            self.write(*step)

    def status_after_request(self):
        """Makes a request, acknowledges its interrupt, and returns the interrupt status."""
        self.requests += 1
        self.guest.poke(AVAILABLE, self.requests << 16)
        self.write(NOTIFY, 0)
        wait_until(lambda: self.guest.peek(USED) >> 16 & 0xFFFF == self.requests)
        self.guest.get("/")  # The VMM answers only after it has raised the interrupt.
        assert self.read(INTERRUPT_STATUS) & BUFFERS_USED
        self.write(ACKNOWLEDGE, BUFFERS_USED)
        return self.read(INTERRUPT_STATUS)

    def make_busy(self):
        statuses = [self.status_after_request() for _ in range(BUSY + 1)]
        assert statuses == [0] * (BUSY - 1) + [BUFFERS_USED] * 2


@pytest.fixture
def disk(launch, tmp_path):
    (tmp_path / "disk").write_bytes(bytes(4096))
    guest = launch()
    guest.configure(PROBE, drives=[{"drive_id": "d", "path_on_host": tmp_path / "disk"}])
    guest.request("PATCH", "/machine-config", {"split_windows": True})
    guest.start()
    return Disk(guest)


def test_a_mirrored_disk_can_be_reset_and_driven_again(disk):
    disk.make_busy()
    assert (disk.read(STATUS), disk.read(CAPACITY)) == (RUNNING, 8)
    disk.start()
    disk.make_busy()


def test_a_change_of_its_size_gets_through_the_mirror(disk, tmp_path):
    disk.make_busy()
    (tmp_path / "larger").write_bytes(bytes(8192))
    disk.guest.request("PATCH", "/drives/d", {"drive_id": "d", "path_on_host": tmp_path / "larger"})
    assert disk.read(INTERRUPT_STATUS) & CONFIG_CHANGED and disk.read(CAPACITY) == 16
