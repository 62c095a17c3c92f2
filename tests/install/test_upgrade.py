"""An upgrade under live sandboxes, from a build in the history."""

import subprocess

import pytest

from manual import CHECKOUT

# Add the commit of each release.
EARLIER = ["0efd664"]


@pytest.mark.parametrize("commit", EARLIER)
def test_sandboxes_snapshots_and_their_agents_go_on(tmp_path, commit):
    script = """
        git -C "$0" archive "$1" | tar -x
        cmake -B build -G Ninja && cmake --build build
    """
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script, CHECKOUT, commit], cwd=tmp_path, check=True
    )
    command = ["tools/on-kvm", "tests/install/upgrade-under-guests"]
    command += [tmp_path / "build/stage", CHECKOUT / "build/stage"]
    counts = subprocess.check_output(command, cwd=CHECKOUT, text=True).split()
    assert counts == ["1", *["2"] * 5, "3", *["old", "new"] * 3, "fresh"]
