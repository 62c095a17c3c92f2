"""Which Nomad setups the service agrees to join. No guest is needed, so these tests run alongside
the store's tests."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from hosts import wait_until
from internet import ways_out
from manual import example
from nomad import FINGERPRINTERS_OFF, Nomad, configure, log_in

ADDRESS = "127.0.0.1"
# The client would otherwise make cgroups on this machine.
WITHOUT_CGROUPS = ["unshare", "--mount", "sh", "-ec", 'umount --lazy "$0"; exec "$@"']
WITHOUT_CGROUPS += ["/sys/fs/cgroup"]


def client_settings():
    client = {"enabled": True, "network_interface": "lo", "network_speed": 1000}
    client |= {"meta": {"dayfly": "true"}, "cpu_total_compute": 1000}
    client["options"] = {"fingerprint.denylist": FINGERPRINTERS_OFF, "driver.allowlist": "raw_exec"}
    return client


@contextmanager
def lone_nomad(folder, **settings):
    """Runs a single Nomad agent that is both the server and a client."""
    assert not ways_out(), "run ./dev test tests/cluster, which seals the network"
    nomad = Nomad(folder, ADDRESS, WITHOUT_CGROUPS, client=client_settings(), **settings)
    try:
        nomad.wait_for_leader()
        if "acl" in settings:
            nomad.bootstrap_acls()
        wait_until(nomad.nodes)
        yield nomad
    finally:
        nomad.stop()


def join(nomad, home, *flags, token=""):
    """Starts dayflyd against that Nomad, and returns its "listening" line or its error."""
    command = ["dayflyd", "--nomad", nomad.url, "--prepare", "none", "--listen", f"{ADDRESS}:0"]
    environment = os.environ | {"DAYFLY_HOME": str(home), "NOMAD_TOKEN": token}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, *flags], env=environment, text=True, **pipes) as service:
        listening = service.stdout.readline()
        service.terminate()
        return listening or service.stderr.read()


def put_policy(nomad, name, rules):
    nomad.call("POST", f"/acl/policy/{name}", {"Name": name, "Rules": rules})


def test_a_nomad_without_acls_is_refused_unless_the_operator_accepts_it(tmp_path):
    with lone_nomad(tmp_path) as nomad:
        said = join(nomad, tmp_path / "home")
        assert "anyone read its variable dayfly/secret" in said and "--allow-open-nomad" in said
        assert nomad.get("/vars") == []

        assert "listening" in join(nomad, tmp_path / "home", "--allow-open-nomad")
        assert nomad.get("/var/dayfly/secret")["Items"]["key"]
        assert "anyone read" in join(nomad, tmp_path / "home")


def test_a_kill_waits_for_a_node_only_while_nomad_has_that_node(tmp_path):
    def kills_after_joining():
        assert "listening" in join(nomad, tmp_path / "home", "--allow-open-nomad")
        return [one["Path"] for one in nomad.get("/vars", prefix="dayfly/kills/")]

    folder = tmp_path / "other"
    folder.mkdir()
    client = client_settings() | {"servers": [ADDRESS]}
    command = configure("other", "127.0.0.2", folder, client=client)
    with lone_nomad(tmp_path) as nomad:
        with subprocess.Popen([*WITHOUT_CGROUPS, *command], **log_in(folder)) as other:
            try:
                wait_until(lambda: "other" in nomad.nodes())
            finally:
                other.kill()
        node = nomad.nodes()["other"]["ID"]
        kill = f"dayfly/kills/dayfly-5a3b1e00-0000-4000/{node}"
        nomad.call("PUT", f"/var/{kill}", {"Items": {"version": "1"}})
        assert kills_after_joining() == [kill]

        nomad.call("POST", f"/node/{node}/purge")
        assert kills_after_joining() == []


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A Nomad with ACLs, and a token that has the manual's policy."""
    with lone_nomad(
        tmp_path_factory.mktemp("nomad"), acl={"enabled": True, "policy_ttl": "1ms"}
    ) as nomad:
        put_policy(nomad, "dayfly", example("docs/cluster.md", "submit-job"))
        token = nomad.call("POST", "/acl/token", {"Type": "client", "Policies": ["dayfly"]})
        yield nomad, token["SecretID"]


@pytest.mark.parametrize(
    ("readable", "words"),
    [
        (None, "listening"),
        ("others/*", "listening"),
        ("dayfly/*", "anyone read its variable dayfly/secret"),
        ("nomad/jobs/*", "anyone read its variable nomad/jobs/dayfly-service"),
    ],
)
def test_an_anonymous_policy_must_not_lead_to_the_key(guarded, tmp_path, readable, words):
    nomad, token = guarded
    if readable:
        variables = f'variables {{ path "{readable}" {{ capabilities = ["read"] }} }}'
        put_policy(nomad, "anonymous", f'namespace "default" {{ {variables} }}')
    assert words in join(nomad, tmp_path, token=token)
