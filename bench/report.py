"""Defines a measurement, and formats measurements as a table and as JSON."""

import hashlib
import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

CLOCKS = {
    "native": "wall time on this machine, with a bare-metal guest or with none",
    "counted": "1 ns for each instruction in the rig; not a hardware figure",
    "hardware": "wall time on hardware KVM",
}

Samples = Sequence[float]


def percentile(samples: Samples, percent: int) -> float:
    """Returns the percentile by the nearest-rank method, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


@dataclass(frozen=True)
class Measurement:
    name: str
    clock: str
    samples: Samples
    # The target is met if p50 is no more than this.
    target: float | None = None
    # The phases are in the order in which they happen. They may come from other runs than
    # `samples`.
    phases: Mapping[str, Samples] = field(default_factory=dict)
    # These are counts per run, such as page faults and VM exits.
    counts: Mapping[str, float] = field(default_factory=dict)
    # The floor is the least that the same work can cost. Its runs alternate with the measured ones.
    floor: "Measurement | None" = None
    # `peer` measures the same work on Firecracker. `peer_target` is the highest acceptable ratio of
    # this p50 to the peer's.
    peer: "Measurement | None" = None
    peer_target: float | None = None
    unit: str = "ms"

    @property
    def p50(self) -> float:
        return percentile(self.samples, 50)

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.p50 <= self.target

    @property
    def ratio(self) -> float | None:
        return self.p50 / self.floor.p50 if self.floor else None

    @property
    def ratio_to_peer(self) -> float | None:
        return self.p50 / self.peer.p50 if self.peer else None

    def beside(
        self,
        samples: Samples,
        at_most: float | None,
        how: str = "",
        counts: Mapping[str, float] | None = None,
    ) -> "Measurement":
        """Returns this measurement with the peer's samples and target, if there are samples."""
        if not samples:
            return self
        name = f"peer: {how or self.name}"
        peer = Measurement(name, self.clock, samples, counts=counts or {}, unit=self.unit)
        return replace(self, peer=peer, peer_target=at_most)


def _summarize(samples: Samples) -> dict[str, float]:
    return {"runs": len(samples), **{f"p{p}": percentile(samples, p) for p in (50, 99)}}


def describe(measurement: Measurement) -> dict[str, object]:
    return {
        "name": measurement.name,
        "clock": measurement.clock,
        "unit": measurement.unit,
        **_summarize(measurement.samples),
        "target": measurement.target,
        "met": measurement.met,
        "ratio_to_floor": measurement.ratio,
        "floor": describe(measurement.floor) if measurement.floor else None,
        "ratio_to_peer": measurement.ratio_to_peer,
        "peer_target": measurement.peer_target,
        "peer": describe(measurement.peer) if measurement.peer else None,
        "phases": {name: _summarize(samples) for name, samples in measurement.phases.items()},
        "counts": dict(measurement.counts),
        "samples": list(measurement.samples),
    }


def _describe_host() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {"cpu": model, "cpus": os.cpu_count(), "kernel": platform.release()}


def _describe_peer(vmm: Path) -> dict[str, str]:
    version = subprocess.check_output([vmm, "--version"], text=True).partition("\n")[0]
    if not version.startswith("Firecracker"):
        sys.exit(f"bench: {vmm} is not Firecracker")
    return {"version": version, "sha256": hashlib.sha256(vmm.read_bytes()).hexdigest()}


def new_results(peer: Path | None) -> dict[str, Any]:
    return {
        "host": _describe_host(),
        "peer": peer and _describe_peer(peer.absolute()),
        "measurements": [],
    }


def _row(name: str, one: Measurement, samples: Samples, remark: str = "") -> list[str]:
    figures = [f"{percentile(samples, percent):.3f}" for percent in (50, 99)]
    return [name, one.clock, str(len(samples)), *figures, one.unit, remark]


def _verdict(figure: float, target: float) -> str:
    return f"target {target:.3f} {'met' if figure <= target else 'MISSED'}"


def _remarks(one: Measurement) -> Iterator[str]:
    if one.floor:
        yield f"{one.ratio:.2f} x floor"
    if one.target is not None:
        yield _verdict(one.p50, one.target)
    if (ratio := one.ratio_to_peer) is not None:
        yield f"{ratio:.3f} x peer"
        if one.peer_target is not None:
            yield _verdict(ratio, one.peer_target)


def _rows(one: Measurement) -> Iterator[list[str]]:
    for other in filter(None, (one.floor, one.peer)):
        yield from _rows(other)
    yield _row(one.name, one, one.samples, ", ".join(_remarks(one)))
    for name, samples in one.phases.items():
        yield _row(f"  {name}", one, samples)
    for name, count in one.counts.items():
        yield [f"  {name}", "", "", "", "", "", f"{count:,.0f}"]


def as_table(measurements: Sequence[Measurement]) -> str:
    rows = [["", "clock", "runs", "p50", "p99", "", ""]]
    rows += [row for one in measurements for row in _rows(one)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<>>><<", widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in rows)
