"""dayfly doctor --selftest."""

import json

import pytest

from cli import dayfly

STEPS = ["boot", "restore", "fork", "snapshot", "vector registers", "clocks", "disk", "policy"]


@pytest.mark.slow
def test_it_passes_and_leaves_nothing():
    findings = json.loads(dayfly("doctor", "--selftest", "--json").stdout)[-len(STEPS) :]
    assert [(one["check"], one["verdict"]) for one in findings] == [(one, "ok") for one in STEPS]
    assert " vCPUs with " in findings[STEPS.index("vector registers")]["message"]
    for listing in (["ls"], ["snapshot", "ls"], ["template", "ls"]):
        assert b"selftest" not in dayfly(*listing).stdout
