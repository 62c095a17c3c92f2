"""The service against its OpenAPI file. api.py also checks each response of the other tests."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import jsonschema_rs
import pytest

import contract
from api import Api, refusal
from harness import TIMEOUT

# These would end the sandbox, stop it, or never return, so they get an id that names nothing.
HARMFUL = ["kill", "set_lifecycle", "pause", "hibernate", "remove_file", "follow_egress_log"]
HARMFUL += ["logs", "follow_logs", "watch", "wait_port", "rename", "start_process", "wait_process"]
HARMFUL += ["read_process", "stream_process", "diff", "patch", "create_checkpoint"]
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
]
SETTINGS = """
[parameters]
"path.id" = "{real}"

[checks.negative_data_rejection]
expected-statuses = ["4xx"]

[[operations]]
include-operation-id = {harmful}
parameters = {{ "path.id" = "{absent}" }}
"""


def test_it_serves_its_own_description(api):
    assert api.ok("GET", "/openapi.yaml") == contract.FILE.read_bytes()


def test_the_check_of_responses_refuses_what_is_not_described(api):
    key = api.ok("GET", "/v1/me")
    for wrong in (key | {"admin": None}, key | {"undescribed": 1}):
        with pytest.raises(jsonschema_rs.ValidationError):
            contract.validate(contract.SCHEMAS["Key"], wrong)


def test_unknown_routes_methods_and_fields_are_refused(api):
    assert refusal(api.get("/v1/nothing")) == "not_found"
    assert refusal(api.put("/v1/sandboxes")) == "method_not_allowed"
    misspelt = api.try_create(alow=["web.test"])
    assert refusal(misspelt) == "invalid_request"
    assert "alow" in misspelt.json()["error"]


def test_schemathesis_finds_nothing(service, tmp_path):
    # With its one sandbox made, the key can start no more.
    key = service.new_key("schemathesis", "--max-sandboxes", 1, "--max-snapshots", 1)
    with Api(key) as api, api.create() as box:
        settings = SETTINGS.format(
            real=box.id, harmful=json.dumps(HARMFUL), absent=uuid.UUID(int=7)
        )
        (tmp_path / "schemathesis.toml").write_text(settings)
        command = [Path(sys.executable).with_name("schemathesis"), "run", contract.FILE]
        command += ["--url", service.url, "--header", f"Authorization: Bearer {key}"]
        command += ["--checks", ",".join(CHECKS), "--request-timeout", str(TIMEOUT)]
        command += "--phases fuzzing --max-examples 10 --seed 1 --no-shrink".split()
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        assert f"Tested: {len(contract.ROUTES)}\n" in done.stdout
        assert api.ids() == {box.id}
