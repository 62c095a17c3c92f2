"""Code cells, in the template code-interpreter."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dayfly
import pandastack
import pytest
from dayfly import CellEnd, CellResult, Sandbox

from harness import BAKE_TIMEOUT, CELLS, wait_until

# The bake installs and imports pandas, which takes many minutes in the rig.
pytestmark = pytest.mark.slow

DRAW = (
    "import random, ssl, numpy;"
    "random.random(), numpy.random.rand(), numpy.random.default_rng().random(), ssl.RAND_bytes(8)"
)


@pytest.fixture(scope="module")
def box(client):
    with Sandbox.create(client=client, template=CELLS) as made:
        yield made


@pytest.fixture
def fresh(client):
    with Sandbox.create(client=client, template=CELLS) as made:
        yield made


def test_variables_last_and_each_cell_has_its_own_output(box):
    first = box.run_code("import sys; x = 41; print('é'); print('e', file=sys.stderr)")
    assert (first.stdout, first.stderr, first.results, first.text) == ("é\n", "e\n", [], None)
    second = box.run_code("x + 1")
    assert (second.text, second.stdout, second.exception) == ("42", "", None)
    assert (first.execution_count, second.execution_count) == (1, 2)
    assert (
        box.run_code("import os; _ = os.system('echo child; pwd')").stdout == "child\n/workspace\n"
    )


def test_results_are_rich(box):
    code = (
        "import matplotlib.pyplot as plt, pandas; from IPython.display import JSON, display\n"
        "plt.plot([1, 2]); plt.show(); display(JSON({'a_b': [1]})); pandas.DataFrame({'n': [7]})"
    )
    plot, data, table = box.run_code(code).results
    assert plot.png.startswith(b"\x89PNG") and data.json == {"a_b": [1]}
    assert "<td>7</td>" in table.html and table.text == "   n\n0  7"
    assert (plot.is_value, table.is_value) == (False, True)


def test_a_result_that_is_too_large_is_left_out_with_a_note(box):
    (result,) = box.run_code("from IPython.display import HTML; HTML('x' * (4 << 20))").results
    assert result.html is None and "text/html of 4194" in result.text


def test_an_error_has_its_traceback(box):
    cell = box.run_code("def fail():\n    return 1 / 0\nprint('before'); fail()")
    assert (cell.exception.name, cell.exception.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in cell.exception.traceback and "\x1b" not in cell.exception.traceback
    assert (cell.stdout, cell.restarted) == ("before\n", False)
    assert box.run_code("if").exception.name == "SyntaxError"
    assert box.run_code("input()").exception.name == "StdinNotImplementedError"


def test_output_streams_while_it_runs(box):
    code = (
        "import os, time; print(1, flush=True)\nwhile not os.path.exists('go'): time.sleep(0.1)\n2"
    )
    events = box.run_code_stream(code)
    assert next(events).text == "1\n"
    box.filesystem.write("go", "")
    result, end = events
    assert (type(result), result.text, type(end), end.exception) == (CellResult, "2", CellEnd, None)


def test_much_output_arrives_whole(box):
    assert box.run_code("for n in range(200): print(str(n) * 1000, flush=True)").stdout == "".join(
        f"{str(n) * 1000}\n" for n in range(200)
    )


def test_a_timeout_an_interrupt_and_a_hang_up_keep_the_variables(box):
    forever = "import time; kept = 1; print(flush=True); time.sleep(999)"
    cell = box.run_code(forever, timeout_seconds=3)
    assert (cell.timed_out, cell.exception.name, cell.restarted) == (
        True,
        "KeyboardInterrupt",
        False,
    )

    events = box.run_code_stream(forever)
    next(events)
    queued = box.run_code("kept = 2", timeout_seconds=0.1)
    assert queued.timed_out and "busy" in queued.exception.value
    box.interrupt()
    (end,) = events
    assert (end.timed_out, end.exception.name) == (False, "KeyboardInterrupt")

    events = box.run_code_stream(forever)
    next(events)
    events.close()
    assert box.run_code("kept").text == "1"


def test_an_await_is_interrupted_too(box):
    cell = box.run_code("import asyncio; kept = 3; await asyncio.sleep(999)", timeout_seconds=2)
    assert (cell.timed_out, cell.restarted, box.run_code("kept").text) == (True, False, "3")


def test_an_interrupt_at_any_moment_leaves_the_context_usable(box):
    for delay in range(1, 60, 4):
        assert not box.run_code("kept = 4", timeout_seconds=delay / 1000).restarted
    assert box.run_code("1 + 1", timeout_seconds=60).text == "2"


def test_what_ipython_says_itself_is_not_lost(box):
    assert box.run_code("%nosuch\nprint(1)").exception.name == "UsageError"
    assert "Return the number of items" in box.run_code("len?").results[0].text


def test_a_fork_and_a_hibernation_keep_the_variables(box):
    box.run_code("mark = ['parent']")
    with box.fork() as child:
        child.hibernate()
        assert child.run_code("mark.append('child'); mark").text == "['parent', 'child']"
    assert box.run_code("mark").text == "['parent']"


def test_fresh_sandboxes_differ_in_their_randomness(client, box, fresh):
    ours, theirs = (one.run_code(DRAW).text.split(", ") for one in (box, fresh))
    assert all(one != other for one, other in zip(ours[:4], theirs[:4], strict=True))


def test_a_cell_has_the_sandboxs_user_directory_and_variables(client):
    defaults = {"user": "nobody", "cwd": "/srv/app", "env": {"WORD": "é'\\"}}
    with Sandbox.create(client=client, template=CELLS, **defaults) as box:
        box.filesystem.write("own.py", "NAME = 'own'")
        code = "import os, own; print(os.getresuid(), os.getcwd(), os.environ['WORD'], own.NAME)"
        assert box.run_code(code).stdout == "(65534, 65534, 65534) /srv/app é'\\ own\n"
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('/run/dayfly/cells')"
        assert box.run_code(connect).exception.name == "PermissionError"


def test_contexts_are_apart_and_a_dead_one_starts_afresh(fresh):
    fresh.run_code("x = 1", context="one")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            fresh.run_code,
            "open('begun', 'w'); x.__class__; __import__('time').sleep(999)",
            context="one",
        )
        wait_until(lambda: fresh.filesystem.exists("begun"))
        assert fresh.run_code("x", context="two").exception.name == "NameError"
        assert fresh.contexts() == ["one", "two"]
        fresh.remove_context("one")
        assert (running.result().restarted, fresh.contexts()) == (True, ["two"])

    died = fresh.run_code("import os; os._exit(1)", context="two")
    assert (died.exception.name, died.restarted) == ("DeadKernelError", True)
    with pytest.raises(dayfly.NotFoundError, match='no context "one"'):
        fresh.interrupt("one")
    with pytest.raises(dayfly.InvalidRequestError, match="a context's name"):
        fresh.run_code("1", context="a b")


def test_it_comes_back_from_whatever_ends_it(fresh):
    stubborn = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(999)"
    cell = fresh.run_code(stubborn, timeout_seconds=3)
    assert (cell.timed_out, cell.restarted) == (True, True)
    assert fresh.run_code("exit()").restarted
    fresh.exec("while pkill -9 python3; do sleep 0.1; done")
    assert fresh.run_code("1 + 1").text == "2"
    fresh.hibernate()
    fresh.wake(cold=True)
    assert fresh.run_code("1 + 1").text == "2"


def test_the_routes_answer_as_they_are_described(api, box):
    path = f"/v1/sandboxes/{box.id}"
    assert api.ok("POST", f"{path}/code", json={"code": "1"})["results"][0]["is_value"]
    assert api.ok("POST", f"{path}/code", json={"code": "a b"})["exit_code"] == 1
    assert [one["name"] for one in api.ok("GET", f"{path}/contexts")["items"]] == ["default"]


def test_the_command_line_runs_cells(service, box):
    def dayfly(*words, **options):
        return service.run("dayfly", *words, **options)

    assert dayfly("cell", box.id, input="\ufeffy = 6\r\nprint(y)\r\ny * 7\r\n").stdout == "6\n42\n"
    assert "NameError" in dayfly("cell", box.id, "absent", status=1).stderr
    result, end = map(json.loads, dayfly("cell", "--json", box.id, "y").stdout.splitlines())
    assert (result["data"], end["exit_code"]) == ({"text/plain": "6"}, 0)
    assert dayfly("context", "ls", box.id).stdout == "default\n"
    dayfly("context", "stop", box.id)
    assert "no context" in dayfly("context", "rm", box.id, "absent", status=125).stderr


def test_pandastacks_python_client_has_code_contexts(service, fresh):
    theirs = pandastack.Client(api_url=service.url, api_key=service.key).sandboxes.get(fresh.id)
    with theirs.create_code_context() as context:
        assert context.run_code("x = 41; print(x)").stdout == "41\n"
        assert context.run_code("x + 1", timeout_seconds=100).text == "42"
        assert context.run_code("import matplotlib.pyplot as p; p.plot([1]); p.show()").png
        assert "ZeroDivisionError" in context.run_code("1 / 0").error
    assert fresh.contexts() == []


def test_the_typescript_clients_run_cells(service, box):
    env = os.environ | {"DAYFLY_API_URL": service.url, "DAYFLY_API_KEY": service.key}
    script = Path(__file__).with_name("cells_tour.cjs")
    done = subprocess.run(
        ["node", script, CELLS], env=env, capture_output=True, text=True, timeout=BAKE_TIMEOUT
    )
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
