"""The examples of the pages about processes, cells and files."""

import pytest

from harness import CELLS
from manual import example


@pytest.fixture
def printed(service, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("DAYFLY_API_URL", service.url)
    monkeypatch.setenv("DAYFLY_API_KEY", service.key)
    monkeypatch.chdir(tmp_path)

    def run(program):
        exec(program, {})
        return capsys.readouterr().out.strip()

    return run


def test_a_started_server(printed):
    assert printed(example("docs/processes.md", "box.start(")) == "143"


def test_a_shell(printed):
    assert printed(example("docs/processes.md", "box.shell()")) == "hello world from /tmp"


def test_a_watch(printed):
    shown = printed(example("docs/files.md", "watch("))
    assert shown == "Change(kind='created', path='report', is_dir=False)"


@pytest.mark.slow
def test_cells(printed, tmp_path):
    assert printed(example("docs/cells.md", "run_code", {"code-interpreter": CELLS})) == "8"
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
