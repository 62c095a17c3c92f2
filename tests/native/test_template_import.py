"""Templates from tarballs and images."""

import bz2
import gzip
import lzma
import random
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from archives import Layout, digest, docker_archive, entry, folder, symlink, tar
from template_store import FAILED, SYSTEM_PATH, need, store_fixture, tool  # noqa: F401

LOWER = tar(folder("etc"), entry("etc/kept", b"lower"), entry("etc/gone"), entry("etc/new", b"old"))
UPPER = tar(entry("etc/.wh.gone"), entry("etc/new", b"upper"))
ENV = ["PATH=/opt/bin", "TEXT=two\nlines"]
CONFINE = Path(__file__).parents[2] / "guest/confine.sh"


@pytest.fixture(autouse=True)
def tools():
    need("umoci", "jq")


def zstd(data):
    need("zstd")
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


def save(store, data):
    """As only root may read it, like what "docker save" writes."""
    path = store.folder / "an archive"
    path.write_bytes(data)
    path.chmod(0o600)
    return path


def assert_is_the_sample(store):
    assert store.on_disk("cat etc/kept") == "lower"
    assert store.on_disk("cat etc/new") == "upper"
    assert "gone" not in store.on_disk("ls etc")
    assert store.manifest()["env"][:2] == ENV


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd])
def test_a_tarball_becomes_the_disk(store, compress):
    store.build(None, "--rootfs", save(store, compress(LOWER)), "--disk", "64M")
    template = store.templates / "mine"
    assert store.on_disk("cat etc/kept") == "lower"
    assert (template / "kernel").samefile(store.templates / "base/kernel")
    assert {path.name: path.stat().st_gid for path in template.iterdir()} == dict.fromkeys(
        ["bzImage", "kernel", "modules.cpio", "root.ext4", "template.json"], 0
    )
    assert (template / "root.ext4").stat().st_size == 64 << 20
    tool("e2fsck", "-fn", template / "root.ext4")


