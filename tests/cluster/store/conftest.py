import contextlib
import os
import socket
import subprocess
import uuid

import pytest
from homes import BucketStore, FolderStore, Home, KeyFile

from fault_proxy import Proxy
from seaweed import Seaweed


def needs_bucket(item):
    chosen = item.callspec.params.get("store") if hasattr(item, "callspec") else None
    return "bucket" in item.fixturenames or chosen == "bucket"


def pytest_collection_modifyitems(items):
    """Runs the tests that need no bucket first, while SeaweedFS is still starting."""
    items.sort(key=needs_bucket)


@pytest.fixture(scope="session", autouse=True)
def starting_seaweed(request, tmp_path_factory):
    if os.geteuid() != 0 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests run as root in a sealed network; use ./dev test tests/cluster", 1)
    seaweed = Seaweed(tmp_path_factory.mktemp("seaweed"))
    if any(map(needs_bucket, request.session.items)):
        seaweed.launch()
    yield seaweed
    seaweed.stop()


@pytest.fixture(scope="session")
def seaweed(starting_seaweed):
    starting_seaweed.start()
    return starting_seaweed


@pytest.fixture
def here(tmp_path):
    with contextlib.closing(Home(tmp_path / "here")) as home:
        yield home


@pytest.fixture
def there(tmp_path):
    with contextlib.closing(Home(tmp_path / "there")) as home:
        yield home


@pytest.fixture
def folder(tmp_path):
    return FolderStore(tmp_path / "store")


@pytest.fixture
def key(tmp_path):
    return KeyFile(tmp_path / "key")


@pytest.fixture
def other_key(tmp_path):
    return KeyFile(tmp_path / "other-key")


@pytest.fixture
def bucket(seaweed, here, there):
    for home in (here, there):
        home.env |= seaweed.environment
    return BucketStore(seaweed, f"tests/{uuid.uuid4()}/")


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(seaweed, bucket, here, there):
    """A proxy through which both homes reach the bucket. They try each request at most twice."""
    made = Proxy(seaweed)
    for home in (here, there):
        home.env |= {"AWS_ENDPOINT_URL": made.url, "AWS_MAX_ATTEMPTS": "2"}
    yield made
    made.go_away()


@pytest.fixture
def small_disk():
    """A function that mounts a tmpfs of `mib` MiB on a directory, or resizes that mount."""
    mounted = []

    def mount(path, mib):
        path.mkdir(exist_ok=True)
        options = f"{'remount,' if path in mounted else ''}size={mib}m"
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", options, "tmpfs", path])
        mounted.append(path)

    yield mount
    for path in set(mounted):
        subprocess.check_call(["umount", "--lazy", path])
