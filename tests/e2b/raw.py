"""Requests in E2B's protocol that its SDKs would not make."""

import json
import struct

import httpx

from harness import TIMEOUT, Service


def control(method, path, key, **options):
    headers = {"X-API-Key": key} | options.pop("headers", {})
    return httpx.request(method, Service.url + path, headers=headers, timeout=TIMEOUT, **options)


def envelope(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def messages(body):
    while body:
        _, size = struct.unpack_from(">BI", body)
        yield json.loads(body[5 : 5 + size])
        body = body[5 + size :]


def guest(method, path, box, token=None, **options):
    token = box._envd_access_token if token is None else token
    headers = {"E2b-Sandbox-Id": box.sandbox_id, "X-Access-Token": token}
    headers |= options.pop("headers", {})
    return httpx.request(method, Service.url + path, headers=headers, timeout=TIMEOUT, **options)


def stream(path, box, content, token=None):
    """Returns the messages of a streaming call, of which the last is its ending."""
    headers = {"Content-Type": "application/connect+json"}
    return list(messages(guest("POST", path, box, token, content=content, headers=headers).content))


def visit(box, port, path="/", **headers):
    """Requests a guest's port under the host name that the SDK gives for it."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.get(
        Service.url + path, headers={"Host": box.get_host(port)} | headers, timeout=TIMEOUT
    )
