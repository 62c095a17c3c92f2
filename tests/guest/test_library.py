"""libdayfly, through the example and through the scenarios of library_test.c."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cli import TIMEOUT

pytestmark = pytest.mark.usefixtures("baked")

BUILD = Path(os.environ["DAYFLY_BUILD"])


def run(program, *arguments, **variables):
    done = subprocess.run(
        [BUILD / program, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    return done.returncode, done.stdout, done.stderr


def test_the_example_finds_its_installation_through_the_shared_library():
    assert run("sandbox/example/example") == (0, "42 from /workspace\n", "")


def test_a_missing_installation_is_named():
    status, _, message = run("sandbox/example/example", DAYFLY_PREFIX="/absent")
    assert status == 1
    assert "cannot open /absent/" in message


@pytest.mark.parametrize(
    "scenario",
    """
    files write-options streams struct-sizes steps threads ended copies sigchld-ignored interrupted
    """.split(),
)
def test_the_static_library_works_in_silence_and_leaves_no_trace(scenario):
    prefix = str(Path(shutil.which("dayfly")).parents[1])
    assert run("tests/guest/library_test", scenario, DAYFLY_PREFIX=prefix) == (0, "", "")
