"""Creates in bursts on a busy host. Each guest works out a result that is known here."""

import hashlib
import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cli import dayfly, wait_until
from host import traces

BURST = 40
PYTHON_EVERY = 20
# It takes a processor from vCPUs at any point of their work, but leaves them most of its time.
SPIN = "renice 12 $$ >/dev/null; echo 12 >/proc/self/autogroup; while :; do :; done"
# The sum is of the guest's own number, so no guest can pass with another's work.
SHELL = 'sum=$(echo "$1" | sha256sum) && [ "${sum%% *}" = "$2" ] && echo "$1 is right"'
PYTHON = """import hashlib, sys
assert hashlib.sha256(f"{sys.argv[1]}\\n".encode()).hexdigest() == sys.argv[2]
print(sys.argv[1], "is right")"""


def run(number):
    """Returns the kind of command, and what went wrong, if anything did."""
    command = ["sh", "-c", SHELL, "sh"] if number % PYTHON_EVERY else ["python3", "-c", PYTHON]
    digest = hashlib.sha256(f"{number}\n".encode()).hexdigest()
    done = dayfly("run", "--", *command, number, digest, status=None)
    outcome = (done.returncode, done.stdout, done.stderr)
    return command[0], None if outcome == (0, b"%d is right\n" % number, b"") else outcome


def test_every_create_of_every_burst_gives_the_right_result(pytestconfig, capsys):
    total = pytestconfig.option.creates
    dayfly("run", "--", "true")
    wait_until(lambda: not dayfly("ls", "--quiet").stdout)
    before = traces()
    right, wrong = Counter(), {}
    load = [subprocess.Popen(["setsid", "sh", "-c", SPIN]) for _ in range(os.cpu_count())]
    try:
        with ThreadPoolExecutor(BURST) as pool, capsys.disabled():
            for first in range(0, total, BURST):
                numbers = range(first, min(first + BURST, total))
                for number, (kind, fault) in zip(numbers, pool.map(run, numbers), strict=True):
                    right[kind] += not fault
                    if fault:
                        wrong[number] = fault
                        print(f"\ncreate {number}: {fault}")
                print("." if numbers.stop % 1000 else numbers.stop, end="", flush=True)
            print("\n" + json.dumps({"right": right, "wrong": len(wrong)}))
    finally:
        for process in load:
            process.kill()
            process.wait()

    assert wrong == {}
    assert right.total() == total
    wait_until(lambda: traces() <= before, interval=1)
