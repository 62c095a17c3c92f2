"""What a snapshot may bring to another host, and what stays on its own."""

import shutil
import subprocess

import pytest
from bundle_file import LABEL, START
from homes import contents, manifest_of

from synthetic import SAMPLES

PROXY = "http://proxy.test:3128"
OWNER = "5a391e00"


@pytest.fixture(params=["pull", "import"])
def move(request, here, there, folder):
    """Takes "login" from here to there under a name, and returns its manifest there."""

    def run(name, *flags):
        if request.param == "pull":
            here.run("snapshot", "push", "login", folder.url)
            there.run("snapshot", "pull", folder.url + "login", "--name", name, *flags)
        else:
            stream = here.run("snapshot", "export", "login")
            there.run("snapshot", "import", "--name", name, *flags, stream=stream)
        return manifest_of(there.stored("snapshot", name))

    return run


def test_rules_for_private_addresses_are_dropped_and_named(here, there, move):
    private = ["10.1.2.3", "169.254.169.254:80", "192.168.0.0/16", "100.64.0.1"]
    public = ["web.test", "192.0.2.0/24:443", "0.0.0.0/0"]
    rules = [*private[:2], public[0], private[2], *public[1:], private[3]]
    policy = {"mode": "allow", "allow": rules, "deny": ["10.9.9.9"], "rate": 5, "quota": 7}
    source = here.snapshot(egress=policy)

    assert move("plain") == manifest_of(source) | {"egress": policy | {"allow": public}}
    assert [rule for rule in rules if f"address {rule}\n" in there.stderr] == private
    assert "--trust" in there.stderr
    assert move("trusted", "--trust") == manifest_of(source)
    assert "dropped" not in there.stderr


def test_rules_for_private_names_are_dropped_and_named(here, there, move):
    private = ["*.internal", "*.service.consul:8500", "db.corp", "vault", "*.arpa"]
    public = ["*.web.test", "internal.web.test", "*.notinternal.test", "*.googledomains.com"]
    source = here.snapshot(egress={"mode": "allow", "allow": private[:2] + public + private[2:]})

    assert move("plain")["egress"] == {"mode": "allow", "allow": public}
    assert [rule for rule in private + public if f"name {rule}\n" in there.stderr] == private
    assert move("trusted", "--trust") == manifest_of(source)


def test_with_only_private_rules_it_may_reach_nothing(here, move):
    here.snapshot(egress={"mode": "allow", "allow": ["10.0.0.0/8"]})
    assert move("plain")["egress"] == {"mode": "allow", "allow": []}


@pytest.mark.parametrize(
    "rules", [{}, {"mode": "public"}, {"mode": "allow", "allow": ["web.test", "10.0.0.1"]}]
)
def test_without_its_proxy_it_has_no_egress(here, there, move, rules):
    policy = rules | {"proxy": PROXY, "deny": ["ads.test"]}
    here.snapshot(egress=policy)
    assert move("plain")["egress"] == {"mode": "none", "deny": ["ads.test"]}
    assert f"dropped its proxy {PROXY}, so it has no egress" in there.stderr
    assert "--proxy together with --allow or --egress" in there.stderr
    for rule in rules.get("allow", []):
        assert there.stderr.count(f" {rule}") == 1
    assert move("trusted", "--trust")["egress"] == policy


def test_the_labels_of_the_service_are_dropped(here, there, move):
    labels = {"dayfly/owner": OWNER, "job": "42", "dayfly/later": ""}
    here.snapshot(labels=labels)
    assert move("plain")["labels"] == {"job": "42"}
    assert "dropped its label dayfly/owner" in there.stderr
    assert move("trusted", "--trust")["labels"] == labels


@pytest.mark.parametrize(
    "policy", [{"mode": "public", "proxy": ""}, {"mode": "allow", "allow": ["web.test"], "rate": 9}]
)
def test_a_policy_that_only_narrows_arrives_as_it_is(here, there, move, policy):
    source = here.snapshot(egress=policy)
    move("plain")
    assert contents(there.stored("snapshot", "plain")) == contents(source)
    assert "--trust" not in there.stderr


