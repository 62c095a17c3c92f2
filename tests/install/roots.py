"""Systems with nothing installed, from Debian's mirror."""

import os
import subprocess
from pathlib import Path

import pytest

from manual import CHECKOUT

ENTER = Path(__file__).with_name("enter-root")


class Root:
    def __init__(self, folder, suite="bookworm", packages=()):
        if os.geteuid() != 0:
            pytest.skip("a clean system needs root")
        self.folder = folder
        command = ["mmdebstrap", "--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io"]
        command += [f"--include={name}" for name in packages]
        mirror = os.environ.get("DAYFLY_MIRROR", "").split()
        subprocess.run(["unshare", "--mount", *command, suite, folder, *mirror], check=True)
        (folder / "etc/hosts").write_text(Path("/etc/hosts").read_text())

    def run(self, script, user="root", status=0, prefix=()):
        command = [*prefix, ENTER, self.folder, "runuser", "-u", user, "--", "bash", "-ec", script]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        done = subprocess.run(command, text=True, **pipes)
        assert done.returncode == status, done.stdout[-4000:]
        return done.stdout

    def clone(self, user="root"):
        """Clones the checkout into /dayfly in this root. Uncommitted changes are not included."""
        subprocess.run(
            ["git", "clone", "-q", CHECKOUT.as_uri(), self.folder / "dayfly"], check=True
        )
        self.run(f"chown -R {user} /dayfly")
