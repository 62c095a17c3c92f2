"""A recipe's start command, which each fresh sandbox runs for itself."""

import json

import pytest

from cli import Sandbox, dayfly
from templates import STORE, template

pytestmark = pytest.mark.slow

# Both generators are seeded before it is ready, as they are in a server that has started up.
SERVICE = """
import os, random, ssl

random.random(), ssl.RAND_bytes(1)
os.mkfifo("/run/draw")
with open("/run/draw", "w") as asker:
    print(random.random(), ssl.RAND_bytes(16).hex(), file=asker)
"""
RECIPE = """
memory = 256M
file = service.py /service.py
start = echo ran >>/starts; exec python3 -S /service.py
ready = test -p /run/draw
"""


def draws(*source):
    """Creates two sandboxes and returns the values that the start command drew in each. It need not
    wait, because the command has run by the time that a create returns."""
    found = []
    for _ in range(2):
        with Sandbox(*source) as box:
            starts, *drawn = box.shell("wc -l </starts; cat /run/draw").split()
            assert starts == "1"
            found.append(drawn)
    return found


def test_fresh_sandboxes_draw_different_numbers_unless_the_start_is_baked(tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    with template("test-start", tmp_path, RECIPE + "bake_start = yes") as name:
        one, other = draws("--template", name)
        assert one[0] == other[0]

        # Now it is what release 0.1.0 stored: no such key, and a bake with the service in it.
        manifest = STORE / name / "template.json"
        stored = json.loads(manifest.read_text())
        del stored["bake_start"]
        manifest.write_text(json.dumps(stored))
        one, other = draws("--template", name)
        assert one[0] != other[0] and one[1] != other[1]

        with Sandbox("--template", name) as box, box.fork() as child:
            assert child.shell("cat /starts") == "ran"
        assert dayfly("run", "--template", name, "--", "true").stderr == b""
