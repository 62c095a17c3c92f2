"""What leaves one home arrives in the other, and only what the other side lacks is moved."""

import filecmp
import json
import os
import pty
import subprocess
import tarfile
import threading

import pytest
from bundle_file import sha256
from homes import (
    CHUNK_PAGES,
    FAILED,
    TIMEOUT,
    FolderStore,
    chunks_in,
    contents,
    modes,
    noise,
    text,
    whole_chunks,
)

from layer_file import PAGE
from synthetic import MIB, SAMPLES

KINDS = ["snapshot", "template"]


def make(home, kind):
    """Creates a snapshot or a template named "login" that has both full and partial chunks."""
    memory = {2: noise(CHUNK_PAGES + 9, 1), 4000: text(3, 1), 16383: noise(1, 2)}
    if kind == "snapshot":
        return home.snapshot("login", memory)
    template = home.template("login", memory, file=["0", "/srv"]).folder
    tree = template / "files/0"
    (tree / "deep/empty").mkdir(parents=True)
    (tree / "deep").chmod(0o750)
    for name, mode, data in (
        ("run", 0o755, b"#!"),
        ("key", 0o400, noise(40, 3)),
        ("é ", 0o666, b""),
    ):
        (tree / name).write_bytes(data)
        (tree / name).chmod(mode)
    (tree / "near").symlink_to("deep")
    (tree / "far").symlink_to("/no/such/file")
    return template


def assert_arrived(source, copy):
    assert contents(copy) == contents(source)
    assert modes(copy / "files") == modes(source / "files")
    for path in source.rglob("*"):
        if path.is_file():
            twin = copy / path.relative_to(source)
            assert twin.stat().st_blocks * 512 <= path.stat().st_blocks * 512 + 4 * PAGE
            assert path.stat().st_size > 100 * MIB or filecmp.cmp(path, twin, shallow=False)


@pytest.mark.parametrize("kind", KINDS)
def test_it_arrives_through_a_store_with_its_holes(here, there, store, kind):
    source = make(here, kind)
    assert here.run(kind, "push", "login", store.url) == f"{store.url}login\n".encode()
    assert there.run(kind, "pull", store.url + "login") == b"login\n"
    assert_arrived(source, there.stored(kind, "login"))
    assert [one["name"] for one in there.tally(kind, "ls")] == ["login"]
    assert (there.published(), there.incoming()) == (["login"], [])


@pytest.mark.parametrize("kind", KINDS)
def test_it_arrives_through_a_pipe_with_its_holes(here, there, kind):
    source = make(here, kind)
    export = here.start(kind, "export", "login")
    assert there.finish(there.start(kind, "import", stdin=export.stdout)) == b"login\n"
    assert export.wait(TIMEOUT) == 0
    assert_arrived(source, there.stored(kind, "login"))


@pytest.mark.parametrize("kind", KINDS)
def test_it_takes_the_name_in_the_url_or_the_one_that_is_given(here, there, folder, kind):
    source = make(here, kind)
    assert here.tally(kind, "push", "login", folder.url + "v2")["url"] == folder.url + "v2"
    assert there.tally(kind, "pull", folder.url + "v2")["name"] == "v2"
    there.run(kind, "pull", folder.url + "v2", "--name", "pulled")
    there.run(kind, "import", "--name", "piped", stream=here.run(kind, "export", "login"))
    assert there.published() == ["piped", "pulled", "v2"]
    assert contents(there.stored(kind, "piped")) == contents(source)


def test_each_object_is_zstd_and_is_named_by_its_content(here, store):
    make(here, "snapshot")
    tally = here.tally("snapshot", "push", "login", store.url)
    sizes = store.sizes()
    assert tally["chunks_moved"] == len(chunks_in(store))
    assert tally["bytes_moved"] == sum(sizes.values())
    for key in sizes.keys() - {"login.dayfly"}:
        plain = subprocess.check_output(["zstd", "-d"], input=store.get(key))
        assert key in (f".chunks/{sha256(plain)}", f".indexes/{sha256(plain)}")
        assert len(plain) <= 2 * MIB


