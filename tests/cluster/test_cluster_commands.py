"""A running guest, moved from one host to another by the command line alone."""

import subprocess

import pytest

from cli import TIMEOUT
from fleet import STORE, TEMPLATE, Counter

ASK = ["sh", "-c", "echo >ask; cat answer"]


@pytest.fixture(scope="module")
def answer(running_fleet):
    """Takes the snapshot "warm" on node A, and provides the reply that its process will give."""
    a = running_fleet.a
    id = a.dayfly("create", "--template", TEMPLATE)
    a.dayfly("exec", id, "--", "mkfifo", "ask", "answer")
    a.dayfly("exec", "--detach", id, "--", "sh", "-c", Counter.PROGRAM)
    name, _ = a.dayfly("exec", id, "--", *ASK).split()
    a.dayfly("snapshot", "create", id, "warm")
    a.dayfly("kill", id)
    yield f"{name} 2"
    a.dayfly("snapshot", "rm", "warm")


def test_a_sandbox_is_created_from_a_url(running_fleet, answer):
    a, b = running_fleet.nodes
    a.dayfly("snapshot", "push", "warm", f"{STORE}/warm", environment=running_fleet.secrets)
    id = b.dayfly("create", "--from", f"{STORE}/warm", environment=running_fleet.secrets)
    try:
        assert b.dayfly("exec", id, "--", *ASK) == answer
    finally:
        b.dayfly("kill", id)


@pytest.mark.slow
def test_a_snapshot_goes_through_a_pipe(running_fleet, answer):
    a, b = running_fleet.nodes
    with a.start("dayfly", "snapshot", "export", "warm", stdout=subprocess.PIPE) as sender:
        receiver = b.start("dayfly", "snapshot", "import", "--name", "piped", stdin=sender.stdout)
        assert receiver.wait(TIMEOUT) == 0
    assert sender.returncode == 0
    assert b.dayfly("run", "--from", "piped", "--", *ASK) == answer
    b.dayfly("snapshot", "rm", "piped")
