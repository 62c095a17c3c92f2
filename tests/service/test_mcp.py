"""dayfly-mcp, driven by the official client."""

import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from api import Api
from harness import CELLS, CHECKOUT, TIMEOUT, wait_until
from manual import example

PNG = b"\x89PNG\r\n\x1a\n"
TOOLS = "run_command run_code read_file write_file edit_file screenshot fork kill".split()


@pytest.fixture(scope="module")
def own(service):
    with Api(service.new_key("mcp")) as made:
        yield made


@pytest.fixture
def environment(service, own):
    return {
        "DAYFLY_API_URL": service.url,
        "DAYFLY_API_KEY": own.key,
        "PYTHONPATH": str(CHECKOUT / "sdk/python"),
    }


class Session:
    def __init__(self, client):
        self.client = client

    async def contents(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert bool(result.is_error) == fails, result
        return result.content

    async def text(self, tool, **arguments):
        (content,) = await self.contents(tool, **arguments)
        return content.text


@pytest.fixture
def tour(environment, own):
    """Runs a coroutine with a session of a new server, which must leave no sandbox behind."""

    @asynccontextmanager
    async def connect(flags):
        arguments = ["-m", "dayfly.mcp", *flags]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=environment)
        async with Client(server) as client:
            yield Session(client)

    def run(steps, *flags):
        async def whole():
            async with connect(flags) as session:
                await steps(session)

        asyncio.run(whole())
        wait_until(lambda: own.ids() == set(), timeout=60)

    return run


def test_the_manuals_configuration_offers_described_tools_and_holds_its_policy(tour, own):
    shown = json.loads(example("docs/mcp.md", "mcpServers"))["mcpServers"]["dayfly"]
    script = (CHECKOUT / "sdk/python/pyproject.toml").read_text()
    assert f'{shown["command"]} = "dayfly.mcp.__main__:main"' in script

    async def steps(session):
        tools = (await session.client.list_tools()).tools
        assert [tool.name for tool in tools] == TOOLS
        assert all(len(tool.description) > 60 for tool in tools)
        assert own.ids() == set()

        fork = await session.text("fork")
        for sandbox in ("main", fork):
            fetch = "curl -fsS http://web.test/ && curl -fsS http://other.test/"
            answer = await session.text("run_command", command=fetch, sandbox=sandbox)
            assert "203.0.113.10" in answer and "Could not resolve host: other.test" in answer

    flags = [word.replace("example.com", "web.test") for word in shown["args"]]
    tour(steps, *flags, "--template", "base")


def test_commands_files_and_forks(tour, own):
    async def steps(session):
        text = session.text
        await text("run_command", command="mkdir app; cd app")
        await text("write_file", path="app/a.txt", content="one\r\ntwo\r\ntwo\r\n")
        assert "2 times" in await text("edit_file", path="app/a.txt", old="two", new="", fails=True)
        assert "not occur" in await text("edit_file", path="app/a.txt", old="x", new="", fails=True)
        await text("edit_file", path="app/a.txt", old="one\ntwo", new="1\n2")
        assert await text("read_file", path="app/a.txt") == "1\r\n2\r\ntwo\r\n"
        edits = [text("edit_file", path="app/a.txt", old=old, new=old * 2) for old in "12w"]
        await asyncio.gather(*edits)
        assert await text("read_file", path="app/a.txt") == "11\r\n22\r\ntwwo\r\n"
        assert "no sandbox_id" in await text("run_command", command="", sandbox_id="", fails=True)
        assert await text("run_command", command="ls; false") == "a.txt\n[exit status 1]"
        assert "No such file" in await text("read_file", path="absent", fails=True)
        assert "out of time" in await text("run_command", command="sleep 99", timeout_seconds=1)

        long = await text("run_command", command="seq 100000 | tee long")
        assert len(long) < 17_000 and "left out" in long and "\n100000\n" in long
        page = await text("read_file", path="app/long", first_line=50_000)
        assert len(page) < 17_000 and page.startswith("50000\n") and "first_line=52666" in page

        fork = await text("fork")
        assert "kill one first" in await text("fork", fails=True)
        await text("run_command", command="rm a.txt", sandbox=fork)
        await text("kill", sandbox=fork)
        assert "no sandbox" in await text("run_command", command="", sandbox=fork, fails=True)
        assert "a.txt" in await text("run_command", command="ls")
        with own.create() as foreign:
            await text("kill", sandbox=foreign.id, fails=True)
            assert foreign.status() == "running"
        await text("kill", sandbox="main")
        assert await text("run_command", command="ls") == "[exit status 0]"

    tour(steps, "--template", "base", "--max-sandboxes", "2")


@pytest.mark.slow
def test_cells_give_pictures_as_image_content(tour):
    async def steps(session):
        code = "import matplotlib.pyplot as p; p.plot([1]); p.savefig('a.png'); p.show(); x = 6; x"
        text, plot = await session.contents("run_code", code=code)
        (saved,) = await session.contents("read_file", path="a.png")
        assert (text.text, plot.type, plot.mime_type) == ("6", "image", "image/png")
        assert all(base64.b64decode(one.data).startswith(PNG) for one in (plot, saved))
        assert "ZeroDivisionError" in await session.text("run_code", code="x / 0")

    tour(steps, "--template", CELLS)


@pytest.mark.slow
def test_a_screenshot_is_image_content_and_has_the_policy(tour):
    async def steps(session):
        (shot,) = await session.contents("screenshot", url="http://web.test/")
        assert base64.b64decode(shot.data).startswith(PNG)
        refused = await session.text("screenshot", url="http://other.test/", fails=True)
        assert "cannot load http://other.test/" in refused

    tour(steps, "--template", "base", "--allow", "web.test")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_its_sandboxes_end_when_it_is_killed(environment, own, number):
    requests = [
        {
            "id": 1,
            "method": "initialize",
            "params": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": {"name": "test", "version": "1"},
            },
        },
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "run_command", "arguments": {"command": ""}},
        },
    ]
    command = [Path(sys.executable), "-m", "dayfly.mcp", "--template", "base"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as server:
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
            assert "id" not in request or "result" in json.loads(server.stdout.readline())
        server.send_signal(number)
        server.wait(TIMEOUT)

    left = [one["ttl_seconds"] for one in own.ok("GET", "/v1/sandboxes")["items"]]
    own.kill_all()
    assert left == [] if number == signal.SIGTERM else len(left) == 1 and left[0] <= 120
