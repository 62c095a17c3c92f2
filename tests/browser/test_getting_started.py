"""docs/getting-started.md, from top to bottom in one shell."""

import pytest

from cli import dayfly
from manual import example, shell
from website import SITE

pytestmark = pytest.mark.slow

PNG = b"\x89PNG\r\n\x1a\n"
PAGE = {"http://web.test": f"{SITE}/manual"}


@pytest.fixture(autouse=True)
def _tidy(website):
    before = set(dayfly("ls", "-q").stdout.split())
    yield
    for id in set(dayfly("ls", "-q").stdout.split()) - before:
        dayfly("kill", id.decode(), status=None)


def test_the_tour_ends_with_a_forked_browser(tmp_path):
    steps = [
        example("docs/getting-started.md", "print(6 * 7)"),
        example("docs/getting-started.md", "note.txt"),
        example("docs/getting-started.md", "--egress none", PAGE),
        example("docs/getting-started.md", "parent.png", PAGE),
        example("docs/getting-started.md", "playwright"),
        example("docs/getting-started.md", "dayfly fork"),
    ]
    assert shell("".join(steps), tmp_path).split() == ["42", "200", "blocked", "1", "2", "2"]
    assert (tmp_path / "note.txt").read_text() == "hello\n"
    assert (tmp_path / "parent.png").read_bytes().startswith(PNG)
    assert (tmp_path / "child.png").read_bytes().startswith(PNG)
