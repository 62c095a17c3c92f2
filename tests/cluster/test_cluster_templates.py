"""A node keeps its templates the same as the store's."""

import json
import shutil
import time
import uuid

import pytest
from dayfly import HostFullError, NotFoundError, Sandbox

from archives import busybox
from fleet import FOLDER, GUEST_MIB, STORE, TEMPLATE, shell
from hosts import wait_until
from synthetic import Template

# No node has room for such a guest, so a create ends as soon as its template has been looked up.
HUGE_MIB = 8192


@pytest.fixture
def name(fleet):
    """A fresh template name, which no node has compared with the store yet."""
    chosen = f"test-{uuid.uuid4()}"
    yield chosen
    for node in fleet.nodes:
        shutil.rmtree(node.home / "templates" / chosen, ignore_errors=True)
    fleet.seaweed.delete(f"{FOLDER}/{chosen}.dayfly")


def push(fleet, kind, local_name, name):
    fleet.a.dayfly(kind, "push", local_name, f"{STORE}/{name}", environment=fleet.secrets)


def build(node, name, built):
    """Writes a fake template on the node, as if it had been built at the time `built`."""
    shutil.rmtree(node.home / "templates" / name, ignore_errors=True)
    return Template(node.home, name, (HUGE_MIB, 64), {}, {}, built=built)


def build_used_by(node, name):
    with pytest.raises(HostFullError):
        Sandbox.create(template=name, client=node.client)
    return json.loads((node.home / "templates" / name / "template.json").read_text())["built"]


@pytest.mark.slow
def test_a_node_starts_sandboxes_from_a_rebuild_that_it_was_not_told_of(fleet, a, b, name):
    def disk_in_sandbox():
        with fleet.create(on=b, template=name) as box:
            return int(shell(box, "cat /sys/block/vda/size")) // 2048

    push(fleet, "template", TEMPLATE, name)
    assert disk_in_sandbox() == 64
    rootfs = fleet.folder / "rebuilt.tar"
    rootfs.write_bytes(busybox())
    a.dayfly("template", "build", name, "--rootfs", rootfs, "--memory", GUEST_MIB, "--disk", "96M")
    push(fleet, "template", name, name)
    wait_until(lambda: disk_in_sandbox() == 96)


def test_a_pulled_template_follows_the_store_even_to_an_earlier_build(fleet, a, b, name):
    build(a, name, 2)
    push(fleet, "template", name, name)
    b.dayfly("template", "pull", f"{STORE}/{name}", environment=fleet.secrets)
    build(a, name, 1)
    push(fleet, "template", name, name)
    assert build_used_by(b, name) == 1
    # The node that pushed it has nothing to pull.
    assert build_used_by(a, name) == 1
    assert not (a.home / "templates" / name / "foreign").exists()


@pytest.mark.parametrize("is_pushed_later", [True, False])
def test_a_nodes_own_build_gives_way_only_to_a_later_push(fleet, a, b, name, is_pushed_later):
    build(a, name, 1)
    push(fleet, "template", name, name)
    ours = 2 if is_pushed_later else int(time.time())
    build(b, name, ours)
    assert build_used_by(b, name) == (1 if is_pushed_later else ours)


def test_a_node_that_missed_a_keys_own_template_does_not_take_the_shared_one(fleet, a, b, name):
    with b.connect(a.dayfly("key", "create", name, "--admin")) as client:
        own = f"key-{client.me().id}.{name}"
        build(b, name, 1)
        build(a, own, 2)
        push(fleet, "template", own, own)
        with pytest.raises(HostFullError):
            Sandbox.create(template=name, client=client)
        assert (b.home / "templates" / own).exists()

        shutil.rmtree(b.home / "templates" / own)
        client.remove_template(name)
    assert not fleet.seaweed.sizes(f"{FOLDER}/{own}.dayfly")
    assert (b.home / "templates" / name).exists() and not (a.home / "templates" / own).exists()


def test_a_removal_does_not_trust_a_recent_look_at_the_store(fleet, a, b, name):
    with b.connect(a.dayfly("key", "create", name, "--admin")) as client:
        own = f"key-{client.me().id}.{name}"
        build(b, name, 1)
        build(a, own, 2)
        with pytest.raises(HostFullError):
            Sandbox.create(template=name, client=client)
        push(fleet, "template", own, own)
        client.remove_template(name)
    assert (b.home / "templates" / name).exists() and not (a.home / "templates" / own).exists()


def test_a_node_uses_what_it_has_while_the_store_is_down(fleet, a, b, name):
    build(a, name, 1)
    push(fleet, "template", name, name)
    build(b, name, 2)
    fleet.proxy.go_away()
    assert build_used_by(b, name) == 2


def test_a_snapshot_in_the_store_is_not_taken_for_a_template(fleet, a, b, name):
    snapshot = build(a, name, 1).snapshot(name, {0: b"m" * 4096}, {0: b"d" * 4096})
    push(fleet, "snapshot", name, name)
    shutil.rmtree(snapshot)
    with pytest.raises(NotFoundError):
        Sandbox.create(template=name, client=b.client)

    with a.connect(a.dayfly("key", "create", name, "--admin")) as admin:
        admin.remove_template(name)
        assert fleet.seaweed.sizes(f"{FOLDER}/{name}.dayfly")
        fleet.seaweed.delete(f"{FOLDER}/{name}.dayfly")
        build(a, name, 1)
        push(fleet, "template", name, name)
        admin.remove_template(name)
        assert not fleet.seaweed.sizes(f"{FOLDER}/{name}.dayfly")
