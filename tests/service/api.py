"""A plain HTTP client that checks every response against the OpenAPI file."""

import json

import httpx

import contract
from harness import TIMEOUT, Service


class Api(httpx.Client):
    def __init__(self, key):
        super().__init__(
            base_url=Service.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT,
            event_hooks={"response": [contract.check]},
            # A kept connection would not outlive a restart.
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self.key = key

    def ok(self, method, path, **options):
        """Sends a request that must succeed, and returns the parsed JSON or the raw body."""
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        is_json = "json" in response.headers.get("content-type", "")
        return response.json() if is_json else response.content

    def create(self, **fields):
        return Box(self, self.ok("POST", "/v1/sandboxes", json=fields))

    def try_create(self, **fields):
        return self.post("/v1/sandboxes", json=fields)

    def ids(self):
        return {one["id"] for one in self.ok("GET", "/v1/sandboxes")["items"]}

    def kill_all(self):
        for one in self.ids():
            self.delete(f"/v1/sandboxes/{one}")


class Box:
    def __init__(self, api, described):
        self.api, self.described, self.id = api, described, described["id"]
        self.path = f"/v1/sandboxes/{self.id}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.api.delete(self.path)

    def request(self, method, tail="", **options):
        return self.api.request(method, self.path + tail, **options)

    def ok(self, method, tail="", **options):
        return self.api.ok(method, self.path + tail, **options)

    def status(self):
        return self.ok("GET")["status"]

    def exec(self, cmd=None, **fields):
        return self.ok("POST", "/exec", json={"cmd": cmd, **fields})

    def shell(self, cmd):
        result = self.exec(cmd)
        assert result["exit_code"] == 0, result
        return result["stdout"].strip()

    def reaches(self, host):
        return self.exec(f"curl -fsS --max-time 60 http://{host}/")["exit_code"] == 0

    def write(self, path, content):
        return self.ok("PUT", "/fs", params={"path": path}, content=content)

    def read(self, path):
        return self.ok("GET", "/fs", params={"path": path})

    def fork(self, **fields):
        return Box(self.api, self.ok("POST", "/fork", json=fields))


def events(response):
    """Yields the name and the data of each server-sent event in the response."""
    assert response.status_code == 200, response.read()
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def refusal(response):
    """Returns the response's error code, or its HTTP status if it succeeded."""
    return response.json()["code"] if response.is_error else response.status_code
