"""Encrypted bundles: a store or a stream can neither read them nor change them unnoticed."""

import hashlib
import json
import os
import tarfile

import pytest
from bundle_file import LABEL, START
from encrypted_bundle import Key, split_references
from homes import CHUNK_PAGES, FolderStore, chunks_in, contents, noise, objects, whole_chunks

from manual import example, shell
from synthetic import SAMPLES

KINDS = ["snapshot", "template"]
# zstd leaves noise as it is, so only encryption hides this.
SECRET = noise(CHUNK_PAGES + 1, "secret")


def make(home, kind="snapshot"):
    if kind == "snapshot":
        return home.snapshot("login", {2: SECRET})
    return home.template("login", {2: SECRET}).folder


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


@pytest.mark.parametrize("kind", KINDS)
def test_it_arrives_through_a_store(here, there, store, key, kind):
    source = make(here, kind)
    here.run(kind, "push", "login", store.url, key.flag)
    there.run(kind, "pull", store.url + "login", key.flag)
    assert contents(there.stored(kind, "login")) == contents(source)
    assert here.tally(kind, "push", "login", store.url + "again", key.flag)["chunks_moved"] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_it_arrives_through_a_stream_that_shows_nothing(here, there, key, kind):
    source = make(here, kind)
    plain, stream = (here.run(kind, "export", "login", *flags) for flags in ([], [key.flag]))
    for telling in (SECRET[:64], b"login", b'"pages"'):
        assert telling in plain
        assert telling not in stream
    there.run(kind, "import", key.flag, stream=stream)
    assert contents(there.stored(kind, "login")) == contents(source)


def test_a_store_has_no_content_and_no_digest_of_it(here, key, other_key, tmp_path):
    make(here)
    stores = plain, first, second = [FolderStore(tmp_path / name) for name in "abc"]
    for store, flags in zip(stores, ([], [key.flag], [other_key.flag]), strict=True):
        here.run("snapshot", "push", "login", store.url, *flags)
    assert SECRET[:64] in b"".join(objects(plain).values())

    digests = [name.partition("/")[2] for name in plain.sizes() if "/" in name]
    everything = b"".join([*map(str.encode, first.sizes()), *objects(first).values()])
    for telling in (SECRET[:64], *map(str.encode, digests), *map(bytes.fromhex, digests)):
        assert telling not in everything
    assert first.sizes().keys() & second.sizes().keys() == {"login.dayfly"}


def test_the_objects_are_as_the_format_says(here, folder, key):
    make(here)
    here.run("snapshot", "push", "login", folder.url, key.flag)
    reader, stored = Key(key.digits), objects(folder)
    manifest = reader.manifest(stored["login.dayfly"])
    assert (manifest["stored_as"], manifest["template"]) == ("login", "of-login")

    seen, data = {"login.dayfly"}, b""
    names = [reader.name(bytes.fromhex(file["index"])) for file in manifest["files"]]
    assert json.loads(stored["login.dayfly"])["indexes"] == [name.hex() for name in names]
    for name in names:
        index, chunks = split_references(name, stored[f".indexes/{name.hex()}"])
        assert reader.name(hashlib.sha256(reader.unpack(index, name)).digest()) == name
        for chunk in chunks:
            pages = reader.unpack(stored[f".chunks/{chunk.hex()}"], chunk)
            assert reader.name(hashlib.sha256(pages).digest()) == chunk
            data += pages
        seen |= {f".indexes/{name.hex()}", *(f".chunks/{chunk.hex()}" for chunk in chunks)}
    assert seen == stored.keys()
    assert SECRET in data
    nonces = [body[-24:] for name, body in stored.items() if name.startswith(".chunks/")]
    assert len(set(nonces)) == len(nonces)


@pytest.mark.parametrize("carrier", ["store", "stream"])
@pytest.mark.parametrize(
    ("sender", "receiver", "words"),
    [
        ("key", None, "it is encrypted\nhint: give its key with --key-file"),
        ("key", "other_key", "it is encrypted with another key"),
        (None, "key", "it is not encrypted"),
    ],
)
def test_only_the_key_that_it_was_sent_with_fits(
    request, here, there, folder, carrier, sender, receiver, words
):
    right, wrong = (
        [request.getfixturevalue(one).flag] if one else [] for one in (sender, receiver)
    )
    here.snapshot()
    if carrier == "store":
        here.run("snapshot", "push", "login", folder.url, *right)
        arguments, stream = ["snapshot", "pull", folder.url + "login"], None
    else:
        arguments, stream = ["snapshot", "import"], here.run("snapshot", "export", "login", *right)
    assert words in there.refusal(*arguments, *wrong, stream=stream)
    assert there.published() == []
    there.run(*arguments, *right, stream=stream)


