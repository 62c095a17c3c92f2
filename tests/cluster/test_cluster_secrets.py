"""Secrets on several nodes, and what the store, an export and Nomad see of them."""

import json
import socket
import ssl
import subprocess

import pytest

from cli import TIMEOUT
from fleet import TEMPLATE, shell
from hosts import HUB
from internet import WEB, ip, issue_certificate
from servers import Resolver, Web, serve_tcp

VALUE, OWN_VALUE = "tok_the-stored-0123456789", "tok_the-own-0123456789"
OWN = {
    "name": "own",
    "value": OWN_VALUE,
    "hosts": ["web.test"],
    "header": "X-Own",
    "plain_http": True,
}


@pytest.fixture(scope="module")
def web(running_fleet, tmp_path_factory):
    """A site on the cluster's bridge, which the nodes' sandboxes can resolve and reach."""
    folder = tmp_path_factory.mktemp("web")
    made = Web(*issue_certificate(folder))
    ip(f"address add {WEB}/32 dev cluster")
    serve_tcp(WEB, 80, made.talk)
    serve_tcp(WEB, 443, made.talk_tls)
    Resolver({"web.test": [WEB]}).serve(HUB)
    (folder / "resolv.conf").write_text(f"nameserver {HUB}\n")
    for node in running_fleet.nodes:
        node.run("ip", "route", "add", WEB, "via", HUB)
        node.run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
    yield made
    for node in running_fleet.nodes:
        node.run("umount", "/etc/resolv.conf")


def echo(box):
    return shell(box, "wget -qO- http://web.test/echo")


def shake_hands(node, box, authority):
    """Speaks TLS from inside the guest, which has no client of its own that checks certificates."""
    ours, theirs = socket.socketpair()
    ours.settimeout(TIMEOUT)
    command = "dayfly", "exec", "-i", box.id, "--", "nc", "web.test", 443
    with theirs, node.start(*command, stdin=theirs, stdout=theirs) as relay:
        try:
            context = ssl.create_default_context(cadata=authority)
            context.wrap_socket(ours, server_hostname="web.test").close()
        finally:
            relay.terminate()


def test_a_fork_on_another_node_keeps_its_secrets_and_its_authority(fleet, a, b, web):
    a.client.set_secret("api", VALUE, hosts=["web.test"], plain_http=True)
    parent = fleet.create(on=a, template=TEMPLATE, secrets=["api"], own_secrets=[OWN])
    with fleet.only(b):
        child = parent.fork()
    assert f"x-own: {'*' * len(OWN_VALUE)}" in echo(child)
    assert web.authorizations[-1] == f"Bearer {VALUE}"
    shake_hands(b, child, shell(parent, "sed 1d /usr/local/share/ca-certificates/dayfly.crt"))

    variables = [fleet.nomad.get(f"/var/{one['Path']}") for one in fleet.nomad.get("/vars")]
    jobs = [fleet.nomad.get(f"/job/{one['ID']}") for one in fleet.nomad.get("/jobs")]
    metadata = json.dumps([variables, jobs])
    assert "dayfly/sealed/" in metadata and "0123456789" not in metadata

    a.client.set_secret("api", "tok_the-second-one", hosts=["web.test"], plain_http=True)
    echo(child)
    a.client.remove_secret("api")
    echo(child)
    assert web.authorizations[-2:] == ["Bearer tok_the-second-one", None]
    assert b.client.secrets() == []


@pytest.mark.slow
def test_an_export_has_none_and_an_import_gets_none(a, web, tmp_path):
    def secrets_of(*flags):
        made = a.dayfly("create", *flags)
        try:
            return json.loads(a.dayfly("egress", "show", "--json", made))["secrets"]
        finally:
            a.dayfly("kill", made)

    made = a.dayfly(
        "create", "--template", TEMPLATE, "--own-secret", "-", input=json.dumps(OWN).encode()
    )
    a.dayfly("exec", made, "--", "sh", "-c", "wget -O page http://web.test/echo; sync")
    a.dayfly("snapshot", "create", made, "kept")
    a.dayfly("kill", made)
    a.dayfly("snapshot", "push", "kept", f"file://{tmp_path}/store/kept")
    a.run("sh", "-c", 'dayfly snapshot export kept >"$0"', tmp_path / "export")
    a.run("sh", "-c", 'dayfly snapshot import --trust --name imported <"$0"', tmp_path / "export")

    objects = [path for path in (tmp_path / "store").rglob("*") if path.is_file()]
    opened = subprocess.run(["zstd", "-dcf", *objects], capture_output=True).stdout
    assert b"x-own: ****" in opened
    assert OWN_VALUE.encode() not in opened and b'"secrets"' not in opened
    assert secrets_of("--from", "kept") == ["own"]
    assert secrets_of("--from", "imported") == []
    a.dayfly("snapshot", "rm", "kept", "imported")
