"""sdk/examples, but for the one that needs a browser."""

import json
import os
import subprocess

import pytest

from harness import CHECKOUT, TIMEOUT

EXAMPLES = CHECKOUT / "sdk/examples"


@pytest.fixture
def example(service):
    """A function that runs an example with Debian's Python, whose httpx is the oldest version that
    the SDK supports."""

    def run(name, *arguments, input=""):
        env = os.environ | {
            "DAYFLY_API_URL": service.url,
            "DAYFLY_API_KEY": service.key,
            "PYTHONPATH": str(CHECKOUT / "sdk/python"),
        }
        command = ["/usr/bin/python3", EXAMPLES / f"{name}.py", *arguments]
        done = subprocess.run(
            command, env=env, input=input, capture_output=True, text=True, timeout=2 * TIMEOUT
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_manual_shows_it_as_it_is(name):
    assert (
        f"```python\n{(EXAMPLES / name).read_text()}```" in (CHECKOUT / "docs/sdk.md").read_text()
    )


def test_the_scrape_prints_links(service, example, tmp_path):
    (tmp_path / "page").write_text('<a href="/one">1</a> <a href="http://other.test/two">2</a>')
    service.publish("scrape", tmp_path)
    done = example("scrape", "http://web.test/scrape/page", "base")
    assert done.stdout.split() == ["/one", "http://other.test/two"]
    assert "allowed connect web.test" in done.stderr


def test_the_shell_tool_keeps_files_and_reaches_one_host(example):
    calls = [
        {"command": "curl -fsS -o page http://web.test/ && curl -fsS http://other.test/"},
        {"command": "cat page"},
        {"command": "sleep 999", "timeout_seconds": 0.1},
    ]
    done = example(
        "shell_tool", "http://web.test/", "base", input="\n".join(map(json.dumps, calls))
    )
    denied, page, slow = map(json.loads, done.stdout.splitlines())
    assert "Could not resolve host: other.test" in denied["stderr"]
    assert page["stdout"] == "203.0.113.10\n"
    assert slow["timed_out"]


def test_best_of_n_picks_the_shortest_diff_that_passes(example):
    attempts = ["seq 42 >answer", "echo 7 >answer", "echo 42 >>answer"]
    done = example("best_of_n", "http://web.test/repo.git", "agent", "grep -x 42 answer", *attempts)
    assert done.stdout.endswith("+++ b/answer\n@@ -0,0 +1 @@\n+42\n")


def test_the_coding_agent_has_all_its_tools(example, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/page").write_text("old\n")
    calls = [
        {"tool": "bash", "command": "cd src"},
        {"tool": "edit", "path": "src/page", "old": "old", "new": "new"},
        {"tool": "write", "path": "src/more", "data": "more\n"},
        {"tool": "bash", "command": "cat page more"},
        {"tool": "list"},
        {"tool": "read", "path": "absent"},
        {"tool": "start", "command": "python3 -m http.server 8000"},
        {"tool": "preview", "port": 8000},
        {"tool": "output", "pid": 1},
    ]
    done = example("coding_agent", tmp_path, "base", input="\n".join(map(json.dumps, calls)))
    *_, shown, listed, absent, pid, url, unknown = map(json.loads, done.stdout.splitlines())
    assert r"stdout='new\nmore\n'" in shown and "'src/more'" in listed
    assert "No such file" in absent and "no started process" in unknown
    assert pid.isdecimal() and url.startswith("http://8000-")
    assert (EXAMPLES / "coding_agent.py").read_text().count("\n") < 40
