"""An image behaves as it does under Docker, and a recipe's setup can have a network."""

import json
import time

import pytest

from archives import busybox, docker_archive, entry, folder, tar
from cli import Sandbox, dayfly, refusal
from internet import OTHER, WEB
from templates import STORE, template

pytestmark = pytest.mark.long

ROOT = tar(
    entry(
        "etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n", mode=0o644
    ),
    entry("etc/profile", b"PATH=/bin; for f in /etc/profile.d/*.sh; do . $f; done\n", mode=0o644),
    folder("run"),
    entry("run/app", type=b"5", mode=0o750, uid=1234, gid=99),
)
PATH = "/opt/it's $(here):/bin"
SETTINGS = {"User": "app", "WorkingDir": "/srv/app", "Entrypoint": ["httpd"], "Cmd": ["-p", "8 0"]}


@pytest.fixture(scope="module")
def image(baked, tmp_path_factory):
    """The flags that name an image, and what its first use has printed."""
    path = tmp_path_factory.mktemp("image") / "app.tar"
    path.write_bytes(docker_archive([busybox(), ROOT], [f"PATH={PATH}"], **SETTINGS))
    time.sleep(1)  # A template counts as newer than its image only from the next second on.
    yield ["--image", path], dayfly("run", "--image", path, "true").stderr.decode()
    dayfly("template", "rm", *(one.name for one in STORE.glob("image-app.tar-*")))


def test_the_first_use_builds_it_and_says_what_is_not_started(image):
    flags, printed = image
    assert "Entrypoint and Cmd are not started: httpd -p '8 0'" in printed
    assert "--start" in printed
    # The service hides a template by the form of this name.
    assert len(list(STORE.glob("image-app.tar-" + "[0-9a-f]" * 16))) == 1
    assert dayfly("run", *flags, "true").stderr == b""
    assert "there is no archive or OCI layout ap.tar" in refusal("run", "--image", "ap.tar", "true")


@pytest.mark.parametrize("name", ["localhost:1/app", "localhost:1/my.tar.image"])
def test_only_what_is_spelled_as_a_path_is_taken_for_a_file(name, tmp_path):
    """The guest tests run in a sealed namespace or in the rig, where that port is closed."""
    (tmp_path / "localhost").write_text("some file")
    assert f"downloading docker://{name}" in refusal("run", "--image", name, "true", cwd=tmp_path)


def test_it_has_its_user_directory_run_folder_and_path(image):
    with Sandbox(*image[0]) as box:
        assert box.shell("id -u; id -g; pwd; echo $HOME; touch mine").split() == [
            *("1234", "99", "/srv/app", "/home/app")
        ]
        assert box.shell("stat -c '%u %g %a' /run/app") == "1234 99 750"
        assert box.exec("sh", "-lc", 'echo "$PATH"').stdout.decode() == f"{PATH}\n"


def test_its_kernel_loads_modules(image):
    with Sandbox(*image[0], "--user", "root") as box:
        assert (
            box.shell("ip link add br0 type bridge && ls /sys/module | grep -x bridge") == "bridge"
        )
        assert box.shell("find /lib/modules ! -user 0") == ""


@pytest.mark.slow
def test_a_setup_may_move_the_workspace(baked, tmp_path):
    (tmp_path / "root.tar").write_bytes(busybox())
    recipe = """
        rootfs = root.tar
        memory = 128M
        disk = 64M
        setup = pwd >first; mv /workspace /app
        setup = pwd >/app/second
        start = pwd >/app/start
        ready = test -s /app/start
    """
    with template("moved", tmp_path, recipe) as name, Sandbox("--template", name) as box:
        assert box.shell("cd /app; cat first second start").split() == ["/workspace", "/", "/"]


@pytest.mark.slow
def test_a_setup_has_the_network_that_it_was_given_and_the_start_has_its_user(internet, tmp_path):
    (tmp_path / "root.tar").write_bytes(docker_archive([busybox(), ROOT], User="app"))
    recipe = """
        image = root.tar
        memory = 128M
        disk = 64M
        allow = web.test
        setup = wget -O /got http://web.test/setup
        setup = wget http://other.test/ 2>&1 | grep 'bad address'
        warm = timeout 20 wget http://web.test/warm
        start = echo "$(id -un) $GIVEN" >/run/app/started
        ready = test -s /run/app/started
    """
    with (
        template("online", tmp_path, recipe) as name,
        Sandbox("--template", name, "--user", "root", "--env", "GIVEN=yes") as box,
    ):
        assert box.shell("cat /got /run/app/started").splitlines() == [WEB, "app yes"]
        assert [one.path for one in internet.web.requests] == ["/setup"]
        assert ("tcp", OTHER, 80) not in internet.arrivals()

        # A template from another host may not reach this host's private addresses.
        manifest = json.loads((STORE / name / "template.json").read_text())
        manifest["setup_egress"]["allow"] = ["10.1.0.5"]
        manifest["setup"] = ["timeout 20 wget -O /got http://10.1.0.5/private; exit 7"]
        (STORE / name / "template.json").write_text(json.dumps(manifest))
        assert "status 7" in refusal("template", "bake", name)
        assert internet.web.requests[-1].path == "/private"
        internet.forget()
        (STORE / name / "foreign").touch()
        assert "dropped its rule that allows the private" in refusal("template", "bake", name)
        assert internet.web.requests == []
