"""Offers Dayfly's sandboxes as tools to an MCP client, over stdin and stdout."""

from __future__ import annotations

import argparse
import asyncio
import os
import signal
import sys
from importlib.util import find_spec

from .. import AsyncClient, DayflyError, EgressOptions
from .sandboxes import Sandboxes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dayfly-mcp", description=__doc__)
    add = parser.add_argument
    add("--template", default="code-interpreter", help="default %(default)s")
    add("--browser-template", default="browser", help="for screenshots; default %(default)s")
    add("--egress", choices=["public", "none"], help="default what the service allows")
    add("--allow", action="append", metavar="RULE", help="allow only these; may be repeated")
    add("--deny", action="append", metavar="RULE", help="may be repeated")
    add("--max-sandboxes", type=int, default=8, metavar="N", help="default %(default)s")
    arguments = parser.parse_args()
    if arguments.egress and arguments.allow:
        parser.error("--allow excludes --egress")
    if arguments.max_sandboxes < 1:
        parser.error("--max-sandboxes must be at least 1")
    return arguments


async def serve(arguments: argparse.Namespace) -> None:
    # This imports the mcp library, so main must have found it first.
    from .tools import make_server

    policy = EgressOptions(egress=arguments.egress, allow=arguments.allow, deny=arguments.deny)
    async with AsyncClient() as client:
        sandboxes = Sandboxes(client, arguments.template, policy, arguments.max_sandboxes)
        server = make_server(sandboxes, arguments.browser_template)
        told_to_stop = asyncio.Event()
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)

        work = (server.run_stdio_async(), sandboxes.keep_alive(), told_to_stop.wait())
        tasks = [asyncio.ensure_future(one) for one in work]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await sandboxes.close()
        if told_to_stop.is_set():
            # An orderly exit would wait for the thread that reads stdin.
            os._exit(0)
        for task in ended:
            task.result()


def main() -> None:
    arguments = parse_arguments()
    if not find_spec("mcp"):
        sys.exit('dayfly-mcp: install the package with its extra, as in "dayfly-*.whl[mcp]"')
    try:
        asyncio.run(serve(arguments))
    except DayflyError as error:
        sys.exit(f"dayfly-mcp: {error}")


if __name__ == "__main__":
    main()
