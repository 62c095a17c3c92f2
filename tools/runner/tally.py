#!/usr/bin/python3
"""Counts the tests in pytest's JUnit reports.

As a program, it counts every report in a folder for CI, and fails if a test was skipped for any
reason but a missing /dev/kvm.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

KVM = "/dev/kvm"


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skips: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        reasons = [f"skipped {count}: {reason}" for reason, count in self.skips.items()]
        counts = f"{self.passed} passed, {self.failed} failed, {self.skips.total()} skipped"
        return "\n".join([*reasons, counts])

    def total(self) -> int:
        return self.passed + self.failed + self.skips.total()


def count(reports: Iterable[Path]) -> Tally:
    tally = Tally()
    for report in reports:
        for test in ElementTree.parse(report).iter("testcase"):
            if test.find("failure") is not None or test.find("error") is not None:
                tally.failed += 1
            elif (skip := test.find("skipped")) is not None:
                tally.skips[skip.get("message", "")] += 1
            else:
                tally.passed += 1
    return tally


def forbidden_skips(tally: Tally, has_kvm: bool) -> list[str]:
    return [why for why in tally.skips if has_kvm or not why.startswith(f"{KVM} is missing")]


def main(folder: str) -> int:
    tally = count(Path(folder).glob("*.xml"))
    forbidden = forbidden_skips(tally, os.path.exists(KVM))
    for reason in forbidden:
        print(f"no test may be skipped for this: {reason}")
    print(tally)
    return 1 if forbidden or tally.failed or not tally.passed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
