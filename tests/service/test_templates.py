"""Building templates, and what a create is told meanwhile."""

from contextlib import contextmanager

import dayfly
import pytest
from dayfly import Sandbox

from api import Api, events, refusal
from harness import wait_until

RECIPE = "from = base\nmemory = 256M\nenv = BUILT=yes\n"
# Takes a template's lock, marks it as a live build does, and prints the holder's process id.
HOLD = """
import fcntl, os, sys, time
lock = open(sys.argv[1], "a+")
fcntl.flock(lock, fcntl.LOCK_EX)
fcntl.fcntl(lock, fcntl.F_OFD_SETLK, bytes(32))
if holder := os.fork():
    print(holder)
else:
    os.closerange(0, 3)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def built(service):
    """The name of a template that an admin has built, and the events of that build."""
    with Api(service.admin_key) as admin:
        with admin.stream("PUT", "/v1/templates/made", json={"recipe": RECIPE}) as response:
            progress = list(events(response))
        yield "made", progress
        admin.ok("DELETE", "/v1/templates/made")


@contextmanager
def bake_held_up(service, name):
    """For the length of the block the template has no bake, and nobody can make one."""
    store = f"{service.host_env['DAYFLY_HOME']}/templates"
    bake = f"{store}/{name}/bake"
    holder = service.run("/usr/bin/python3", "-Sc", HOLD, f"{store}/.{name}.lock").stdout.strip()
    service.run("mv", bake, f"{bake}.aside")
    try:
        yield
    finally:
        service.run("mv", f"{bake}.aside", bake)
        service.run("kill", holder)


def states(api):
    return {one["name"]: one["status"] for one in api.ok("GET", "/v1/templates")["items"]}


def test_an_admin_builds_one_that_any_key_can_use(api, built):
    name, (*items, (last, _)) = built
    assert (last, {kind for kind, _ in items}) == ("exit", {"item"}), built
    result = api.ok(
        "POST", "/v1/run", json={"sandbox": {"template": name}, "command": {"cmd": "echo $BUILT"}}
    )
    assert result["stdout"] == "yes\n"
    assert refusal(api.try_create(template="absent")) == "not_found"


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("\ncores = 2", 'the recipe: line 2: there is no key "cores"'),
        ("file = app /srv", 'the recipe: line 1: "app" must be an absolute path'),
        ("# nothing", "the recipe: it sets nothing"),
        ("#" * 70_000, "the recipe is larger than 64 KiB"),
    ],
    ids=["key", "path", "empty", "large"],
)
def test_a_mistake_in_a_recipe_is_named_without_a_file(service, recipe, words):
    with Api(service.admin_key) as admin:
        response = admin.request("PUT", "/v1/templates/wrong", json={"recipe": recipe})
    assert response.is_client_error
    assert words in response.json()["error"]
    assert "/proc" not in response.text


def test_a_create_names_the_build_that_it_waits_for(service, api, built):
    name, _ = built
    try:
        with bake_held_up(service, name):
            service.restart("--prepare", f"{name},absent,base")
            wait_until(lambda: states(api)[name] == "building")
            assert states(api)["absent"] == "queued"
            for wanted in (name, "absent"):
                answer = api.try_create(template=wanted)
                assert refusal(answer) == "template_not_ready"
                assert f'"{name}"' in answer.json()["error"]
            api.create(template="base").ok("DELETE")
        wait_until(lambda: states(api)["absent"] == "failed")
        assert refusal(api.try_create(template="absent")) == "conflict"
        api.create(template=name).ok("DELETE")
    finally:
        service.restart()


def test_an_operators_alias_wins_and_a_plain_sandbox_says_what_it_lacks(client):
    with Sandbox.create(client=client, template="code-interpreter") as plain:
        assert plain.info.template == "base"
        with pytest.raises(dayfly.ConflictError, match="no code interpreter") as refused:
            plain.run_code("1")
    assert "code-interpreter" in refused.value.hint
