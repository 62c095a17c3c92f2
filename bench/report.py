"""Measurements, as a table and as JSON. Every time is in milliseconds."""

import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

CLOCKS = {
    "native": "wall time on this machine's /dev/kvm, with a bare-metal guest",
    "counted": "1 ns for each instruction in the rig; not a hardware figure",
    "hardware": "wall time on hardware KVM",
}

Samples = Sequence[float]


def percentile(samples: Samples, percent: int) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


@dataclass(frozen=True)
class Measurement:
    name: str
    clock: str
    samples: Samples
    # The most that p50 may be.
    target: float | None = None
    # In the order in which they happen. They may come from other runs than the samples.
    phases: Mapping[str, Samples] = field(default_factory=dict)
    # For each run: page faults, VM exits and the like.
    counts: Mapping[str, float] = field(default_factory=dict)
    # The least that the same work can cost, measured in turn with it.
    floor: "Measurement | None" = None

    @property
    def p50(self) -> float:
        return percentile(self.samples, 50)

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.p50 <= self.target

    @property
    def ratio(self) -> float | None:
        return self.p50 / self.floor.p50 if self.floor else None


def _summarize(samples: Samples) -> dict[str, float]:
    return {"runs": len(samples), **{f"p{p}_ms": percentile(samples, p) for p in (50, 99)}}


def _describe(measurement: Measurement) -> dict[str, object]:
    return {
        "name": measurement.name,
        "clock": measurement.clock,
        **_summarize(measurement.samples),
        "target_ms": measurement.target,
        "met": measurement.met,
        "ratio_to_floor": measurement.ratio,
        "floor": _describe(measurement.floor) if measurement.floor else None,
        "phases": {name: _summarize(samples) for name, samples in measurement.phases.items()},
        "counts": dict(measurement.counts),
        "samples_ms": list(measurement.samples),
    }


def _describe_host() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {"cpu": model, "cpus": os.cpu_count(), "kernel": platform.release()}


def as_json(measurements: Sequence[Measurement]) -> dict[str, object]:
    return {"host": _describe_host(), "measurements": [_describe(one) for one in measurements]}


def _row(name: str, clock: str, samples: Samples, remark: str = "") -> list[str]:
    times = [f"{percentile(samples, percent):.3f}" for percent in (50, 99)]
    return [name, clock, str(len(samples)), *times, remark]


def _rows(one: Measurement) -> Iterator[list[str]]:
    remarks = [f"{one.ratio:.2f} x floor"] if one.floor else []
    if one.target is not None:
        remarks.append(f"target {one.target:.3f} {'met' if one.met else 'MISSED'}")
    if one.floor:
        yield from _rows(one.floor)
    yield _row(one.name, one.clock, one.samples, ", ".join(remarks))
    for name, samples in one.phases.items():
        yield _row(f"  {name}", one.clock, samples)
    for name, count in one.counts.items():
        yield [f"  {name}", "", "", "", "", f"{count:,.0f} for each run"]


def as_table(measurements: Sequence[Measurement]) -> str:
    rows = [["", "clock", "runs", "p50 ms", "p99 ms", ""]]
    rows += [row for one in measurements for row in _rows(one)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<>>><", widths, strict=True))
    legend = [f"{clock}: {CLOCKS[clock]}" for clock in sorted({m.clock for m in measurements})]
    return "\n".join([*(layout.format(*row).rstrip() for row in rows), "", *legend])
