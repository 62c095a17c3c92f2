"""Restores whose memory comes from another process, through userfaultfd."""

from contextlib import contextmanager

import pytest

from files import MIB
from microvm import MEMORY_MIB, balloon
from uffd_handler import Handler

PAGE = 4096


def save_with_data(guest):
    """Ends the VMM. Returns the snapshot, and the digest of the guest's file "kept"."""
    digest = guest.keep_random("kept")
    snapshot = guest.save()
    guest.close()
    return snapshot, digest


@contextmanager
def served(vmm, snapshot):
    with Handler(vmm.folder / "uffd", snapshot.memory) as handler:
        vmm.load(snapshot, mem_backend={"backend_type": "Uffd", "backend_path": handler.path})
        yield handler


def assert_layout(handler, page_size):
    (region,) = handler.regions
    assert region["base_host_virt_addr"] % page_size == 0
    assert (region["offset"], region["size"]) == (0, MEMORY_MIB * MIB)
    # Despite its name, the older field counts bytes too.
    assert region["page_size"] == region["page_size_kib"] == page_size


@pytest.fixture(scope="module")
def saved(shared_microvm):
    return save_with_data(shared_microvm().boot(balloon(stats_polling_interval_s=1)))


def test_a_handler_serves_the_pages_that_the_guest_touches(microvm, saved):
    snapshot, digest = saved
    clone = microvm()
    with served(clone, snapshot) as handler:
        assert clone.digest("kept") == digest
        assert_layout(handler, PAGE)
        assert MIB <= handler.copied * PAGE < MEMORY_MIB * MIB // 2
        assert not handler.removed


def test_the_handler_hears_of_what_the_balloon_removes(microvm, saved):
    snapshot, digest = saved
    clone = microvm()
    with served(clone, snapshot) as handler:
        clone.set_balloon(2)
        assert len(handler.removed) * PAGE == 2 * MIB
        clone.set_balloon(0)
        clone.touch_memory(2)
        assert handler.zeroed > 0
        assert clone.digest("kept") == digest


def test_a_handler_serves_huge_pages(huge_pages, microvm):
    snapshot, digest = save_with_data(microvm().boot(huge_pages="2M"))
    clone = microvm()
    with served(clone, snapshot) as handler:
        assert clone.digest("kept") == digest
        assert_layout(handler, 2 * MIB)
        assert clone.host_kib("HugetlbPages") > 0