def test_pages_of_zeros_are_not_sent_and_arrive_as_holes(here, there, folder):
    here.snapshot("login", {0: noise(1, 1) + bytes(8 * MIB) + noise(1, 2)})
    here.run("snapshot", "push", "login", folder.url)
    files = json.loads(folder.get("login.dayfly"))["files"]
    # The third is the layer's index.
    assert [one["pages"] for one in files if one["name"] == "memory.1"] == [3]
    there.run("snapshot", "pull", folder.url + "login")
    assert (there.stored("snapshot", "login") / "memory.1").stat().st_blocks * 512 < 8 * PAGE


def test_only_the_change_moves_when_both_sides_have_the_template(here, there, store):
    template = here.template("mine", {0: noise(600, 1)}, {0: noise(600, 2)})
    here.run("template", "push", "mine", store.url)
    there.run("template", "pull", store.url + "mine")
    source = template.snapshot("login", {77: noise(50, 3)}, {})
    before = store.sizes()
    pushed = here.tally("snapshot", "push", "login", store.url)
    pulled = there.tally("snapshot", "pull", store.url + "login")
    added = sum(size for key, size in store.sizes().items() if key not in before)
    for size in (added, pushed["bytes_moved"], pulled["bytes_moved"]):
        assert 50 * PAGE < size < 52 * PAGE

    copy, theirs = there.stored("snapshot", "login"), there.stored("template", "mine")
    assert contents(copy) == contents(source)
    assert (copy / "memory.0").samefile(theirs / "bake/memory")
    assert (copy / "disk.0").samefile(theirs / "root.ext4")


def test_the_store_is_not_asked_to_move_what_the_other_side_has(here, there, bucket, proxy):
    here.snapshot()
    for moves in (True, False):
        here.run("snapshot", "push", "login", bucket.url)
        assert bool(proxy.chunks_asked()) == moves
        there.run("snapshot", "pull", bucket.url + "login", "--name", f"copy-{moves}".lower())
        assert bool(proxy.chunks_asked()) == moves


def test_a_change_in_one_place_moves_one_chunk_of_that_file(here, there, bucket, proxy):
    old = whole_chunks(5, "old")[0]
    new = old[: 5 * MIB] + noise(1, 1) + old[5 * MIB + PAGE :]
    here.template("old", disk={0: old})
    source = here.template("new", disk={0: new}).folder
    here.run("template", "push", "old", bucket.url + "mine")
    there.run("template", "pull", bucket.url + "mine")
    proxy.chunks_asked()

    expected = [f"/{bucket.seaweed.bucket}/{bucket.prefix}.chunks/{sha256(new[4 * MIB : 6 * MIB])}"]
    here.run("template", "push", "new", bucket.url + "mine")
    assert proxy.chunks_asked() == expected
    assert there.tally("template", "pull", bucket.url + "mine")["chunks_skipped"] >= 4
    assert proxy.chunks_asked() == expected
    assert contents(there.stored("template", "mine")) == contents(source)


def test_a_template_that_was_built_on_both_hosts_lends_its_chunks(here, there, folder):
    template = here.template("mine", disk=whole_chunks(3, 1))
    there.template("mine", disk=whole_chunks(3, 1))
    source = template.snapshot("login", {1: noise(1, 1)}, {})
    here.run("snapshot", "push", "login", folder.url)
    for at in range(0, 6 * MIB, 2 * MIB):
        folder.delete(f".chunks/{sha256(whole_chunks(3, 1)[0][at : at + 2 * MIB])}")
    there.run("snapshot", "pull", folder.url + "login")
    assert contents(there.stored("snapshot", "login")) == contents(source)


