"""Huge pages: the template's huge layer, and the guest's free memory."""

import shutil
from pathlib import Path

import pytest

from cli import HOME, Sandbox, dayfly, start
from host import LINUX, kvm_counter
from stored import snapshot
from templates import template

pytestmark = pytest.mark.skipif(LINUX < (6, 7), reason="PAGEMAP_SCAN needs Linux 6.7")

CACHE = HOME / "run/huge-layers"


def maps_huge_layer(sandbox):
    return str(CACHE) in Path(f"/proc/{sandbox.inspect()['vmm_pid']}/maps").read_text()


def test_a_sandbox_its_fork_and_its_snapshot_share_the_templates_huge_pages(huge_layers):
    with Sandbox() as box:
        assert kvm_counter(box, "pages_2m") >= 5
        with box.fork() as child, snapshot(box), Sandbox("--from", "test") as copy:
            assert all(maps_huge_layer(one) for one in (box, child, copy))
            assert all(kvm_counter(one, "pages_2m") >= 5 for one in (child, copy))


def test_a_write_to_the_huge_layer_is_private_and_reaches_a_fork(huge_layers):
    """The page cache of a warm program is in the huge layer."""
    read = "head -c 4 /usr/bin/python3 | od -An -c"
    with Sandbox() as box, Sandbox() as other:
        original = box.shell(read)
        box.shell("printf mine | dd of=/usr/bin/python3 conv=notrunc")
        with box.fork() as child:
            assert [one.shell(read) for one in (child, other)] == ["m   i   n   e", original]


def test_free_memory_comes_in_huge_pages(box):
    if "[never]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("this host has turned transparent huge pages off")
    before = kvm_counter(box, "pf_taken")
    box.shell("dd if=/dev/zero of=/dev/shm/data bs=1M count=64")
    assert kvm_counter(box, "pf_taken") - before < (64 << 8) / 2


def test_without_its_huge_layer_a_sandbox_works_and_the_next_create_makes_it_again(huge_layers):
    """A sandbox in its caller's cgroup never makes the layer, which it would be charged for."""
    shutil.rmtree(CACHE / "base", ignore_errors=True)
    with start("create", "--foreground") as caller:
        plain = Sandbox.adopt(caller.stdout.readline())
        assert plain.shell("echo up") == "up"
        assert not maps_huge_layer(plain) and kvm_counter(plain, "pages_2m") == 0
        caller.terminate()
    with Sandbox() as box:
        assert maps_huge_layer(box)


@pytest.mark.slow
def test_the_layer_follows_its_template(huge_layers, tmp_path):
    recipe = "from = base\nmemory = 256M\nwarm = cat /proc/sys/kernel/random/uuid >/run/id\n"
    with template("test-huge", tmp_path, recipe) as name, Sandbox("--template", name) as old:
        (first,) = (CACHE / name).iterdir()
        dayfly("template", "bake", name)
        with Sandbox("--template", name) as new, old.fork() as child:
            assert first not in (CACHE / name).iterdir() and not maps_huge_layer(child)
            ids = [one.shell("cat /run/id") for one in (old, child, new)]
            assert ids[0] == ids[1] != ids[2]
    assert not (CACHE / name).exists()
