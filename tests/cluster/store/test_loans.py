"""A fork that one node of a cluster lends to another, here with no guest and no Nomad."""

import contextlib
import json
import os

import pytest
from homes import lender, manifest_of, noise, objects

POLICY = {"mode": "allow", "allow": ["10.0.0.1"], "proxy": "http://alice:hunter2@proxy.test"}
# zstd leaves noise as it is. The second is that of the template in homes.py.
CHANGE, OF_TEMPLATE = noise(3, "change"), noise(5, "memory")


@pytest.fixture
def lent(here, folder, key):
    @contextlib.contextmanager
    def lend(*arguments):
        process = lender(here, key, folder.url + "dayfly-fork", "login", *arguments)
        assert process.stdout.readline() == b"lent\n", process.stderr.read()
        yield folder.url + "dayfly-fork"
        here.finish(process)

    return lend


@pytest.fixture
def source(here):
    return here.snapshot("login", {1: CHANGE}, egress=POLICY, labels={"dayfly/owner": "5a391e00"})


def test_it_keeps_its_policy_and_owner_and_the_store_sees_none_of_it(
    there, folder, key, other_key, source, lent
):
    with lent() as url:
        stored = b"".join(objects(folder).values())
        for telling in (CHANGE[:64], OF_TEMPLATE[:64], b"hunter2", bytes.fromhex("28b52ffd")):
            assert telling not in stored
        policy, facts = json.loads(there.finish(lender(there, key, url)))
        assert (policy, facts["labels"]) == (POLICY, manifest_of(source)["labels"])

        there.finish(lender(there, other_key, url), 1)
        assert "another key" in there.stderr
        assert "it is encrypted" in there.refusal("snapshot", "pull", url)
    assert not [name for name in folder.sizes() if name.startswith("dayfly-")]


def test_a_node_takes_no_fork_that_is_not_encrypted(here, there, folder, key, source):
    here.run("snapshot", "push", "login", folder.url + "dayfly-fork")
    there.finish(lender(there, key, folder.url + "dayfly-fork"), 1)
    assert "it is not encrypted" in there.stderr


@pytest.mark.parametrize("remembered", [True, False])
def test_a_template_that_the_store_has_is_not_sent_again(
    here, there, folder, key, source, lent, remembered
):
    here.run("template", "push", "of-login", folder.url)
    if not remembered:
        os.removexattr(source / "memory.0", "user.dayfly.chunks")
    before = folder.sizes()
    with lent() as url:
        added = objects(folder).items() - {(name, folder.get(name)) for name in before}
        assert all(name.startswith("dayfly-fork.") for name, _ in added)
        assert not any(CHANGE[:64] in body for _, body in added)
        there.finish(lender(there, key, url))
    assert folder.sizes() == before


def test_a_store_cannot_change_the_template_under_a_fork(here, there, folder, key, source, lent):
    here.run("template", "push", "of-login", folder.url)
    (name,) = (name for name, body in objects(folder).items() if OF_TEMPLATE[:64] in body)
    folder.put(name, folder.get(name).replace(OF_TEMPLATE[:64], bytes(range(64))))
    with lent() as url:
        there.finish(lender(there, key, url), 1)
        assert "a part of memory.0, is damaged" in there.stderr
    with lent("repair") as url:
        there.finish(lender(there, key, url))
