#!/usr/bin/python3
"""Runs the benchmarks of one clock, prints a table, and writes JSON. `./dev bench` calls it."""

import argparse
import importlib
import json
import os
from contextlib import ExitStack
from pathlib import Path

import report
from setting import Setting

# Each group is a module that has a function measure(setting) -> list[Measurement].
WITH_LINUX = "sandbox commands service agents boot memory fork throughput network".split()
WITH_LINUX += ["e2b_protocol", "changes", "interception", "browser", "view", "dockerfile"]
GROUPS = {"native": ["restore", "transfer"], "counted": WITH_LINUX, "hardware": WITH_LINUX}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clock", required=True, choices=GROUPS)
    parser.add_argument("--json", required=True, type=Path, metavar="FILE")
    parser.add_argument("--append", action="store_true", help="keep what FILE holds")
    parser.add_argument("--runs", type=int, default=100, metavar="N", help="%(default)s by default")
    parser.add_argument("--only", nargs="+", metavar="GROUP", help="modules of that clock")
    parser.add_argument("--peer", type=Path, metavar="PATH", help="Firecracker, beside its jailer")
    args = parser.parse_args()
    if not {*(args.only or [])} <= {*GROUPS[args.clock]}:
        parser.error(f"the groups are {GROUPS[args.clock]}")
    if args.runs < 1:
        parser.error("--runs must be positive")
    if not args.json.parent.is_dir() or args.json.is_dir():
        parser.error(f"{args.json} cannot be a file")
    if args.peer and not (args.peer.is_file() and os.access(args.peer, os.X_OK)):
        parser.error(f"{args.peer} is no program")
    if "DAYFLY_BUILD" not in os.environ:
        parser.error("DAYFLY_BUILD is not set; use ./dev bench")
    # Refuse to label figures with a clock that they were not measured on.
    if os.environ.get("DAYFLY_RIG") != ("counted" if args.clock == "counted" else None):
        parser.error(
            "the counted clock runs in ./dev rig --counted, and the others outside the rig"
        )
    return args


def main() -> None:
    args = parse_arguments()
    if args.peer:
        os.environ["DAYFLY_PEER"] = str(args.peer.absolute())
    kept = args.append and args.json.exists() and args.json.stat().st_size > 0
    results = json.loads(args.json.read_text()) if kept else report.new_results(args.peer)
    with ExitStack() as stack:
        setting = Setting(args.clock, args.runs, stack)
        for group in args.only or GROUPS[args.clock]:
            measured = importlib.import_module(group).measure(setting)
            print(report.as_table(measured), end="\n\n", flush=True)
            results["measurements"] += map(report.describe, measured)
            args.json.write_text(json.dumps(results, indent=2) + "\n")
    print(f"{args.clock}: {report.CLOCKS[args.clock]}")


if __name__ == "__main__":
    main()
