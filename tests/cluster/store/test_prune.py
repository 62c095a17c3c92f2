"""`dayfly store prune` removes what nothing uses, whatever runs beside it."""

import json
import os
import re
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from bundle_file import index_key, sha256
from homes import FAILED, chunks_in, contents, helper_of, noise

from fault_proxy import Gate, after
from synthetic import SAMPLES
from vmm_process import wait_until

LONG_AGO = b"<LastModified>2001-01-01T00:00:00.000Z</LastModified>"
# More than a page of a listing, and more than a prune removes before it looks for pushes.
MANY = 1100


def prune(home, store):
    return home.tally("store", "prune", store.url)


def locks(store):
    return {key for key in store.sizes() if key.startswith(".locks/")}


def assert_whole(home, store, source):
    home.run("snapshot", "pull", store.url + source.name)
    assert contents(home.stored("snapshot", source.name)) == contents(source)


def hold(proxy, matches):
    """Holds the requests that match, until the gate is opened."""
    gate = Gate()
    proxy.rule = lambda request: gate() if matches(request) else None
    return gate


def removes(request, folder):
    return request.method == "DELETE" and f"/{folder}/" in request.path


def writes_manifest(request):
    return request.method == "PUT" and request.path.endswith(".dayfly")


def expire(proxy, keys):
    """Has the store list those objects as written long ago."""

    def age(entry):
        is_old = any(key.encode() in entry[0] for key in keys)
        return (
            re.sub(rb"<LastModified>.*</LastModified>", LONG_AGO, entry[0]) if is_old else entry[0]
        )

    proxy.edit = lambda request, body: (
        re.sub(rb"<Contents>.*?</Contents>", age, body) if request.lists else body
    )


def wait_for_words(process, words):
    assert any(words.encode() in line for line in process.stderr)


@pytest.fixture
def orphan(here, bucket, proxy):
    """A pushed snapshot whose manifest was deleted from the bucket. A new push skips every file."""
    source = here.snapshot()
    here.run("snapshot", "push", "login", bucket.url)
    bucket.delete("login.dayfly")
    return source


def test_only_what_no_manifest_uses_is_removed(here, there, store):
    template = here.template()
    kept = template.snapshot("kept", {1: noise(3, "kept")}, {5: noise(1, "kept")})
    template.snapshot("gone", {1: noise(3, "gone")}, {5: noise(1, "gone")})
    here.snapshot("replaced")
    here.run("template", "push", "mine", store.url)
    here.run("snapshot", "push", "kept", store.url)
    ours = store.sizes()
    here.run("snapshot", "push", "gone", store.url + "deeper/")
    for key in ("notes", ".chunks/notes", f"photos.chunks/{'0' * 64}"):
        store.put(key, b"someone else's")
    wanted = store.sizes()

    here.run("snapshot", "push", "replaced", store.url + "kept")
    here.run("snapshot", "push", "kept", store.url)
    here.run("snapshot", "push", "gone", store.url)
    store.delete("gone.dayfly")
    for draft in ("", ".chunks/", ".indexes/"):
        store.put(f"{draft}.dayfly-0123456789abcdef", b"half")
    before = store.sizes()

    assert prune(there, store) == {
        "objects_removed": len(before) - len(wanted),
        "bytes_removed": sum(before.values()) - sum(wanted.values()),
        "objects_kept": len(ours),
    }
    assert store.sizes() == wanted
    assert there.run("store", "prune", store.url.rstrip("/")) == b""
    assert f"in 0 objects, and kept {len(ours)}" in there.stderr
    assert_whole(there, store, kept)
    there.run("template", "pull", store.url + "mine")


def test_a_store_of_the_first_release_loses_nothing(there, tmp_path):
    with tarfile.open(SAMPLES / "transfer-1.tar.xz") as archive:
        archive.extractall(tmp_path / "sample")
    (indexes,) = (tmp_path / "sample").rglob(".indexes")
    before = contents(indexes.parent)
    tally = there.tally("store", "prune", f"file://{indexes.parent}")
    assert tally["objects_kept"] > tally["objects_removed"] == 0
    assert contents(indexes.parent) == before | {".locks": "a folder"}


