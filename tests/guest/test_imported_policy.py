"""What a sandbox from another host's snapshot can reach. tests/cluster/store has the details."""

import json
import secrets

import pytest

from cli import Sandbox, dayfly
from internet import DATABASE, HTTP_PROXY, PROXY, WEB


@pytest.fixture(scope="module")
def pushed(running_internet, baked, tmp_path_factory):
    """The flags that start a sandbox from a pushed snapshot. The snapshot has an owner, a proxy and
    a rule that allows a private address."""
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
        """Starts a sandbox from the pushed snapshot and tries both servers. Returns the servers
        reached, whether the proxy was reached, and the sandbox's labels."""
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
