"""The OpenAPI file, and a check of a response against it."""

import re
from dataclasses import dataclass

import jsonschema_rs
import yaml

from harness import CHECKOUT

FILE = CHECKOUT / "service/openapi.yaml"
DOCUMENT = yaml.safe_load(FILE.read_text())
STATUSES = [400, 401, 403, 404, 405, 408, 409, 413, 429, 500, 501, 502, 503, 503, 410, 502, 503]


def expand(node):
    """Follows references, and gives plain JSON Schema that refuses undescribed fields."""
    if isinstance(node, list):
        return [expand(one) for one in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return expand(DOCUMENT["components"][kind][name])
    node = {key: expand(value) for key, value in node.items()}
    if node.pop("nullable", False):
        node["type"] = [node["type"], "null"]
    if "properties" in node:
        node.setdefault("additionalProperties", False)
    return node


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    needs_key: bool
    responses: dict

    def matches(self, request):
        pattern = re.sub(r"{\w+}", "[^/]+", self.path)
        return request.method == self.method and re.fullmatch(pattern, request.url.path)


ROUTES = {
    one["operationId"]: Route(method.upper(), path, "security" not in one, expand(one["responses"]))
    for path, methods in DOCUMENT["paths"].items()
    for method, one in methods.items()
    if method != "parameters"
}
SCHEMAS = expand(DOCUMENT["components"]["schemas"])
ERROR = expand(DOCUMENT["components"]["responses"]["Error"])
STATUS_OF = dict(zip(SCHEMAS["Error"]["properties"]["code"]["enum"], STATUSES, strict=True))


def validate(schema, value):
    jsonschema_rs.validate(schema, value, validate_formats=True)


def check(response):
    """Checks a response against the OpenAPI file. It leaves a streaming body unread."""
    status = response.status_code
    routes = (route for route in ROUTES.values() if route.matches(response.request))
    described = ERROR if status >= 400 else next(routes).responses[str(status)]
    if "content" not in described:
        assert response.read() == b""
        return
    ((kind, content),) = described["content"].items()
    assert response.headers["content-type"].partition(";")[0] == kind
    if kind == "application/json":
        response.read()
        validate(content["schema"], response.json())
    if status >= 400:
        assert STATUS_OF[response.json()["code"]] == status
        assert status != 503 or "retry-after" in response.headers
