import subprocess

import pytest

from archives import busybox, registry_files
from cli import HOME, Sandbox, clear_store, dayfly
from internet import RESOLVER, Internet
from networked import AUTHORITY, Guest


@pytest.fixture(scope="session", autouse=True)
def empty_store():
    clear_store()


@pytest.fixture(scope="session")
def baked():
    """Bakes the default template early, so that its progress is not in output that tests
    compare."""
    dayfly("run", "--", "true")


@pytest.fixture
def huge_layers(baked):
    """Puts the cache of huge layers on a tmpfs, as it is by default, and makes base's layer."""
    cache = HOME / "run/huge-layers"
    cache.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "cache", cache], check=True)
    dayfly("run", "--", "true")
    yield
    subprocess.run(["umount", "--lazy", cache], check=True)


@pytest.fixture
def box(baked):
    """A fresh sandbox for one test, which is free to break it."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def shared_box(baked):
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def running_internet(tmp_path_factory):
    made = Internet(tmp_path_factory.mktemp("internet"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAYFLY_RESOLV_CONF", made.resolv_conf(RESOLVER))
        yield made
    made.close()


@pytest.fixture
def internet(running_internet, baked):
    """The test internet, with empty records."""
    running_internet.forget()
    return running_internet


@pytest.fixture(scope="module")
def registry(running_internet):
    """Serves the image web.test/busybox, and has the host trust that site."""
    running_internet.web.files |= registry_files("busybox", [busybox()], ["PATH=/bin"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(running_internet.folder / "ca.pem"))
        yield "web.test/busybox"


@pytest.fixture(scope="module")
def shared_guest(running_internet, baked):
    with Guest() as made:
        made.probe.write(AUTHORITY, running_internet.authority)
        yield made


@pytest.fixture
def guest(shared_guest, internet):
    """A sandbox with the default policy, which the test may change."""
    shared_guest.probe.release()
    cleared = "--egress public --clear-deny --proxy none --egress-rate none --egress-quota none"
    shared_guest.set(*cleared.split())
    internet.forget()
    return shared_guest
