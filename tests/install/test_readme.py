"""The README's two commands, on a system with nothing installed."""

import shutil

import pytest

from manual import CHECKOUT, example, shell
from roots import Root

DEMO, TEST = example("README.md", "./dev demo").splitlines()
ANSWER = f"says 2**100 = {2**100}"


@pytest.fixture
def make_root(tmp_path):
    def make(user, suite="bookworm", packages=()):
        root = Root(tmp_path / "root", suite, packages)
        root.run("useradd -m user; mkdir -p /etc/sudoers.d")
        root.run("echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user")
        root.clone(user)
        return root

    yield make
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    ("suite", "user"), [("bookworm", "root"), ("bookworm", "user"), ("trixie", "root")]
)
def test_the_demo_works_as_written(make_root, suite, user):
    root = make_root(user, suite, ["sudo"] if user == "user" else [])
    assert ANSWER in root.run(f"cd /dayfly; {DEMO}", user)


@pytest.mark.slow
def test_the_tests_pass_as_written(make_root):
    """CI runs the same command as root on Debian 12, so this differs from it in both."""
    root = make_root("user", "trixie", ["sudo"])
    assert "dev: passed" in root.run(f"cd /dayfly; {TEST}", "user")


def test_whoever_cannot_go_on_is_told_why(make_root):
    root = make_root("user")
    assert "needs root" in root.run("/dayfly/dev demo", "user", status=1)
    assert "only on x86-64 Linux" in root.run("setarch i686 /dayfly/dev demo", status=1)
    root.run("sed -i s/^ID=.*/ID=fedora/ /etc/os-release")
    assert "Debian 12 and 13 and Ubuntu 24.04" in root.run("/dayfly/dev demo", status=1)


def test_the_rig_as_its_manual_shows_it():
    """The second line is a shell, which reads its commands."""
    script = example("docs/testing.md", "./dev rig", {"# a shell": "<<<'echo $DAYFLY_RIG'"})
    kernel, clock = shell(script, CHECKOUT).splitlines()
    assert (kernel.split()[0], clock) == ("Linux", "plain")
