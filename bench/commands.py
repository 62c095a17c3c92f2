"""Measures how much longer a real command takes in a fresh sandbox than in a used one."""

from counters import Counts, median_counts
from peer import Peer, open_peer
from report import Measurement
from setting import Setting
from timing import Dayfly, rest

# Each command's template and words, and the target in ms for what a fresh sandbox adds.
COMMANDS = [
    ("base", ["python3", "-c", "print(1)"], 18),
    ("agent", ["node", "-e", "console.log(1)"], 60),
]
# A few runs are enough: Node takes seconds in the rig, and the counted clock hardly varies.
RUNS_MAX = 5


def time_ours(dayfly: Dayfly, template: str, command: list[str]) -> tuple[float, float]:
    """Returns the ms of the command as a sandbox's first, and then as its second."""
    rest()
    with dayfly.guest("create", "--template", template) as guest:
        fresh, used = (dayfly("exec", guest.id, "--", *command).ms for _ in range(2))
    return fresh, used


def time_peer(peer: Peer, command: list[str]) -> float:
    rest()
    with peer.restore(mode="wake-twice", command=command) as guest:
        return guest.ms_between("awake", "finished") - guest.ms_between("finished", "repeated")


def count_peer(peer: Peer, command: list[str]) -> Counts:
    with peer.restore(command=command) as guest:
        return guest.counts()


def measure_command(
    setting: Setting, template: str, command: list[str], target: float
) -> Measurement:
    """The first turn is discarded, because it fills the host's page cache and may bake."""
    dayfly, turns = setting.dayfly, range(min(setting.runs, RUNS_MAX) + 1)
    fresh, used = zip(*[time_ours(dayfly, template, command) for _ in turns][1:], strict=True)
    with open_peer(in_memory=False, template=template) as peer:
        theirs = [time_peer(peer, command) for _ in turns][1:] if peer else []
        their_counts = median_counts([count_peer(peer, command)] if peer else [])
    return Measurement(
        f"what a fresh sandbox adds to {command[0]}",
        setting.clock,
        [first - second for first, second in zip(fresh, used, strict=True)],
        target,
        {"in a fresh sandbox": fresh, "in a used one": used},
        dayfly.count(command, "--template", template, runs=1),
    ).beside(theirs, None, counts=their_counts)


def measure(setting: Setting) -> list[Measurement]:
    return [measure_command(setting, *one) for one in COMMANDS]
