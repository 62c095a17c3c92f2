"""The age of templates, and building them again. A script stands in for Debian's mirror."""

import json
import shutil
import time
from pathlib import Path

import pytest

from archives import Layout, entry, tar, wheel
from manual import example
from template_store import FAILED, base_packages, need, store_fixture  # noqa: F401

MIRROR = """#!/bin/sh -e
cd "$1"
shift 2
for file in kernel bzImage modules.cpio root.ext4; do cat {edition} >$file; done
mkdir -p modules
echo "$@" >>root.ext4
"""
RECIPE = """
memory = 1G
env = A=b
file = notes /etc/notes
setup = echo one
start = sleep 1d
"""
DAY = 24 * 3600


@pytest.fixture
def edition(store):
    """A file that holds what the mirror serves today. Without it the mirror fails."""
    prefix, edition = store.folder / "prefix", store.folder / "edition"
    shutil.copytree(Path(shutil.which("dayfly")).parents[1], prefix, symlinks=True)
    (prefix / "libexec/dayfly/dayfly-build-image").write_text(MIRROR.format(edition=edition))
    store.env["DAYFLY_PREFIX"] = str(prefix)
    edition.write_text("patched\n")
    (store.folder / "notes").mkdir()
    (store.folder / "notes/first").write_text("one")
    return edition


def update(store, *arguments, status=0):
    return store.run("update", "--no-bake", *arguments, status=status)


def stored(store, name):
    return (store.templates / "mine" / name).read_text(errors="replace")


def age(store):
    return store.listing()["mine"]["age_seconds"]


def test_a_new_template_is_as_old_as_the_packages_that_it_borrows(store, edition):
    manifest = store.templates / "base/template.json"
    lent = json.loads(manifest.read_text()) | {"built": int(time.time()) - 9 * DAY}
    manifest.write_text(json.dumps(lent))
    store.build(RECIPE)
    assert age(store) // DAY == 9
    assert [line.split()[-1] for line in store.run("ls").splitlines()] == ["AGE", *["9d00h"] * 2]
    store.build(RECIPE, "--refresh")
    assert age(store) < DAY


def test_an_update_renews_the_packages_and_needs_neither_the_recipe_nor_its_files(store, edition):
    store.build(RECIPE)
    before = store.manifest()
    (store.folder / "mine.recipe").unlink()
    shutil.rmtree(store.folder / "notes")
    assert (stored(store, "kernel"), age(store) > DAY) == ("kernel", True)

    update(store, "mine")
    assert (stored(store, "kernel"), age(store) > DAY) == ("patched\n", False)
    assert stored(store, "root.ext4").split() == ["patched", *base_packages()]
    assert stored(store, "files/0/notes/first") == "one"
    assert store.manifest() == before
    assert (store.templates / "base/kernel").read_text() == "kernel"


def test_an_update_keeps_a_stored_value_that_looks_like_a_comment(store, edition):
    """Release 0.1.0 stored the comment of an "env" line as a part of the value."""
    store.build("env = A=b  # note")
    manifest = store.templates / "mine/template.json"
    assert store.manifest()["env"] == ["A=b"]
    manifest.write_text(manifest.read_text().replace('"A=b"', '"A=b  # note"'))

    update(store, "mine")
    assert store.manifest()["env"] == ["A=b  # note"]


def test_an_update_fetches_the_downloads_again(store, edition):
    need("pip")
    wheels = store.folder / "wheels"
    wheels.mkdir()
    store.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    wheel(wheels, "tool", "1.0")
    store.build(RECIPE + "pip = tool\n")
    before = store.manifest()
    wheel(wheels, "tool", "2.0")
    assert "tool-2.0" not in stored(store, "files/pip/packages.tar")

    update(store, "mine")
    assert "tool-2.0" in stored(store, "files/pip/packages.tar")
    assert store.manifest() == before


def test_an_update_reads_the_tarball_again_from_any_folder(store, edition):
    need("umoci", "jq")
    rootfs = store.folder / "root.tar"
    rootfs.write_bytes(tar(entry("edition", b"first")))
    store.build(None, "--rootfs", "root.tar", "--disk", "32M")
    rootfs.write_bytes(tar(entry("edition", b"second")))
    store.folder /= "tmp"
    update(store, "mine")
    assert store.on_disk("cat /edition") == "second"


def test_an_update_takes_the_images_new_variables_and_keeps_the_recipes(store, edition):
    need("umoci", "jq")

    def publish(*variables):
        shutil.rmtree(store.folder / "layout", ignore_errors=True)
        layout = Layout(store.folder / "layout")
        layout.tag("1", layout.image([tar(entry("file"))], list(variables)))

    publish("VERSION=1", "GONE=1")
    store.build("image = layout:1\nenv = OWN=1\ndisk = 32M")
    publish("VERSION=2")
    update(store, "mine")
    assert store.manifest()["env"] == ["VERSION=2", "OWN=1"]


def test_a_failed_update_changes_nothing_and_the_next_name_has_its_turn(store, edition):
    store.build(RECIPE)
    before = stored(store, "template.json")
    edition.unlink()
    error = update(store, "absent", "mine", status=FAILED)
    assert 'there is no template "absent"' in error
    assert 'cannot update template "mine"' in error
    assert (stored(store, "template.json"), store.names()) == (before, ["base", "mine"])


def test_only_those_that_are_older_are_updated(store, edition):
    line = example("docs/install.md", "0 4 * * *", {"browser": "mine"})
    arguments = line.partition("dayfly template update")[2].split()
    store.build(RECIPE)
    update(store, *arguments)
    edition.write_text("later\n")
    update(store, *arguments)
    assert stored(store, "kernel") == "patched\n"


def test_a_template_of_another_host_is_not_built_here(store, edition):
    store.build(RECIPE)
    (store.templates / "mine/foreign").touch()
    assert "built on another host" in update(store, "mine", status=FAILED)
    (store.templates / "mine/foreign").unlink()
    update(store, "mine")
