"""Finding sandboxes: the filter, the pages, what an admin sees, and each key's metrics."""

import re

import dayfly
import pytest
from dayfly import Client, Sandbox

from harness import wait_until


@pytest.fixture(scope="module")
def own(service):
    with Client(service.url, service.new_key("finder")) as made:
        yield made
        for one in Sandbox.list(client=made):
            one.kill()


@pytest.fixture(scope="module")
def admin(service):
    with Client(service.url, service.admin_key) as made:
        yield made


def ids(client, **options):
    return [one.id for one in Sandbox.list(client=client, **options)]


def test_a_filter_pages_through_its_matches_while_some_end(own, api):
    tags = [{"job": "a&b", "part": str(number)} for number in range(3)]
    made = [Sandbox.create(client=own, metadata=one) for one in [*tags, {"job": "other"}]]
    wanted = ids(own, metadata={"job": "a&b"})
    assert sorted(wanted) == sorted(one.id for one in made[:3])
    assert ids(own, metadata=tags[1]) == [made[1].id]
    assert ids(own, metadata={"job": "a"}) == []

    first = Sandbox.list(client=own, metadata={"job": "a&b"}, limit=2)
    first[1].kill()
    last = Sandbox.list(client=own, metadata={"job": "a&b"}, limit=1, after=first.next)
    with pytest.raises(dayfly.InvalidRequestError, match="of any page"):
        Sandbox.list(client=own, after="junk")
    assert ([one.id for one in first + last], last.next) == (wanted, None)
    for bad in ("job", '{"job": 1}'):
        assert api.get("/v1/sandboxes", params={"metadata": bad}).status_code == 400


def test_only_an_admin_lists_and_kills_those_of_other_keys(own, client, admin):
    theirs = Sandbox.create(client=own, metadata={"whose": "theirs"})
    with pytest.raises(dayfly.ForbiddenError, match="admin"):
        ids(client, all=True)
    with pytest.raises(dayfly.NotFoundError):
        Sandbox(client._transport, theirs.info).kill()

    assert theirs.id not in ids(admin)
    (found,) = Sandbox.list(client=admin, all=True, metadata={"whose": "theirs"})
    assert (found.id, found.info.key) == (theirs.id, own.me().id)
    with pytest.raises(dayfly.NotFoundError):
        found.exec("true")
    found.kill()
    assert own.record(theirs.id).status == "ended"


def figures(client):
    lines = re.findall(r'^dayfly_key_(\w+){key="\w+",name="(.+)"} (.+)', client.metrics(), re.M)
    return {(key, name): float(value) for name, key, value in lines}


def has_audited_the_end(service, box):
    return f'"end","sandbox":"{box.id[:13]}' in service.audit_log()


def test_the_metrics_have_each_keys_usage_and_keep_what_has_ended(service, admin):
    with Client(service.url, service.new_key("metered")) as metered:
        assert {*figures(metered).values()} == {0}
        with Sandbox.create(client=metered, allow=["web.test"]) as box:
            box.exec("curl -fsS http://web.test/; head -c 4M /dev/urandom >file; sync")
            wait_until(lambda: figures(metered)["metered", "disk_bytes"] >= 4 << 20)
            live = {name: value for (_, name), value in figures(metered).items()}
            with box.fork() as child:
                forked = figures(metered)
                assert forked["metered", "sent_bytes_total"] < 2 * live["sent_bytes_total"]
                assert forked["metered", "sandboxes"] == 2
        assert all(value > 0 for value in live.values()) and len(live) == 6
        assert {key for key, _ in figures(metered)} == {"metered"}

        used = [metered.record(one.id).usage for one in (box, child)]
        expected = pytest.approx(sum(one.cpu_ms for one in used) / 1000)
        assert figures(admin)["metered", "cpu_seconds_total"] == expected
        wait_until(lambda: has_audited_the_end(service, box))
        ended = figures(admin)
    assert ended["metered", "cpu_seconds_total"] == expected
    assert (ended["metered", "memory_bytes"], ended["metered", "sandboxes"]) == (0, 0)
    assert ("tests", "sandboxes") in ended
    service.restart()
    assert figures(admin)["metered", "cpu_seconds_total"] == 0
