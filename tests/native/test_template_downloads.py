"""What a build fetches on the host: from folders, and from a server in a sealed namespace."""

import gzip
import json
import subprocess
import sys
import tarfile

import pytest

from archives import OCI, Layout, entry, npm_package, tar, wheel
from template_store import base_packages, need, store_fixture, tool  # noqa: F401

ADDRESS = "127.0.0.1:8000"
SERVER = f"""
import http.server, subprocess

class Handler(http.server.SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return "{OCI}.manifest.v1+json" if "/manifests/" in path else super().guess_type(path)

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print(flush=True)
server.serve_forever()
"""


@pytest.fixture
def site(store):
    """A folder that is served at ADDRESS, in the namespace where the store's commands run."""
    need("ip")
    store.add_stand_in("with-pip", [*base_packages(), "python3-pip"])
    store.add_stand_in("with-npm", [*base_packages(), "npm"])
    folder = store.folder / "site"
    folder.mkdir()
    command = ["unshare", "--net", sys.executable, "-c", SERVER]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=store.env, **pipes) as server:
        assert server.stdout.readline()
        store.prefix = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
        yield folder
        server.kill()


@pytest.fixture
def trace(store):
    """The path of a marker file that a package's code creates if it runs. Any user can create
    it."""
    folder = store.folder / "open"
    folder.mkdir()
    folder.chmod(0o777)
    return folder / "ran"


def configure(store, name, text):
    path = store.folder / "operator" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def run_plainly(store, *command):
    subprocess.run([*store.prefix, *command], cwd=store.folder / "tmp", env=store.env, check=False)


def downloaded(store, manager):
    with tarfile.open(store.templates / "mine/files" / manager / "packages.tar") as archive:
        return {member.name.removeprefix("./") for member in archive if member.isfile()}


@pytest.fixture
def pip_site(store, site):
    need("pip")
    settings = f"[global]\nno-index = true\nfind-links = http://{ADDRESS}/\n"
    configure(store, ".config/pip/pip.conf", settings)
    return site


@pytest.fixture
def npm_site(store, site):
    need("npm")
    configure(store, ".npmrc", f"registry=http://{ADDRESS}/\nupdate-notifier=false\n")
    return site


def publish(site, name, **fields):
    dist = {"tarball": f"http://{ADDRESS}/{npm_package(site, name, **fields).name}"}
    versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist, **fields}}
    about = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (site / name).write_text(json.dumps(about))


def test_pip_fetches_the_wheels_that_fit_the_guest(store, pip_site):
    wheel(pip_site, "top", requires=["native"])
    wheel(pip_site, "top", "2.0")
    fitting = wheel(pip_site, "native", tag="cp311-cp311-manylinux_2_28_x86_64")
    wheel(pip_site, "native", "2.0", tag="cp312-cp312-manylinux_2_28_x86_64")
    wheel(pip_site, "native", "3.0", tag="cp311-cp311-manylinux_2_39_x86_64")
    store.build("pip = top>=1,<2")
    assert downloaded(store, "pip") == {"top-1.0-py3-none-any.whl", fitting.name}
    assert store.manifest()["setup"][0] == "sh /tmp/dayfly-pip/install"


@pytest.mark.parametrize(
    "spec", ["source", f"source@http://{ADDRESS}/source-1.0.tar.gz", "carrier"]
)
def test_pip_builds_no_source_on_the_host(store, pip_site, trace, spec):
    setup = entry("source-1.0/setup.py", f"open('{trace}', 'w')".encode())
    (pip_site / "source-1.0.tar.gz").write_bytes(gzip.compress(tar(setup)))
    wheel(pip_site, "carrier", requires=[f"source @ http://{ADDRESS}/source-1.0.tar.gz"])

    words = "Could not find a version" if spec == "source" else "only wheels can be used"
    assert words in store.refusal(f"pip = {spec}")
    assert not trace.exists()
    run_plainly(store, "/usr/bin/python3", "-m", "pip", "download", "--no-build-isolation", spec)
    assert trace.exists()


def test_npm_fetches_a_tree_and_runs_no_script(store, npm_site, trace):
    publish(npm_site, "top", dependencies={"below": "^1"})
    publish(npm_site, "below", scripts={"postinstall": f"touch {trace}"})
    store.build("npm = top@1")
    assert {"node_modules/top/index.js", "node_modules/below/index.js"} <= downloaded(store, "npm")
    assert not trace.exists()
    run_plainly(store, "npm", "install", "--prefix", ".", "--no-audit", "top")
    assert trace.exists()


@pytest.mark.parametrize("scheme", ["file:", "git+file://"])
def test_npm_prepares_no_folder_or_repository_on_the_host(store, npm_site, trace, scheme):
    need("git")
    about = {"name": "local", "version": "1.0.0", "scripts": {"prepare": f"touch {trace}"}}
    (trace.parent / "package.json").write_text(json.dumps(about))
    for command in ("init", "add .", "-c user.name=a -c user.email=a commit -m a"):
        tool("git", "-C", trace.parent, *command.split())
    spec = f"local@{scheme}{trace.parent}"
    (store.folder / "mine.recipe").write_text(f"npm = {spec}")
    with store.start("build", "mine", "--no-bake") as build:
        output = build.communicate()[1]
    assert ("/bin/false" if "git" in scheme else "downloading with npm") in output
    assert not trace.exists()
    run_plainly(store, "npm", "install", "--prefix", ".", "--no-audit", spec)
    assert trace.exists()


def test_a_package_that_is_not_there_is_named(store, pip_site, npm_site):
    assert "the requirement absent" in store.refusal("pip = absent")
    assert f"{ADDRESS}/absent" in store.refusal("npm = absent")


@pytest.mark.parametrize("manager", ["pip", "npm"])
def test_a_spec_is_never_read_by_a_shell(store, pip_site, npm_site, trace, manager):
    spec = f"a;touch${{IFS}}{trace};$(touch${{IFS}}{trace})"
    store.refusal(f"{manager} = {spec}")
    assert not trace.exists()
    run_plainly(store, "sh", "-c", f"echo {spec}")
    assert trace.exists()


def test_downloads_have_no_privilege(store, site):
    need("pip")
    store.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(site)}
    secret = wheel(site, "secret")
    store.build("pip = secret")
    secret.chmod(0o640)
    assert "Permission denied" in store.refusal("pip = secret")


def test_an_image_is_pulled_from_a_registry(store, site):
    need("skopeo", "umoci", "jq")
    layout = Layout(store.folder / "layout")
    manifest = layout.image([tar(entry("pulled", b"yes"))], ["FROM=registry"])
    for folder in ("blobs", "manifests"):
        (site / "v2/sample" / folder).mkdir(parents=True)
    for blob in layout.blob_path("sha256").iterdir():
        (site / f"v2/sample/blobs/sha256:{blob.name}").symlink_to(blob)
    (site / "v2/sample/manifests/1").symlink_to(layout.blob_path(manifest["digest"]))
    settings = f'[[registry]]\nlocation = "{ADDRESS}"\ninsecure = true\n'
    configure(store, ".config/containers/registries.conf", settings)

    store.build(f"image = docker://{ADDRESS}/sample:1")
    assert store.on_disk("cat pulled") == "yes"
    assert store.manifest()["env"] == ["FROM=registry"]
    assert "reading manifest 2" in store.refusal(f"image = docker://{ADDRESS}/sample:2")
