"""The tools. Each docstring is the description that a model reads."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import wraps
from inspect import cleandoc
from typing import Any

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from .. import AsyncSandbox, DayflyError, Execution, Result
from .sandboxes import MAIN, RefusalError, Sandboxes

TEXT_MAX = 16_000
PICTURES_MAX = 4
PICTURE_BYTES_MAX = 3 << 20
FILE_BYTES_MAX = 16 << 20
TIMEOUT_SECONDS = 120
TIMEOUT_SECONDS_MAX = 3600
SCREENSHOT = "/usr/local/bin/dayfly-screenshot"
SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}
INSTRUCTIONS = (
    f'These tools work in an isolated Linux machine, the sandbox "{MAIN}". Its files and processes '
    "last until it is killed or this session ends. Its network may be restricted."
)


def bounded(text: str) -> str:
    """Keeps the start and the end of a long text, where errors usually are."""
    if len(text) <= TEXT_MAX:
        return text
    half = TEXT_MAX // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters were left out]\n{text[-half:]}"


def picture(data: bytes) -> Any:
    """Returns image content for a PNG or a JPEG, and None for any other data."""
    kind = next((kind for start, kind in SIGNATURES.items() if data.startswith(start)), None)
    if kind and len(data) > PICTURE_BYTES_MAX:
        return f"[a picture of {len(data)} bytes was left out; the limit is {PICTURE_BYTES_MAX}]"
    return Image(data=data, format=kind) if kind else None


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds <= TIMEOUT_SECONDS_MAX:
        raise RefusalError(f"timeout_seconds must be above 0 and at most {TIMEOUT_SECONDS_MAX}")
    return seconds


def describe_streams(result: Result | Execution) -> list[str]:
    return [result.stdout.rstrip("\n"), result.stderr and f"[stderr]\n{result.stderr.rstrip()}"]


async def read_whole(box: AsyncSandbox, path: str) -> bytes:
    data = bytearray()
    async with aclosing(box.filesystem.read_stream(path)) as pieces:
        async for piece in pieces:
            data += piece
            if len(data) > FILE_BYTES_MAX:
                raise RefusalError(f"the file is larger than {FILE_BYTES_MAX} bytes; use a command")
    return bytes(data)


def page_of(text: str, first_line: int) -> str:
    """Returns the whole lines from `first_line` on that fit, and says where to go on."""
    lines = text.removesuffix("\n").split("\n")
    if not 1 <= first_line <= len(lines):
        raise RefusalError(f"first_line must be from 1 to {len(lines)}")
    end, size = first_line, len(lines[first_line - 1])
    while end < len(lines) and (size := size + len(lines[end]) + 1) <= TEXT_MAX:
        end += 1
    page = bounded("\n".join(lines[first_line - 1 : end]))
    rest = f"\n[this is up to line {end} of {len(lines)}; go on with first_line={end + 1}]"
    return page + (rest if end < len(lines) else "\n" * text.endswith("\n"))


def edited(data: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    """Returns the new contents, and the number of replacements."""
    before, after = old.encode(), new.encode()
    # A file with Windows' line ends keeps them, even if the model leaves them out.
    if b"\r\n" in data and data.count(b"\n") == data.count(b"\r\n"):
        before, after = (
            text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (before, after)
        )
    count = data.count(before) if before else 0
    if count == 0:
        raise RefusalError("`old` does not occur in the file, which is unchanged")
    if count > 1 and not replace_all:
        raise RefusalError(f"`old` occurs {count} times; give more of it, or set replace_all")
    return data.replace(before, after), count


class Tools:
    def __init__(self, sandboxes: Sandboxes, browser_template: str) -> None:
        self._sandboxes, self._browser_template = sandboxes, browser_template
        # A model often sends several edits of one file at once.
        self._writing = asyncio.Lock()

    async def run_command(
        self, command: str, timeout_seconds: float = TIMEOUT_SECONDS, sandbox: str = MAIN
    ) -> str:
        """Run a bash command line, and return its output and exit status.

        The working directory, variables and functions last from one call to the next. Stdin is
        empty. Start a server in the background, as in `npm run dev >dev.log 2>&1 &`. The middle of
        a long output is left out.
        """
        shell = (await self._sandboxes.get(sandbox)).shell("mcp")
        result = await shell.run(command, timeout_seconds=checked_timeout(timeout_seconds))
        ending = f"[exit status {result.exit_code}]"
        if result.timed_out or result.out_of_memory:
            ending = f"[killed: it ran out of {'time' if result.timed_out else 'memory'}]"
        return bounded("\n".join(filter(None, [*describe_streams(result), ending])))

    async def run_code(
        self, code: str, timeout_seconds: float = TIMEOUT_SECONDS, sandbox: str = MAIN
    ) -> list[Any]:
        """Run Python code as a notebook cell, and return its output, its value and its plots.

        Variables and imports last from one call to the next. NumPy, pandas and Matplotlib are
        installed.
        """
        box = await self._sandboxes.get(sandbox)
        cell = await box.run_code(code, timeout_seconds=checked_timeout(timeout_seconds))
        texts, pictures = describe_streams(cell), []
        for result in cell.results:
            encoded = result.data.get("image/png") or result.data.get("image/jpeg")
            if shown := picture(base64.b64decode(encoded or "")):
                pictures.append(shown)
            else:
                texts.append(result.text or f"[a result of the type {', '.join(result.data)}]")
        texts.append(cell.exception.traceback if cell.exception else "")
        texts.append("[interrupted: it ran out of time]" if cell.timed_out else "")
        if len(pictures) > PICTURES_MAX:
            texts.append(f"[only the first {PICTURES_MAX} of {len(pictures)} pictures are shown]")
        return [bounded("\n".join(filter(None, texts))) or "[no output]", *pictures[:PICTURES_MAX]]

    async def read_file(self, path: str, first_line: int = 1, sandbox: str = MAIN) -> list[Any]:
        """Read a text file, or look at a PNG or JPEG picture.

        A relative path starts at the sandbox's workspace. A long file comes in pages, each of which
        says where the next begins.
        """
        data = await read_whole(await self._sandboxes.get(sandbox), path)
        if shown := picture(data):
            return [shown]
        if b"\0" in data:
            raise RefusalError(f"the file is binary, and has {len(data)} bytes; use a command")
        return [page_of(data.decode(errors="replace"), first_line) or "[the file is empty]"]

    async def write_file(self, path: str, content: str, sandbox: str = MAIN) -> str:
        """Create a text file, or replace all its contents. Missing directories are created.

        A relative path starts at the sandbox's workspace.
        """
        box = await self._sandboxes.get(sandbox)
        async with self._writing:
            await box.filesystem.write(path, content)
        return f"wrote {len(content.encode())} bytes"

    async def edit_file(
        self, path: str, old: str, new: str, replace_all: bool = False, sandbox: str = MAIN
    ) -> str:
        """Replace the exact text `old` with `new` in a file.

        `old` must occur exactly once, unless `replace_all` is true. A relative path starts at the
        sandbox's workspace.
        """
        box = await self._sandboxes.get(sandbox)
        async with self._writing:
            data, count = edited(await read_whole(box, path), old, new, replace_all)
            await box.filesystem.write(path, data)
        return f"replaced {count} occurrence{'s' * (count > 1)}"

    async def screenshot(self, url: str, full_page: bool = False, sandbox: str = MAIN) -> list[Any]:
        """Open a web page in a browser, and return a picture of it.

        A sandbox that has a browser can show its own servers, at http://localhost:PORT. For any
        other sandbox, the browser runs on a separate machine with the same network rules.
        """
        command = [SCREENSHOT, f"url={url}", f"full-page={'yes' if full_page else 'no'}"]
        box = await self._sandboxes.get(sandbox)
        if await box.filesystem.exists(SCREENSHOT):
            result = await box.exec(command, timeout_seconds=TIMEOUT_SECONDS)
        else:
            async with self._sandboxes.temporary(self._browser_template) as browser:
                result = await browser.exec(command, timeout_seconds=TIMEOUT_SECONDS)
        if result.exit_code != 0 or not (shown := picture(result.stdout_bytes)):
            raise RefusalError(result.stderr.strip() or "the page took too long to load")
        return [shown]

    async def fork(self, sandbox: str = MAIN) -> str:
        """Copy a running sandbox, with its files, processes and variables, and return its name.

        Pass that name as `sandbox` to try something without risk to the original.
        """
        return await self._sandboxes.fork(sandbox)

    async def kill(self, sandbox: str) -> str:
        """Destroy a sandbox, with all that is in it. The next use of "main" gets a fresh one."""
        await self._sandboxes.kill(sandbox)
        return f"killed {sandbox}"


def _reporting_errors(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except (DayflyError, RefusalError) as error:
            raise ToolError(bounded(str(error))) from error

    return call


class _StrictServer(MCPServer):  # type: ignore[misc]
    """The library ignores an unknown argument, so a misspelled `sandbox` would mean "main"."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := arguments.keys() - known):
                raise ToolError(bounded(f"{name} takes {', '.join(known)}, and no {min(unknown)}"))
        return await super().call_tool(name, arguments, context)


def make_server(sandboxes: Sandboxes, browser_template: str) -> Any:
    server = _StrictServer("dayfly", instructions=INSTRUCTIONS, log_level="WARNING")
    tools = Tools(sandboxes, browser_template)
    for name in (name for name in vars(Tools) if not name.startswith("_")):
        tool = getattr(tools, name)
        description = cleandoc(tool.__doc__)
        server.add_tool(_reporting_errors(tool), description=description, structured_output=False)
    return server
