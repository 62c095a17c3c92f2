"""Other programs that speak E2B's protocol, each unchanged and in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from e2b import Sandbox
from harness import PORT, wait_until
from manual import example, shell

PROGRAMS = Path(__file__).parent / "programs"


def run(*command):
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=600)


def run_apart(environment, program):
    """Runs a program with the packages of tests/service/clients/apart/ENVIRONMENT.txt."""
    return run(f"{sys.prefix}/apart/{environment}/bin/python", PROGRAMS / program)


def test_the_npm_packages():
    assert run("node", PROGRAMS / "tour.cjs") == "done\n"


@pytest.mark.parametrize(
    ("environment", "version"), [("openai-agents", "2.31.0"), ("oldest", "2.20.0")]
)
def test_the_older_packages_that_openai_agents_pins(environment, version):
    assert run_apart(environment, "tour.py") == f"{version}\n"


def test_openai_agents_does_a_coding_task():
    assert run_apart("openai-agents", "with_openai_agents.py") == "fixed\n"


def test_langchain_does_a_coding_task():
    assert run_apart("langchain", "with_langchain.py") == "fixed\n"


def test_the_manuals_example(service, tmp_path):
    printed = service.run(
        "env",
        f"DAYFLY_API_KEY={service.key}",
        "sh",
        "-c",
        example("docs/e2b.md", "dayfly e2b-env") + "echo $E2B_API_KEY",
    ).stdout
    assert printed == f"{service.key}\n"
    (tmp_path / "program.py").write_text(example("docs/e2b.md", "from e2b_code_interpreter"))
    assert shell(f"{sys.executable} program.py", tmp_path) == "hello\n42\n"


def test_the_demos_service_prints_the_variables(service):
    """`./dev demo --serve` runs this script on the host that it chooses."""
    log = service.run("mktemp").stdout.strip()
    service.stop()
    group = service.run("sh", "-c", f"setsid tools/serve {PORT} >{log} 2>&1 & echo $!").stdout
    try:
        wait_until(lambda: "E2B_API_KEY" in service.run("cat", log).stdout)
        printed = dict(re.findall(r"export (E2B_\w+)='(.*)'", service.run("cat", log).stdout))
        assert printed["E2B_API_URL"] == printed["E2B_SANDBOX_URL"] == service.url
        with Sandbox.create(api_key=printed["E2B_API_KEY"]) as made:
            assert made.commands.run("whoami").stdout == "user\n"
    finally:
        service.run("kill", "--", f"-{int(group)}")
        wait_until(lambda: service.run("pgrep", "-g", int(group), status=None).returncode)
        service.start()
