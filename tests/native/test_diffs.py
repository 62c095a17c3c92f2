"""Diff snapshots: beside layers, past the hole, and over files that are in use."""

import os

import pytest

from bare import GIB, MIB, SPARE
from layer_file import PAGE
from test_layers import take_layer
from vmm_process import Fault, Snapshot


def save_diff(guest, memory, state="state"):
    guest.pause()
    paths = {"snapshot_path": state, "mem_file_path": memory}
    guest.put("/snapshot/create", {**paths, "snapshot_type": "Diff"})
    guest.resume()
    return Snapshot(guest.folder / state, guest.folder / memory)


def spare_pages(path):
    """Returns the addresses of those of the eight pages from SPARE that are not holes in the
    file."""
    with path.open("rb") as file:
        end = os.fstat(file.fileno()).st_size
        places = range(SPARE, min(SPARE + 8 * PAGE, end), PAGE)
        return [at for at in places if os.lseek(file.fileno(), at, os.SEEK_HOLE) != at]


@pytest.fixture
def parent(launch, snapshot):
    return launch().load(snapshot, track_dirty_pages=True)


def test_diffs_and_layers_each_count_from_their_own_last(parent):
    first, second, third = (SPARE + page * PAGE for page in (1, 3, 5))
    parent.poke(first, 1)
    assert spare_pages(save_diff(parent, "one").memory) == [first]
    parent.poke(second, 2)
    assert take_layer(parent, "layer") == [first, second]
    parent.poke(third, 3)
    assert spare_pages(save_diff(parent, "two").memory) == [second, third]
    assert take_layer(parent, "next") == [third]


def test_a_page_that_became_zeros_is_data(parent):
    parent.poke(SPARE, 0)
    assert spare_pages(save_diff(parent, "diff").memory) == [SPARE]


def test_a_failed_diff_loses_no_change(parent):
    parent.poke(SPARE + PAGE, 1)
    with pytest.raises(Fault, match="cannot create"):
        save_diff(parent, "diff", state="absent/state")
    assert spare_pages(save_diff(parent, "diff").memory) == [SPARE + PAGE]


def test_a_diff_is_merged_into_an_idle_file_under_all_its_names(launch):
    guest = launch().boot(mib=4096, tracked=True)
    guest.map_fifth_gib()
    base = save_diff(guest, "memory")
    os.link(base.memory, guest.folder / "link")
    guest.poke(4 * GIB + MIB, 7)
    save_diff(guest, "memory")
    assert launch().load(Snapshot(base.state, guest.folder / "link")).peek(4 * GIB + MIB) == 7


def test_a_diff_leaves_a_file_that_is_mapped_to_its_users(launch, snapshot, parent):
    sibling = launch().load(snapshot)
    parent.poke(SPARE + PAGE, 1)
    merged = launch().load(save_diff(parent, snapshot.memory))
    assert [merged.peek(SPARE), merged.peek(SPARE + PAGE)] == [42, 1]
    assert sibling.peek(SPARE + PAGE) == 0


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_linked_files_get_every_save_whole(launch, parent, tmp_path, link):
    outside = Snapshot(tmp_path / "s", tmp_path / "m")
    for path, name in ((outside.state, "state"), (outside.memory, "memory")):
        path.touch()
        link(path, parent.folder / name)
    saves = [parent.save, parent.save, lambda: save_diff(parent, "memory")]
    for value, save in enumerate(saves, start=1):
        parent.resume()
        parent.poke(SPARE, value)
        parent.ask("g", b=value)
        save()
        clone = launch().load(outside)
        assert [clone.peek(SPARE), clone.ask("g")] == [value, value]
        clone.close()


def test_linked_files_stay_a_pair_while_the_memory_is_mapped(launch, parent, tmp_path):
    parent.ask("g", b=1)
    inside, outside = parent.save(), Snapshot(tmp_path / "s", tmp_path / "m")
    os.link(inside.state, outside.state)
    os.link(inside.memory, outside.memory)
    inside.memory.chmod(0o644)
    launch().load(outside)
    parent.resume()
    parent.poke(SPARE, 2)
    parent.ask("g", b=2)
    parent.save()
    for files, values in ((outside, [42, 1]), (inside, [2, 2])):
        clone = launch().load(files)
        assert [clone.peek(SPARE), clone.ask("g")] == values
    assert inside.memory.stat().st_mode & 0o777 == 0o644