def test_owners_set_id_bits_and_links_are_kept(store):
    archive = tar(
        entry("su", b"x", mode=0o4755),
        entry("private", b"secret", mode=0o2600, uid=1000, gid=100000),
        entry("twin", type=tarfile.LNKTYPE, linkname="su"),
        entry("dev/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        symlink("shadow", "/etc/shadow"),
    )
    store.build(None, "--rootfs", save(store, archive))
    assert re.search(r"Mode: +04755 .*User: +0 .*Links: 2", store.on_disk("stat su"), re.S)
    assert re.search(
        r"Mode: +02600 .*User: +1000 +Group: +100000", store.on_disk("stat private"), re.S
    )
    assert 'dest: "/etc/shadow"' in store.on_disk("stat shadow")


@pytest.mark.parametrize("form", ["layout", "OCI archive", "docker save", "docker save, gzip"])
def test_an_image_has_its_layers_applied_and_its_variables_first(store, form):
    layout = Layout(store.folder / "layout")
    source = layout.tag("1", layout.image([LOWER, UPPER], ENV))
    source.chmod(0o700)
    if form == "OCI archive":
        tool("tar", "-cf", source := store.folder / "oci.tar", "-C", layout.path, ".")
    elif form != "layout":
        archive = docker_archive([LOWER, UPPER], ENV)
        source = save(store, gzip.compress(archive) if "gzip" in form else archive)
    store.build(f"image = {source.name}\nenv = PATH=/mine")
    assert_is_the_sample(store)
    assert store.manifest()["env"][2:] == ["PATH=/mine"]


def test_a_tag_and_the_platform_choose_among_images(store):
    layout = Layout(store.folder / "layout")
    foreign = layout.image([LOWER], architecture="arm64")
    layout.tag("old", layout.image([LOWER]))
    layout.tag(
        "new", layout.document("index", manifests=[foreign, layout.image([LOWER, UPPER], ENV)])
    )
    layout.tag("foreign", {key: foreign[key] for key in ("mediaType", "digest", "size")})

    assert "add :TAG, one of old, new, foreign" in store.refusal(None, "--image", "layout")
    assert 'no image tagged "other"' in store.refusal(None, "--image", "layout:other")
    assert "is for linux/arm64" in store.refusal(None, "--image", "layout:foreign")
    store.build(None, "--image", "layout:new")
    assert_is_the_sample(store)


def test_a_layer_that_was_changed_is_refused(store):
    layout = Layout(store.folder / "layout")
    layout.tag("1", layout.image([LOWER]))
    store.build(None, "--image", "layout")
    layout.blob_path(digest(gzip.compress(LOWER, mtime=0))).write_bytes(gzip.compress(UPPER))
    assert "do not match their digests" in store.refusal(None, "--image", "layout")


@pytest.mark.parametrize(
    ("flag", "data", "words"),
    [
        ("--rootfs", b"", "it is empty"),
        ("--rootfs", b"text " * 1000, "cannot unpack it"),
        ("--rootfs", gzip.compress(LOWER)[:-20], "cannot decompress it"),
        ("--rootfs", docker_archive([LOWER]), "it is an image, not a root file system"),
        ("--rootfs", gzip.compress(tar(entry("bomb", bytes(40 << 20)))), "16 MiB is too small"),
        ("--rootfs", tar(entry("full", random.randbytes(15 << 20))), "16 MiB is too small"),
        ("--image", b"text " * 1000, "it is no tar archive"),
        ("--image", LOWER, "is it a root file system?"),
        ("--image", tar(entry("index.json", b"{")), "the image is damaged"),
    ],
    ids="empty text cut image bomb full no-tar tarball bad-index".split(),
)
def test_a_bad_source_gets_a_clear_error(store, flag, data, words):
    assert words in store.refusal(None, flag, save(store, data), "--disk", "16M")
    assert store.names() == ["base"]


def test_a_missing_tool_names_its_package(store):
    archive = save(store, LOWER)
    store.build(None, "--rootfs", archive)
    hide = 'mount --bind /dev/null "$(PATH=$0 command -v umoci)" && exec "$@"'
    store.prefix += ["--mount", "sh", "-c", hide, SYSTEM_PATH]
    assert "umoci is missing: apt-get install umoci" in store.refusal(None, "--rootfs", archive)


def escapes(outside):
    """Archives that would each write `outside`/victim."""
    climb = "../" * 20 + str(outside).lstrip("/")
    victim = entry("door/victim", b"changed")
    twin = entry("twin", type=tarfile.LNKTYPE, linkname=f"{outside}/victim")
    return {
        "dots": [entry(f"{climb}/victim", b"changed")],
        "absolute": [entry(f"{outside}/victim", b"changed")],
        "symlink": [symlink("door", outside), victim],
        "relative symlink": [symlink("door", climb), victim],
        "hard link": [twin, entry("twin", b"changed")],
    }


@pytest.mark.parametrize("flag", ["--rootfs", "--image"])
@pytest.mark.parametrize("escape", escapes("/"))
def test_a_hostile_archive_touches_nothing_outside(store, flag, escape):
    outside = store.folder / "outside"
    outside.mkdir()
    outside.chmod(0o777)
    victim = outside / "victim"
    victim.write_text("whole")
    victim.chmod(0o666)
    archive = save(store, tar(*escapes(outside)[escape]))

    with store.start("build", "mine", "--no-bake", flag, archive) as build:
        assert "unpacking" in build.communicate()[1]
    assert build.returncode in (0, FAILED)
    assert [path.read_text() for path in outside.iterdir()] == ["whole"]

    # The control: a careless reader of the same archive does the harm.
    with tarfile.open(archive) as careless:
        careless.extraction_filter = lambda member, _: member
        careless.extractall(store.folder / "tmp")
    assert victim.read_text() == "changed"


def test_an_image_cannot_bring_in_a_file_of_the_host(store):
    (store.folder / "host.tar").write_bytes(LOWER)
    layout = Layout(store.folder / "layout")
    layout.tag("1", layout.image([LOWER]))
    store.build(None, "--image", "layout")

    layer = layout.blob_path(digest(gzip.compress(LOWER, mtime=0)))
    layer.unlink()
    layer.symlink_to(store.folder / "host.tar")
    assert "the image lacks its layer" in store.refusal(None, "--image", "layout")


def test_the_step_that_parses_has_no_privilege_and_no_network(store):
    """What a parser that was taken over could do, beside the same as root."""
    probe = f"""
        touch made && echo works
        test -e {store.folder} && echo sees the host
        test -w /usr/bin && echo may write programs
        test -w /scratch || test -w {store.folder} && echo may replace results
        test "$(readlink /proc/self/ns/net)" = "$0" && echo has the network
        grep -qE '^ *0 +0 ' /proc/self/uid_map && echo is root
        test -n "$DAYFLY_HOME" && echo has the environment
        true
    """

    def findings(how):
        script = f'. "$0"; open_scratch out; {how} sh -c "$1" "$(readlink /proc/self/ns/net)"'
        command = [*store.prefix, "bash", "-ec", script, CONFINE, probe]
        return subprocess.check_output(command, cwd=store.folder, env=store.env).splitlines()

    assert findings("confine offline") == [b"works"]
    assert len(findings("")) == 7