@pytest.mark.parametrize("fault", ["manifest", "version", "name", "index", "missing index"])
def test_nothing_is_removed_if_a_manifest_or_an_index_cannot_be_read(here, store, fault):
    here.snapshot()
    here.run("snapshot", "push", "login", store.url)
    store.put(f".chunks/{sha256(b'unused')}", b"unused")
    manifest, index = store.get("login.dayfly"), index_key(store, "login", "memory.1")
    key, body = {
        "manifest": ("login.dayfly", manifest[:-1]),
        "version": ("login.dayfly", manifest.replace(b'"version":1', b'"version":3')),
        "name": ("login (1).dayfly", manifest),
        "index": (index, b"damage"),
        "missing index": (index, None),
    }[fault]
    store.put(key, body) if body else store.delete(key)

    before = store.sizes()
    assert key in here.refusal("store", "prune", store.url)
    assert store.sizes() == before
    if fault == "name":
        store.delete(key)
    here.run("snapshot", "push", "login", store.url, "--repair")
    assert prune(here, store)["objects_removed"] == 1


def test_a_manifest_that_links_to_nothing_is_not_taken_for_a_deleted_one(here, folder):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    (folder.folder / "login.dayfly").unlink()
    (folder.folder / "login.dayfly").symlink_to("elsewhere")
    assert "login.dayfly" in here.refusal("store", "prune", folder.url)
    assert chunks_in(folder)


def test_a_manifest_may_be_deleted_while_a_prune_reads_the_store(here, there, bucket, proxy):
    here.snapshot()
    here.run("snapshot", "push", "login", bucket.url)
    proxy.rule = (
        lambda request: bucket.delete("login.dayfly") if ".dayfly" in request.path else None
    )
    prune(there, bucket)
    assert bucket.sizes() == {}


LISTINGS = {
    "cut": lambda body: body[:-5],
    "empty": lambda body: b"",
    "another document": lambda body: b"<html><IsTruncated>false</IsTruncated></html>",
    "no next page": lambda body: body.replace(b">false<", b">true<"),
    "no time": lambda body: body.replace(b"LastModified", b"Other"),
    "foreign key": lambda body: body.replace(b"<Key>", b"<Key>x"),
    "long key": lambda body: body.replace(b"</Key>", b"x" * 3000 + b"</Key>"),
    "entities": lambda body: b"<!DOCTYPE a [<!ENTITY b 'c'>]>" + body[body.index(b"<List") :],
}


@pytest.mark.parametrize("damage", LISTINGS)
def test_nothing_is_removed_after_a_listing_that_is_not_sound(here, bucket, proxy, damage):
    here.snapshot()
    here.run("snapshot", "push", "login", bucket.url)
    before = bucket.sizes()
    proxy.edit = lambda request, body: LISTINGS[damage](body) if b"login.dayfly" in body else body
    assert re.search("listing is refused|not asked for", here.refusal("store", "prune", bucket.url))
    assert bucket.sizes() == before


def test_a_prune_waits_for_a_push_that_has_skipped_what_it_saw(here, there, bucket, proxy, orphan):
    gate = hold(proxy, writes_manifest)
    push = here.start("snapshot", "push", "login", bucket.url, "--json")
    wait_until(lambda: gate.held)
    chunks = chunks_in(bucket)
    pruning = there.start("store", "prune", bucket.url)
    wait_for_words(pruning, "waiting for a push")
    gate.opened.set()
    assert json.loads(here.finish(push))["chunks_moved"] == 0
    there.finish(pruning)
    assert chunks_in(bucket) == chunks
    assert_whole(there, bucket, orphan)


