#!/usr/bin/python3
"""Runs suites, or the tests at some paths, and goes on after a part that fails.

Every argument that is not described here goes to pytest.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import IO, NoReturn

import tally
from parts import BY_PATH, SUITES, USUAL_SUITES, Part

TESTS = Path("tests").resolve()
RESULTS = Path("build/results")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
RIG_CONSOLE = CACHE / "dayfly/rig/console.log"
PANIC = b"Kernel panic"
PYTEST_FOUND_NOTHING = 5
OPTIONS_WITH_VALUE = ("-k", "--deselect", "--ignore")
KERNELS = ("6.1", "6.12", "newest")


def say(message: str, log: IO[str] | None = None) -> None:
    print(f"dev: {message}", file=log or sys.stderr, flush=True)


def die(message: str) -> NoReturn:
    say(message)
    sys.exit(1)


def parts_at(target: str) -> list[Part]:
    """Returns the parts that run all the tests at a path, whatever their marks.

    The result can have several parts, because one part's directory can contain another's.
    """
    path, colons, test = target.partition("::")
    typed = Path(os.environ.get("DAYFLY_CALLERS_FOLDER", "."), path)
    found = Path(os.path.relpath((typed if typed.exists() else Path(path)).resolve()))
    if not found.exists():
        die(f'there is no suite or path "{target}"; the suites are: {" ".join(SUITES)}')
    inside = [
        replace(part, marks="")
        for part in BY_PATH
        if all(found in Path(own).parents for own in part.paths)
    ]
    for part in BY_PATH:
        if any(found.is_relative_to(own) for own in part.paths):
            return [*inside, replace(part, paths=(f"{found}{colons}{test}",), marks="")]
    return inside or die(f"{target} holds no tests")


def choose_parts(targets: list[str]) -> list[Part]:
    """Returns the parts to run. Paths in the same part share one run of pytest, and one rig."""
    chosen: dict[str, Part] = {}
    for target in targets:
        for part in SUITES.get(target) or parts_at(target):
            earlier = chosen.get(part.name, part)
            chosen[part.name] = replace(part, paths=(*dict.fromkeys(earlier.paths + part.paths),))
    if {target in SUITES for target in targets} == {True, False}:
        die("name either suites or paths")
    return [*chosen.values()]


def is_target(word: str) -> bool:
    """Returns whether the word is a suite, a path under tests/, or the name of an entry there."""
    path = Path(word.partition("::")[0]).resolve()
    return word in SUITES or word in os.listdir(TESTS) or path.is_relative_to(TESTS)


def parse_arguments(words: list[str]) -> tuple[list[Part], list[str]]:
    """Returns the parts to run, and pytest's arguments."""
    parser = argparse.ArgumentParser(
        prog="./dev test",
        usage="%(prog)s [SUITE... | PATH...] [OPTION...] [ARG...]",
        description=__doc__,
        epilog=f"The suites are {', '.join(SUITES)}. The default is {' '.join(USUAL_SUITES)}.",
        allow_abbrev=False,
    )
    parser.add_argument("--kernel", choices=KERNELS, help="run guests in the rig, on this kernel")
    parser.add_argument(
        "--instrument",
        choices=["address", "thread", "coverage"],
        help="run the host's programs under that sanitizer, or with line counters",
    )
    parser.add_argument("-m", dest="marks", help="pytest's marks, in place of the suite's")
    flags = next((at for at, word in enumerate(words) if word.startswith("-")), len(words))
    options, arguments = parser.parse_known_args(words[flags:])
    for before, word in pairwise(["--", *arguments]):
        if before not in OPTIONS_WITH_VALUE and is_target(word):
            die(f'"{word}" must come before the options')
    parts = [
        replace(
            part,
            marks=part.marks if options.marks is None else options.marks,
            is_filtered=bool(arguments or options.marks or options.instrument),
            kernel=part.kernel or options.kernel,
            instrument=part.instrument or options.instrument,
        )
        for part in choose_parts(words[:flags] or USUAL_SUITES)
    ]
    return parts, arguments


def report_of(part: Part) -> Path:
    return RESULTS / f"{part.name}.xml"


