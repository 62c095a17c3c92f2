"""Diffs, merges, checkpoints, restores and promotions, through the API and the Python SDK."""

import pytest
from dayfly import Client, ConflictError, InvalidRequestError, NotFoundError, Sandbox

from manual import example


def test_a_diff_a_patch_and_a_merge(client, api):
    with Sandbox.create(client=client) as box:
        box.exec("echo base | tee both >kept")
        with box.fork() as child:
            child.exec("echo theirs | tee both >$(printf 'odd\\377'); ln -s both link")
            box.exec("echo ours >both")
            listed = child.diff(".")
            assert [(one.status, one.after.type) for one in listed] == [
                *[("modified", "file"), ("added", "symlink"), ("added", "file")]
            ]
            assert api.ok("GET", f"/v1/sandboxes/{child.id}/diff?path=link")["items"][0]["after"]
            assert child.patch("both").endswith(b"@@ -1 +1 @@\n-base\n+theirs\n")

            child.hibernate()
            with pytest.raises(ConflictError) as refused:
                box.merge(child, ".")
            assert (refused.value.status, refused.value.conflicts) == (409, ("/workspace/both",))
            assert box.merge(child, listed[2].path) == 1
            assert box.filesystem.read(listed[2].path) == b"theirs\n"


def test_a_restore_keeps_the_sandboxs_own_identity(client):
    with Sandbox.create(client=client, metadata={"who": "own"}) as box:
        scope = {"box": box}
        exec(example("docs/changes.md", "box.checkpoint()", {}), scope)
        assert (
            box.checkpoints() == [scope["point"]] and box.exec("test -e /etc/passwd").exit_code == 0
        )
        box.remove_checkpoint(scope["point"])
        snapshot, url = box.snapshot(), box.preview_url(80)
        with box.fork(metadata={"who": "other"}) as child:
            child.exec("touch won")
            assert box.restore(child).metadata == {"who": "own"}
            assert (child.info.parent_id, box.info.parent_id) == (box.id, None)
        assert [one.path for one in box.diff(".", since=snapshot)] == ["/workspace/won"]
        box.restore(snapshot)
        assert (box.filesystem.exists("won"), box.preview_url(80)) == (False, url)
        with Sandbox.create(client=client, from_snapshot=snapshot.id) as copy:
            assert copy.info.snapshot_id == snapshot.id
        client.remove_snapshot(snapshot.id)


def test_another_keys_state_is_out_of_reach(service, client, box):
    snapshot = box.snapshot()
    with (
        Client(service.url, service.new_key("stranger-of-changes")) as other,
        Sandbox.create(client=other) as theirs,
    ):
        point = box.checkpoint()
        for call in (
            lambda: theirs.restore(box),
            lambda: theirs.restore(snapshot),
            lambda: theirs.restore(point),
            lambda: theirs.merge(box),
            lambda: theirs.diff(since=snapshot),
        ):
            with pytest.raises(NotFoundError):
                call()
        with pytest.raises(InvalidRequestError):
            theirs.restore(f"../{box.info.key}.{snapshot.id}")
    box.restore(snapshot)
    client.remove_snapshot(snapshot.id)


def test_a_promotion_spares_other_forks_and_earlier_winners(box):
    first, second, third = box.fork_tree(3)
    with box.fork() as cousin, first, second:
        assert first.promote().deleted == []
        assert second.promote(cleanup_siblings=True).deleted == [third.id]
        assert {one.refresh().status for one in (box, cousin, first)} == {"running"}
    with pytest.raises(ConflictError):
        box.promote()
