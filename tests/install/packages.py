"""The package, built and installed as docs/install.md says."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from manual import example
from roots import Root

TOOLS = example("docs/install.md", "liburing-dev")
BUILD = example("docs/install.md", "--target package")
INSTALL = example("docs/install.md", ".deb")
AGREE = "echo 'APT::Get::Assume-Yes true; APT::Install-Recommends false;' >/etc/apt/apt.conf.d/yes"
OFFLINE = ["unshare", "--net"]


@cache
def build(suite):
    """Builds the package in a temporary root, and returns its file name and contents."""
    with TemporaryDirectory() as folder:
        root = Root(Path(folder, "builder"), suite)
        root.clone()
        root.run(f"{AGREE}; {TOOLS}")
        output = root.run(f"cd /dayfly; {BUILD}", prefix=OFFLINE)
        assert "warning" not in output.lower(), output
        (package,) = root.folder.glob("dayfly/build/*.deb")
        return package.name, package.read_bytes()


def host_with_package(folder, suite, others=()):
    name, package = build(suite)
    root = Root(folder, suite, others)
    (folder / "build").mkdir()
    (folder / "build" / name).write_bytes(package)
    root.run(f"{AGREE}; {INSTALL}")
    return root