def command_of(part: Part, arguments: list[str]) -> list[str]:
    other_build = "uninstrumented" if part.instrument else "instrumented"
    marks = f"({part.marks}) and not {other_build}" if part.marks else f"not {other_build}"
    return [
        "env",
        *[f"DAYFLY_RIG_KERNEL={part.kernel}"] * bool(part.kernel),
        f"DAYFLY_INSTRUMENT={part.instrument or ''}",
        *part.place,
        *part.pytest,
        *("-m", marks, f"--junitxml={report_of(part)}", *part.options, *part.paths),
        *arguments,
    ]


def run_part(part: Part, arguments: list[str], log: IO[str]) -> bool:
    say(f"testing: {part.name}", log)
    began = time.monotonic()
    builds = [shlex.split(f"tools/{build}") for build in part.builds]
    for command in [*builds, command_of(part, arguments)]:
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if status != 0:
            break
    say(f"{part.name} took {time.monotonic() - began:.0f} s", log)
    return status == 0 or (status == PYTEST_FOUND_NOTHING and part.is_filtered)


def run_past_panic(part: Part, arguments: list[str], log: IO[str]) -> bool:
    """Runs a part once more if the rig's own kernel panicked under it, as it does very rarely."""
    began = time.time()
    if run_part(part, arguments, log):
        return True
    if not part.uses_rig or not RIG_CONSOLE.exists() or RIG_CONSOLE.stat().st_mtime < began:
        return False
    if PANIC not in RIG_CONSOLE.read_bytes():
        return False
    kept = shutil.copy(RIG_CONSOLE, RESULTS / f"{part.name}-panic.log")
    say(f"the rig's kernel panicked, as {kept} shows; running {part.name} again", log)
    return run_part(part, arguments, log)


def run_lane(parts: list[Part], arguments: list[str], log: IO[str]) -> list[str]:
    """Returns the names of the parts that failed."""
    return [part.name for part in parts if not run_past_panic(part, arguments, log)]


def run(parts: list[Part], arguments: list[str]) -> list[str]:
    """Runs the parts, and returns the names of those that failed.

    The parts that need no rig run in parallel with the others, and their output is printed last.
    """
    with_rig = [part for part in parts if part.uses_rig]
    without = [part for part in parts if not part.uses_rig]
    if not with_rig or not without:
        return run_lane(parts, arguments, sys.stdout)
    beside = RESULTS / "beside.log"
    with beside.open("w") as log, ThreadPoolExecutor() as pool:
        others = pool.submit(run_lane, without, arguments, log)
        failed = run_lane(with_rig, arguments, sys.stdout) + others.result()
    sys.stdout.buffer.write(beside.read_bytes())
    sys.stdout.flush()
    return failed


def prepare(parts: list[Part]) -> None:
    groups = {group for part in parts for group in part.packages.split()}
    instruments = {part.instrument for part in parts if part.instrument}
    groups |= {"build", "pytest", *["sanitize"] * bool(instruments)}
    steps = [["install", *groups], ["build"], *(["build", f"--{kind}"] for kind in instruments)]
    for script, *words in steps:
        if status := subprocess.call([f"tools/{script}", *words]):
            sys.exit(status)
    RESULTS.mkdir(exist_ok=True)
    for part in parts:
        report_of(part).unlink(missing_ok=True)


def has_skipped_wrongly(part: Part) -> bool:
    if part.allowed_skips is None or not report_of(part).exists():
        return False
    skips = tally.forbidden_skips(tally.count([report_of(part)]), os.path.exists(tally.KVM))
    wrong = set(skips) - set(part.allowed_skips)
    for reason in wrong:
        say(f"{part.name} may not skip a test for this: {reason}")
    return bool(wrong)


def main() -> int:
    parts, arguments = parse_arguments(sys.argv[1:])
    prepare(parts)
    failed = run(parts, arguments)
    counted = tally.count(filter(Path.exists, map(report_of, parts)))
    failed += [part.name for part in parts if part.name not in failed and has_skipped_wrongly(part)]
    if failed:
        say(f"failed: {' '.join(failed)}")
    elif not counted.total():
        say("no test was run; name its suite or its file, as in: ./dev test tests/guest -k WORD")
    else:
        say(f"passed: {' '.join(part.name for part in parts)}")
    print(counted)
    return 1 if failed or not counted.total() else 0


if __name__ == "__main__":
    sys.exit(main())
