"""Runs each NAME_test.c, as it is built for users and under ASan and UBSan."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["DAYFLY_BUILD"])
SKIPPED = 77
NAMES = sorted(path.name.removesuffix("_test.c") for path in Path(__file__).parent.glob("*_test.c"))
NAMES.remove("cgroup")

each_program = pytest.mark.parametrize("name", NAMES)


def run(build, name):
    done = subprocess.run([build / f"tests/unit/{name}_test"], stdout=subprocess.PIPE, text=True)
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.partition("skipped: ")[2].splitlines()[0])
    assert done.returncode == 0, done.stdout


@each_program
def test_plain(name):
    run(Path(os.environ.get("DAYFLY_INSTRUMENTED", BUILD)), name)


@pytest.mark.uninstrumented
@each_program
def test_sanitized(name):
    run(BUILD / "sanitize", name)


@pytest.mark.hybrid
def test_cgroup():
    run(BUILD, "cgroup")
