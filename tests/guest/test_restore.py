"""Restoring a sandbox in place, checkpoints, and lineage."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from cli import HOME, Sandbox, dayfly, refusal, start, wait_until
from internet import ECHO
from networked import Guest

pytestmark = pytest.mark.long

STATE = "cat file /dev/shm/memory"


def mark(box, word):
    box.shell(f"echo {word} | tee file >/dev/shm/memory")


def checkpoint(box):
    return dayfly("checkpoint", "create", box.id).stdout.decode().strip()


def checkpoints(box):
    return [one["id"] for one in json.loads(dayfly("checkpoint", "ls", "--json", box.id).stdout)]


def restore(box, point):
    dayfly("restore", box.id, "--checkpoint", point)


def test_checkpoints_go_back_and_forth_and_end_with_their_sandbox(box):
    mark(box, "one")
    pid = box.exec("sleep", "1000", flags=["-d"]).stdout.decode().strip()
    first = checkpoint(box)
    mark(box, "two")
    box.shell(f"kill {pid}")
    second = checkpoint(box)
    used = box.inspect()["cpu_used_ms"]
    restore(box, first)
    assert box.shell(f"{STATE}; cat /proc/{pid}/comm") == "one\none\nsleep"
    assert abs(int(box.shell("date +%s")) - time.time()) < 60
    assert box.inspect()["cpu_used_ms"] > used

    for verb in ("hibernate", "wake", "pause"):
        dayfly(verb, box.id)
    restore(box, second)
    assert box.shell(STATE) == "two\ntwo"
    with box.fork() as child:
        assert (child.shell(STATE), checkpoints(child)) == ("two\ntwo", [])
        assert "no checkpoint" in refusal("restore", child.id, "--checkpoint", first)
    assert "no checkpoint" in refusal("restore", box.id, "--checkpoint", "origin")
    dayfly("checkpoint", "rm", box.id, first)
    assert checkpoints(box) == [second]
    dayfly("kill", box.id)
    assert not (HOME / "checkpoints" / box.id).exists()


def test_each_restore_gets_fresh_entropy(box):
    point, drawn = checkpoint(box), set()
    for _ in range(3):
        restore(box, point)
        drawn.add(box.shell("od -N16 -tx /dev/urandom"))
    assert len(drawn) == 3


def test_a_restore_keeps_the_labels_the_policy_the_ttl_and_the_ports(internet):
    fetch = "import urllib.request as r, sys; r.urlopen(sys.argv[1], timeout=200)"
    with (
        Guest("--label", "who=own", "--ttl", "2h", "--deny", "other.test") as box,
        Guest("--label", "who=other") as other,
    ):
        box.exec("python3", "-c", fetch, "http://web.test")
        address = box.forward(8000)
        other.exec("python3", "-m", "http.server", flags=["-d"])
        dayfly("ports", "--wait", 8000, other.id)
        with start("exec", box.id, "--", "sh", "-c", "echo; sleep 1000") as cut:
            cut.stdout.readline()
            dayfly("restore", box.id, "--from-sandbox", other.id)
            assert b"restored" in cut.stderr.read()
        with socket.create_connection(address) as client:
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.0 200"
        info = box.inspect()
        assert (info["labels"], info["parent"]) == ({"who": "own"}, None)
        assert info["ttl_left_ms"] > 3600_000
        box.exec("python3", "-c", fetch, "http://web.test")
        box.exec("python3", "-c", fetch, "http://other.test", status=1)
        other.exec("python3", "-c", fetch, "http://other.test")


def test_a_restore_that_fails_leaves_the_old_state(box):
    mark(box, "saved")
    dayfly("snapshot", "create", box.id, "restored")
    mark(box, "now")
    folder = HOME / "snapshots/restored"
    manifest = json.loads((folder / "snapshot.json").read_text())

    def refused(**changes):
        (folder / "snapshot.json").write_text(json.dumps(manifest | changes))
        return refusal("restore", box.id, "--from", "restored")

    assert "keeps its size" in refused(cpus=2)
    # This state has the right digest, so only the new VMM refuses it.
    (folder / "state").rename(folder / "kept")
    os.link(folder / "disk.1", folder / "state")
    assert "cannot restore" in refused(state=manifest["disk"][1])
    assert box.shell(STATE) == "now\nnow"
    with box.fork() as child:
        assert child.shell(STATE) == "now\nnow"

    (folder / "kept").rename(folder / "state")
    (folder / "snapshot.json").write_text(json.dumps(manifest))
    dayfly("restore", box.id, "--from", "restored")
    dayfly("snapshot", "rm", "restored")
    dayfly("hibernate", box.id)
    dayfly("wake", box.id)
    assert box.shell(STATE) == "saved\nsaved"


def children_of(pid):
    return set(Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


@pytest.mark.parametrize("victim", ["caller", "new VMM"])
def test_a_kill_during_a_restore_leaves_one_state_or_the_other(box, victim):
    mark(box, "new")
    point, keeper = checkpoint(box), box.inspect()["keeper_pid"]
    mark(box, "old")
    checkpoints(box)
    before = children_of(keeper)
    with start("restore", box.id, "--checkpoint", point) as restoring:
        (vmm,) = wait_until(lambda: children_of(keeper) - before, interval=0)
        os.kill(restoring.pid if victim == "caller" else int(vmm), signal.SIGKILL)
    assert box.shell(STATE) == ("new\nnew" if victim == "caller" else "old\nold")


@pytest.mark.parametrize("call", ["rename", "renameat2"])
def test_a_persistent_sandbox_whose_keeper_dies_in_a_restore_has_one_disk_or_the_other(baked, call):
    """The first renameat2 exchanges the stored folder, and the socket is renamed after that."""
    with Sandbox("--persistent") as box:
        box.shell("for name in a b; do echo new >$name; done")
        point, keeper = checkpoint(box), box.inspect()["keeper_pid"]
        box.shell("for name in a b; do echo old >$name; done; sync")
        checkpoints(box)
        place = ["-P", "vsock.next"] if call == "rename" else []
        calls = "renameat" if call == "rename" else call
        command = ["strace", "-p", str(keeper), *place, "-e", f"inject={calls}:signal=KILL"]
        with subprocess.Popen([*command, "-o", os.devnull], stderr=subprocess.PIPE) as tracer:
            tracer.stderr.readline()
            refusal("restore", box.id, "--checkpoint", point)
        dayfly("wake", box.id)
        assert box.shell("cat a b").split() == ["new" if call == "rename" else "old"] * 2
        restore(box, point)
        assert box.shell("cat a") == "new"


@pytest.mark.slow
def test_only_the_latest_checkpoints_stay_and_the_keeper_does_not_grow(box):
    def descriptors():
        checkpoints(box)
        return len(os.listdir(f"/proc/{keeper}/fd"))

    keeper, points = box.inspect()["keeper_pid"], []
    for turn in range(103):
        mark(box, turn)
        points.append(checkpoint(box))
        restore(box, points[-1])
    assert checkpoints(box) == points[3:]
    assert descriptors() < 100
    restore(box, points[3])
    assert box.shell(STATE) == "3\n3"


def test_a_sandbox_names_where_it_comes_from(box):
    with box.fork("--label", "a=b") as child, child.fork() as grandchild, box.fork() as second:
        dayfly("snapshot", "create", child.id, "family")
        assert box.id not in (HOME / "snapshots/family/snapshot.json").read_text()
        with Sandbox("--from", "family") as copy:
            dayfly("snapshot", "rm", "family")
            dayfly("kill", second.id)
            dayfly("hibernate", grandchild.id)
            origins = [one.inspect() for one in (box, child, grandchild, copy)]
            assert [(one["parent"], one["snapshot"]) for one in origins] == [
                *((parent, None) for parent in (None, box.id, child.id)),
                (None, "family"),
            ]
            tree = dayfly("ls", "--tree").stdout.decode()
            family = f"{box.id}  base  running\n└─ {child.id}  base  running  a=b\n"
            assert f"{family}   └─ {grandchild.id}  base  hibernated  a=b\n" in tree
            assert f"snapshot family\n└─ {copy.id}" in tree
            dayfly("kill", box.id)
            assert (
                f"{box.id}  (not listed)\n└─ {child.id}" in dayfly("ls", "--tree").stdout.decode()
            )


def test_a_restore_closes_the_old_guests_relayed_connections(internet):
    with Guest("--allow", "web.test") as guest:
        point = checkpoint(guest)
        script = f"exec 3<>/dev/tcp/web.test/{ECHO}; sleep 600"
        guest.exec("bash", "-c", script, flags=["-d"])
        wait_until(lambda: guest.logged(event="connect", port=ECHO))
        assert not guest.logged(event="close")
        restore(guest, point)
        assert guest.logged(event="close", port=ECHO, reason="the sandbox was restored")
