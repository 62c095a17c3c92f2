"""Templates from tarballs and images."""

import base64
import bz2
import gzip
import json
import lzma
import random
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from archives import OCI, Layout, digest, docker_archive, entry, folder, symlink, tar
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
    """Writes an archive that only root can read, as "docker save" does, and returns its path."""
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
        ["bzImage", "kernel", "modules.cpio", "modules.tree", "root.ext4", "template.json"], 0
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


REGISTRY = "127.0.0.1:8000"
# Serves a folder to the login that is its argument. It notes which logins the download was lent.
SERVER = f"""
import base64, glob, http.server, shutil, subprocess, sys

class Handler(http.server.SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return "{OCI}.manifest.v1+json" if "/manifests/" in path else super().guess_type(path)

    def do_GET(self):
        for lent in glob.glob("../home/templates/.*/scratch.*/auth.json"):
            shutil.copy(lent, "../lent.json")
        if self.headers["Authorization"] == "Basic " + sys.argv[1]:
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.end_headers()

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print(flush=True)
server.serve_forever()
"""
IMAGE = f"image = docker://{REGISTRY}/team/sample:1"
PASSWORD = 'p:a "s$s'
RIGHT, WRONG = (
    {"auth": base64.b64encode(f"me:{password}".encode()).decode()} for password in (PASSWORD, "old")
)
ELSEWHERE = {"auths": {"other.test": WRONG}}
RUNTIME, PODMAN, DOCKER = (
    "run/containers/auth.json",
    ".config/containers/auth.json",
    ".docker/config.json",
)


def configure(store, files):
    for name, content in files.items():
        path = store.folder / "operator" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def add_helper(store, name, server, user="me"):
    """Installs a Docker credential helper that only root can run, on the operator's PATH only."""
    answer = json.dumps({"ServerURL": server, "Username": user, "Secret": PASSWORD})
    script = f"""#!/bin/sh
        test "$1 $(cat)" = 'get {server}' && exec echo '{answer}'
        echo credentials not found in native keychain; exit 1
    """
    configure(store, {f"bin/docker-credential-{name}": script})
    (store.folder / f"operator/bin/docker-credential-{name}").chmod(0o700)
    store.env["PATH"] += f":{store.folder}/operator/bin"


@pytest.fixture
def registry(store):
    """A registry that serves IMAGE to the login RIGHT, in the store's network namespace."""
    need("skopeo", "ip")
    layout = Layout(store.folder / "layout")
    manifest = layout.image([LOWER, UPPER], ENV)
    repository = store.folder / "site/v2/team/sample"
    for part in ("blobs", "manifests"):
        (repository / part).mkdir(parents=True)
    for blob in layout.blob_path("sha256").iterdir():
        (repository / f"blobs/sha256:{blob.name}").symlink_to(blob)
    (repository / "manifests/1").symlink_to(layout.blob_path(manifest["digest"]))
    settings = f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'
    configure(store, {".config/containers/registries.conf": settings})
    store.env["XDG_RUNTIME_DIR"] = str(store.folder / "operator/run")
    add_helper(store, "vault", REGISTRY)
    add_helper(store, "empty", "other.test")

    command = ["unshare", "--net", sys.executable, "-c", SERVER, RIGHT["auth"]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=store.folder / "site", env=store.env, **pipes) as server:
        assert server.stdout.readline()
        store.prefix = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
        yield
        server.kill()


LOGINS = {
    "a later file": {RUNTIME: ELSEWHERE, PODMAN: "", DOCKER: {"auths": {REGISTRY: RIGHT}}},
    "the earlier file": {
        PODMAN: "\ufeff" + json.dumps({"auths": {REGISTRY: RIGHT}}, indent=1).replace("\n", "\r\n"),
        DOCKER: {"auths": {REGISTRY: WRONG}},
    },
    "the legacy file": {DOCKER: ELSEWHERE, ".dockercfg": {f"https://{REGISTRY}/v1/": RIGHT}},
    "the closest namespace": {
        PODMAN: {
            "auths": {REGISTRY: WRONG, f"{REGISTRY}/team": RIGHT, f"{REGISTRY}/team/sam": WRONG}
        }
    },
    "credHelpers": {
        DOCKER: {"auths": {REGISTRY: WRONG}, "credHelpers": {REGISTRY: "vault"}, "credsStore": "x"}
    },
    "credsStore": {RUNTIME: ELSEWHERE, DOCKER: {"auths": {REGISTRY: {}}, "credsStore": "vault"}},
    "past helpers that have none": {
        RUNTIME: {"credHelpers": {REGISTRY: "empty"}},
        DOCKER: {"auths": {REGISTRY: RIGHT}, "credsStore": "absent"},
    },
}


