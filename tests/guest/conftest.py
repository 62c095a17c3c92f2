import pytest
from cli import Sandbox, dayfly


@pytest.fixture(scope="session")
def baked():
    """Keeps a first bake's progress out of the output that tests compare."""
    dayfly("run", "--", "true")


@pytest.fixture
def box(baked):
    """A sandbox that the test may ruin."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def shared_box(baked):
    with Sandbox() as sandbox:
        yield sandbox
