"""The agent's wake hook."""

import pytest

from cli import Sandbox, dayfly, refusal
from templates import template

HOOK = """
import os, socket, sys

os.mkdir("/run/dayfly")
listener = socket.create_server("/run/dayfly/wake", family=socket.AF_UNIX)
agent = listener.accept()[0]
for _ in range(int(sys.argv[1])):
    with open("/run/events", "ab") as events:
        events.write(agent.recv(1))
    agent.send(b"D")
"""


def hooked(folder, answers, more=""):
    (folder / "hook.py").write_text(HOOK)
    start = f"start = python3 -S /hook.py {answers}\nready = test -S /run/dayfly/wake"
    return template("test-hook", folder, f"file = hook.py /hook.py\n{start}\n{more}")


@pytest.mark.slow
def test_a_hook_hears_each_wake_and_a_copy_wakes_without_it(tmp_path):
    with hooked(tmp_path, 3) as name, Sandbox("--template", name) as box:
        assert box.shell("cat /run/events") == "SF"
        with box.fork() as child, child.fork() as grandchild:
            assert grandchild.shell("cat /run/events") == "SFC"
            assert b"wake hook" in dayfly("logs", grandchild.id).stdout


@pytest.mark.slow
def test_a_start_costs_no_ttl_and_one_that_listens_late_hears_of_a_copy(tmp_path):
    (tmp_path / "hook.py").write_text(HOOK)
    recipe = """
        file = hook.py /hook.py
        start = until [ -e /go ]; do sleep 0.1; done; python3 -S /hook.py 9
        ready = [ -e /waited ] || { sleep 21; touch /waited; }
    """
    with (
        template("test-hook", tmp_path, recipe) as name,
        Sandbox("--template", name, "--ttl", "20") as box,
    ):
        dayfly("ttl", box.id, "10m")
        box.shell("touch /go; until [ -S /run/dayfly/wake ]; do sleep 0.1; done")
        with box.fork() as child:
            assert child.shell("cat /run/events") == "C"


@pytest.mark.slow
def test_no_fresh_sandbox_is_made_if_its_hook_does_not_answer(tmp_path):
    with hooked(tmp_path, 1, "bake_start = yes") as name:
        assert "wake hook" in refusal("create", "--template", name)
