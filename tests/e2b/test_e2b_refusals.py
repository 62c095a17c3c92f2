"""Who may call, what is left out, and the limits of the parsers."""

import re
import struct

import httpx
import pytest

from e2b import AuthenticationException, Sandbox
from harness import CHECKOUT, TIMEOUT
from raw import control, envelope, guest, messages, stream

TABLE = (CHECKOUT / "service/front/e2b/routes.c").read_text()
SERVICES = {"": "", "PROCESS ": "/process.Process/", "FILESYSTEM ": "/filesystem.Filesystem/"}
ROUTES = [
    (method, SERVICES[prefix] + path, kind)
    for method, prefix, path, kind in re.findall(r'{"(\w+)", (\w+ |)"(.+)", (\w+), e2b_', TABLE)
]
START = "/process.Process/Start"
# With these, each route about a sandbox gets as far as its operation, and ends.
BODIES = {
    "timeout": {"timeout": 1},
    "Start": {"process": {"cmd": "true"}},
    "WatchDir": {"path": "/none"},
}


def each_route(*kinds, about=""):
    chosen = [route for route in ROUTES if route[2].startswith(kinds) and about in route[1]]
    assert chosen
    return pytest.mark.parametrize(("method", "path", "kind"), chosen)


def body_of(path):
    return BODIES.get(path.rpartition("/")[2], {})


def call_guest(box, method, path, kind, token):
    """Returns the code of the failure, or None."""
    if kind in ("RPC_STREAM", "RPC_INPUT"):
        return stream(path, box, envelope(body_of(path)), token)[-1].get("error", {}).get("code")
    answer = guest(method, path, box, token, json=body_of(path))
    return None if answer.is_success else answer.json()["code"]


@pytest.fixture(scope="module")
def stranger(service):
    return service.new_key("stranger", "--max-memory", "4G")


@pytest.fixture(scope="module")
def other_tokens(stranger):
    """The tokens of another key's sandbox, and of another sandbox of the same key."""
    with Sandbox.create(api_key=stranger) as theirs, Sandbox.create() as sibling:
        return [theirs._envd_access_token, sibling._envd_access_token]


def test_the_whole_table_is_read():
    assert len(ROUTES) == len(re.findall(r", e2b_\w+},", TABLE))


@each_route("CONTROL")
def test_a_wrong_key_is_refused(service, box, method, path, kind):
    path = path.replace("*", box.sandbox_id)
    for key in ("", service.key[:-1] + "x", box._envd_access_token):
        answer = control(method, path, key, json=body_of(path))
        assert (answer.status_code, answer.json()["code"]) == (401, 401)


@each_route("CONTROL", about="/sandboxes/*")
def test_another_keys_sandbox_does_not_exist(box, stranger, method, path, kind):
    answer = control(method, path.replace("*", box.sandbox_id), stranger, json=body_of(path))
    assert answer.json() == {"code": 404, "message": "there is no such sandbox"}


@each_route("GUEST", "RPC")
def test_only_the_sandboxs_own_token_is_taken(service, box, other_tokens, method, path, kind):
    for token in ("", service.key, *other_tokens):
        assert call_guest(box, method, path, kind, token) in (401, "unauthenticated")
    assert call_guest(box, method, path, kind, None) not in (401, "unauthenticated")


def test_another_key_sees_nothing_and_changed_nothing(box, stranger):
    assert box.is_running()
    for path in ("/sandboxes", "/v2/sandboxes", "/snapshots"):
        assert control("GET", path, stranger).json() == []


def test_a_token_does_only_its_part(service, box):
    assert (
        call_guest(box, "POST", START, "RPC_STREAM", box.traffic_access_token) == "unauthenticated"
    )
    assert call_guest(box, "GET", "/files?path=/etc/hosts", "", box.traffic_access_token) == 401
    login = {"Authorization": f"Bearer {box._envd_access_token}"}
    assert guest("GET", f"/v1/sandboxes/{box.sandbox_id}", box, headers=login).status_code == 401