@pytest.mark.parametrize("verb", [["create"], ["run", "true"]], ids=["create", "run"])
def test_a_sandbox_starts_from_a_url_only_with_its_key(here, there, folder, key, other_key, verb):
    def refusal(*flags):
        return there.refusal(verb[0], *flags, *verb[1:])

    here.snapshot()
    here.run("snapshot", "push", "login", folder.url, key.flag)
    assert "hint: give its key" in refusal("--from", folder.url + "login")
    assert "another key" in refusal("--from", folder.url + "login", other_key.flag)
    for flag in (key.flag, "--trust"):
        assert "are for a snapshot at a URL" in refusal("--from", "login", flag)


def test_a_change_to_any_object_is_found(here, there, folder, key):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url, key.flag)
    pull = ["snapshot", "pull", folder.url + "login", key.flag]
    stored = objects(folder)
    for kind in (".indexes/", ".chunks/"):
        name, another, *_ = (name for name in stored if name.startswith(kind))
        body = stored[name]
        flips = [flipped(body, at) for at in (0, -1, -30, -34, -40, -70)]
        for changed in (*flips, body[:-1], b"", stored[another]):
            folder.put(name, changed)
            assert f"{name}, a part of" in there.refusal(*pull)
        folder.put(name, body)

    envelope = json.loads(stored["login.dayfly"])
    text = envelope["encrypted"]
    for changed in ("AB"[text[0] == "A"] + text[1:], text[4:], "!", "AAAA"):
        folder.put("login.dayfly", json.dumps(envelope | {"encrypted": changed}).encode())
        assert "its manifest is refused" in there.refusal(*pull)
    assert there.published() == []
    folder.put("login.dayfly", stored["login.dayfly"])
    there.run(*pull)


def test_a_change_to_a_stream_is_found(here, there, key):
    here.snapshot()
    stream = here.run("snapshot", "export", "login", key.flag)
    first_index = START.size + START.unpack_from(stream)[2] + LABEL.size
    for at in (first_index, len(stream) - 50):
        error = there.refusal("snapshot", "import", key.flag, stream=flipped(stream, at))
        assert "it is not what was encrypted" in error
    assert there.published() == []


def test_a_store_cannot_answer_with_another_bundle_of_the_same_key(here, there, folder, key):
    for name in ("login", "admin"):
        here.snapshot(name)
        here.run("snapshot", "push", name, folder.url, key.flag)
    folder.put("login.dayfly", folder.get("admin.dayfly"))
    error = there.refusal("snapshot", "pull", folder.url + "login", key.flag)
    assert 'it was pushed as "admin"' in error
    there.run("snapshot", "pull", folder.url + "admin", key.flag)


def test_an_encrypted_template_keeps_its_name_from_a_snapshot(here, folder, key):
    here.snapshot()
    here.run("template", "push", "of-login", folder.url + "login", key.flag)
    assert "the store has a template" in here.refusal("snapshot", "push", "login", folder.url)


def test_a_key_file_may_be_as_people_type_it(here, there, key):
    here.snapshot()
    stream = here.run("snapshot", "export", "login", key.flag)
    key.path.write_text(f"\ufeff\r\n  {key.digits[:32].upper()} {key.digits[32:]}\t\r\n\r\n")
    there.run("snapshot", "import", key.flag, stream=stream)


@pytest.mark.parametrize(
    "text",
    [None, "", "hunter2", "a" * 63, "a" * 65, "a" * 63 + "g", "a" * 64 + "\0", " " * 5000],
    ids=range(8),
)
def test_with_a_bad_key_file_nothing_is_pushed(here, folder, key, text):
    here.snapshot()
    key.path.unlink() if text is None else key.path.write_text(text)
    error = here.refusal("snapshot", "push", "login", folder.url, key.flag)
    assert "the key file: " in error
    assert "hunter2" not in error
    assert not folder.folder.exists()


