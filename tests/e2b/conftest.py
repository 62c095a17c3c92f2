"""tests/e2b runs E2B's published SDKs against the service, with real guests."""

import os

import pytest

from e2b import Sandbox
from harness import TIMEOUT, Service, check_sealed


@pytest.fixture(scope="session", autouse=True)
def service():
    """A running dayflyd. The variables that point the SDKs at it come from `dayfly e2b-env`."""
    check_sealed()
    with Service(["agent", "code-interpreter"], aliases=[]) as made:
        made.open()
        printed = made.run("env", f"DAYFLY_API_KEY={made.key}", "dayfly", "e2b-env").stdout
        for line in printed.splitlines():
            name, value = line.removeprefix("export ").split("=")
            os.environ[name] = value.strip("'")
        yield made


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, request_timeout=TIMEOUT) as made:
        yield made
