"""Building, listing and removing templates, without a bake."""

import json
import os
import subprocess
import time

import pytest

from template_store import FAILED, TIMEOUT, base_packages, need, store_fixture, tool  # noqa: F401

RECIPE = """\
# A service.
memory = 1G
env = GREETING=hello there
file = notes.txt /etc/notes
setup = echo one \\
    two
start = sleep 1d
ready = true
"""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pakages = git", 'there is no key "pakages"'),
        ("memory = lots", '"memory" must be a size'),
        ("cpus = 2", '"cpus" is set twice'),
        ("apt-get install git", 'expected "key = value"'),
        ("FROM scratch", "for a Dockerfile, use --dockerfile"),
        ("pip = --index-url=x", "is no pip package's name"),
    ],
)
def test_a_mistake_is_named_with_its_line(store, line, words):
    error = store.refusal(f"# Mine.\ncpus = 1\n\n{line}\n")
    assert "mine.recipe: line 4: " in error
    assert words in error
    assert store.names() == ["base"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + RECIPE,
        RECIPE.replace("\n", "\r\n"),
        RECIPE.replace("\n", "  \t\n \u00a0").replace(" = ", "\t=   "),
        RECIPE.rstrip(),
    ],
    ids=["BOM", "CRLF", "spaces", "no last newline"],
)
def test_how_a_recipe_was_saved_makes_no_difference(store, saved):
    (store.folder / "notes.txt").write_text("notes")
    store.build(RECIPE, name="plain")
    store.build(saved)
    assert store.manifest() == store.manifest("plain")
    assert store.manifest()["setup"][-1] == "echo one two"


def test_an_empty_recipe_is_refused(store):
    assert "mine.recipe: it sets nothing" in store.refusal("")


def test_flags_override_the_recipe(store):
    store.build("cpus = 2\nmemory = 1G\n", "--memory", "3G")
    assert (store.manifest()["cpus"], store.manifest()["memory"]) == (2, 3072)
    assert "memory must be from" in store.refusal(None, "--memory", "64M")


def test_the_cpu_comes_from_the_flag_or_else_the_recipe(store):
    store.build(None, "--cpu", "x86-64-v2")
    assert store.manifest()["cpu"] == "x86-64-v2"
    store.build("cpu = x86-64-v3")
    assert store.manifest()["cpu"] == "x86-64-v3"
    store.build(None, "--cpu", "host")
    assert store.manifest()["cpu"] == "host"
    assert '"cpu" must be one of host, x86-64-v2' in store.refusal(None, "--cpu", "4")


def test_a_template_keeps_its_own_copy_of_each_file(store):
    (store.folder / "app").mkdir()
    (store.folder / "app/run").write_text("before")
    (store.folder / "app/run").chmod(0o750)
    store.build("file = app /opt/app")
    (store.folder / "app/run").write_text("after")

    source, destination = store.manifest()["file"]
    copy = store.templates / "mine/files" / source / "run"
    assert (copy.read_text(), copy.stat().st_mode & 0o777) == ("before", 0o750)
    assert destination == "/opt/app"


def test_the_same_packages_share_one_disk(store):
    store.build("packages = curl")
    assert (store.templates / "mine/root.ext4").samefile(store.templates / "base/root.ext4")


def test_an_imported_template_lends_nothing_to_a_build(store):
    pipe = "dayfly template export base | dayfly template import --name theirs"
    subprocess.run(pipe, shell=True, env=store.env, check=True, timeout=TIMEOUT)
    store.run("rm", "base")
    store.env["DAYFLY_MIRROR"] = f"file://{store.folder}/no-mirror"
    assert "theirs" not in store.build("packages = curl", status=FAILED)
    (store.templates / "theirs/foreign").unlink()
    store.build("packages = curl")
    assert (store.templates / "mine/root.ext4").samefile(store.templates / "theirs/root.ext4")


def test_a_template_that_downloads_gets_the_installer(store):
    need("pip")
    store.add_stand_in("with-pip", [*base_packages(), "python3-pip"])
    store.env["PIP_NO_INDEX"] = "1"
    assert 'packages of template "with-pip"' in store.build("pip = absent", status=FAILED)


@pytest.mark.parametrize("mib", [1000, 40960])
def test_another_disk_size_gives_a_sparse_copy(store, mib):
    store.build(f"disk = {mib}")
    disk = store.templates / "mine/root.ext4"
    groups = [line for line in tool("dumpe2fs", disk).splitlines() if line.startswith("Group ")]

    assert disk.stat().st_size == mib << 20
    assert disk.stat().st_blocks * 512 < 50 << 20
    assert f" {mib * 256}\n" in store.on_disk("stats -h").split("Block count:")[1]
    assert store.on_disk("cat origin") == "base"
    assert all("ITABLE_ZEROED" in line for line in groups if "Blocks" in line)
    assert (store.templates / "base/root.ext4").stat().st_size == 8 << 30


def test_a_disk_that_is_too_small_says_so(store):
    assert "a disk of 16 MiB is too small: it needs at least" in store.refusal("disk = 16")


@pytest.mark.parametrize("recipe", ["file = absent /x", "disk = 16", "rootfs = mine.recipe"])
def test_a_failed_build_changes_nothing(store, recipe):
    def contents():
        return {path: path.stat().st_ino for path in store.templates.rglob("*")}

    store.build("cpus = 2")
    before = contents()
    store.refusal(recipe)
    assert contents() == before
    store.build("cpus = 3")
    assert contents() != before


