"""What a write does to the file that it replaces, under today's agent and under the first one."""

import subprocess

import pytest

from api import Box, refusal
from harness import CHECKOUT
from test_previews import LOOPBACK_PORT, host_of, signed, start_site, visit

FIRST_RELEASE = "0efd664"
# The template shares the images of base, and is baked by an installation that has the old agent.
SNAPSHOT_WITH_OLD_AGENT = """
set -e
prefix=$(mktemp -d)
template=$DAYFLY_HOME/templates/old-agent
trap 'rm -rf "$prefix" "$template"' EXIT
cp -r "$(dirname "$(command -v dayfly)")"/../* "$prefix"
cp "$1" "$prefix/libexec/dayfly/dayfly-init"
mkdir "$template"
find "$DAYFLY_HOME/templates/base" -maxdepth 1 -type f -exec ln -t "$template" {} +
id=$(DAYFLY_PREFIX=$prefix dayfly create --template old-agent)
dayfly snapshot create "$id" "$2.old-agent"
dayfly kill "$id"
"""


def build_old_agent():
    folder = CHECKOUT / "build" / f"release-{FIRST_RELEASE}"
    agent = folder / "build/stage/libexec/dayfly/dayfly-init"
    if not agent.exists():
        archive = subprocess.run(
            ["git", "archive", FIRST_RELEASE], cwd=CHECKOUT, capture_output=True
        )
        if archive.returncode != 0:
            pytest.skip("this checkout lacks the first release's commit")
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
        subprocess.run(["cmake", "-G", "Ninja", "-B", "build"], cwd=folder, check=True)
        subprocess.run(["ninja", "-C", "build", "dayfly-init"], cwd=folder, check=True)
    return agent


@pytest.fixture(scope="module")
def old_box(service, api):
    key = api.ok("GET", "/v1/me")["id"]
    service.run("sh", "-c", SNAPSHOT_WITH_OLD_AGENT, "sh", build_old_agent(), key)
    with api.create(from_snapshot="old-agent") as box:
        yield box
    api.ok("DELETE", "/v1/snapshots/old-agent")


@pytest.fixture(params=["shared_box", pytest.param("old_box", marks=pytest.mark.slow)])
def box(request) -> Box:
    found = request.getfixturevalue(request.param)
    found.shell("find . -mindepth 1 -delete")
    return found


@pytest.mark.slow
def test_under_the_old_agent_only_a_signed_preview_opens(old_box):
    start_site(old_box)
    assert visit(signed(old_box, LOOPBACK_PORT)).is_success
    assert visit(host_of(old_box.id, LOOPBACK_PORT)).status_code == 501


def put(box, path, **params):
    return box.request("PUT", "/fs", params={"path": path, **params}, content=b"new")


def facts(box, paths):
    return box.shell(f"stat -c '%a %u:%g %s' {paths}").splitlines()


def test_a_file_keeps_its_mode_unless_one_is_given_and_its_owner(box):
    box.shell("touch kept given; chown 7:8 kept given; chmod 4755 kept given")
    box.exec(argv=["python3", "-c", "import os; os.setxattr('kept', 'user.note', b'x')"])
    answers = [put(box, "kept"), put(box, "given", mode="600"), put(box, "deep/new")]
    assert [refusal(one) for one in answers] == [200] * 3
    assert facts(box, "kept given deep/new") == ["4755 7:8 3", "600 7:8 3", "644 0:0 3"]
    assert box.shell("python3 -c \"import os; print(*os.listxattr('kept'))\"") == "user.note"
    assert box.shell("ls -A").split() == ["deep", "given", "kept"]


def test_a_write_goes_through_links(box):
    box.shell(
        "mkdir d; touch real; chown 7:8 real; chmod 750 real; ln -s ../real d/second; "
        "ln -s /workspace/d/second first; ln -s new/end dangling; ln -s loop loop; ln -s d folder"
    )
    assert [refusal(put(box, path)) for path in ("first", "dangling")] == [200, 200]
    assert facts(box, "real new/end") == ["750 7:8 3", "644 0:0 3"]
    assert "form a loop" in put(box, "loop").json()["error"]
    assert "it is not a file" in put(box, "folder").json()["error"]
    assert len(box.shell("find . -type l").split()) == 5


def test_cp_keeps_owners_and_links(service, box):
    box.shell(
        "mkdir tree; cd tree; touch a 'b c' other real; chown 7:8 a real; chown 9:9 'b c' other; "
        "chmod 4755 other; ln -s tree/real ../a"
    )
    script = (
        'cd "$(mktemp -d)"; umask 027; mkdir tree; printf new | tee tree/a "tree/b c" tree/d;'
        'dayfly cp tree "$0:" && dayfly cp tree/a "$0:" && rm -r "$PWD"'
    )
    service.run("sh", "-c", script, box.id)
    expected = ["640 7:8 3", "640 9:9 3", "640 0:0 3", "4755 9:9 0", "640 7:8 3"]
    assert facts(box, "tree/*") == expected


def test_a_user_owns_the_file_and_its_new_folders(shared_box):
    shared_box.shell("mkdir there; touch there/roots")
    assert refusal(put(shared_box, "there/a/file", user="nobody")) == 200
    assert refusal(put(shared_box, "there/roots", user="1234")) == 200
    owners = shared_box.shell("stat -c %u:%g there there/a there/a/file there/roots")
    assert owners.split() == ["0:0", "65534:65534", "65534:65534", "1234:1234"]
    assert 'no user "absent"' in put(shared_box, "there/b/file", user="absent").json()["error"]
    assert shared_box.shell("ls there").split() == ["a", "roots"]


@pytest.mark.slow
def test_an_old_agent_says_what_it_cannot_do(old_box):
    def needs_newer_agent(response):
        return refusal(response) == "unsupported" and "a newer agent" in response.json()["error"]

    assert needs_newer_agent(put(old_box, "owned", user="nobody"))
    old_box.shell("touch plain; chmod 750 plain; ln -s plain link; rm /bin/sh")
    assert needs_newer_agent(put(old_box, "link"))
    assert refusal(put(old_box, "plain")) == 200
    assert old_box.ok("GET", "/fs/stat", params={"path": "plain"})["mode"] == "0750"
    assert old_box.read("link") == b"new"
    entries = old_box.ok("GET", "/fs/dir", params={"path": "."})["entries"]
    assert {("link", "symlink"), ("plain", "file")} <= {
        (one["name"], one["type"]) for one in entries
    }
    assert not any("owner" in one for one in entries)
    assert needs_newer_agent(old_box.api.try_create(from_snapshot="old-agent", user="nobody"))
