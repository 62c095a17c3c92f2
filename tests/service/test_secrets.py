"""Secrets through the API, with the tools of the agent template."""

import base64
import io
import json
import tarfile

import pytest
from dayfly import Sandbox

from api import Api, refusal
from manual import example

VALUE = "tok_the-keys-0123456789"
SECRET = {"value": VALUE, "hosts": ["web.test"]}


def sent(service, box, command="curl -ksS https://web.test/"):
    service.call("take_authorizations")
    box.shell(command)
    return service.call("take_authorizations")


def test_each_key_has_its_own(service, api):
    api.ok("PUT", "/v1/secrets/shared-name", json=SECRET)
    with Api(service.new_key("secretless")) as stranger:
        assert stranger.ok("GET", "/v1/secrets") == {"items": []}
        assert refusal(stranger.try_create(secrets=["shared-name"])) == "not_found"
        assert refusal(stranger.delete("/v1/secrets/shared-name")) == "not_found"
        stranger.ok("PUT", "/v1/secrets/shared-name", json=SECRET | {"value": "the-strangers"})
        with api.create(secrets=["shared-name"]) as ours, stranger.create() as theirs:
            assert theirs.ok("PATCH", "/egress", json={"secrets": ["shared-name"]})["secrets"]
            assert sent(service, ours) == [f"Bearer {VALUE}"]
            assert sent(service, theirs) == ["Bearer the-strangers"]
            stranger.ok("DELETE", "/v1/secrets/shared-name")
            assert (sent(service, ours), sent(service, theirs)) == ([f"Bearer {VALUE}"], [None])
            events = ours.ok("GET", "/egress/log")["events"]
            assert ("shared-name", "GET") in [(one["secret"], one["method"]) for one in events]
    listed = api.ok("GET", "/v1/secrets")["items"]
    assert "shared-name" in [one["name"] for one in listed]
    assert VALUE not in json.dumps([listed, events, service.audit_log()])


def test_revoking_a_key_takes_its_secrets_from_its_sandboxes(service):
    with Api(service.new_key("leaving")) as leaving:
        leaving.ok("PUT", "/v1/secrets/left", json=SECRET)
        made = leaving.create(secrets=["left"]).id
    show = "dayfly", "egress", "show", "--json", made
    assert json.loads(service.run(*show).stdout)["secrets"] == ["left"]
    service.run("dayfly", "key", "revoke", "leaving")
    assert json.loads(service.run(*show).stdout)["secrets"] == []
    service.run("dayfly", "kill", made)


def test_a_bad_secret_is_refused_with_its_cause(api):
    for fields, cause in [({"hosts": []}, "needs a host"), ({"value": "short"}, "8 to 8192")]:
        own = SECRET | fields | {"name": "own"}
        for response in (
            api.put("/v1/secrets/a", json=SECRET | fields),
            api.try_create(own_secrets=[own]),
        ):
            assert refusal(response) == "invalid_request" and cause in response.text
    assert refusal(api.put("/v1/secrets/a.b", json=SECRET)) == "invalid_request"


def test_the_manuals_example(service, client):
    service.call("take_authorizations")
    exec(
        example("docs/secrets.md", "set_secret"),
        {"client": client, "Sandbox": Sandbox, "token": VALUE},
    )
    assert service.call("take_authorizations") == [f"Bearer {VALUE}"]
    assert [one.hosts for one in client.secrets() if one.name == "github"] == [["api.web.test"]]
    client.remove_secret("github")


def packed(name, text):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo(name)).size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


TOOLS = {
    "git": "git clone -q https://web.test/repo.git && test -e repo/README.md",
    "node": "node -e \"fetch('https://web.test/').then(r => r.text())\"",
    "pip": "pip index versions --index-url https://web.test/simple private",
    "npm": "npm cache add --no-update-notifier https://web.test/npm/private.tgz",
}


@pytest.fixture(scope="module")
def fork_of_agent(service, api):
    service.publish_files(
        {"/npm/private.tgz": packed("package/package.json", '{"name": "private"}')}
    )
    own = SECRET | {"name": "login", "basic": "me"}
    with api.create(template="agent", user="user", own_secrets=[own]) as box, box.fork() as child:
        yield child


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS)
def test_the_tools_of_an_agent_need_no_set_up(service, fork_of_agent, tool):
    service.call("take_authorizations")
    result = fork_of_agent.exec(TOOLS[tool])
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert set(service.call("take_authorizations")) == {f"Basic {login}"}, result
    # The test site has no index of Python packages.
    assert result["exit_code"] == 0 or tool == "pip", result
