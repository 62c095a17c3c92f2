"""e2b-code-interpreter, on its default template."""

import base64

import httpx
import pytest
from e2b_code_interpreter import Sandbox

from e2b import NotFoundException, SandboxException, TimeoutException
from harness import TIMEOUT, Service


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, request_timeout=TIMEOUT) as made:
        yield made


def test_cells_share_their_variables(box):
    box.run_code("x = 6")
    done = box.run_code("import sys; print('é' * 50_000); print('bad', file=sys.stderr); x * 7")
    assert (done.text, done.execution_count) == ("42", 2)
    assert ("".join(done.logs.stdout), done.logs.stderr) == ("é" * 50_000 + "\n", ["bad\n"])

    error = box.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback


def test_cells_and_commands_have_one_user_and_one_home(box):
    assert box.commands.run("pwd", user="root").stdout == "/home/user\n"
    box.files.write("data.txt", "shared")
    assert box.run_code("open('data.txt').read()").text == "shared"
    assert box.run_code('"it\'s"').text == "it's"
    box.commands.run('echo "WORD = 1" >"$(python -m site --user-site)/installed.py"; sudo true')
    assert box.run_code("import installed; installed.WORD").text == "1"


def test_rich_results(box):
    code = """
import matplotlib.pyplot as plt, pandas
from IPython.display import JSON, display
plt.plot([1, 2]); plt.show()
display(JSON({"a": [1]})); display({"x/own": "text"}, raw=True)
pandas.DataFrame({"column": [1]})"""
    plot, data, own, table = box.run_code(code).results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG") and not plot.is_main_result
    assert (data.json, own.extra) == ({"a": [1]}, {"x/own": "text"})
    assert "<th>column</th>" in table.html and table.is_main_result


def test_variables_last_for_one_cell(box):
    code = "import os; os.environ.get('WORD'), os.environ['USER']"
    assert box.run_code(code, envs={"WORD": "a", "USER": "b"}).text == "('a', 'b')"
    assert box.run_code(code).text == "(None, 'user')"


def test_a_timeout_interrupts_the_cell(box):
    with pytest.raises(TimeoutException):
        box.run_code("kept = 1; import time; time.sleep(1000)", timeout=5)
    assert box.run_code("kept").text == "1"
    with pytest.raises(SandboxException, match="Python"):
        box.run_code("1", language="js")


def test_a_cell_that_cannot_run_says_why(box):
    error = box.run_code("#" * (2**20 + 1)).error
    assert (error.name, error.value) == ("SandboxError", "a cell has at most 1 MiB of code")
    with (
        Sandbox.create("base", request_timeout=TIMEOUT) as plain,
        pytest.raises(SandboxException, match="code-interpreter"),
    ):
        plain.run_code("1")


def test_a_kill_during_a_cell_raises():
    code = "import time; print('started', flush=True); time.sleep(1000)"
    with (
        Sandbox.create(request_timeout=TIMEOUT) as doomed,
        pytest.raises(TimeoutException, match="killed"),
    ):
        doomed.run_code(code, on_stdout=lambda _: doomed.kill())


def test_contexts(box):
    context = box.create_code_context(cwd="/tmp", request_timeout=TIMEOUT)
    assert (context.language, context.cwd) == ("python", "/tmp")
    assert context in box.list_code_contexts()
    assert box.run_code("import os; own = 1; os.getcwd()", context=context).text == "/tmp"
    assert box.run_code("own").error.name == "NameError"

    box.restart_code_context(context)
    code = "import os; os.getcwd(), 'own' in dir()"
    assert box.run_code(code, context=context).text == "('/tmp', False)"
    box.run_code("os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')", context=context)
    box.restart_code_context(context)
    assert box.run_code(code, context=context).text == "('/home/user', False)"
    box.remove_code_context(context)
    with pytest.raises(NotFoundException):
        box.run_code("1", context=context)
    with pytest.raises(NotFoundException, match="/none"):
        box.create_code_context(cwd="/none")


def test_older_releases_reach_it_by_its_host_name(box):
    headers = {"Host": box.get_host(49999), "X-Access-Token": box._envd_access_token}
    answer = httpx.post(
        f"{Service.url}/execute", json={"code": "6 * 7"}, headers=headers, timeout=TIMEOUT
    )
    assert '"text":"42"' in answer.text