def test_a_file_that_has_been_written_since_is_not_taken_for_the_pulled_one(here, there, folder):
    source = here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    there.run("snapshot", "pull", folder.url + "login")
    with open(there.stored("snapshot", "login") / "memory.1", "r+b") as layer:
        layer.write(b"damage")
    there.run("snapshot", "pull", folder.url + "login", "--name", "again")
    assert contents(there.stored("snapshot", "again")) == contents(source)


def test_files_that_are_alike_or_empty_arrive(here, there, folder):
    source = here.template("mine").folder
    (source / "bzImage").write_bytes((source / "kernel").read_bytes())
    (source / "modules.cpio").write_bytes(b"")
    (source / "bake/stamp").write_bytes(bytes(5000))
    here.run("template", "push", "mine", folder.url)
    there.run(
        "template", "import", "--name", "piped", stream=here.run("template", "export", "mine")
    )
    assert contents(there.stored("template", "piped")) == contents(source)
    there.run("template", "rm", "piped")
    there.run("template", "pull", folder.url + "mine")
    assert contents(there.stored("template", "mine")) == contents(source)


def test_chunks_and_files_that_are_alike_are_pushed_once(here, there, bucket, proxy):
    source = here.template("mine", disk={0: text(CHUNK_PAGES, 1) * 4}).folder
    (source / "bzImage").write_bytes((source / "kernel").read_bytes())
    here.run("template", "push", "mine", bucket.url, "--repair")
    assert sum(request.stores for request in proxy.asked) == len(bucket.sizes())
    there.run("template", "pull", bucket.url + "mine")
    assert contents(there.stored("template", "mine")) == contents(source)


def test_several_chunks_move_at_a_time(here, there, bucket, proxy):
    def meet(request):
        if request.moves_chunk and not met.is_set():
            barrier.wait(TIMEOUT / 4)

    here.snapshot("login", whole_chunks(4, 1))
    proxy.rule = meet
    for home, *arguments in (
        (here, "push", "login", bucket.url),
        (there, "pull", bucket.url + "login"),
    ):
        met = threading.Event()
        barrier = threading.Barrier(4, met.set)
        home.run("snapshot", *arguments)
        assert met.is_set()


def test_chunks_are_stored_before_their_indexes_and_the_manifest_last(here, bucket, proxy):
    def note(request):
        if request.stores:
            stored = {one.path for one in proxy.served if one.stores}
            stored_before[request.path.partition(bucket.prefix)[2]] = len(stored)

    stored_before = {}
    here.snapshot("login", whole_chunks(3, 1))
    proxy.rule = note
    here.run("snapshot", "push", "login", bucket.url)
    assert stored_before["login.dayfly"] == len(bucket.sizes()) - 1
    indexes = [count for key, count in stored_before.items() if key.startswith(".indexes/")]
    assert min(indexes) == len(chunks_in(bucket))


def test_a_slow_transfer_shows_its_progress_on_stderr(here, bucket, proxy):
    here.snapshot("login", whole_chunks(2, 1))
    proxy.rule = lambda request: (request.size > PAGE and threading.Event().wait(1.1)) or None
    assert here.tally("snapshot", "push", "login", bucket.url)["name"] == "login"
    assert "pushing: " in here.stderr
    assert " of 5 MiB" in here.stderr


def test_a_snapshot_keeps_its_name_from_a_pull_or_an_import(here, there, folder):
    here.snapshot()
    theirs = there.snapshot("login", {9: noise(1, 9)})
    before = contents(theirs)
    here.run("snapshot", "push", "login", folder.url)
    stream = here.run("snapshot", "export", "login")
    for error in (
        there.refusal("snapshot", "pull", folder.url + "login"),
        there.refusal("snapshot", "import", stream=stream),
    ):
        assert 'there is a snapshot "login" already' in error
        assert "--name" in error
    assert contents(theirs) == before


