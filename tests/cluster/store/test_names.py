"""Snapshots and templates share a store's names, and neither kind replaces the other."""

import json

import pytest
from homes import contents

from fault_proxy import Gate, after
from vmm_process import wait_until


@pytest.fixture
def namesakes(here):
    return {"snapshot": here.snapshot("web"), "template": here.template("web").folder}


@pytest.mark.parametrize(("first", "second"), [("template", "snapshot"), ("snapshot", "template")])
def test_a_push_does_not_replace_the_other_kind(here, there, store, namesakes, first, second):
    here.run(first, "push", "web", store.url)
    before = store.sizes()
    for flags in ([], ["--repair"]):
        error = here.refusal(second, "push", "web", store.url, *flags)
        assert f"the store has a {first} of that name" in error
    assert store.sizes() == before
    there.run(first, "pull", store.url + "web")
    assert contents(there.stored(first, "web")) == contents(namesakes[first])

    here.run(first, "push", "web", store.url)
    store.delete("web.dayfly")
    here.run(second, "push", "web", store.url)


def test_a_later_version_keeps_its_name_and_a_damaged_manifest_does_not(here, folder, namesakes):
    folder.put("web.dayfly", json.dumps({"version": 99, "kind": "template"}).encode())
    assert "has a template" in here.refusal("snapshot", "push", "web", folder.url)
    folder.put("web.dayfly", b'{"version": 1, "ki')
    here.run("snapshot", "push", "web", folder.url)


def test_of_two_kinds_that_are_pushed_at_once_the_first_stays(
    here, there, bucket, proxy, namesakes
):
    gate = Gate()
    proxy.rule = after(0, gate)
    first = here.start("template", "push", "web", bucket.url)
    wait_until(lambda: gate.held)
    proxy.rule = lambda request: None
    assert "a template is being pushed" in here.refusal("snapshot", "push", "web", bucket.url)
    here.run("snapshot", "push", "web", bucket.url + "other")
    gate.opened.set()
    here.finish(first)
    there.run("template", "pull", bucket.url + "web")
