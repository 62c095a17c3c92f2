"""The examples of docs/cluster.md and docs/transfer.md, under Nomad's ACLs."""

import json
import os
import shutil
from contextlib import ExitStack

import pytest
from dayfly import Client, Sandbox

from archives import busybox
from cli import HOME
from fleet import DAYFLY, JOBS, PORT, succeeds
from hosts import HUB, Host, close_hub, open_hub, wait_until
from manual import example
from nomad import Nomad, start_client
from seaweed import Seaweed

pytestmark = pytest.mark.slow

BUCKET = {"s3://bucket": f"s3://{Seaweed.bucket}"}


@pytest.fixture(scope="module")
def own_hub():
    """A host and a remote store on a network of their own, apart from the shared cluster."""
    folder = HOME / "test-manual"
    shutil.rmtree(folder, ignore_errors=True)
    open_hub()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        stack.callback(close_hub)
        store = stack.enter_context(Seaweed(folder / "seaweed", HUB))
        host = Host("a", "10.77.0.2", folder / "a", {"PATH": os.environ["PATH"], "HOME": "/root"})
        shutil.copytree(
            HOME / "templates/base", host.home / "templates/base", copy_function=os.link
        )
        yield host, store


def follow(host, script, **environment):
    script = f"cd {host.folder}\n{script}"
    return host.run("bash", "-eo", "pipefail", "-c", script, environment=environment)


def test_a_transfer(own_hub):
    host, store = own_hub
    (host.folder / "busybox.tar").write_bytes(busybox())
    before = """
        dayfly template build agent --rootfs busybox.tar --memory 128M --disk 64M
        id=$(dayfly create --template agent)
        dayfly exec "$id" -- touch logged-in
        dayfly snapshot create "$id" login
        dayfly kill "$id"
        ssh() { shift; DAYFLY_HOME=$PWD/third "$@"; }
        DAYFLY_HOME=$PWD/third dayfly template import < <(dayfly template export agent)
    """
    stand_ins = BUCKET | {
        "ID=...": f"ID={store.key}",
        "KEY=...": f"KEY={store.secret}",
        "https://store.web.test": store.environment["AWS_ENDPOINT_URL"],
        "dayfly template pull": "export DAYFLY_HOME=$PWD/second; dayfly template pull",
    }
    script = before + example("docs/transfer.md", "ssh other", stand_ins)
    printed = follow(host, script + "ssh other dayfly run --from login -- ls")
    assert printed.split().count("logged-in") == 2


def test_a_cluster(own_hub, request):
    host, store = own_hub
    follow(host, example("docs/cluster.md", "template push", BUCKET), **store.environment)
    shutil.rmtree(host.home / "templates")

    nomad = Nomad(host.folder.parent, acl={"enabled": True})
    request.addfinalizer(nomad.stop)
    operator = nomad.bootstrap_acls()
    nomad.call(
        "POST",
        "/acl/policy/dayfly",
        {"Name": "dayfly", "Rules": example("docs/cluster.md", "submit-job")},
    )
    token = nomad.call("POST", "/acl/token", {"Type": "client", "Policies": ["dayfly"]})
    client = start_client(host, 4096, 4000, acl={"enabled": True})
    nomad.wait_for_node(host.name, client)

    secrets = {"Items": store.environment | {"NOMAD_TOKEN": token["SecretID"]}}
    (host.folder / "secrets.json").write_text(json.dumps(secrets))
    shutil.copytree(JOBS, host.folder, dirs_exist_ok=True)
    script = example("docs/cluster.md", "var put") + example("docs/cluster.md", "job run", BUCKET)
    key = follow(host, script, NOMAD_TOKEN=operator, NOMAD_VAR_dayfly=str(DAYFLY)).split()[-1]

    with Client(f"http://{host.address}:{PORT}", key) as client:
        wait_until(lambda: succeeds(lambda: Sandbox.create(client=client).kill()))
        with Sandbox.create(client=client) as box, box.fork() as child:
            assert (child.info.node, child.exec("echo placed").stdout) == (host.name, "placed\n")