@pytest.mark.parametrize("hidden", [False, True], ids=["noticed", "control"])
def test_a_push_that_was_taken_for_dead_sends_it_all_again(
    here, there, bucket, proxy, orphan, hidden
):
    """In the control, its lock is put back. So it cannot know, and what it stores is not whole."""
    gate = hold(proxy, writes_manifest)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_until(lambda: gate.held)
    held = locks(bucket)
    expire(proxy, held)
    prune(there, bucket)
    assert bucket.sizes() == {}
    for key in held if hidden else []:
        bucket.put(key, b"")
    gate.opened.set()
    here.finish(push)
    if hidden:
        assert "is missing" in there.refusal("snapshot", "pull", bucket.url + "login")
    else:
        assert_whole(there, bucket, orphan)


def test_a_push_that_was_taken_for_dead_does_not_trust_its_own_indexes(here, there, bucket, proxy):
    source = here.snapshot()
    here.run("snapshot", "export", "login")
    gate = hold(proxy, lambda request: request.method == "PUT" and ".indexes/" in request.path)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_until(lambda: gate.held)
    expire(proxy, locks(bucket))
    assert prune(there, bucket)["objects_removed"] > 0
    gate.opened.set()
    here.finish(push)
    assert_whole(there, bucket, source)


@pytest.mark.parametrize("hidden", [False, True], ids=["noticed", "control"])
def test_a_push_waits_for_a_prune_that_is_removing_its_parts(
    here, there, bucket, proxy, orphan, hidden
):
    """In the control, the prune's lock is gone. The push then relies on a doomed chunk."""
    gate = hold(proxy, lambda request: removes(request, ".chunks"))
    pruning = there.start("store", "prune", bucket.url)
    wait_until(lambda: gate.held)
    for key in locks(bucket) if hidden else []:
        bucket.delete(key)
    push = here.start("snapshot", "push", "login", bucket.url)
    push.wait() if hidden else wait_for_words(push, "waiting for a prune")
    gate.opened.set()
    there.finish(pruning)
    here.finish(push)
    if hidden:
        assert "is missing" in there.refusal("snapshot", "pull", bucket.url + "login")
    else:
        assert_whole(there, bucket, orphan)


def test_a_prune_that_was_taken_for_dead_removes_nothing(here, there, bucket, proxy, orphan):
    gate = hold(proxy, lambda request: request.lists and ".chunks" in request.path)
    pruning = there.start("store", "prune", bucket.url)
    wait_until(lambda: gate.held)
    expire(proxy, locks(bucket))
    here.run("snapshot", "push", "login", bucket.url)
    gate.opened.set()
    there.finish(pruning, FAILED)
    assert "not renewed in time" in there.stderr
    assert_whole(there, bucket, orphan)


@pytest.mark.parametrize("folder_name", [".indexes", ".chunks"])
def test_a_prune_that_fails_leaves_no_index_without_its_chunks(
    here, there, bucket, proxy, orphan, folder_name
):
    refusals = iter([403])
    proxy.rule = lambda request: next(refusals, None) if removes(request, folder_name) else None
    assert "403" in there.refusal("store", "prune", bucket.url)
    assert not locks(bucket)
    here.run("snapshot", "push", "login", bucket.url)
    assert_whole(there, bucket, orphan)


def test_what_a_killed_push_left_is_removed_once_its_lock_expires(here, there, bucket, proxy):
    here.snapshot()
    gate = Gate()
    proxy.rule = after(2, lambda: gate() or 500)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_until(lambda: gate.held and len(chunks_in(bucket)) == 2)
    os.kill(helper_of(push), signal.SIGKILL)
    here.finish(push, FAILED)
    gate.opened.set()
    proxy.rule = lambda request: None

    held = locks(bucket)
    pruning = there.start("store", "prune", bucket.url)
    wait_for_words(pruning, "waiting for a push")
    assert len(chunks_in(bucket)) == 2
    expire(proxy, [key for key in held if ".snapshot." in key])
    there.finish(pruning)
    assert bucket.sizes() == {}


@pytest.mark.parametrize(("role", "words"), [("template.a", "push"), ("prune", "prune")])
def test_a_lock_counts_while_its_holder_renews_it(here, folder, role, words):
    here.snapshot()
    lock, heartbeat = (f".locks/{'a' * 32}.{ending}" for ending in (role, "alive"))
    folder.put(lock, b"")
    folder.put(heartbeat, b"")
    os.utime(folder.folder / lock, (1, 1))
    command = ["snapshot", "push", "login"] if role == "prune" else ["store", "prune"]
    waiting = here.start(*command, folder.url)
    wait_for_words(waiting, f"waiting for a {words}")
    os.utime(folder.folder / heartbeat, (1, 1))
    here.finish(waiting)
    assert lock not in locks(folder)


