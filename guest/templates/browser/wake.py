"""The agent's wake hook, which docs/agent.md describes.

It ensures that no two sandboxes share the state of a random generator.
"""

import asyncio
import gc

from chromium import Chromium, Supervisor
from reseed import Reseeder, family, kind

SEAL, FRESH, DONE = b"S", b"F", b"D"
POLL_SECONDS = 0.1


async def close_renderers(chromium: Chromium) -> None:
    """Closes all tabs: V8 seeds Math.random once per renderer, so the bake must hold none."""
    while chromium.urls or any(kind(pid) == "renderer" for pid in family(chromium.process.pid)):
        for target in chromium.urls:
            chromium.connection.call("Target.closeTarget", targetId=target)
        await asyncio.sleep(POLL_SECONDS)


async def serve(
    supervisor: Supervisor, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Serves the agent. A failure closes the connection, which fails the bake or the create."""
    reseeder = Reseeder()
    try:
        while event := await reader.read(1):
            if event == SEAL:
                await close_renderers(await supervisor.running())
                # A garbage collection would write to most pages of this process, and each sandbox
                # would then copy them.
                gc.freeze()
            if not supervisor.current.connection.ended.done():
                reseeder.reseed(supervisor.current.process.pid)
            if event == FRESH:
                supervisor.current.ensure_tab()
            writer.write(DONE)
    finally:
        writer.close()
