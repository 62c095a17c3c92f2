"""What the store sees of a fork that goes to another node. tests/cluster/store has the rest."""

import json
import random

from fleet import TEMPLATE

# zstd leaves noise as it is, so only encryption hides it.
SECRET = random.Random(1).randbytes(64 << 10)


def test_a_fork_is_encrypted_in_the_store_and_keeps_its_policy(fleet, a, b):
    def keep(request, body):
        if request.method == "GET" and not request.lists:
            fetched[request.path] = body
        return body

    fetched = {}
    parent = fleet.create(on=a, template=TEMPLATE, allow=["web.test"], egress_rate=4096)
    parent.filesystem.write("secret", SECRET)
    unchanged, fleet.proxy.edit = fleet.proxy.edit, keep
    try:
        with fleet.only(b):
            child = parent.fork()
    finally:
        fleet.proxy.edit = unchanged

    assert child.filesystem.read("secret") == SECRET
    policy = json.loads(b.dayfly("egress", "show", "--json", child.id))
    assert (policy["allow"], policy["rate"]) == (["web.test"], 4096)
    stored = b"".join(fetched.values())
    assert len(stored) > len(SECRET)
    assert not any(SECRET[at : at + 64] in stored for at in range(0, len(SECRET), 4096))
    manifests = [body for path, body in fetched.items() if path.endswith(".dayfly")]
    assert any(json.loads(body).get("encrypted") for body in manifests if body.startswith(b"{"))
