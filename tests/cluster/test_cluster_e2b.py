"""E2B's protocol, through a node that does not have the sandbox."""

import base64
import hashlib

import httpx

from cli import TIMEOUT
from fleet import PEER_PORT, TEMPLATE, cut_off
from hosts import wait_until


def test_tokens_and_signed_urls_hold_on_every_node(fleet, a, b):
    login = {"X-API-Key": fleet.key}
    with httpx.Client(base_url=b.url, timeout=TIMEOUT) as through_b:
        with fleet.only(a):
            made = through_b.post("/v2/sandboxes", json={"templateID": TEMPLATE}, headers=login)
        id, token = made.json()["sandboxID"], made.json()["envdAccessToken"]
        assert id in a.residents()

        for given, status in (("wrong", 401), (token, 200)):
            headers = {"E2b-Sandbox-Id": id, "X-Access-Token": given}
            sent = through_b.post("/files", files={"file": ("/note", "text")}, headers=headers)
            assert sent.status_code == status

        digest = hashlib.sha256(f"/note:read::{token}".encode()).digest()
        signed = {"path": "/note", "signature": "v1_" + base64.b64encode(digest).decode()[:-1]}
        assert through_b.get("/files", params=signed).text == "text"
        assert through_b.delete(f"/sandboxes/{id}", headers=login).status_code == 204


def test_the_sandbox_of_an_unreachable_node_is_listed_and_killed_but_not_described(fleet, a, b):
    box = fleet.create(on=b, through=a)
    path = f"/sandboxes/{box.id}"
    with httpx.Client(base_url=a.url, headers={"X-API-Key": fleet.key}, timeout=TIMEOUT) as api:
        assert api.get(path).json()["state"] == "running"
        with cut_off(b, PEER_PORT):
            info = api.get(path)
            assert (info.status_code, "node b" in info.json()["message"]) == (503, True)
            states = {one["sandboxID"]: one["state"] for one in api.get("/v2/sandboxes").json()}
            assert states[box.id] == "paused"
            assert api.delete(path).status_code == 204
    wait_until(lambda: box.id not in b.residents())
