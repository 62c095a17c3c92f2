"""Bundles from a store or a stream are untrusted. After each refusal, a control case shows that a
valid bundle is accepted."""

import copy
import json
import stat
import struct

import pytest
from bundle_file import LABEL, START, Bundle, File, packed, sha256
from homes import contents, noise

from layer_file import DATA, PAGE

# 16 GiB in 512 KiB.
BOMB_BLOCKS = 1 << 17
# Names a plain file. Behind a prefix of 29 bytes, PATH_MAX cuts it to the name of a link.
CUT_TO_A_LINK = "./" * 2031 + "/out-is-a-link"
HOME_FOLDERS = {"disks", "incoming", "run", "snapshots", "templates"}


@pytest.fixture(params=["pull", "import"])
def offer(request, folder):
    """A function that returns the arguments and stdin for pulling or importing a bundle."""

    def arguments(bundle):
        if request.param == "pull":
            return ["pull", bundle.put_into(folder)], None
        return ["import"], b"".join(bundle.parts())

    return arguments


@pytest.fixture
def refused(there, offer, tmp_path):
    def check(kind, hostile, control):
        def outside():
            return {name for name in contents(tmp_path) if not name.startswith(("store", "there"))}

        before = outside()
        arguments, stream = offer(hostile)
        error = there.refusal(kind, *arguments, stream=stream)
        assert there.published() == []
        assert outside() == before
        assert {path.name for path in there.folder.iterdir()} <= HOME_FOLDERS

        arguments, stream = offer(control)
        there.run(kind, *arguments, stream=stream)
        assert there.published() == ["bundle"]
        return error

    return check


def keys(**changes):
    return lambda bundle: bundle.keys.update(changes)


def claims(**changes):
    return lambda bundle: bundle["memory.1"].claims.update(changes)


def index(**changes):
    return lambda bundle: vars(bundle["memory.1"]).update(changes)


def extra(name):
    def add(bundle):
        bundle.files.append(copy.copy(bundle["state"]))
        bundle.files[-1].name = name

    return add


def without(name):
    return lambda bundle: bundle.files.remove(bundle[name])


def one_chunk(pages, data, zero_blocks=0, first=0):
    chunks = [(sha256(data), pages, packed(data, zero_blocks))]
    return index(runs=[(first, pages, DATA)], chunks=chunks)


