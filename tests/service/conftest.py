import pytest
from dayfly import Client, Sandbox

from api import Api
from harness import Service, check_sealed
from repository import bare_repository

REPOSITORY = {"README.md": "# A repository to clone\n"}


@pytest.fixture(scope="session")
def sealed():
    check_sealed()


@pytest.fixture(scope="session")
def service(sealed, tmp_path_factory):
    """A running dayflyd. Its sandboxes reach the test internet, which serves
    http://web.test/repo.git."""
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


@pytest.fixture(scope="module")
def client(service):
    """The Python SDK's client."""
    with Client(service.url, service.key) as made:
        yield made


@pytest.fixture(scope="module")
def box(client):
    with Sandbox.create(client=client) as made:
        yield made
