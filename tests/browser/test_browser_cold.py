"""A browser sandbox after a cold boot, which keeps its files and loses its processes."""

import pytest

from browsing import Browser
from cli import dayfly


@pytest.mark.slow
def test_a_cold_boot_starts_the_browser_again(website):
    with Browser() as browser:
        dayfly("ttl", browser.id, "none")
        dayfly("hibernate", browser.id)
        assert b"may not be running" not in dayfly("wake", "--cold", browser.id).stderr
        assert browser.log_in(website, "ada").cookie == "user=ada"