LIES = {
    "a name that leads up": (extra("../../../escaped"), 'has no file "../../../escaped"'),
    "a name below a known one": (extra("state/../../escaped"), "has no file"),
    "a name from the root": (extra("/state"), "has no file"),
    "a name of the other kind": (extra("bake/state"), "has no file"),
    "a name twice": (extra("state"), "lists state twice"),
    "a name twice, spelled anew": (extra("disk.01"), "has no file"),
    "a layer too many": (extra("disk.32"), "has no file"),
    "a layer that is not used": (extra("disk.9"), "does not list"),
    "a file too few": (without("memory.0"), "memory.0 is missing"),
    "no snapshot.json": (without("snapshot.json"), "snapshot.json"),
    "its own name leads up": (keys(name="../../escaped"), "manifest is refused"),
    "its template's name leads up": (keys(template="../snapshots"), "manifest is refused"),
    "an index that leads up": (claims(index="../" * 20 + "lock"), "is no digest"),
    "a newer version": (keys(version=3, files="elsewhere"), "version 3, newer than"),
    "a newer index": (index(version=2), "version 2, newer than"),
    "a huge manifest": (keys(padding=" " * 100_000), "manifest is"),
    "a huge size": (claims(size=2**62), '"size"'),
    "a size below zero": (claims(size=-1), '"size"'),
    "more pages than fit": (claims(pages=2**40), "more pages than its size allows"),
    "more than the disk holds": (claims(size=2**40, pages=2**28), "MiB of space"),
    "another size than its index": (claims(size=2**40), "does not fit the manifest"),
    "a run past the end": (one_chunk(1, noise(1, 1), first=2**30), "do not fit the file"),
    "a chunk that is too long": (one_chunk(513, noise(1, 1)), "do not fit the file"),
    "a chunk that is too short": (one_chunk(2, noise(1, 1)), "does not fit its index"),
    "a bomb for a chunk": (one_chunk(1, b"", BOMB_BLOCKS), f"not decompress into {PAGE} bytes"),
    "a bomb for an index": (index(index_zero_blocks=BOMB_BLOCKS), "does not decompress into"),
    "other pages than were stored": (one_chunk(1, noise(1, 1)), "memory.1 is damaged"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_manifest_or_an_index_that_lies_is_refused(here, there, refused, small_disk, lie):
    small_disk(there.folder, 16)
    source = here.snapshot()
    hostile = Bundle("snapshot", source)
    change, words = LIES[lie]
    change(hostile)
    assert words in refused("snapshot", hostile, Bundle("snapshot", source))
    assert contents(there.stored("snapshot", "bundle")) == contents(source)


def test_keys_that_a_later_release_adds_are_skipped(here, there, offer):
    bundle = Bundle("snapshot", here.snapshot())
    keys(later=[1])(bundle)
    claims(later={})(bundle)
    arguments, stream = offer(bundle)
    assert there.run("snapshot", *arguments, stream=stream) == b"bundle\n"


def test_an_error_does_not_pass_control_characters_on(here, refused):
    source = here.snapshot()
    hostile = Bundle("snapshot", source)
    extra("\x1b[2Jname")(hostile)
    error = refused("snapshot", hostile, Bundle("snapshot", source))
    assert "[2Jname" in error
    assert "\x1b" not in error


def with_keys(kind, folder, **changes):
    """Returns a bundle with `changes` applied to its snapshot.json or template.json."""
    bundle = Bundle(kind, folder)
    path, changed = folder / f"{kind}.json", folder.parent / "changed.json"
    changed.write_text(json.dumps(json.loads(path.read_text()) | changes))
    bundle.files[bundle.files.index(bundle[path.name])] = File(path.name, changed)
    return bundle


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, "version 2, newer than"),
        ({"template": "../other"}, "template"),
        ({"source": "../" * 12}, "no sandbox's id"),
        ({"labels": {"a\x1b[2J": "b"}}, "label"),
        ({"egress": {"mode": "public", "pool": "10.0.0.0/8"}}, "this host's addresses"),
        ({"egress": {"mode": "allow", "allow": ["no rule"]}}, "its policy: "),
        ({"labels": {f"key{number}": "" for number in range(33)}}, "at most 32 labels"),
        ({"memory_mib": 2**40}, "memory_mib"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_snapshot_that_this_host_would_not_have_made_is_refused(here, refused, changes, words):
    source = here.snapshot()
    error = refused(
        "snapshot", with_keys("snapshot", source, **changes), Bundle("snapshot", source)
    )
    assert words in error
    assert "\x1b" not in error


@pytest.mark.parametrize(
    "path",
    ["../../../../secret", "ABSOLUTE", "out", "up/secret", "../kernel", CUT_TO_A_LINK],
    ids=lambda path: path[-20:],
)
def test_a_template_cannot_name_a_file_of_the_host_for_its_guest(here, there, tmp_path, path):
    secret = tmp_path / "secret"
    secret.touch()
    for name, source in (("hostile", path.replace("ABSOLUTE", str(secret))), ("control", "0")):
        files = here.template(name, file=["0", "/a", source, "/b"]).folder / "files"
        files.mkdir()
        (files / "0").touch()
        (files / "out-is-a-link").touch()
        (files / "out").symlink_to(secret)
        (files / "up").symlink_to(tmp_path)
        assert (files / source).resolve().exists()
    error = there.refusal("template", "import", stream=here.run("template", "export", "hostile"))
    assert "is not inside it" in error
    assert there.published() == []
    there.run("template", "import", stream=here.run("template", "export", "control"))


def frame(kind, payload=b""):
    return struct.pack("<IHH", len(payload), kind, 1) + payload


def entry(name, mode, *inside):
    """Returns the frames of one entry of a file tree, as guest/protocol.h defines them."""
    start = frame(50, struct.pack("<QqII", 0, 0, mode, 0) + name.encode())
    return b"".join([start, *inside, frame(52)])


def a_folder(name, *entries):
    return entry(name, stat.S_IFDIR | 0o755, *entries)


def a_file(name, mode=0o644):
    return entry(name, stat.S_IFREG | mode, frame(51, b"data"))


def a_link(name, target):
    return entry(name, stat.S_IFLNK | 0o777, frame(51, target.encode()))


def with_tree(template, tree):
    (template / "files.tree").write_bytes(tree)
    return Bundle("template", template)


TREES = {
    "a name that leads up": a_folder("files", a_file("../../../../escaped")),
    "a folder called ..": a_folder("files", a_folder("..", a_file("foreign"))),
    "a folder behind a link": a_folder(
        "files", a_link("up", "../../../.."), a_folder("up", a_file("escaped"))
    ),
    "a link for the whole": a_link("files", "../../.."),
    "a device": a_folder("files", entry("disk", stat.S_IFBLK | 0o666)),
    "no end": a_folder("files", a_file("0"))[:-1],
}


@pytest.mark.parametrize("tree", TREES)
def test_a_tree_of_files_stays_inside_its_template(here, there, refused, tree):
    template = here.template().folder
    control = with_tree(template, a_folder("files", a_file("0", 0o6755)))
    assert "files.tree" in refused("template", with_tree(template, TREES[tree]), control)
    assert (there.stored("template", "bundle") / "files/0").stat().st_mode == stat.S_IFREG | 0o755


def test_a_template_with_no_kernel_is_refused(here, refused):
    template = here.template().folder
    hostile = Bundle("template", template)
    without("kernel")(hostile)
    assert "kernel" in refused("template", hostile, Bundle("template", template))


def relabelled(part, **changes):
    label = dict(zip(("file", "chunk", "size"), LABEL.unpack_from(part), strict=True))
    return LABEL.pack(*(label | changes).values()) + part[LABEL.size :]


STREAMS = {
    "a newer version": (lambda parts: [START.pack(b"DAYFLYEX", 2, 0)], "version 2, newer than"),
    "a huge manifest": (lambda parts: [START.pack(b"DAYFLYEX", 1, 2**32 - 1)], "too large"),
    "an index too few": (lambda parts: [parts[0], *parts[2:]], "out of place"),
    "a chunk twice": (lambda parts: [*parts[:-1], parts[-2]], "out of place"),
    "no such file": (lambda parts: [*parts[:-1], relabelled(parts[-1], file=99)], "out of place"),
    "no such chunk": (lambda parts: [*parts[:-1], relabelled(parts[-1], chunk=1)], "out of place"),
    "a huge part": (lambda parts: [*parts[:-1], relabelled(parts[-1], size=2**31)], "too large"),
}


@pytest.mark.parametrize("flaw", STREAMS)
def test_a_stream_whose_parts_do_not_add_up_is_refused(here, there, flaw):
    parts = Bundle("snapshot", here.snapshot()).parts()
    change, words = STREAMS[flaw]
    assert words in there.refusal("snapshot", "import", stream=b"".join(change(parts)))
    assert there.published() == []
    there.run("snapshot", "import", stream=b"".join([*parts[:-2], parts[-1], parts[-2]]))
