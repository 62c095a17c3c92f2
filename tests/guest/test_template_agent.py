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

# Mounts as libfuse does, and prints the opcode of the kernel's first request, which is FUSE_INIT.
MOUNT_FUSE = """
import os, socket, subprocess, tempfile
ours, theirs = socket.socketpair()
env = os.environ | {"_FUSE_COMMFD": str(theirs.fileno())}
subprocess.run(["fusermount3", tempfile.mkdtemp()], env=env, pass_fds=[theirs.fileno()], check=True)
_, (device,), _, _ = socket.recv_fds(ours, 1, 1)
print(os.read(device, 1 << 20)[4])
"""
# By default, a guest of 2 GiB allows a user about 15,000 watches.
WATCH = """
import ctypes, os
libc, made = ctypes.CDLL(None), 0
for folder in range(400):
    os.mkdir(f"/dev/shm/{folder}")
for _ in range(100):
    watcher = libc.inotify_init()
    made += sum(libc.inotify_add_watch(watcher, b"/dev/shm/%d" % one, 2) > 0 for one in range(400))
print(made)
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


def test_it_has_the_usual_tools(agent):
    agent.shell("for tool in patch rg jq unzip ssh mount modprobe; do type $tool || exit; done")
    assert agent.shell("echo 'int main() { return 7; }' >a.c; make -s a; ./a; echo $?") == "7"


def test_the_user_can_write_the_workspace_and_become_root(agent):
    assert agent.shell("git init -q; id -u") == "0"
    script = "id -u; touch mine; git status --short mine; sudo id -u"
    assert agent.shell(script, flags=["--user", "user"]).splitlines() == ["1000", "?? mine", "0"]


def test_the_user_can_mount_with_fuse(agent):
    assert agent.exec("python3", "-c", MOUNT_FUSE, flags=["--user", "user"]).stdout == b"26\n"


def test_a_watcher_can_watch_more_than_the_kernel_would_allow(agent):
    assert agent.exec("python3", "-c", WATCH, flags=["--user", "user"]).stdout == b"40000\n"
