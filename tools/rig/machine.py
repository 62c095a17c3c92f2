"""Runs the emulated host: QEMU emulates an AMD CPU with SVM, and Linux's kvm_amd runs on it."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from relay import Ports

# The CPU has SVM and the features of the x86-64-v3 baseline. ERMS and FSRM are left out, because
# with them the counted clock would charge for each byte that is copied.
FEATURES = """
    svm npt ssse3 sse4.1 sse4.2 popcnt
    xsave xsaveopt avx avx2 fma bmi1 bmi2 f16c movbe abm aes pclmulqdq fsgsbase smep rdtscp
""".split()
HARDWARE = "-M q35 -nodefaults -nic none -display none -no-reboot".split()
PLAIN_CLOCK = "-smp 2 -accel tcg,thread=multi,tb-size=1024".split()
# With sleep=off, the clock would jump ahead whenever the rig waits for I/O.
COUNTED_CLOCK = "-smp 1 -accel tcg,tb-size=1024 -icount shift=0,sleep=on".split()
# The uplink is QEMU's user-mode NAT. "supervise" relies on its default addresses.
UPLINK = "-netdev user,id=uplink,ipv6=off -device virtio-net-pci,netdev=uplink,romfile=".split()
KERNEL_ARGS = "console=ttyS0 quiet reboot=t panic=-1 mitigations=off"
# Address randomization is off, because QEMU translates a program again for each new load address.
# "supervise" starts the second processor, and says why.
PLAIN_KERNEL_ARGS = f"{KERNEL_ARGS} norandmaps maxcpus=1"


@dataclass(frozen=True)
class Machine:
    qemu: list[str]
    kernel: Path
    initramfs: bytes
    disk: Path
    checkout: Path
    console: Path
    memory_mib: int
    counted: bool
    online: bool


@contextmanager
def running(machine: Machine, lock_fd: int) -> Iterator[Ports]:
    """Runs QEMU until the `with` block ends.

    QEMU is killed if this process dies. It inherits `lock_fd`, so the lock is held until it exits.
    """
    ours, theirs = zip(*(socket.socketpair() for _ in Ports._fields), strict=True)
    with ExitStack() as handed_over:
        port_fds = [handed_over.enter_context(end).fileno() for end in theirs]
        console = handed_over.enter_context(machine.console.open("wb"))
        initramfs = handed_over.enter_context(open(os.memfd_create("initramfs"), "wb"))
        initramfs.write(machine.initramfs)
        initramfs.flush()
        qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *_command(machine, initramfs.fileno(), port_fds)],
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            pass_fds=[lock_fd, initramfs.fileno(), *port_fds],
            process_group=0,
        )
    try:
        yield Ports(*ours)
    finally:
        qemu.kill()
        qemu.wait()


def _command(machine: Machine, initramfs_fd: int, port_fds: list[int]) -> list[str]:
    share = "local,security_model=none,multidevs=remap"
    argv = [*machine.qemu, *HARDWARE, *(COUNTED_CLOCK if machine.counted else PLAIN_CLOCK)]
    argv += ["-cpu", ",+".join(["qemu64", *FEATURES])]
    argv += ["-m", str(machine.memory_mib), "-serial", "stdio"]
    argv += ["-kernel", str(machine.kernel)]
    argv += ["-append", KERNEL_ARGS if machine.counted else PLAIN_KERNEL_ARGS]
    argv += ["-initrd", f"/dev/fd/{initramfs_fd}"]
    argv += ["-virtfs", f"{share},mount_tag=host,path=/,readonly=on"]
    argv += ["-virtfs", f"{share},mount_tag=checkout,path={_escape(machine.checkout)}"]
    disk = "if=virtio,format=raw,cache=unsafe,discard=unmap"
    argv += ["-drive", f"{disk},file={_escape(machine.disk)}"]
    argv += ["-device", f"virtio-serial-pci,max_ports={len(port_fds) + 1}"]
    for number, fd in enumerate(port_fds, start=1):
        argv += ["-chardev", f"socket,id=port{number},fd={fd}"]
        argv += ["-device", f"virtserialport,chardev=port{number},nr={number}"]
    return argv + UPLINK if machine.online else argv


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")