@pytest.mark.parametrize("where", LOGINS)
def test_the_download_gets_the_login_for_its_registry_and_no_other(store, registry, where):
    configure(store, LOGINS[where])
    store.build(IMAGE)
    assert_is_the_sample(store)
    lent = (store.folder / "lent.json").read_text()
    assert RIGHT["auth"] in lent and WRONG["auth"] not in lent


def test_a_mirror_gets_its_own_login(store, registry):
    settings = f"""
        [[registry]]
        location = "other.test"
        [[registry]]  # location = "other.test"
        location = "origin.test/all"
        [[registry.mirror]]
        location = '{REGISTRY}/team'
        insecure = true
    """
    logins = {"auths": {"other.test": WRONG, REGISTRY: RIGHT}}
    configure(store, {".config/containers/registries.conf": settings, DOCKER: logins})
    store.build("image = docker://origin.test/all/sample:1")
    assert WRONG["auth"] not in (store.folder / "lent.json").read_text()


def test_a_login_that_cannot_be_had_is_explained(store, registry):
    configure(store, {DOCKER: ELSEWHERE | {"credsStore": "absent"}})
    output = store.build(IMAGE, status=FAILED)
    assert "docker-credential-absent, which is not on the PATH" in output
    assert "unauthorized" in output.lower()
    configure(store, {DOCKER: '{"auths": "hunter2"}'})
    output = store.build(IMAGE, status=FAILED)
    assert f"{DOCKER} is no file of registry logins" in output and "hunter2" not in output


@pytest.mark.parametrize(
    ("name", "repository"),
    [
        ("alpine:3", "docker.io/library/alpine"),
        ("index.docker.io/team/app@sha256:00", "docker.io/team/app"),
    ],
)
def test_docker_hub_has_the_name_that_docker_gives_it(store, name, repository):
    add_helper(store, "hub", "https://index.docker.io/v1/", user="<token>")
    configure(store, {"moved/config.json": {"credsStore": "hub"}})
    store.env["DOCKER_CONFIG"] = str(store.folder / "operator/moved")
    program = Path(shutil.which("dayfly")).parents[1] / "libexec/dayfly/dayfly-find-logins"
    found = json.loads(subprocess.check_output([*store.prefix, program, name], env=store.env))
    assert {key: one["identitytoken"] for key, one in found["auths"].items()} == {
        repository: PASSWORD
    }


@pytest.mark.parametrize(
    ("name", "prefix", "location", "is_lent"),
    [
        ("app:1", "app:1", "copy:2", True),
        ("app", "app:latest", "copy:2", True),
        ("app@sha256:00", "app@sha256:00", "copy@sha256:00", True),
        ("app:1", "app:1", "copy", True),
        ("app:12", "app:1", "copy:2", False),
    ],
)
def test_a_mirror_of_one_tag_or_digest_gets_its_login(store, name, prefix, location, is_lent):
    settings = store.folder / "registries.conf"
    settings.write_text(f"""
        [[registry]]
        location = "origin.test/{prefix}"
        [[registry.mirror]]
        location = "mirror.test:5000/{location}"
    """)
    configure(store, {DOCKER: {"auths": {"mirror.test:5000": RIGHT}}})
    program = Path(shutil.which("dayfly")).parents[1] / "libexec/dayfly/dayfly-find-logins"
    command = [*store.prefix, program, f"origin.test/{name}", settings]
    found = json.loads(subprocess.check_output(command, env=store.env))
    assert list(found["auths"]) == ["mirror.test:5000/copy"] * is_lent


def test_the_images_user_and_directory_are_kept_beside_the_recipes(store):
    archive = docker_archive([LOWER], User="77", WorkingDir="srv", Cmd=["serve", "a b"])
    store.build(f"image = '{save(store, archive)}'\nuser = root\n")
    taken = {key: store.manifest()[key] for key in ("image_user", "image_cwd", "user")}
    assert taken == {"image_user": "77:0", "image_cwd": "/srv", "user": "root"}
