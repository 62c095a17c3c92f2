"""The examples of the docs. A block of `text` is none: it is a diagram, a value or a synopsis."""

import re
import subprocess
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.M | re.S)
# No test may aim at the docs' own example of a site.
TEST_SITE = {"https://example.com": "http://web.test", "example.com": "web.test"}


def examples(page):
    blocks = BLOCK.findall((CHECKOUT / page).read_text())
    return [textwrap.dedent(body) for _, language, body in blocks if language != "text"]


def example(page, words, stand_ins=None):
    """The one example of that page with those words. tests/native/test_manual.py reads the calls,
    so the first two arguments must be literal."""
    (found,) = [one for one in examples(page) if words in one]
    for theirs, ours in (TEST_SITE | (stand_ins or {})).items():
        found = found.replace(theirs, ours)
    return found


def shell(script, folder, *arguments, prefix=(), **options):
    """What it prints. Each command must succeed."""
    command = [*prefix, "bash", "-eo", "pipefail", "-c", script, *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=folder, stdin=subprocess.DEVNULL, text=True, **options
    )
