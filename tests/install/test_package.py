"""docs/install.md, as it is written."""

import shutil
import subprocess

import pytest

from manual import CHECKOUT, example
from roots import Root

TOOLS = example("docs/install.md", "liburing-dev")
BUILD = example("docs/install.md", "--target package")
INSTALL = example("docs/install.md", ".deb")
FIRST_RUN = example("docs/install.md", "--selftest")
AGREE = "echo 'APT::Get::Assume-Yes true; APT::Install-Recommends false;' >/etc/apt/apt.conf.d/yes"
OFFLINE = ["unshare", "--net"]


def build(folder, suite):
    root = Root(folder, suite)
    root.clone()
    root.run(f"{AGREE}; {TOOLS}")
    assert "warning" not in root.run(f"cd /dayfly; {BUILD}", prefix=OFFLINE).lower()
    (package,) = root.folder.glob("dayfly/build/*.deb")
    return package


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_package_runs_a_guest_on_a_system_that_never_had_the_checkout(tmp_path, suite):
    package = build(tmp_path / "builder", suite)
    root = Root(tmp_path / "host", suite)
    (root.folder / "build").mkdir()
    shutil.copy(package, root.folder / "build")
    shutil.rmtree(tmp_path / "builder")

    root.run(f"{AGREE}; {INSTALL}")
    assert "run it with sudo" in root.run("dayfly ls", user="nobody", status=125)
    root.run("dayfly template build base --no-bake")
    mirror = "DAYFLY_MIRROR=$(grep -om1 '[a-z]*://[^ ]*' /etc/apt/sources.list)"
    root.run(f"{mirror} dayfly template update base --no-bake")

    rig = [CHECKOUT / "tests/rig/main.py", "--disk", tmp_path / "home.ext4"]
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
