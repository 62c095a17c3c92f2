"""Who may call what."""

import json

import pytest

from api import Api, refusal
from contract import ROUTES

SNAPSHOT = "saved"
FILE = {"params": {"path": "/workspace/file"}}
COMMAND = {"json": {"cmd": "true"}}
FOLDER = {"params": {"path": "folder"}}
CODE = {"json": {"code": "1"}}
# These get as far as the guest, which has no code interpreter.
OF_CELLS = {
    "run_code": CODE,
    "run_code_stream": CODE,
    "list_contexts": {},
    "interrupt_context": {},
    "remove_context": {},
    "open_session": {},
    "run_in_session": CODE,
    "close_session": {},
}
# These get as far as the sandbox, which has no relative and no such checkpoint.
OF_FAMILY = {"merge": {"json": {"sandbox": "absent"}}, "promote": {}, "remove_checkpoint": {}}
# A request that its owner may make, for each route that names a sandbox or a snapshot, in order.
OWNED = {
    "inspect": {},
    "get_lifecycle": {},
    "set_lifecycle": {"json": {"ttl_seconds": 900}},
    "pause": {},
    "resume": {},
    "hibernate": {},
    "wake": {},
    "fork": {},
    "fork_tree": {},
    "exec": COMMAND,
    "exec_stream": COMMAND,
    "logs": {},
    "follow_logs": {},
    "start_process": COMMAND,
    "list_processes": {},
    "inspect_process": {},
    "wait_process": {"json": {"timeout_seconds": 0.1}},
    "read_process": {},
    "stream_process": {},
    "write_process": {"content": b"data"},
    "signal_process": {"json": {"signal": "CONT"}},
    "resize_process": {"json": {"rows": 30, "columns": 90}},
    "list_ports": {},
    "wait_port": {"json": {"port": 8000}},
    **OF_CELLS,
    "make_directory": FOLDER,
    "write_tree": FOLDER | {"content": bytes(1024)},
    "read_tree": FOLDER,
    "watch": FOLDER,
    "exists": FOLDER,
    "rename": {"params": {"path": "folder", "to": "renamed"}},
    "write_file": FILE | {"content": b"data"},
    "read_file": FILE,
    "stat": FILE,
    "list_directory": {"params": {"path": "/workspace"}},
    "remove_file": FILE,
    "get_egress": {},
    "set_egress": {"json": {"egress": "none"}},
    "egress_log": {},
    "follow_egress_log": {},
    "sign_preview": {"json": {"port": 8000}},
    "revoke_previews": {},
    "browser": {},
    "diff": {"params": {"path": "/workspace"}},
    "patch": {"params": {"path": "/workspace"}},
    "create_checkpoint": {},
    "list_checkpoints": {},
    "restore": {"json": {"snapshot": SNAPSHOT}},
    **OF_FAMILY,
    "create_snapshot": {},
    "get_snapshot": {},
    "remove_snapshot": {},
    "kill": {},
    "record": {},
}
FOR_ADMINS = ["doctor", "build_template", "remove_template"]


def call(api, operation, box):
    route = ROUTES[operation]
    path = route.path.format(id=box.id, name=SNAPSHOT, pid=box.server_pid)
    with api.stream(route.method, path, **OWNED.get(operation, {})) as response:
        return refusal(response)


@pytest.fixture(scope="module")
def owner(service):
    with Api(service.new_key("owner")) as client:
        yield client
        client.kill_all()


@pytest.fixture(scope="module")
def box(owner):
    made = owner.create()
    made.ok("POST", "/snapshots", json={"name": SNAPSHOT})
    server = {"cmd": "exec python3 -m http.server 8000", "tty": True}
    made.server_pid = made.ok("POST", "/processes", json=server)["pid"]
    return made


def test_first_start_makes_a_key_and_tells_local_clients(service):
    key = service.first_output[0].removeprefix("API key: ")
    assert service.first_output == [f"API key: {key}", f"listening on {service.url}"]
    config = f"{service.host_env['XDG_CONFIG_HOME']}/dayfly/client.json"
    assert key in json.loads(service.run("cat", config).stdout).values()
    assert service.run("stat", "-c", "%a", config).stdout == "600\n"
    with Api(key) as api:
        assert api.get("/v1/me").status_code == 200


def test_keys_are_stored_hashed(service, owner):
    def is_stored(text):
        folder = f"{service.host_env['DAYFLY_HOME']}/service"
        return service.run("grep", "-rqF", "-e", text, folder, status=None).returncode == 0

    assert owner.ok("GET", "/v1/me")["name"] == "owner"
    assert is_stored("owner")
    assert not is_stored(owner.key[-16:])
    listed = service.run("dayfly", "key", "ls", "--json").stdout
    assert "owner" in listed
    assert owner.key[-16:] not in listed


def test_missing_wrong_and_revoked_keys_are_refused_on_every_route(service, owner, box):
    revoked = service.new_key("revoked", "--admin")
    with Api(revoked) as api:
        assert call(api, "me", box) == 200
    service.run("dayfly", "key", "revoke", "revoked")
    wrong = owner.key[:-1] + ("0" if owner.key[-1] != "0" else "1")
    expected = {name: "unauthorized" if route.needs_key else 200 for name, route in ROUTES.items()}
    for key in (None, wrong, revoked):
        with Api(key) as api:
            assert {name: call(api, name, box) for name in ROUTES} == expected


def test_only_an_admin_key_may_change_templates_or_examine_the_host(service, owner, box):
    assert {call(owner, name, box) for name in FOR_ADMINS} == {"forbidden"}
    with Api(service.admin_key) as admin:
        assert call(admin, "doctor", box) == 200
        assert call(admin, "remove_template", box) == "not_found"


def test_a_sandbox_that_the_command_made_belongs_to_no_key(service, api):
    made = service.run("dayfly", "create").stdout.strip()
    assert made not in api.ids()
    assert refusal(api.get(f"/v1/sandboxes/{made}")) == "not_found"
    service.run("dayfly", "kill", made)


def test_another_key_neither_sees_nor_restores_them(api, owner, box):
    def snapshots(client):
        return client.ok("GET", "/v1/snapshots", params={"sandbox_id": box.id})["snapshots"]

    assert (box.id in owner.ids(), len(snapshots(owner))) == (True, 1)
    assert (box.id in api.ids(), len(snapshots(api))) == (False, 0)
    assert refusal(api.try_create(from_snapshot=SNAPSHOT)) == "not_found"
    assert refusal(owner.try_create(from_snapshot=SNAPSHOT)) == 201


def test_every_route_to_a_sandbox_or_snapshot_opens_only_to_its_owner(service, owner, box):
    named = {name for name, route in ROUTES.items() if "{" in route.path}
    # The name in these routes is always one of the caller's own templates or secrets.
    assert set(OWNED) == named - {*FOR_ADMINS, "build_image", "set_secret", "remove_secret"}
    with Api(service.new_key("stranger")) as stranger:
        for name in OWNED:
            assert call(stranger, name, box) == "not_found", name
            expected = (200, "conflict") if name in OF_CELLS else (200, 201, 204)
            expected = ("not_found", "conflict") if name in OF_FAMILY else expected
            assert call(owner, name, box) in expected, name