def test_an_interrupted_prune_gives_its_lock_up(there, bucket, proxy, orphan):
    gate = hold(proxy, lambda request: removes(request, ".chunks"))
    pruning = there.start("store", "prune", bucket.url, start_new_session=True)
    wait_until(lambda: gate.held)
    assert locks(bucket)
    os.killpg(pruning.pid, signal.SIGINT)
    there.finish(pruning, -signal.SIGINT)
    gate.opened.set()
    wait_until(lambda: not locks(bucket))


def test_a_push_that_may_not_delete_holds_no_prune_up(here, there, bucket, proxy):
    source = here.snapshot()
    proxy.rule = lambda request: 403 if request.method == "DELETE" else None
    here.run("snapshot", "push", "login", bucket.url)
    assert locks(bucket)
    proxy.rule = lambda request: None
    prune(there, bucket)
    assert not locks(bucket)
    assert_whole(there, bucket, source)


def test_a_long_prune_makes_way_for_a_push_and_then_goes_on(here, there, bucket, proxy, orphan):
    unused = {f".chunks/{sha256(str(number).encode())}" for number in range(MANY)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: bucket.put(key, b""), unused))
    gate = hold(proxy, lambda request: removes(request, ".chunks"))
    pruning = there.start("store", "prune", bucket.url)
    wait_until(lambda: gate.held)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_for_words(push, "waiting for a prune")
    proxy.served.clear()
    gate.opened.set()
    here.finish(push)
    there.finish(pruning)

    later = proxy.served[list(map(writes_manifest, proxy.served)).index(True) :]
    assert any(removes(request, ".chunks") for request in later)
    assert any("continuation-token" in request.path for request in proxy.asked)
    assert chunks_in(bucket).isdisjoint(unused)
    assert_whole(there, bucket, orphan)


def test_a_clusters_fork_is_removed_once_it_has_been_abandoned(here, folder):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    shared = set(folder.sizes())
    manifest = json.loads(folder.get("login.dayfly"))
    manifest["files"][0] |= {"private": True, "index": "1" * 64}
    for name in ("dayfly-live", "dayfly-old", "dayfly-killed"):
        folder.put(f"{name}.dayfly", json.dumps(manifest).encode())
        folder.put(f"{name}.indexes/{'1' * 64}", b"index")
        folder.put(f"{name}.chunks/{'2' * 64}", b"chunk")
    folder.delete("dayfly-killed.dayfly")
    for name in ("dayfly-old", "login"):
        os.utime(folder.folder / f"{name}.dayfly", (1, 1))

    assert prune(here, folder)["objects_removed"] == 5
    assert {key.partition(".")[0] for key in folder.sizes().keys() - shared} == {"dayfly-live"}
    assert len(list(folder.folder.glob("dayfly-*"))) == 3


def test_a_full_disk_can_be_pruned(here, folder, small_disk):
    here.snapshot("login", {0: noise(3 * 512, 1)})
    small_disk(folder.folder, 5)
    here.refusal("snapshot", "push", "login", folder.url)
    with pytest.raises(OSError, match="No space"):
        folder.put("ballast", bytes(5 << 20))
    assert prune(here, folder)["objects_removed"] > 0
    assert list(folder.sizes()) == ["ballast"]


@pytest.mark.parametrize(
    ("url", "words"),
    [("fleet", "neither s3:// nor file://"), ("s3://", "no bucket"), ("file://", "whole path")],
)
def test_a_bad_url_is_refused(here, url, words):
    assert words in here.refusal("store", "prune", url)


def test_a_folder_that_is_not_there_is_not_made(here, folder):
    assert "No such file" in here.refusal("store", "prune", folder.url)
    assert not folder.folder.exists()