def test_a_prune_needs_no_key_to_tell_what_is_used(here, there, store, key, other_key):
    source = here.snapshot("login", whole_chunks(3, 1))
    ways = {"plain": [], "first": [key.flag], "second": [other_key.flag]}
    for name, flags in ways.items():
        here.run("snapshot", "push", "login", store.url + name, *flags)
    wanted = store.sizes()
    here.snapshot("gone")
    here.run("snapshot", "push", "gone", store.url, key.flag)
    store.delete("gone.dayfly")
    assert len(store.sizes()) > len(wanted)

    assert there.tally("store", "prune", store.url)["objects_kept"] == len(wanted)
    assert store.sizes() == wanted
    for name, flags in ways.items():
        there.run("snapshot", "pull", store.url + name, *flags)
        assert contents(there.stored("snapshot", name)) == contents(source)
        there.run("snapshot", "rm", name)


@pytest.mark.parametrize("fault", ["a name", "the count", "missing", "another", "the envelope"])
def test_nothing_is_pruned_if_an_encrypted_index_cannot_be_read(here, folder, key, fault):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url, key.flag)
    folder.put(f".chunks/{'0' * 64}", b"unused")
    envelope = json.loads(folder.get("login.dayfly"))
    index, another, *_ = (f".indexes/{name}" for name in envelope["indexes"])
    name, body = {
        "a name": (index, flipped(folder.get(index), -40)),
        "the count": (index, flipped(folder.get(index), -36)),
        "missing": (index, None),
        "another": (index, folder.get(another)),
        "the envelope": ("login.dayfly", json.dumps(envelope | {"indexes": ["../x"]}).encode()),
    }[fault]
    folder.put(name, body) if body else folder.delete(name)

    before = folder.sizes()
    assert name in here.refusal("store", "prune", folder.url)
    assert folder.sizes() == before
    here.run("snapshot", "push", "login", folder.url, "--repair", key.flag)
    assert here.tally("store", "prune", folder.url)["objects_removed"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_push_without_a_key_does_not_replace_what_is_encrypted(here, folder, key, kind):
    getattr(here, kind)("login")
    here.run(kind, "push", "login", folder.url, key.flag)
    before = objects(folder)
    error = here.refusal(kind, "push", "login", folder.url)
    assert "is encrypted" in error and "--key-file" in error
    assert objects(folder) == before

    folder.delete("login.dayfly")
    here.run(kind, "push", "login", folder.url)
    here.run(kind, "push", "login", folder.url, key.flag)
    assert "encrypted" in json.loads(folder.get("login.dayfly"))


def unpack_samples(folder):
    for name in ("snapshot-1", "transfer-2"):
        with tarfile.open(SAMPLES / f"{name}.tar.xz") as archive:
            archive.extractall(folder)
    return folder / "transfer-2"


@pytest.mark.parametrize("source", ["snapshot-1", "dayfly-loan", "stream"])
def test_what_version_2_has_written_still_arrives(there, tmp_path, source):
    sample = unpack_samples(tmp_path)
    flags = ["--trust", "--key-file", sample / "key", "--name", "copy"]
    if source == "stream":
        there.run("snapshot", "import", *flags, stream=(sample / "snapshot-1.stream").read_bytes())
    else:
        there.run("snapshot", "pull", FolderStore(sample / "store").url + source, *flags)
    copy, original = contents(there.stored("snapshot", "copy")), contents(tmp_path / "snapshot-1")
    if source == "dayfly-loan":  # which has a manifest of its own
        del copy["snapshot.json"], original["snapshot.json"]
    assert copy == original


def test_a_clusters_encrypted_fork_keeps_its_plain_files_until_it_is_abandoned(there, tmp_path):
    store = FolderStore(unpack_samples(tmp_path) / "store")
    store.delete("snapshot-1.dayfly")
    os.utime(store.folder / "dayfly-loan.dayfly")
    there.run("store", "prune", store.url)
    assert json.loads(store.get("dayfly-loan.dayfly"))["plain"]["files"]
    assert chunks_in(store)
    flags = ["--key-file", tmp_path / "transfer-2/key"]
    there.run("snapshot", "pull", store.url + "dayfly-loan", *flags)

    os.utime(store.folder / "dayfly-loan.dayfly", (1, 1))
    there.run("store", "prune", store.url)
    assert store.sizes() == {}


def test_the_example_of_the_manual(here, bucket, tmp_path):
    source = here.snapshot()
    script = example("docs/transfer.md", "openssl rand", {"s3://bucket/fleet/": bucket.url})
    shell(script, tmp_path, env=here.env)
    assert json.loads(bucket.get("login.dayfly"))["version"] == 2
    assert contents(here.stored("snapshot", "copy")) == contents(source)
