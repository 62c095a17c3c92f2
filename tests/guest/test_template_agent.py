"""The agent template's tools, and downloads installed by them. One template serves for both."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from archives import npm_package, wheel
from cli import Sandbox, dayfly
from templates import STORE, template

pytestmark = pytest.mark.slow

# Replaces the guest's mirrors with a folder. A package that needs another makes apt ask first.
MAKE_REPOSITORY = r"""
set -e
mkdir -p /srv/apt
cd /srv/apt
for package in sample:needed needed:bash; do
    name=${package%:*}
    mkdir -p $name/DEBIAN $name/opt
    echo installed >$name/opt/$name
    printf '%s\n' "Package: $name" "Depends: ${package#*:}" 'Version: 1' 'Architecture: all' \
        'Maintainer: Nobody' 'Description: a sample' | tee -a Packages >$name/DEBIAN/control
    dpkg-deb -Znone -b $name
    printf '%s\n' "Filename: ./$name.deb" "Size: $(stat -c %s $name.deb)" \
        "SHA256: $(sha256sum $name.deb | head -c 64)" '' >>Packages
done
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list
"""


@pytest.fixture(scope="module")
def agent():
    if not (STORE / "agent").exists():
        pytest.skip('the agent template is not built: "./dev test tests/guest" builds it')
    if not shutil.which("npm") or not shutil.which("pip"):
        pytest.skip("npm or pip is not installed")
    # Not in pytest's own folder, which the unprivileged downloads could not enter.
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        folder.chmod(0o755)
        wheel(folder, "fetched", requires=["needed"])
        wheel(folder, "needed")
        package = npm_package(folder, "packed", scripts={"postinstall": "touch /script-ran"})
        recipe = f"from = agent\npip = fetched==1.0\nnpm = packed@file:{package}"
        offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": path, "NPM_CONFIG_OFFLINE": "true"}
        with (
            template("test-agent", folder, recipe, env=os.environ | offline) as name,
            Sandbox("--template", name) as box,
        ):
            yield box


def test_it_has_git_and_2_gib(agent):
    assert agent.shell("git init -q repository && git -C repository rev-parse --git-dir") == ".git"
    assert agent.inspect()["memory_mib"] == 2048


def test_pip_downloads_are_installed(agent):
    assert agent.shell("fetched; python3 -c 'import needed; needed.main()'").splitlines() == [
        "fetched 1.0",
        "needed 1.0",
    ]


def test_npm_downloads_are_installed_and_their_scripts_ran_in_the_guest(agent):
    both = "import('packed').then(it => console.log(require('packed'), it.default))"
    assert agent.exec("node", "-e", both).stdout == b"packed module packed module\n"
    assert agent.shell("packed; ls /script-ran").splitlines() == ["packed command", "/script-ran"]


def test_the_downloads_are_removed_afterwards(agent):
    assert "dayfly-" not in agent.shell("ls /tmp")


def test_plain_pip_install_works(agent, tmp_path):
    dayfly("cp", wheel(tmp_path, "later"), f"{agent.id}:/srv/wheels/")
    index = ["--env", "PIP_NO_INDEX=1", "--env", "PIP_FIND_LINKS=/srv/wheels"]
    assert agent.shell("pip -q install later && later", flags=index) == "later 1.0"


def test_plain_apt_get_install_needs_no_update(agent):
    agent.shell(MAKE_REPOSITORY)
    assert (
        b"Unable to locate"
        in agent.exec("/usr/bin/apt-get", "install", "sample", status=100).stderr
    )
    agent.exec("apt-get", "install", "sample")
    assert agent.shell("cat /opt/sample /opt/needed") == "installed\ninstalled"
