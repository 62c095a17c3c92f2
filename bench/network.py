"""Times a create to the guest's first TCP reply, which includes making the sandbox's network.

It creates network links, so it runs only in the rig or in a network namespace with no route out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from counters import Counts, median_counts
from hosts import SERVER, in_own_namespace, ip, server
from peer import Peer
from report import Measurement
from setting import Setting
from timing import WARM_UP_RUNS, Dayfly, rest

PEER_TARGET = 0.6
CROWD, CROWD_TARGET_RATIO = 1000, 1.25

SERVE = """
import socket

with socket.create_server(("", 80)) as listener:
    print(flush=True)
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"hello\\n")
"""
# Bash is the smallest program in the template that can open a connection.
CLIENT = ["bash", "-c", f"read -r reply </dev/tcp/{SERVER}/80 && [[ $reply == hello ]]"]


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


def time_ours(dayfly: Dayfly) -> float:
    rest()
    return dayfly("run", "--", *CLIENT).ms


def time_peer(peer: Peer) -> tuple[float, Counts]:
    """The peer gets the same network and rules, but no gateway."""
    rest()
    with peer.restore(mode="wake-online", command=CLIENT) as guest:
        return guest.ms_between("started", "finished"), guest.counts()


def measure(setting: Setting) -> list[Measurement]:
    clock, dayfly, peer = setting.clock, setting.dayfly, setting.peer
    ours, theirs = [], []
    with server(SERVE):
        for _ in range(WARM_UP_RUNS + setting.runs):
            ours.append(time_ours(dayfly))
            theirs += [time_peer(peer)] if peer else []
        del ours[:WARM_UP_RUNS], theirs[:WARM_UP_RUNS]
        alone = Measurement("create to a first TCP reply", clock, ours, counts=dayfly.count(CLIENT))
        with crowd():
            crowded = [time_ours(dayfly) for _ in range(setting.runs)]

    their_counts = median_counts([counts for _, counts in theirs])
    return [
        alone.beside([ms for ms, _ in theirs], PEER_TARGET, counts=their_counts),
        Measurement(
            f"the same beside {CROWD:,} slots", clock, crowded, CROWD_TARGET_RATIO * alone.p50
        ),
    ]