def test_templates_are_listed_in_order_and_removed(store):
    for name in ("zebra", "ant", "moth"):
        store.build("cpus = 2", name=name)
    listing = store.listing()
    assert list(listing) == ["ant", "base", "moth", "zebra"]
    assert (listing["ant"]["cpus"], listing["ant"]["baked"]) == (2, False)

    assert 'there is no template "absent"' in store.run(
        "rm", "absent", "ant", "base", status=FAILED
    )
    assert store.names() == ["moth", "zebra"]
    assert store.on_disk("cat origin", "moth") == "base"


@pytest.mark.parametrize("name", ["../home", ".hidden", "a/b", ""])
def test_a_name_cannot_leave_the_store(store, name):
    assert "cannot name a template" in store.run("rm", name, status=FAILED)
    assert store.names() == ["base"]


def test_a_newer_manifest_is_refused_but_can_be_removed(store):
    store.build("cpus = 2")
    (store.templates / "mine/template.json").write_text(json.dumps({"version": 2}))
    assert "version 2, newer than this build's 1" in store.run("bake", "mine", status=FAILED)
    assert "from a later Dayfly" in store.run("ls")
    store.run("rm", "mine")
    assert store.names() == ["base"]


@pytest.fixture
def stuck_build(store):
    """A build that waits for its tarball."""
    need("umoci", "jq")
    os.mkfifo(store.folder / "pipe")
    pipe = os.open(store.folder / "pipe", os.O_RDWR)
    with store.start("build", "stuck", "--no-bake", "--rootfs", "pipe") as build:
        assert any("unpacking" in line for line in build.stderr)
        yield build
        build.kill()
    os.close(pipe)


@pytest.mark.parametrize("later", [["ls"], ["build", "other", "--no-bake", "--cpus", "2"]])
def test_a_killed_build_is_swept_and_a_live_one_is_not(store, stuck_build, later):
    def hidden():
        return [name for name in store.names() if name.startswith(".")]

    store.run(*later)
    assert hidden() == [".stuck.lock", ".stuck.new"]
    stuck_build.kill()
    stuck_build.wait()
    store.run(*later)
    assert hidden() == []
    assert list((store.folder / "tmp").iterdir()) == []


def test_a_second_build_of_a_name_waits_for_the_first(store, stuck_build):
    with store.start("build", "stuck", "--no-bake", "--cpus", "2") as second:
        assert "waiting for another command" in second.stderr.readline()
        stuck_build.kill()
        assert second.wait(TIMEOUT) == 0
    assert store.names() == ["base", "stuck"]


def test_what_a_killed_bake_left_is_swept(store):
    (store.templates / "base/bake.new").mkdir()
    (store.templates / ".base.lock").touch()
    assert list(store.listing()) == ["base"]
    assert store.names() == ["base"]
    assert not (store.templates / "base/bake.new").exists()


@pytest.mark.parametrize(
    ("recipe", "flags", "policy"),
    [
        ("", [], None),
        ("Egress = Public", [], {"mode": "public"}),
        ("allow = a.test, B.test\nallow = c.test", [], {"allow": ["a.test", "b.test", "c.test"]}),
        ("egress = public", ["--allow", "a.test"], {"mode": "allow", "allow": ["a.test"]}),
        ("egress = public", ["--egress", "none"], None),
    ],
)
def test_the_network_of_a_setup_is_stored(store, recipe, flags, policy):
    store.build(f"setup = true\n{recipe}", *flags)
    stored = store.manifest().get("setup_egress")
    assert stored is None if policy is None else policy.items() <= stored.items()


@pytest.mark.parametrize(
    ("recipe", "flags", "words"),
    [
        ("egress = public", [], 'only a Dockerfile or a "setup" can use a network'),
        ("egress = all", [], "must be none or public"),
        ("setup = true\negress = public\nallow = a.test", [], 'it excludes "egress"'),
        ("setup = true\negress = public", ["--proxy", "http://a:b@c.test:1"], "can have no login"),
        ("cwd = app", [], "must be an absolute path"),
        ("memory = 1G", ["--target", "a"], "need a Dockerfile"),
        ("from = agent", ["--recipe", "mine.recipe", "--dockerfile", "a"], "a Dockerfile excludes"),
        ("allow = a.test", ["--recipe", "mine.recipe", "--dockerfile", "a"], "only for its"),
        (None, ["--dockerfile", "a", "--build-arg", "A"], '"A" is not NAME=VALUE'),
        ("from = debian-13\npip = a", [], "for Debian 12 only"),
    ],
)
def test_options_that_cannot_work_are_refused(store, recipe, flags, words):
    assert words in store.refusal(recipe, *flags)
    assert store.names() == ["base"]


def test_a_recipe_of_ones_own_comes_before_a_shipped_one_of_that_name(store):
    store.build("memory = 1G", name="docker")
    assert store.manifest("docker")["packages"] == store.manifest("base")["packages"]


def test_a_dockerfiles_cache_is_dropped_after_a_week_without_a_build(store):
    caches = store.templates.parent / "build-caches"
    for name, days in (("recent", 6), ("old", 8)):
        (caches / name / "cache").mkdir(parents=True)
        os.utime(caches / name, (time.time() - days * 86400,) * 2)
    store.listing()
    assert [path.name for path in caches.iterdir()] == ["recent"]
