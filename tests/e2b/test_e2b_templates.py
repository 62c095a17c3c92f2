"""Template.build, from an image in the test internet's registry."""

import httpx
import pytest

from archives import busybox, entry, registry_files, tar
from e2b import BuildException, Sandbox, Template, wait_for_file
from harness import TIMEOUT
from raw import control

BASH = tar(entry("bin/bash", b'#!/bin/sh\nexec /bin/sh "$@"\n', mode=0o755))
AWKWARD = 'a "quoted" \\ word # and\u2028more'


@pytest.fixture(scope="module", autouse=True)
def registry(service):
    service.publish_files(registry_files("shell", [busybox(), BASH], ["PATH=/bin"]))


def test_a_template_is_built_and_used(service, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a $b.txt").write_text("copied ")
    (tmp_path / "run.sh").write_text("echo run")
    template = (
        Template(file_context_path=tmp_path)
        .from_image("web.test/shell")
        .set_envs({"WORD": AWKWARD, "PATH": "/opt:$PATH"})
        .set_workdir("/home/user/my app")
        .copy("src", "src")
        .copy("run.sh", "/opt/run", user="root", mode=0o755)
        .run_cmd("mkdir -m 777 /out; echo root >/out/first\necho FROM second", user="root")
        .run_cmd("whoami >second")
        .set_start_cmd("touch /out/started; sleep 1000", wait_for_file("/out/started"))
    )
    lines = []
    Template.build(template, "own", cpu_count=1, memory_mb=256, on_build_logs=lines.append)
    assert "FROM second" in [one.message.strip() for one in lines]
    assert Template.exists("own") and not Template.exists("other")

    with Sandbox.create("own", request_timeout=TIMEOUT) as made:
        shown = made.commands.run('cat src/* second; run; ls /out; echo "$PWD $WORD"').stdout
        assert shown == f"copied user\nrun\nfirst\nstarted\n/home/user/my app {AWKWARD}\n"
        assert made.files.get_info("my app/src/a $b.txt").owner == "user"
        assert (made.get_info().memory_mb, made.get_info().template_id) == (256, "own")

    stranger = service.new_key("without-templates")
    assert not Template.exists("own", api_key=stranger)
    assert control("DELETE", "/templates/own", stranger).status_code == 404
    assert control("DELETE", "/templates/own", service.key).status_code == 204
    assert control("DELETE", "/templates/agent", service.admin_key).status_code == 404
    assert not Template.exists("own") and Template.exists("base")


def test_a_failed_step_is_reported():
    with pytest.raises(BuildException, match="exit status 9"):
        Template.build(Template().from_image("web.test/shell").run_cmd("exit 9"), "failing")


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (Template().from_template("base"), "fromTemplate"),
        (Template().from_image("web.test/shell", "name", "password"), "fromImageRegistry"),
        (Template().from_image("web.test/shell\nRUN false"), "no name of an image"),
        (Template().from_image("web.test/shell").set_user("a\nRUN false"), "no name of a user"),
        (Template().from_image("web.test/shell").set_envs({"A": "\nRUN false"}), "line break"),
    ],
)
def test_what_cannot_be_built_is_refused_at_once(template, cause):
    with pytest.raises(BuildException, match=cause):
        Template.build(template, "refused")


def test_an_upload_url_is_for_one_file_and_within_the_quota(service):
    def put(url, size=1):
        return httpx.put(url, content=bytes(size), timeout=TIMEOUT).status_code

    key = service.new_key("little-storage", "--max-storage", "2M")
    url = control("GET", "/templates/own/files/abc", key).json()["url"]
    assert put(url) == 200
    for old, new in (("/own/", "/other/"), ("abc?", "abd?"), ("expiry=", "expiry=1")):
        assert put(url.replace(old, new)) == 401
    assert put(url, 3 << 20) == 429
