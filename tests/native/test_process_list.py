"""An id is a credential, and every user of the host can read a command line."""

import os
import subprocess
from pathlib import Path

import pytest

from mock_sandbox import STDOUT, MockSandbox, frame

ID = "abcdef01-0000-4000-8000-0123456789ab"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="sandboxes need root")


def test_a_running_command_shows_only_the_start_of_each_id(tmp_path, monkeypatch):
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path))
    command = ["dayfly", "exec", ID, "echo", f"{ID}:/path", ID.upper()]
    with MockSandbox(tmp_path, ID) as sandbox:
        sandbox.answer = frame(STDOUT, b"up\n")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"up\n"
            shown = Path(f"/proc/{process.pid}/cmdline").read_text().split("\0")[:-1]
            process.kill()
    hidden = ID[:18] + "*" * 18
    assert shown == ["dayfly", "exec", hidden, "echo", f"{hidden}:/path", hidden.upper()]
