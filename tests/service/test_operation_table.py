"""The OpenAPI file describes exactly what service/wire/operation_table.h defines."""

import json
import re
import subprocess

import pytest

import contract
from scripted_front import BUILD

# The front serves this one itself.
DESCRIPTION = ("GET", "/openapi.yaml")


@pytest.fixture(scope="module")
def table():
    routes = json.loads(subprocess.check_output(BUILD / "tests/tools/operations"))
    return {(route["method"], route["path"]): route for route in routes}


def describe(operation, shared_parameters):
    """The operation without references, and with all its query parameters."""
    parameters = contract.expand([*shared_parameters, *operation.get("parameters", [])])
    query = [one for one in parameters if one["in"] == "query"]
    return contract.expand(operation) | {"parameters": query}


DESCRIBED = {
    (method.upper(), re.sub(r"{\w+}", "*", path)): describe(
        operation, methods.get("parameters", [])
    )
    for path, methods in contract.DOCUMENT["paths"].items()
    for method, operation in methods.items()
    if method != "parameters"
}
each_route = pytest.mark.parametrize(
    "route", sorted(DESCRIBED.keys() - {DESCRIPTION}), ids=" ".join
)


def fields_of_table(fields):
    """The type of each supported field, whether it is required, and the fields inside it."""
    return {
        name: (field["type"], field["required"], fields_of_table(field["fields"]))
        for name, field in fields.items()
        if field["type"] != "unsupported"
    }


def type_of(schema):
    """A nullable field has a list of types, which ends with "null"."""
    return schema["type"][0] if isinstance(schema["type"], list) else schema["type"]


def fields_of_schema(schema):
    return {
        name: (type_of(field), name in schema.get("required", []), fields_of_schema(field))
        for name, field in schema.get("properties", {}).items()
    }


def test_both_have_the_same_routes(table):
    assert DESCRIBED.keys() == table.keys() | {DESCRIPTION}


@each_route
def test_access_and_status_agree(table, route):
    entry, described = table[route], DESCRIBED[route]
    assert entry["needs_key"] == ("security" not in described)
    assert entry["needs_admin"] == ("admin key" in described.get("description", ""))
    assert entry["creates"] == ("201" in described["responses"])


@each_route
def test_the_fields_agree(table, route):
    entry, described = table[route], DESCRIBED[route]
    fields = fields_of_table(entry["fields"])
    if "*" in route[1].removeprefix("/v1/sandboxes/*"):
        del fields["pid" if "/processes/" in route[1] else "name"]  # it is a part of the path

    content = described.get("requestBody", {}).get("content", {})
    body = fields_of_schema(content.get("application/json", {}).get("schema", {}))
    assert body == (fields if entry["input"] == "body" else {})

    # Every value in a query is text, so only the names and `required` can be compared.
    query = {one["name"]: one.get("required", False) for one in described["parameters"]}
    required = {name: is_required for name, (_, is_required, _) in fields.items()}
    assert query == (required if entry["input"] == "query" else {})
