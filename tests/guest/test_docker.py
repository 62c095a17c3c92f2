"""Docker and Compose in the docker template."""

import pytest

from cli import Sandbox, dayfly, wait_until
from internet import DATABASE, WEB
from stored import snapshot

pytestmark = pytest.mark.slow

COMPOSE = """
services:
  site:
    image: web.test/busybox
    command: sh -c 'echo served >/index.html; exec httpd -f -h /'
    ports: ["8080:80"]
  client:
    build: .
    command: sh -c 'until wget -qO /got http://site/; do sleep 1; done; exec sleep 1d'
"""


@pytest.fixture(scope="module")
def docker(registry, running_internet, tmp_path_factory):
    """A sandbox in which Compose runs an image that it has pulled, and one that it has built."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "compose.yaml").write_text(COMPOSE)
    (folder / "Dockerfile").write_text(f"FROM {registry}\nCOPY Dockerfile /built\n")
    authority = running_internet.folder / "ca.pem"
    with Sandbox("--template", "docker", "--user", "user") as box:
        dayfly("cp", authority, f"{box.id}:/etc/docker/certs.d/web.test/ca.crt")
        dayfly("cp", f"{folder}/.", f"{box.id}:/workspace")
        box.exec("docker", "compose", "up", "--detach")
        yield box


def in_client(box, script, **options):
    command = ["docker", "exec", "workspace_client_1", "sh", "-c", script]
    return box.exec(*command, **options).stdout.decode().strip()


def test_containers_find_each_other_and_publish_a_port(docker):
    assert (
        wait_until(lambda: in_client(docker, "test -e /built && cat /got", status=None)) == "served"
    )
    assert docker.shell("curl -s localhost:8080") == "served"


def test_the_egress_policy_holds_for_a_container(docker, internet):
    script = f"wget -qO- http://web.test/; timeout 20 wget -qO- http://{DATABASE}/"
    command = ["docker", "run", "--rm", "web.test/busybox", "sh", "-c", script]
    assert docker.exec(*command, status=1).stdout.decode().split() == [WEB]
    assert internet.arrivals() == {("tcp", WEB, 80)}
    with docker.fork("--egress", "none") as child:
        internet.forget()
        in_client(child, f"timeout 20 wget -qO- http://{WEB}/", status=1)
        assert internet.arrivals() == set()


def test_a_running_container_survives_a_fork(docker, internet):
    in_client(docker, "echo kept >/dev/shm/mark")
    with docker.fork() as child:
        script = "cat /dev/shm/mark; wget -qO- http://site/ http://web.test/"
        assert in_client(child, script).split() == ["kept", "served", WEB]


def test_docker_works_after_a_cold_boot(docker):
    with snapshot(docker), Sandbox("--from", "test", "--cold") as box:
        assert box.shell("docker run --rm web.test/busybox wget -qO- http://web.test/") == WEB
