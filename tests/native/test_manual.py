"""Checks that every example in the docs has a test."""

import ast
import re

import pytest

from manual import BLOCK, CHECKOUT, PAGES, examples

each_page = pytest.mark.parametrize("page", [str(page.relative_to(CHECKOUT)) for page in PAGES])


@pytest.fixture(scope="module")
def claims():
    """Returns the first two arguments, page and text, of each call of manual.example in the
    tests."""
    sources = [path.read_text() for path in CHECKOUT.glob("tests/**/*.py")]
    trees = [ast.parse(source) for source in sources if "from manual import" in source]
    return [
        tuple(map(ast.literal_eval, node.args[:2]))
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "example"
    ]


@each_page
def test_a_test_runs_each_example(page, claims):
    wanted = [words for claimed, words in claims if claimed == page]
    programs = [path.read_text() for path in CHECKOUT.glob("sdk/examples/*.py")]
    shown = [one for one in examples(page) if one not in programs]
    assert [one for one in shown if not any(words in one for words in wanted)] == []
    assert [words for words in wanted if sum(words in one for one in examples(page)) != 1] == []


@each_page
def test_no_example_hides_in_an_indented_block(page):
    assert re.findall(r"\n\n {4,}\S.*", BLOCK.sub("", (CHECKOUT / page).read_text())) == []


@each_page
def test_each_link_leads_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]

    page = CHECKOUT / page
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), (file, anchor)
