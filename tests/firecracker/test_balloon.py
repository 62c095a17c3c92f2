"""The balloon: memory that really leaves the VMM, and the guest's statistics."""

import pytest

from files import MIB
from microvm import balloon
from vmm_process import wait_until

# Of the guest's free memory, so much is touched and so much taken that they must overlap.
TOUCHED_MIB = 40
BALLOON_MIB = 56
OVERLAP_MIB = 16


def resident_mib(guest):
    return guest.host_kib("VmRSS") >> 10


def free_mib(guest):
    return guest.guest_kib("MemFree") >> 10


def statistics(guest):
    return guest.get("/balloon/statistics")


def assert_statistics_follow_the_guest(guest):
    def reported_is_actual():
        return abs(statistics(guest).get("free_memory", 0) // MIB - free_mib(guest)) <= 2

    wait_until(reported_is_actual)
    guest.run("head -c 8m /dev/zero >/tmp/ballast")
    wait_until(reported_is_actual)
    guest.run("rm /tmp/ballast")


@pytest.fixture(scope="module")
def running_guest(shared_microvm):
    return shared_microvm().boot(balloon(stats_polling_interval_s=1))


@pytest.fixture
def guest(running_guest):
    running_guest.set_balloon(0)
    return running_guest


def test_inflating_gives_memory_to_the_host_and_deflating_gives_it_back(guest):
    digest = guest.keep_random("kept")
    guest.touch_memory(TOUCHED_MIB)
    resident, free = resident_mib(guest), free_mib(guest)

    guest.set_balloon(BALLOON_MIB)
    assert resident_mib(guest) <= resident - OVERLAP_MIB
    assert free_mib(guest) <= free - BALLOON_MIB + 4

    guest.set_balloon(0)
    guest.touch_memory(TOUCHED_MIB)
    assert guest.digest("kept") == digest


def test_statistics_are_the_guests_own(guest):
    assert_statistics_follow_the_guest(guest)
    figures = statistics(guest)
    assert figures["total_memory"] == guest.guest_kib("MemTotal") << 10
    assert figures["minor_faults"] > 0


def test_a_snapshot_keeps_the_balloon_and_its_statistics(guest, microvm):
    guest.set_balloon(16)
    snapshot = guest.save()
    guest.resume()

    clone = microvm().load(snapshot)
    assert clone.get("/balloon") == guest.get("/balloon")
    figures = statistics(clone)
    assert (figures["target_mib"], figures["actual_mib"]) == (16, 16)
    assert_statistics_follow_the_guest(clone)

    clone.touch_memory(TOUCHED_MIB)
    resident = resident_mib(clone)
    clone.set_balloon(BALLOON_MIB)
    assert resident_mib(clone) <= resident - OVERLAP_MIB


def test_free_page_reporting_needs_no_inflation(guest, microvm):
    # At its default size of block, Linux reports nothing until 128 MiB are free.
    small_blocks = "page_reporting.page_reporting_order=5"
    reporter = microvm().boot(balloon(free_page_reporting=True), boot_args=small_blocks)
    resident = {}
    for each in guest, reporter:
        each.run(f"dd if=/dev/zero of=/tmp/ballast bs=1M count={TOUCHED_MIB} status=none")
        resident[each] = resident_mib(each)
        each.run("rm /tmp/ballast")
    wait_until(lambda: resident_mib(reporter) <= resident[reporter] - OVERLAP_MIB)
    assert resident_mib(guest) >= resident[guest] - 1
