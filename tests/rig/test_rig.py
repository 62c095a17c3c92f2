"""The rig itself, with no Dayfly in it. A boot takes seconds, so each shows several things."""

import os
import pty
import random
import select
import signal
import socket
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
MAIN = CHECKOUT / "tools/rig/main.py"
# Only a hang takes this long. A counted boot can take over a minute on a slow, busy machine.
TIMEOUT = 300

# Echoes, and says "bye" after the client's end. It prints its links, then each reset that it sees.
ECHO_SERVER = """
import socket, sys, threading
def talk(connection):
    with connection:
        try:
            while data := connection.recv(65536):
                connection.sendall(data)
            connection.sendall(b"bye")
        except ConnectionError:
            print("reset", flush=True)
def accept():
    while True:
        threading.Thread(target=talk, args=[listener.accept()[0]], daemon=True).start()
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=256)
threading.Thread(target=accept, daemon=True).start()
print(*(name for _, name in socket.if_nameindex()), flush=True)
sys.stdin.read()
"""


class Rig:
    """A rig with a disk and templates of its own."""

    def __init__(self, folder):
        self.stage = folder / "stage"
        self.templates = folder / "templates"
        self.argv = [MAIN, "--stage", self.stage, "--templates", self.templates]
        self.argv += [
            "--disk",
            folder / "home.ext4",
            "--memory",
            "1024",
            "--timeout",
            str(TIMEOUT),
        ]
        (self.stage / "bin").mkdir(parents=True)

    def run(self, script, *args, options=(), stdin=b""):
        argv = [*self.argv, *options, "--", "sh", "-c", script, "sh", *args]
        done = subprocess.run(argv, input=stdin, capture_output=True)
        # The rig's own notices, such as a wait for its lock, come before the job's output.
        while done.returncode not in (124, 125) and done.stderr.startswith(b"rig: "):
            done.stderr = done.stderr.partition(b"\n")[2]
        return done

    def add_template(self, name, manifest):
        folder = self.templates / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "template.json").write_text(manifest)
        with (folder / "root.ext4").open("wb") as disk:
            disk.seek(8 << 30)
            disk.write(manifest.encode())


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "a space, a comma")


def test_arguments_streams_and_status_pass_through(rig):
    args = [b"", b"two words", b"'\"$HOME`id`\\", b"line\nbreak", b"\xff\x81\x01", b"--", b"a=b"]
    data = random.randbytes(8 << 20)
    script = 'sleep 1000 & printf "%s\\0" "$@" >/dev/stderr; cat; exit 42'
    done = rig.run(script, *args, stdin=data)
    assert done.stderr == b"".join(arg + b"\0" for arg in args)
    assert done.stdout == data
    assert done.returncode == 42


def test_job_has_kvm_and_the_stage_but_writes_only_to_the_checkout(rig):
    (rig.stage / "bin/staged").symlink_to("/bin/echo")
    script = """
        set -e
        test -c /dev/kvm
        test -e /sys/fs/cgroup/cgroup.controllers
        test "$(ls /sys/class/net)" = lo
        modprobe veth
        staged "$(id -u)" "$PWD" | tee "$1/written" "$2/written"
    """
    (CHECKOUT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CHECKOUT / "build") as inside:
        done = rig.run(script, inside, rig.stage, options=["--counted"])
        assert (done.returncode, done.stderr) == (0, b"")
        assert Path(inside, "written").read_text() == f"0 {CHECKOUT}\n"
    assert not (rig.stage / "written").exists()


def test_home_lasts_and_only_a_changed_template_is_replaced(rig):
    rig.add_template("kept", "one")
    rig.add_template("changed", "two")
    script = """
        cd "$DAYFLY_HOME/templates"
        for name in kept changed own; do mkdir -p $name/bake && touch $name/bake/state; done
        touch ../run/state
    """
    assert rig.run(script).returncode == 0

    rig.add_template("changed", "three")
    script = """
        cd "$DAYFLY_HOME"
        find run templates -name state | sort
        tail -c 5 templates/changed/root.ext4
        test "$(du -sm templates | cut -f 1)" -lt 10
    """
    done = rig.run(script)
    assert done.stdout == b"templates/kept/bake/state\ntemplates/own/bake/state\nthree"
    assert done.returncode == 0


def test_forwarded_port_carries_many_connections_past_a_stalled_one(rig):
    def connect():
        return socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT)

    def is_echoed(size):
        data = random.randbytes(size)
        with connect() as client, client.makefile("rb") as reader, ThreadPoolExecutor() as pool:
            echo = pool.submit(reader.read)
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            return echo.result() == data + b"bye"

    def stall(client):
        """Sends and never reads. Only back-pressure from end to end can stop that."""
        client.settimeout(2)
        with pytest.raises(TimeoutError):
            for _ in range(256):
                client.sendall(bytes(1 << 20))

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    argv = [*rig.argv, "--forward", str(port), "--", "/usr/bin/python3", "-c", ECHO_SERVER]
    argv.append(str(port))
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"lo\n"
        with connect() as stalled, ThreadPoolExecutor(100) as pool:
            stall(stalled)
            assert all(pool.map(is_echoed, [0, 16 << 20, *[5000] * 98]))
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert host.stdout.readline() == b"reset\n"
    assert host.returncode == 0


def test_hang_ends_in_a_time_out(rig):
    done = rig.run("sleep 1000", options=["--timeout", "2"])
    assert done.returncode == 124
    assert b"timed out after 2 s; the end of its console" in done.stderr


def test_boot_that_hangs_is_tried_again_and_then_given_up(rig):
    done = rig.run("echo ran", options=["--boot-timeout", "0.05"])
    assert (done.returncode, done.stdout) == (125, b"")
    assert done.stderr.count(b"booting again") == 1
    assert b"the boot did not finish in 0.05 s, 2 times" in done.stderr


def test_boot_that_crashes_is_tried_again_and_then_given_up(rig):
    done = rig.run("echo ran", options=["--memory", "1"])
    assert (done.returncode, done.stdout) == (125, b"")
    assert done.stderr.count(b"booting again") == 1
    assert b"the rig stopped while it booted, 2 times; the end of its console" in done.stderr


def test_second_processor_starts_only_after_the_devices_are_mapped(rig):
    """QEMU misdirects one processor's device accesses while another changes the memory map."""
    count, log = rig.run("nproc; dmesg").stdout.split(b"\n", 1)
    assert count == b"2"
    before, started, after = log.partition(b"Booting Node 0 Processor 1")
    assert started
    assert b"virtio_blk" in before
    assert b"virtio" not in after


def test_crash_is_a_failure_that_shows_the_console(rig):
    done = rig.run("echo c >/proc/sysrq-trigger")
    assert done.returncode == 125
    assert b"without reporting" in done.stderr
    assert b"Kernel panic" in done.stderr


def test_killing_the_rig_ends_qemu(rig):
    argv = [*rig.argv, "--", "sh", "-c", "echo up; sleep 1000"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"up\n"
        children = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(host.pid)])
        qemu = os.pidfd_open(int(children))
        host.send_signal(signal.SIGKILL)
    assert select.select([qemu], [], [], TIMEOUT)[0]
    os.close(qemu)


def test_no_command_gives_a_shell_on_a_pty(rig):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(rig.argv, stdin=terminal, stdout=subprocess.PIPE) as host:
        assert host.stdout.read(1)
        os.write(keyboard, b"tty; exit 7\r")
        assert b"/dev/pts/0" in host.stdout.read()
    assert host.returncode == 7
    os.close(keyboard)
    os.close(terminal)
