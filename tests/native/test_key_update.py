"""An operator changes the quotas of a key that a release has stored."""

import json
import os
import shutil
import subprocess

import pytest

from manual import CHECKOUT

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="keys need root")


def test_only_the_named_quotas_change(tmp_path, monkeypatch):
    def key(*arguments):
        return subprocess.run(["dayfly", "key", *arguments], capture_output=True, text=True)

    home = shutil.copytree(CHECKOUT / "tests/samples/key-1", tmp_path / "home")
    monkeypatch.setenv("DAYFLY_HOME", str(home))
    (was,) = json.loads(key("ls", "--json").stdout)
    assert key("update", was["name"], "--max-storage", "500G").returncode == 0
    assert json.loads(key("ls", "--json").stdout) == [was | {"max_storage_bytes": 500 << 30}]
    assert "name a quota" in key("update", was["id"]).stderr
    assert 'there is no key "absent"' in key("update", "absent", "--max-memory", "1G").stderr
