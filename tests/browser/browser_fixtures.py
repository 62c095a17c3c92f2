"""Fixtures for any suite that needs the browser template."""

import pytest

from browsing import Browser
from cli import dayfly, start
from internet import RESOLVER, Internet
from website import Website


@pytest.fixture(scope="session")
def running_internet(tmp_path_factory):
    made = Internet(tmp_path_factory.mktemp("internet"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAYFLY_RESOLV_CONF", made.resolv_conf(RESOLVER))
        yield made
    made.close()


@pytest.fixture(scope="session")
def running_website(running_internet):
    # The bake can outlast the timeout of an ordinary command.
    baking = start("run", "--template", "browser", "--", "true")
    _, progress = baking.communicate()
    assert baking.returncode == 0, progress.decode()
    return Website(running_internet)


@pytest.fixture
def website(running_website):
    """The test site, with its record of visits cleared."""
    running_website.forget()
    return running_website


@pytest.fixture(scope="session")
def shared_browser(running_website):
    with Browser() as made:
        yield made


@pytest.fixture
def browser(shared_browser):
    """A browser sandbox that tests share. Its egress policy is reset after each test."""
    yield shared_browser
    dayfly("egress", "set", shared_browser.id, "--egress", "public", "--clear-deny")
