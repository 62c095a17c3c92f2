"""docs/install.md, as it is written."""

import shutil
import subprocess

import pytest

from manual import CHECKOUT, example
from packages import host_with_package

FIRST_RUN = example("docs/install.md", "--selftest")


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_package_runs_a_guest_on_a_system_that_never_had_the_checkout(tmp_path, suite):
    root = host_with_package(tmp_path / "host", suite)
    assert "run it with sudo" in root.run("dayfly ls", user="nobody", status=125)
    root.run("dayfly template build base --no-bake")
    mirror = "DAYFLY_MIRROR=$(grep -om1 '[a-z]*://[^ ]*' /etc/apt/sources.list)"
    root.run(f"{mirror} dayfly template update base --no-bake")

    rig = [CHECKOUT / "tools/rig/main.py", "--disk", tmp_path / "home.ext4"]
    rig += ["--templates", root.folder / "var/lib/dayfly/templates", "--"]
    assert root.run(FIRST_RUN, prefix=rig).splitlines().count("HELLO") == 1

    root.run("apt-get install systemd man-db; systemd-analyze verify dayflyd.service")
    root.run("systemd-analyze verify dayfly-shutdown.service")
    root.run("apt-get purge dayfly")
    assert not list(root.folder.glob("usr/*/dayfly*"))
    assert (root.folder / "var/lib/dayfly/templates/base").exists()
    shutil.rmtree(tmp_path)


def test_clang_builds_it_without_a_warning(tmp_path):
    options = ["-G", "Ninja", "-DCMAKE_C_COMPILER=clang", "-DDAYFLY_WERROR=ON"]
    subprocess.run(["cmake", "-S", CHECKOUT, "-B", tmp_path, *options], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    assert subprocess.check_output([tmp_path / "stage/bin/dayfly", "--version"]).startswith(
        b"dayfly"
    )
