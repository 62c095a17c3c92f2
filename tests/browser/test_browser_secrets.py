"""The running Chromium gets a secret's host with no set-up."""

import json

import pytest

from browsing import Browser
from cli import dayfly, wait_until

pytestmark = pytest.mark.slow

SECRET = {"name": "own", "value": "tok_0123456789", "hosts": ["web.test"]}


def test_chromium_trusts_the_authority_in_a_fork_too(website, running_internet, monkeypatch):
    def visit(box):
        running_internet.forget()
        box.navigate("https://web.test/")
        return set(wait_until(lambda: running_internet.web.authorizations))

    monkeypatch.setenv("SSL_CERT_FILE", str(running_internet.folder / "ca.pem"))
    with Browser() as box:
        box.open(website, "/login")
        dayfly("egress", "set", box.id, "--own-secret", "-", input=json.dumps(SECRET).encode())
        assert visit(box) == {"Bearer tok_0123456789"}
        with box.fork() as child:
            assert visit(child) == {"Bearer tok_0123456789"}
