import pytest
from dayfly import Sandbox

from fleet import Fleet
from hosts import CGROUPS

LOG_TAIL = 1000
FLEET = pytest.StashKey()


def pytest_collection_modifyitems(items):
    """Runs tests that build their own network first, since the rest share one cluster. Tests that
    kill a node run last, because the node is not restarted."""
    items.sort(key=lambda item: ("own_hub" not in item.fixturenames, "doomed" in item.fixturenames))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (fleet := item.config.stash.get(FLEET, None)):
        for path in fleet.logs():
            if text := path.read_text(errors="replace")[-LOG_TAIL:]:
                report.sections.append((str(path.relative_to(fleet.folder)), text))


@pytest.fixture(scope="session")
def running_fleet(request):
    if not (CGROUPS / "cgroup.controllers").exists():
        pytest.skip("nodes need cgroup v2")
    with Fleet() as made:
        request.config.stash[FLEET] = made
        made.open()
        yield made


@pytest.fixture
def fleet(running_fleet):
    """The shared cluster. Teardown repairs the store and removes the test's sandboxes."""
    client = running_fleet.a.client
    before = Sandbox.list(client=client)
    yield running_fleet
    running_fleet.mend_store()
    for box in Sandbox.list(client=client):
        if box.id not in {one.id for one in before}:
            box.kill()
    running_fleet.wait_for_jobs(*before)


@pytest.fixture
def a(fleet):
    return fleet.a


@pytest.fixture
def b(fleet):
    return fleet.b


@pytest.fixture
def doomed(b):
    return b


@pytest.fixture(scope="module")
def resident(running_fleet):
    """A sandbox that runs on node A, but is created and called through node B."""
    with running_fleet.create(on=running_fleet.a, through=running_fleet.b) as box:
        yield box
    running_fleet.wait_for_jobs()
