"""Runs each NAME_fuzz.c under libFuzzer. An input that fails is left in build/fuzz."""

import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["DAYFLY_BUILD"])
LIMITS = ["-rss_limit_mb=2048", "-timeout=60"]
SKIPPED = 77
NAMES = sorted(path.name.removesuffix("_fuzz.c") for path in Path(__file__).parent.glob("*_fuzz.c"))

# What a fuzzer reaches by chance is no test of behaviour, so coverage leaves it out.
pytestmark = pytest.mark.uninstrumented


@pytest.mark.parametrize("name", NAMES)
def test_it_has_no_finding(name, pytestconfig):
    """With -s, it shows how far the target got."""
    (BUILD / "fuzz").mkdir(exist_ok=True)
    command = [BUILD / f"sanitize/tests/fuzz/{name}_fuzz", *LIMITS, "-print_final_stats=1"]
    command += [f"-seed={pytestconfig.option.seed}", f"-artifact_prefix={BUILD}/fuzz/{name}-"]
    # By default a finding exits with 77, which would read as a skip.
    command += [f"-max_total_time={pytestconfig.option.fuzz_seconds}", "-error_exitcode=1"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stderr[-4000:]

    inputs = int(re.search(r"number_of_executed_units: *(\d+)", done.stderr)[1])
    edges = int(re.findall(r" cov: (\d+) ", done.stderr)[-1])
    print(f"{name}: {inputs:,} inputs, {edges} edges")
    assert inputs > 1 and edges > 1
