"""The console, pausing, and the ways in which a guest ends."""

import fcntl
import random
import struct
import termios
from pathlib import Path

import pytest

from bare import CHATTER, command
from vmm_process import wait_until


def counting(size):
    return bytes(i % 256 for i in range(size))


def unread_bytes(pipe):
    return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0]


def is_blocked_on_console(vmm):
    tasks = Path(f"/proc/{vmm.process.pid}/task").iterdir()
    states = {(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks}
    pipe = vmm.process.stdout
    return states == {"S"} and unread_bytes(pipe) == fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)


def test_serial_output_carries_every_byte_in_order(launch):
    assert launch().boot(CHATTER).read(1000) == counting(1000)


def test_serial_input_waits_for_a_guest_that_is_slower(launch):
    words = [random.Random(seed).getrandbits(64) for seed in range(200)]
    guest = launch().boot()
    guest.type(b"".join(command("e", b=word) for word in words))
    assert list(struct.unpack("<200Q", guest.read(1600))) == words


def test_guest_outlives_its_console(launch):
    guest = launch().boot()
    guest.process.stdout.close()
    guest.type(command("e") + command("o", 0x64, 0xFE))
    guest.process.stdin.close()
    assert guest.wait() == 0
    assert "the guest rebooted" in guest.log


@pytest.mark.parametrize("vcpus", [1, 4])
@pytest.mark.parametrize(
    ("ending", "news"),
    [
        (command("o", 0x600, 0x34), "the guest powered off"),
        (command("o", 0x64, 0xFE), "the guest rebooted"),
        (command("o", 0x601, 1), "the guest rebooted"),
        (command("t"), "the guest rebooted"),
        (command("o", 0x505, 1), "the guest's kernel panicked"),
    ],
    ids=["power-off", "keyboard", "acpi-reset", "triple-fault", "pvpanic"],
)
def test_guest_ends_the_process(launch, ending, news, vcpus):
    guest = launch().boot(vcpus=vcpus)
    guest.type(ending)
    assert guest.wait() == 0
    assert guest.log.partition(" ")[2] == f"[anonymous-instance:main] {news}\n"


def test_other_writes_to_those_ports_end_nothing(launch):
    guest = launch().boot()
    for port in (0x600, 0x64, 0x601, 0x505, 0x80):
        guest.ask("o", port, 0x10)
    assert guest.answers()


def test_address_with_nothing_behind_it_reads_as_ones(launch):
    guest = launch().boot()
    for address in (0x4000_0000, 0xD000_0000):
        guest.poke(address, 0)
        assert guest.peek(address) == 2**64 - 1


def test_paused_guest_stands_still_until_it_is_resumed(launch):
    """Another guest is the measure of how long the pause lasts."""
    guest, other = launch().boot(CHATTER), launch().boot(CHATTER)
    guest.read(1)
    guest.pause()
    guest.drain()
    other.pause()
    other.drain()
    other.resume()
    other.read(5000)
    assert (guest.state, guest.drain()) == ("Paused", b"")
    guest.resume()
    assert guest.read(1)
    assert guest.state == "Running"


def test_pauses_lose_and_repeat_no_output(launch):
    guest = launch().boot(CHATTER, vcpus=2)
    output = b""
    for _ in range(200):
        guest.pause()
        output += guest.drain()
        guest.resume()
        output += guest.read(1)
    assert output == counting(len(output))


def test_guest_is_paused_and_saved_while_its_console_is_full(launch):
    guest = launch()
    fcntl.fcntl(guest.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    guest.boot(CHATTER)
    wait_until(lambda: is_blocked_on_console(guest))
    clone = launch().load(guest.save())
    assert guest.drain() == counting(4096)
    guest.resume()
    assert guest.read(300) == clone.read(300)


def test_pause_and_resume_can_be_repeated(launch):
    guest = launch().boot()
    guest.resume()
    guest.pause()
    guest.pause()
    assert guest.state == "Paused"
    guest.resume()
    assert guest.answers()
