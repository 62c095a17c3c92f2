#!/usr/bin/python3
"""Runs the benchmarks of one clock, prints a table, and writes JSON. `./dev bench` calls it."""

import argparse
import importlib
import json
import os
from pathlib import Path

import report

# Each is a module with measure(clock, runs) -> list[Measurement].
GROUPS = {
    "native": ["restore"],
    "counted": ["sandbox", "network", "fork", "browser"],
    "hardware": ["sandbox", "network", "fork", "browser"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clock", required=True, choices=GROUPS)
    parser.add_argument("--json", required=True, type=Path, metavar="FILE")
    parser.add_argument("--runs", type=int, default=100, metavar="N", help="%(default)s by default")
    parser.add_argument("--only", metavar="GROUP", help="one module of that clock")
    args = parser.parse_args()
    if args.only not in (None, *GROUPS[args.clock]):
        parser.error(f"the groups are {GROUPS[args.clock]}")
    if args.runs < 1:
        parser.error("--runs must be positive")
    if not args.json.parent.is_dir():
        parser.error(f"there is no folder {args.json.parent}")
    # A figure must not bear the name of a clock that it was not taken on.
    if os.environ.get("DAYFLY_RIG") != ("counted" if args.clock == "counted" else None):
        parser.error(
            "the counted clock runs in ./dev rig --counted, and the others outside the rig"
        )
    return args


def main() -> None:
    args = parse_arguments()
    measurements: list[report.Measurement] = []
    for group in [args.only] if args.only else GROUPS[args.clock]:
        measurements += importlib.import_module(group).measure(args.clock, args.runs)
    print(report.as_table(measurements))
    args.json.write_text(json.dumps(report.as_json(measurements), indent=2) + "\n")


if __name__ == "__main__":
    main()
