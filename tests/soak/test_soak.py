"""Random operations from many clients, held against a model, while things die and the disk fills.

The seed fixes each client's choices and the order of the faults, but not how they interleave.
"""

import itertools
import json
import os
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import pytest
from dayfly import Client as Connection

from archives import busybox
from cli import dayfly, wait_until
from faces import CommandLine, Service
from faults import KINDS, PORT, Faults
from host import traces
from internet import tool
from loop_store import Store
from model import TEMPLATE, WEIGHTS, Client

CLIENTS = 8
# Two stacks of 32 files, and what a keeper has besides.
KEEPER_DESCRIPTORS_MAX = 100


@pytest.fixture
def store(tmp_path, monkeypatch):
    made = Store("ext4", tmp_path, "8G")
    (tmp_path / "run").mkdir()
    tool("mount", "-t", "tmpfs", "run", tmp_path / "run")
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path))
    (tmp_path / "rootfs.tar").write_bytes(busybox())
    recipe = "rootfs = rootfs.tar\nmemory = 128M\ndisk = 64M"
    (tmp_path / f"{TEMPLATE}.recipe").write_text(recipe)
    dayfly("template", "build", TEMPLATE, cwd=tmp_path)
    yield made
    tool("umount", "--lazy", "--recursive", tmp_path)
    made.image.unlink()


@pytest.fixture
def faults(store, request):
    made = Faults(store, Random(request.config.option.seed))
    yield made
    made.mend()
    made.stop_service()
    kill_all()


def kill_all():
    for id in dayfly("ls", "--quiet").stdout.decode().split():
        dayfly("kill", id)


def resources_of(store, service):
    """Returns every resource that could leak. The service's front is left out, because its pid
    changes at each start."""
    files = {path for path in store.folder.rglob("*") if not path.is_dir()}
    files |= {path for path in store.folder.glob("*/*") if path.parent.name != "run"}
    # The records of ended sandboxes are meant to stay, and have their own bounds.
    files = {path for path in files if path.parent.name != "ended" and path.name != "audited.1"}
    others = {one for one in traces() if not str(one).startswith("dayfly-front")}
    with open(f"/proc/{service.pid}/task/{service.pid}/children") as children:
        pids = [service.pid, *children.read().split()]
    descriptors = sorted(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
    return (
        files | others | set(socket.if_nameindex()) | {f"the service's descriptors: {descriptors}"}
    )


def wait_for_stragglers(clients, since):
    """Waits until every client has begun a new operation. Otherwise, ending the service or a
    gateway could interrupt a hung call and be taken for the cause of its failure."""
    wait_until(lambda: all(client.began > since for client in clients))


def test_soak(store, faults, request, tmp_path_factory, capsys):
    seed, total = request.config.option.seed, request.config.option.operations
    interval = request.config.option.fault_every
    key = dayfly("key", "create", "soak").stdout.decode().strip()
    connections = [Connection(f"http://127.0.0.1:{PORT}", key) for _ in range(CLIENTS // 2)]
    faces = [CommandLine(tmp_path_factory.mktemp("client")) for _ in range(CLIENTS // 2)]
    faces += map(Service, connections)
    clients = [
        Client(f"client{number}", face, Random(f"{seed}/{number}"), faults)
        for number, face in enumerate(faces)
    ]
    dayfly("run", "--template", TEMPLATE, "--", "true")
    dayfly("ls")
    before = resources_of(store, faults.service)
    numbers, progress, wrongs = itertools.count(), [0], []
    # A cold boot takes as long as many operations, and the clients must not outrun the faults.
    turns = threading.Semaphore(interval + 1)

    def report(count):
        """Prints progress and any new failures at once, since the soak runs on for a long time."""
        with capsys.disabled():
            print(f" {count} " if count % 100 == 0 else ".", end="", flush=True)
            for client in clients:
                while client.wrongs:
                    wrongs.append(client.wrongs.pop(0))
                    print(f"\n{wrongs[-1]}", flush=True)

    def work(client):
        try:
            while turns.acquire() and progress[0] < total and (number := next(numbers)) < total:
                progress[0] = max(progress[0], number)
                client.step()
        finally:
            progress[0] = total

    with ThreadPoolExecutor(CLIENTS) as pool:
        working = [pool.submit(work, client) for client in clients]
        try:
            kinds = (
                one for _ in itertools.count() for one in faults.random.sample(KINDS, len(KINDS))
            )
            for due, kind in zip(range(interval, total, interval), kinds, strict=False):
                wait_until(lambda due=due: progress[0] >= due)
                report(due)
                faults.mend()
                if kind in ("service", "gateway"):
                    wait_for_stragglers(clients, faults.last)
                turns.release(interval)
                wait_until(lambda due=due: progress[0] >= min(due + CLIENTS // 2, total - 1))
                # The last service lives long enough for a leak of its own to show.
                if progress[0] < total * (0.8 if kind == "service" else 1):
                    faults.strike(kind)
        except BaseException:
            progress[0] = total
            raise
        finally:
            turns.release(total + CLIENTS)
        for one in working:
            one.result()
    faults.mend()
    report(total)
    done = sum((client.done for client in clients), Counter())
    excused = sum((client.excused for client in clients), Counter())
    with capsys.disabled():
        print("\n" + json.dumps({"done": done, "excused": excused, "faults": faults.counts}))

    for client in clients:
        client.audit()
    for connection in connections:
        connection.close()
    kill_all()
    with suppress(AssertionError):
        wait_until(lambda: resources_of(store, faults.service) <= before, interval=1)
    assert resources_of(store, faults.service) - before == set()
    assert faults.most_descriptors <= KEEPER_DESCRIPTORS_MAX

    assert wrongs == []
    assert (set(done), set(faults.counts)) == (set(WEIGHTS), set(KINDS))
    assert done.total() > 2 * excused.total()
