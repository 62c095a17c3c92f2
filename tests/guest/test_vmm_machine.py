"""One Linux guest with every device: vsock, entropy, its clones, and the ways in which it ends."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from vmm_linux import Linux, root_drive
from vmm_process import TIMEOUT, Launcher

pytestmark = pytest.mark.long

PORT = 5000
VCPUS = 2
RESEEDS = "dmesg | grep -c 'crng reseeded due to virtual machine fork' || true"


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    with Launcher(tmp_path_factory.mktemp("machine"), Linux) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def parent(launch):
    guest = launch()
    guest.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    guest.put("/entropy", {})
    guest.boot(vcpus=VCPUS, drives=[root_drive(is_read_only=True)])
    guest.run("mount -t ext4 -o ro /dev/vda /mnt")
    guest.run(f"chroot /mnt /usr/bin/python3 -S - {PORT} </peer.py")
    guest.run("echo remembered >/note")
    return guest


@pytest.fixture(scope="module")
def snapshot(parent):
    """A snapshot taken while a vsock stream is open. Each clone must drop that stream."""
    with open_echo(parent) as stream:
        assert_echoes(stream)
        saved = parent.save()
        parent.resume()
    return saved


@pytest.fixture
def clone(launch, snapshot):
    """A guest restored from the snapshot. Each VMM runs in its own directory, so the saved relative
    socket path works for all of them."""
    guest = launch().load(snapshot)
    yield guest
    guest.close()


def open_echo(guest):
    stream = guest.connect(PORT)
    stream.sendall(b"e")
    return stream


def assert_echoes(stream, size=1000):
    data = os.urandom(size)
    with ThreadPoolExecutor() as pool, stream.makefile("rb") as reader:
        pool.submit(stream.sendall, data)
        assert reader.read(size) == data


def ask_to_connect(guest, port):
    with guest.connect(PORT) as stream:
        stream.sendall(f"c{port}".encode())
        return stream.recv(1)


def test_vsock_carries_more_than_its_credit_both_ways(parent):
    with open_echo(parent) as stream:
        assert_echoes(stream, 4 << 20)


def test_vsock_keeps_streams_apart(parent):
    def converse(_):
        with open_echo(parent) as stream:
            assert_echoes(stream, 100_000)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, range(8)))


def test_vsock_delivers_the_answer_after_a_half_close(parent):
    with open_echo(parent) as stream, stream.makefile("rb") as reader:
        stream.sendall(b"last words")
        stream.shutdown(socket.SHUT_WR)
        assert reader.read() == b"last words"


def test_vsock_hangs_up_when_no_guest_program_listens(parent):
    with parent.dial(PORT + 1) as stream:
        assert stream.recv(100) == b""


def test_guest_connects_only_to_a_host_port_that_listens(parent):
    assert ask_to_connect(parent, 77) == b"n"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(parent.folder / "vsock_77"))
        listener.listen()
        assert ask_to_connect(parent, 77) == b"y"
        with listener.accept()[0] as stream:
            stream.settimeout(TIMEOUT)
            assert_echoes(stream, 1 << 20)


def test_guest_finds_no_performance_counters(parent):
    sources = parent.run("echo /sys/bus/event_source/devices/*/type")
    assert "/software/" in sources and "/cpu/" not in sources


def test_hwrng_gives_random_bytes(parent):
    assert parent.run("cat /sys/class/misc/hw_random/rng_current").startswith("virtio_rng")
    assert int(parent.run("head -c 8192 /dev/hwrng | gzip | wc -c")) > 8192


def test_parents_busy_stream_survives_a_save(parent, launch):
    with open_echo(parent) as stream, ThreadPoolExecutor() as pool:
        data = os.urandom(2 << 20)
        pool.submit(stream.sendall, data)
        with stream.makefile("rb") as reader:
            start = reader.read(100_000)
            busy = parent.save()
            parent.resume()
            assert start + reader.read(len(data) - len(start)) == data
    with open_echo(launch().load(busy)) as stream:
        assert_echoes(stream)


def test_clone_has_the_parents_memory_and_its_own_future(parent, clone):
    assert clone.run("cat /note; echo changed >/note") == "remembered"
    assert parent.run("cat /note") == "remembered"


def test_clone_reseeds_its_random_numbers_and_the_parent_does_not(parent, clone):
    clone.run(f'until [ "$({RESEEDS})" = 1 ]; do sleep 0.1; done')
    assert parent.run(RESEEDS) == "0"


def test_sleep_wakes_on_every_vcpu_of_a_clone_and_its_clocks_agree(clone):
    """The kernel compares its clocks twice a second."""
    for cpu in range(VCPUS):
        assert clone.run(f"taskset -c {cpu} sleep 0.6 && echo awake") == "awake"
    assert clone.run("dmesg | grep -Ei 'lockup|stall|unstable|call trace' || true") == ""


def test_clones_devices_work(clone):
    with open_echo(clone) as stream:
        assert_echoes(stream, 1 << 20)
    assert clone.run("head -c 4096 /dev/hwrng | wc -c") == "4096"
    assert clone.run("cat /mnt/etc/hostname") == "dayfly"


def test_clone_of_a_clone_works(launch, clone):
    clone.run("echo second >/note")
    grandchild = launch().load(clone.save())
    assert grandchild.run("cat /note") == "second"
    with open_echo(grandchild) as stream:
        assert_echoes(stream)


def test_clone_that_never_ran_can_be_saved_again(launch, snapshot):
    grandchild = launch().load(launch().load(snapshot, resume_vm=False).save())
    with open_echo(grandchild) as stream:
        assert_echoes(stream)


@pytest.mark.parametrize(
    ("command", "news"),
    [
        ("poweroff -f", "the guest powered off"),
        ("reboot -f", "the guest rebooted"),
        ("echo c >/proc/sysrq-trigger", "the guest's kernel panicked"),
    ],
    ids=["power-off", "reboot", "panic"],
)
def test_guest_ends_the_process(clone, command, news):
    clone.type(f"{command}\n".encode())
    assert clone.wait() == 0
    assert news in clone.log
