"""What a sandbox from another host's snapshot can reach. tests/cluster/store has the details."""

import json
import secrets

import pytest

from cli import Sandbox, dayfly
from internet import DATABASE, HTTP_PROXY, PROXY, WEB


@pytest.fixture(scope="module")
def pushed(running_internet, baked, tmp_path_factory):
    """The flags that start from a snapshot with a private address, a proxy and an owner."""
    folder, name = tmp_path_factory.mktemp("pushed"), f"pushed-{secrets.token_hex(4)}"
    (folder / "key").write_text(secrets.token_hex(32))
    key = ["--key-file", folder / "key"]
    policy = ["--allow", WEB, "--allow", DATABASE, "--proxy", f"http://{PROXY}:{HTTP_PROXY}"]
    with Sandbox(*policy, "--label", "dayfly/owner=5a391e00") as box:
        dayfly("snapshot", "create", box.id, name)
    try:
        dayfly("snapshot", "push", name, f"file://{folder}/store/", *key)
        yield ["--from", f"file://{folder}/store/{name}", *key]
    finally:
        dayfly("snapshot", "rm", name)


@pytest.mark.long
def test_a_snapshot_at_a_url_widens_nothing_unless_it_is_trusted(pushed, internet):
    def visit(*flags):
        """The servers that are reached, whether the proxy is, and the labels."""
        internet.forget()
        with Sandbox(*pushed, *flags) as box:
            box.exec("curl", "-s", f"http://{WEB}/", f"http://{DATABASE}/", status=None)
            reached = {address for _, address, _ in internet.arrivals()}
            return reached - {PROXY}, PROXY in reached, json.dumps(box.inspect()["labels"])

    assert visit() == (set(), False, "{}")
    assert visit("--proxy", "none") == ({WEB}, False, "{}")
    _, through_proxy, labels = visit("--trust")
    assert (through_proxy, "dayfly/owner" in labels) == (True, True)
    assert visit("--trust", "--proxy", "none")[0] == {WEB, DATABASE}

    assert b"dropped its proxy" in dayfly("run", *pushed, "--", "true").stderr