def test_a_token_without_an_id_opens_its_own_sandbox(box):
    def read(token):
        return guest("GET", "/files?path=~/which", box, token, headers={"E2b-Sandbox-Id": ""})

    box.files.write("which", box.sandbox_id)
    assert read(None).text == box.sandbox_id
    assert read(box.traffic_access_token).status_code == 401


def test_a_token_ends_with_its_key(service):
    made = Sandbox.create(api_key=service.new_key("leaving"))
    url = made.download_url("/etc/hosts")
    assert made.is_running() and httpx.get(url, timeout=TIMEOUT).is_success
    service.run("dayfly", "key", "revoke", "leaving")
    assert httpx.get(url, timeout=TIMEOUT).status_code == 401
    with pytest.raises(AuthenticationException):
        made.commands.run("true")
    service.run("dayfly", "kill", made.sandbox_id)


@pytest.mark.parametrize("path", ["/teams", "/volumes", "/secrets", "/templates/a/tags", "/nodes"])
def test_what_is_left_out_says_so(service, path):
    answer = control("GET", path, service.key)
    assert answer.json()["code"] == answer.status_code == 501
    assert "not supported" in answer.json()["message"]
    assert control("GET", path, "wrong").status_code == 401


def header_rule(value):
    return {"network": {"rules": {"web.test": [{"transform": {"headers": {"X-A": value}}}]}}}


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"volumeMounts": [{"name": "a", "path": "/a"}]}, 501, "volumes"),
        ({"iam": {"tokens": {"a": {"audience": "b"}}}}, 501, "iam"),
        ({"pausedRetentionSeconds": 60}, 501, "pausedRetentionSeconds"),
        ({"fromTheFuture": True}, 400, "fromTheFuture"),
        ({"templateID": "base:v2"}, 501, "tags"),
        ({"network": {"httpsPorts": [443]}}, 501, "httpsPorts"),
        ({"network": {"exposeLocalhostPorts": True}}, 501, "exposeLocalhostPorts"),
        ({"network": {"denyOut": ["::/0", "web.test:1:2"]}}, 400, "web.test:1:2"),
        ({"network": {"allowOut": ["web.test"]}}, 400, "denyOut"),
        ({"network": {"allowOut": ["192.0.2.1"], "denyOut": ["192.0.2.0/24"]}}, 501, "exception"),
        ({"network": {"egressProxy": {"address": "web.test:1080"}}}, 403, "prox"),
        ({"network": {"maskRequestHost": "a\r\nX-B: c"}}, 400, "host"),
        (header_rule("short"), 501, "8 bytes"),
        (header_rule("${e2b.secrets.name}"), 501, "placeholder"),
        (header_rule("long enough\r\nX-B: c"), 400, "value"),
    ],
    ids=str,
)
def test_no_field_of_a_create_is_ignored(service, fields, status, cause):
    answer = control("POST", "/v2/sandboxes", service.key, json={"templateID": "base"} | fields)
    assert answer.status_code == status and cause in answer.json()["message"], answer.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "one message"),
        (envelope({})[:-1], "within a message"),
        (envelope({}) * 2, "one message"),
        (envelope({}, flags=1), "compressed"),
        (struct.pack(">BI", 0, (16 << 20) + 1), "16 MiB"),
        (envelope({"process": {"cmd": "true", "args": [""] * 70_000}}), "65536 values"),
        (envelope({"process": {"cmd": "true"}, "tag": "a"}), "tag"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_stream_is_refused(box, content, cause):
    (ending,) = stream(START, box, content)
    assert cause in ending["error"]["message"]


def test_only_json_is_spoken(box):
    answer = guest("POST", START, box, headers={"Content-Type": "application/connect+proto"})
    assert next(messages(answer.content))["error"]["code"] == "unimplemented"
