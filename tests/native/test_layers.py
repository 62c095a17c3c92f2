"""Layers of memory that a VMM sends while its guest runs on, and changes to a drive's stack."""

import os
from contextlib import contextmanager

import pytest

import layer_file
from bare import GIB, MIB, SPARE
from layer_file import PAGE
from vmm_process import Fault, Snapshot


@contextmanager
def streaming(guest, **fields):
    """Starts a snapshot that streams memory into a pipe, and yields the pipe's read end. The
    machine state goes into the file "state"."""
    ours, theirs = os.pipe()
    with open(ours, "rb") as stream:
        with open(theirs, "wb") as end:
            guest.send_descriptor("pipe", end)
        guest.pause()
        paths = {"snapshot_path": "state", "mem_pipe_path": "fd:pipe"}
        guest.put("/snapshot/stream", {**paths, "resume_vm": True, **fields})
        yield stream


def take_layer(guest, name, size=16 * MIB, **fields):
    """Saves a memory layer, and returns the addresses of its pages from SPARE upwards."""
    with streaming(guest, **fields) as stream:
        runs = layer_file.receive(stream, guest.folder / name, size)
    pages = [page * PAGE for first, count, _ in runs for page in range(first, first + count)]
    return [address for address in pages if address >= SPARE]


def load(launch, guest, image, *names):
    layers = [guest.folder / name for name in names]
    return launch().load(Snapshot(guest.folder / "state", image), mem_layers=layers)


@pytest.fixture(params=[(), ("--proc-self", "/proc/self")], ids=["dirty-log", "pagemap"])
def parent(launch, snapshot, request):
    return launch(*request.param).load(snapshot, track_dirty_pages=True)


def test_a_layer_has_what_was_written_since_the_last(launch, snapshot, parent):
    assert parent.peek(SPARE) == 42
    parent.poke(SPARE + PAGE, 1)
    assert take_layer(parent, "first") == [SPARE + PAGE]
    parent.poke(SPARE + 3 * PAGE, 3)
    assert take_layer(parent, "second") == [SPARE + 3 * PAGE]
    parent.poke(SPARE + PAGE, 2)
    assert take_layer(parent, "third") == [SPARE + PAGE]

    child = load(launch, parent, snapshot.memory, "first", "second", "third")
    assert [child.peek(SPARE + page * PAGE) for page in range(4)] == [42, 2, 0, 3]


def test_the_guest_runs_on_while_the_layer_of_an_earlier_instant_waits(launch, snapshot, parent):
    places = range(SPARE, SPARE + 40 * PAGE, PAGE)
    for address in places:
        parent.poke(address, 1)
    with streaming(parent) as stream:
        for address in places:
            parent.poke(address, 2)
        layer_file.receive(stream, parent.folder / "layer", 16 * MIB)
    child = load(launch, parent, snapshot.memory, "layer")
    assert [{guest.peek(address) for address in places} for guest in (child, parent)] == [{1}, {2}]


def test_a_redo_has_the_pages_of_the_layers_that_were_lost(parent):
    for page in range(2):
        parent.poke(SPARE + page * PAGE, 1)
        with streaming(parent, redo=page > 0):
            pass
    assert take_layer(parent, "redone", redo=True) == [SPARE, SPARE + PAGE]
    assert take_layer(parent, "next") == []


def test_a_layer_spans_both_slots_and_has_what_the_vmm_wrote(launch, tmp_path):
    places = {3 * GIB - 8: 1, 4 * GIB: 2, 5 * GIB - 8: 3}
    guest = launch().boot(mib=4096, tracked=True)
    guest.map_fifth_gib()
    take_layer(guest, "first", 4 * GIB)
    for address, value in places.items():
        guest.poke(address, value)
    _page_table, *pages = take_layer(guest, "second", 4 * GIB)
    assert pages == [3 * GIB - PAGE, 3 * GIB, 4 * GIB - PAGE]
    assert take_layer(guest, "third", 4 * GIB) == []

    with open(zeros := tmp_path / "zeros", "wb") as image:
        image.truncate(4 * GIB)
    child = load(launch, guest, zeros, "first", "second", "third")
    assert {address: child.peek(address) for address in places} == places


def test_the_first_layer_from_the_pagemap_spans_both_slots_and_so_does_the_next(launch):
    source = launch().boot(mib=4096)
    source.map_fifth_gib()
    guest = launch("--proc-self", "/proc/self").load(source.save(), track_dirty_pages=True)
    for name, address in (("first", 5 * GIB - 8), ("second", 4 * GIB)):
        guest.poke(3 * GIB - 8, 1)
        guest.poke(address, 1)
        pages = [page for page in take_layer(guest, name, 4 * GIB) if page > 2 * SPARE]
        assert pages == [3 * GIB - PAGE, (address - GIB) // PAGE * PAGE]


def test_a_stream_needs_tracking_and_a_pipe(launch, snapshot):
    guest = launch().load(snapshot)
    with pytest.raises(Fault, match='without "track_dirty_pages"'), streaming(guest):
        pass
    with pytest.raises(Fault, match="log is not a pipe"), streaming(guest, mem_pipe_path="log"):
        pass


def test_a_damaged_layer_of_memory_is_named(launch, snapshot, parent):
    take_layer(parent, "layer")
    os.truncate(parent.folder / "layer", 16 * MIB)
    with pytest.raises(Fault, match=r"a layer of memory: .*/layer: it is not a Dayfly") as caught:
        load(launch, parent, snapshot.memory, "layer")
    assert caught.value.kind == "unusable_snapshot"


def test_pushes_and_merges_change_the_description(launch):
    def stack():
        (drive,) = guest.get("/vm/config")["drives"]
        return *drive["layers"], drive["top"]

    guest = launch()
    (guest.folder / "image").write_bytes(bytes(PAGE))
    guest.boot(drives=[{"drive_id": "d", "path_on_host": "image", "top": "0"}])
    for number in range(3):
        guest.put("/layers/push", {"drive_id": "d", "layer": f"{number}", "top": f"{number + 1}"})
    assert stack() == ("0", "1", "2", "3")
    guest.put("/layers/merge", {"drive_id": "d", "layer": "./2", "first": 1, "count": 2})
    assert stack() == ("0", "./2", "3")

    with pytest.raises(Fault, match=r"^drive d: the layer must be the present top"):
        guest.put("/layers/push", {"drive_id": "d", "layer": "0", "top": "4"})
    with pytest.raises(Fault, match=r"^the machine has no drive e$"):
        guest.put("/layers/merge", {"drive_id": "e", "layer": "0", "first": 0, "count": 1})
    assert stack() == ("0", "./2", "3") and guest.answers()
