#!/usr/bin/python3
"""Runs a command as root in an emulated host that has working KVM and no network.

The machine's files are at their own paths. Only changes to the checkout and to DAYFLY_HOME last.
Exits with the command's status, 124 after a time-out, or 125 if the rig itself fails.
"""

import argparse
import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NoReturn

import forward
import home
import initramfs
import kernel
import machine
import qemu
import relay
import terminal
from errors import EXIT_FAILURE, RigError, say

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "dayfly"
CONSOLE = CACHE / "rig/console.log"
CONSOLE_TAIL_LINES = 100
# KVM says this of each guest, which would bury the cause of a crash.
USUAL_COMPLAINT = "Unhandled WRMSR"
REBOOTED = b"reboot: Restarting system"
DEFAULT_TIMEOUT = 600
BOOTS = 2
KERNEL_HELP = f"DAYFLY_RIG_KERNEL, or else {kernel.DEFAULT}, unless given"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RigError(f"{message}\n{self.format_usage().strip()}")


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="./dev rig", usage="%(prog)s [OPTION...] [-- CMD...]", description=__doc__)
    default_kernel = os.environ.get("DAYFLY_RIG_KERNEL") or kernel.DEFAULT
    add = parser.add_argument
    add("--counted", action="store_true", help="advance the clock 1 ns for each instruction")
    add("--kernel", default=default_kernel, help=f"{', '.join(kernel.PACKAGES)}; {KERNEL_HELP}")
    add("--timeout", type=float, metavar="S", help=f"wall time; {DEFAULT_TIMEOUT}, or 0 for none")
    add("--boot-timeout", type=float, metavar="S", default=180, help="%(default)s unless given")
    add("--memory", type=int, metavar="MiB", default=6144, help="%(default)s unless given")
    add("--stage", type=Path, metavar="DIR", default=CHECKOUT / "build/stage", help="Dayfly's tree")
    add("--templates", type=Path, metavar="DIR", default=CACHE / "home/templates", help="to import")
    add("--disk", type=Path, metavar="FILE", help="holds DAYFLY_HOME; made if it is missing")
    add("--forward", type=int, metavar="PORT", help="of 127.0.0.1, to the same port in the rig")
    add("--online", action="store_true", help="give it a way out, through NAT; no test does")
    add("--as-init", action="store_true", help="CMD is process 1; the rig ends when it reboots")
    add("--prepare", action="store_true", help="only download what it needs")
    add("command", nargs=argparse.REMAINDER, metavar="CMD", help="a shell unless given")
    args = parser.parse_args()
    if args.command[:1] == ["--"]:
        del args.command[0]
    args.clock = "counted" if args.counted else "plain"
    args.interactive = not args.command and os.isatty(0)
    if args.timeout is None:
        args.timeout = 0 if args.interactive else DEFAULT_TIMEOUT
    if not (args.timeout >= 0 and args.boot_timeout > 0 and args.memory > 0):
        parser.error("--timeout, --boot-timeout and --memory must be positive")
    if args.kernel not in kernel.PACKAGES:
        parser.error(f'there is no kernel "{args.kernel}"; choose {" or ".join(kernel.PACKAGES)}')
    if args.forward is not None and not 0 < args.forward < 1 << 16:
        parser.error("--forward takes a port from 1 to 65535")
    if not args.stage.is_dir():
        raise RigError(f"{args.stage} does not exist\nhint: run ./dev build")
    return args


def describe_job(args: argparse.Namespace) -> initramfs.Job:
    env = {
        "PATH": f"/rig/stage/bin:{os.environ['PATH']}",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "TERM": os.environ.get("TERM", "dumb"),
        "TMPDIR": "/rig/tmp",
        "DAYFLY_HOME": "/rig/home",
        "DAYFLY_BUILD": str(CHECKOUT / "build"),
        "DAYFLY_RIG": args.clock,
    }
    shell = terminal.shell_command() if args.interactive else ["bash"]
    return initramfs.Job(
        argv=args.command or shell,
        env=env,
        checkout=CHECKOUT,
        stage=args.stage.resolve(),
        forwarded=args.forward is not None,
        online=args.online,
        is_init=args.as_init,
    )


def take_lock(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("waiting for another rig to finish")
        fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def console_tail() -> str:
    lines = CONSOLE.read_text(errors="replace").splitlines()
    lines = [line for line in lines if USUAL_COMPLAINT not in line][-CONSOLE_TAIL_LINES:]
    return "\n".join([f"the end of its console, from {CONSOLE}:", *(lines or ["(empty)"])])


@contextmanager
def booted(host: machine.Machine, lock_fd: int, timeout: float) -> Iterator[relay.Ports]:
    """Boots again if a boot fails. That repeats nothing, because the job has not started."""
    failure = None
    for _ in range(BOOTS):
        if failure:
            kept = CONSOLE.replace(CONSOLE.with_name("failed-boot.log"))
            say(f"{failure}, as {kept} shows; booting again")
        with machine.running(host, lock_fd) as ports:
            failure = relay.await_boot(ports, timeout)
            if not failure:
                yield ports
                return
    raise RigError(f"{failure}, {BOOTS} times")


def run(args: argparse.Namespace) -> int:
    listener = forward.listen(args.forward) if args.forward else None
    lock_fd = take_lock(CACHE / "rig/lock")
    linux = kernel.fetch(args.kernel, CACHE / "rig")
    if args.kernel == "newest":
        say(f"the newest kernel is {linux.modules.name}; remove {linux.tree} to fetch a later one")
    emulator = qemu.command(CACHE / "rig/qemu", CHECKOUT / "build/tools/rig/mends.so")
    if args.prepare:
        return 0
    # Each combination of clock and kernel has its own disk, and so its own bakes, as separate hosts
    # would.
    disk = (args.disk or CACHE / f"rig/{args.clock}-{args.kernel}.ext4").resolve()
    home.prepare(disk, args.templates)
    host = machine.Machine(
        qemu=emulator,
        kernel=linux.image,
        initramfs=initramfs.pack(linux, describe_job(args)),
        disk=disk,
        checkout=CHECKOUT,
        console=CONSOLE,
        memory_mib=args.memory,
        counted=args.counted,
        online=args.online,
    )
    mode = terminal.raw_mode() if args.interactive else nullcontext()
    try:
        with booted(host, lock_fd, args.boot_timeout) as ports, mode:
            if listener:
                forward.start(listener, ports.forward)
            return relay.run(ports, args.timeout or None)
    except RigError as error:
        if args.as_init and REBOOTED in CONSOLE.read_bytes():
            return 0
        raise RigError(f"{error}; {console_tail()}", error.status) from error


def main() -> int:
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    # With SIGTTIN ignored, a read of the terminal from the background fails. That ends the job's
    # input instead of suspending the rig.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    try:
        return run(parse_arguments())
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (RigError, OSError) as error:
        say(str(error))
        return error.status if isinstance(error, RigError) else EXIT_FAILURE


if __name__ == "__main__":
    sys.exit(main())
