"""tests/view drives the view page with real browsers, in a network namespace with no route out."""

import os
import shutil
import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from person import Person, leave_one_blank_tab
from remotes import GuestRemote, LocalRemote

DESKTOP = {"viewport": {"width": 1000, "height": 700}}


@pytest.fixture(scope="session", autouse=True)
def sealed():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run ./dev test tests/view"


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("the service needs root")


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def chromium(playwright):
    with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        yield browser


@pytest.fixture(scope="session")
def local_remote(root, tmp_path_factory):
    with LocalRemote() as made:
        made.open(tmp_path_factory.mktemp("local"))
        yield made


@pytest.fixture(scope="session")
def guest_remote():
    with GuestRemote() as made:
        made.open()
        yield made


@pytest.fixture(params=["local", pytest.param("guest", marks=pytest.mark.slow)])
def remote(request):
    made = request.getfixturevalue(f"{request.param}_remote")
    leave_one_blank_tab(made.view_url)
    made.forget()
    return made


@pytest.fixture
def new_person(chromium):
    """Makes a person with a browser of their own. No script of the view page may fail."""
    people = []

    def make(remote=None, **options):
        permissions = ["clipboard-read", "clipboard-write"]
        context = chromium.new_context(**DESKTOP | options, permissions=permissions)
        people.append(Person(contexts.enter_context(context), remote))
        return people[-1]

    with ExitStack() as contexts:
        yield make
    assert [error for one in people for error in one.errors] == []


@pytest.fixture
def person(new_person, remote):
    return new_person(remote).arrive(remote.view_url)