def test_a_trusted_copy_and_one_that_is_not_do_not_change_each_other(here, there, move):
    """A host shares the files of both, since they are the same in the store."""
    source = here.snapshot(egress={"mode": "allow", "allow": ["10.0.0.1"]})
    move("first", "--trust")
    assert move("second")["egress"]["allow"] == []
    move("third", "--trust")
    for name in ("first", "third"):
        assert contents(there.stored("snapshot", name)) == contents(source)


def test_a_stream_cannot_name_itself_into_the_snapshots_of_an_api_key(here, there):
    shutil.copytree(SAMPLES / "key-1", there.folder)
    streams = {}
    for name in (f"{OWNER}.login", "20260101.nightly"):
        here.snapshot(name)
        streams[name] = here.run("snapshot", "export", name)
    error = there.refusal("snapshot", "import", stream=streams[f"{OWNER}.login"])
    assert f"would give it to the API key {OWNER}" in error
    assert there.published() == []

    there.run("snapshot", "import", stream=streams["20260101.nightly"])
    there.run("snapshot", "import", "--name", f"{OWNER}.chosen", stream=streams[f"{OWNER}.login"])
    there.run("snapshot", "import", "--trust", stream=streams[f"{OWNER}.login"])
    assert there.published() == ["20260101.nightly", f"{OWNER}.chosen", f"{OWNER}.login"]


def test_a_url_cannot_name_a_snapshot_into_those_of_an_api_key(here, there, folder):
    shutil.copytree(SAMPLES / "key-1", there.folder)
    here.snapshot()
    url = f"{folder.url}{OWNER}.login"
    here.run("snapshot", "push", "login", url)
    assert f"would give it to the API key {OWNER}" in there.refusal("snapshot", "pull", url)
    assert there.published() == []

    there.run("snapshot", "pull", url, "--name", f"{OWNER}.chosen")
    there.run("snapshot", "pull", url, "--trust")
    assert there.published() == [f"{OWNER}.chosen", f"{OWNER}.login"]


def frames_in(stream):
    at = START.size + START.unpack_from(stream)[2]
    while at < len(stream):
        size = LABEL.unpack_from(stream, at)[2]
        at += LABEL.size + size
        yield stream[at - size : at]


@pytest.mark.parametrize("login", ["alice:hunter2", "hunter2", "alice:hunter2%40@x"])
def test_the_login_of_a_proxy_does_not_leave_the_host(here, there, folder, login):
    source = here.snapshot(egress={"proxy": f"SOCKS5://{login}@proxy.test"})
    before = contents(source)
    stream = here.run("snapshot", "export", "login")
    here.run("snapshot", "push", "login", folder.url)
    assert contents(source) == before

    stored = [folder.get(key) for key in folder.sizes() if key != "login.dayfly"]
    for frames in (stored, frames_in(stream)):
        plain = subprocess.check_output(["zstd", "-d"], input=b"".join(frames))
        assert b"proxy.test" in plain
        assert b"hunter2" not in plain
    assert "password of its proxy socks5://proxy.test:1080 stay on this host" in here.stderr
    assert "hunter2" not in here.stderr
    there.run("snapshot", "import", "--trust", stream=stream)
    policy = manifest_of(there.stored("snapshot", "login"))["egress"]
    assert policy == {"proxy": "socks5://proxy.test:1080"}


def test_the_whole_id_of_its_source_does_not_leave_the_host(here, move):
    """That id opens the previews of the sandbox, which may still be running."""
    whole = "5a3b1e00-1234-4567-89ab-cdef01234567"
    source = here.snapshot(source=whole)
    assert move("trusted", "--trust")["source"] == "5a3b1e00-1234-4567-0000-000000000000"
    assert manifest_of(source)["source"] == whole
