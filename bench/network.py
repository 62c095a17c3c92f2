"""Measures the time that setting up a sandbox's network adds to a create.

It creates network links, so it runs only in the rig or in a network namespace with no route out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hosts import in_own_namespace, ip, require_sealed
from programs import copy_with_keeper
from report import Measurement, percentile
from setting import Setting
from timing import Dayfly, time_creates

ADDED_TARGET_MS = 5
CROWD = 1000
CROWD_TARGET_RATIO = 1.5


@contextmanager
def crowd() -> Iterator[None]:
    """Occupies network slots as sandboxes do, each with a link, address and route but no guest."""
    for setting in Path("/proc/sys/net/ipv6/conf").glob("default/disable_ipv6"):
        setting.write_text("1")
    with in_own_namespace("sh", "-c", "echo; exec sleep 1d") as holder:
        slots = [number * 16 for number in range(CROWD)]
        ip(*(f"link add dfly{n} group 7 up type veth peer name p{n} netns {holder}" for n in slots))
        ip(*(f"address add 198.19.{n // 64}.{n % 64 * 4 + 1}/30 dev dfly{n}" for n in slots))
        yield
        ip("link delete group 7")


def measure_creates(ours: Dayfly, control: Dayfly, clock: str, runs: int) -> list[Measurement]:
    alone, bare = time_creates(runs, ours, control)
    with crowd():
        crowded, crowded_bare = time_creates(runs, ours, control)

    added = percentile(alone, 50) - percentile(bare, 50)
    return [
        Measurement(
            "dayfly create, with network and policy",
            clock,
            alone,
            target=percentile(bare, 50) + ADDED_TARGET_MS,
            floor=Measurement("create with no network", clock, bare),
        ),
        Measurement(
            f"the same beside {CROWD:,} slots",
            clock,
            crowded,
            target=percentile(crowded_bare, 50) + CROWD_TARGET_RATIO * added,
            floor=Measurement(
                f"create with no network, beside {CROWD:,} slots", clock, crowded_bare
            ),
        ),
    ]


def measure(setting: Setting) -> list[Measurement]:
    require_sealed()
    ip("tuntap add bench-tap mode tap")
    try:
        control = Dayfly(copy_with_keeper("offline", setting.scratch / "offline"), setting.scratch)
        return measure_creates(setting.dayfly, control, setting.clock, setting.runs)
    finally:
        ip("link delete bench-tap")
