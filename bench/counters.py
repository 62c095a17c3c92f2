"""Reads KVM's counts of a guest's page faults and VM exits."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

COUNTERS = {"pf_taken": "guest page faults", "exits": "VM exits"}

Counts = Mapping[str, float]


def read_counts(vmm_pid: int) -> Counts:
    """Returns the counts of a VMM that still runs. They are empty if debugfs is not mounted."""
    return {
        name: int((folder / file).read_text())
        for folder in Path("/sys/kernel/debug/kvm").glob(f"{vmm_pid}-*")
        for file, name in COUNTERS.items()
    }


def median_counts(runs: Sequence[Counts]) -> Counts:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]} if runs else {}
