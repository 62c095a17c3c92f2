"""What the guest's kernel offers: its modules, and its account of a kill for memory."""

import json

import pytest

from cli import dayfly

# The kernel fills the mapping, which is much faster in the rig than a loop would be.
GREEDY = "from mmap import *; [mmap(-1, 64 << 20, MAP_PRIVATE | MAP_POPULATE) for _ in range(9)]"
USE_DEVICES = """
ip link add br0 type bridge && ip link add one type veth peer name two &&
ip tuntap add tun0 mode tun && : </dev/loop-control
"""


def loaded(box):
    return set(box.shell("ls /sys/module/*/initstate | cut -d / -f 4").split())


def test_modules_load_when_they_are_first_needed(box):
    wanted = {"bridge", "veth", "tun", "loop"}
    assert not wanted & loaded(box)
    assert box.shell("command -v modprobe", status=127) == ""
    box.shell(USE_DEVICES)
    assert wanted <= loaded(box)
    assert b"Unknown device type" in box.exec("ip", "link", "add", "type", "none", status=2).stderr


def end_of(box, *command):
    done = dayfly("exec", "--json", box.id, "--", *command, status=137)
    return json.loads(done.stdout.splitlines()[-1])["out_of_memory"], done.stderr.decode()


@pytest.mark.long
def test_a_kill_for_memory_is_told_from_any_other(box):
    for parent in ([], ["sh", "-c", '"$@"; exit $?', "sh"], ["timeout", "1d"]):
        out_of_memory, words = end_of(box, *parent, "python3", "-c", GREEDY)
        assert out_of_memory is True and "ran out of memory" in words
        for control in ("kill -9 $$", "sh -c 'kill -9 $$' 2>&-; exit $?"):
            assert end_of(box, "sh", "-c", control) == (False, "")
