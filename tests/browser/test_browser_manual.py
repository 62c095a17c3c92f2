"""The examples of docs/browser.md."""

import signal
import subprocess

import httpx
import pytest

from cli import TIMEOUT
from manual import example, shell
from website import SITE

pytestmark = pytest.mark.slow

PNG = b"\x89PNG\r\n\x1a\n"
PAGE = {"http://web.test": f"{SITE}/manual"}


def test_a_screenshot_and_a_script(website, tmp_path):
    script = example("docs/browser.md", "playwright", PAGE)
    (tmp_path / "script.py").write_text(f"{script}print(open('shot.png', 'rb').read(8))")
    assert repr(PNG) in shell(example("docs/browser.md", "script.py", PAGE), tmp_path)
    assert (tmp_path / "page.png").read_bytes().startswith(PNG)
    assert (tmp_path / "page.png").stat().st_mode == (tmp_path / "script.py").stat().st_mode


def test_a_screenshot_from_inside(browser, website, tmp_path):
    shell("id=$0; " + example("docs/browser.md", "full-page", PAGE), tmp_path, browser.id)
    website.expect("/manual")
    assert (tmp_path / "page.png").read_bytes().startswith(PNG)


def test_browsing(website):
    script = "exec " + example("docs/browser.md", "dayfly browse", PAGE)
    with subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE, text=True) as browsing:
        try:
            assert httpx.get(browsing.stdout.readline().strip(), timeout=TIMEOUT).is_success
            website.expect("/manual")
        finally:
            browsing.send_signal(signal.SIGINT)
