import socket

import pytest

from api import Api
from harness import Service
from repository import bare_repository

REPOSITORY = {"README.md": "# A repository to clone\n"}


@pytest.fixture(scope="session")
def sealed():
    """Clients that are not ours would otherwise be one default away from their vendor's cloud."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail(
            "this network namespace is not sealed\nhint: run ./dev test tests/service", False
        )


@pytest.fixture(scope="session")
def service(sealed, tmp_path_factory):
    """dayflyd, with the test internet behind its sandboxes and http://web.test/repo.git in that."""
    with Service(["base", "agent"]) as made:
        made.open()
        made.publish("repo.git", bare_repository(tmp_path_factory.mktemp("git"), REPOSITORY))
        yield made


@pytest.fixture(scope="session")
def api(service):
    with Api(service.key) as client:
        yield client


@pytest.fixture(scope="module")
def shared_box(api):
    with api.create() as box:
        yield box