@pytest.mark.parametrize(("kind", "other"), [KINDS, KINDS[::-1]])
def test_one_kind_is_not_taken_for_the_other(here, there, folder, kind, other):
    make(here, kind)
    here.run(kind, "push", "login", folder.url)
    assert f"it is a {kind}, not a {other}" in there.refusal(other, "pull", folder.url + "login")


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_not_there_is_named(here, there, store, kind):
    assert '"absent"' in here.refusal(kind, "push", "absent", store.url)
    assert '"absent"' in here.refusal(kind, "export", "absent")
    assert store.sizes() == {}
    store.put("other.dayfly", b"{}")
    error = there.refusal(kind, "pull", store.url + "absent")
    assert f"cannot pull {store.url}absent: the store has nothing of that name" in error


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "neither s3:// nor file://"),
        ("/srv/store/login", "neither s3:// nor file://"),
        ("https://example.test/login", "neither s3:// nor file://"),
        ("file://srv/login", "three slashes"),
        ("s3:///login", "names no bucket"),
        ("s3://../login", "names no bucket"),
        ("s3://key:hunter2@bucket/login", "credentials belong in the AWS variables"),
        ("s3://bucket/a/../login", "only letters"),
        ("s3://bucket/a//login", "only letters"),
        ("s3://bucket/.chunks/login", "only letters"),
        ("s3://bucket/login?hunter2", "only letters"),
        ("s3://bucket/a\nb/login", "not plain text"),
        ("s3://bucket/" + "a/" * 500, "too long"),
        ("s3://bucket/" + "a" * 64, "name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_url_is_refused_and_a_password_in_it_is_not_repeated(here, url, words):
    for arguments in (("push", "login", url), ("pull", url)):
        error = here.refusal("snapshot", *arguments)
        assert words in error
        assert "hunter2" not in error


def test_a_pull_needs_a_name_in_its_url(here, folder):
    assert "must end in a name" in here.refusal("snapshot", "pull", folder.url)


def test_a_url_with_the_ending_of_the_manifest_gets_a_hint(here, there, folder):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    assert "leave .dayfly out" in there.refusal("snapshot", "pull", folder.url + "login.dayfly")
    assert "hint" not in there.refusal("snapshot", "pull", folder.url + "absent")


def test_a_stream_does_not_go_to_or_come_from_a_terminal(here):
    here.snapshot()
    ours, terminal = pty.openpty()
    with open(ours, "rb"), open(terminal, "rb"):
        for process in (
            here.start("snapshot", "export", "login", stdout=terminal),
            here.start("snapshot", "import", stdin=terminal),
        ):
            here.finish(process, FAILED)
            assert "not a terminal" in here.stderr


def test_the_objects_in_a_folder_belong_to_its_owner(here, folder):
    here.snapshot()
    folder.folder.mkdir()
    os.chown(folder.folder, 4321, 1234)
    here.run("snapshot", "push", "login", folder.url)
    assert {(one.stat().st_uid, one.stat().st_gid) for one in folder.folder.rglob("*")} == {
        (4321, 1234)
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("carrier", ["store", "stream"])
def test_what_version_1_has_written_still_arrives(there, tmp_path, kind, carrier):
    for name in ("snapshot-1", "transfer-1"):
        with tarfile.open(SAMPLES / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path)
    sample = tmp_path / "transfer-1"
    flags = ["--trust"] if kind == "snapshot" else []
    if carrier == "store":
        there.run(kind, "pull", FolderStore(sample / "store").url + f"{kind}-1", *flags)
    else:
        there.run(kind, "import", *flags, stream=(sample / f"{kind}-1.stream").read_bytes())
    copy = there.stored(kind, f"{kind}-1")
    if kind == "snapshot":
        assert contents(copy) == contents(tmp_path / "snapshot-1")
    else:
        assert contents(SAMPLES / "template-1").items() < contents(copy).items()
        assert (copy / "files/0/run").read_text() == "#!/bin/sh\n"
        assert (copy / "files/0/run").stat().st_mode == 0o100755
        assert os.readlink(copy / "files/0/link") == "run"
