"""Starts the browser and its servers, and leaves them running once they are ready."""

import asyncio
import os
import sys
from functools import partial
from pathlib import Path

import screenshot
import viewer
import wake
from chromium import Chromium, Supervisor
from view import View
from warm_up import warm_up

SOCKETS = Path("/run/dayfly")
LOG = Path("/var/log/dayfly-browser.log")
START_TIMEOUT_SECONDS = 600


async def run(ready: int) -> None:
    async with asyncio.timeout(START_TIMEOUT_SECONDS):
        supervisor = Supervisor(await Chromium.start())
        await warm_up(supervisor.current)
    SOCKETS.mkdir(exist_ok=True)
    await asyncio.start_unix_server(partial(wake.serve, supervisor), SOCKETS / "wake")
    await asyncio.start_unix_server(partial(screenshot.serve, supervisor), SOCKETS / "screenshot")
    # This grants nothing new, since any user can already drive the browser through its CDP port.
    (SOCKETS / "screenshot").chmod(0o666)
    await asyncio.start_server(partial(viewer.serve, View(supervisor)), "127.0.0.1", viewer.PORT)
    os.write(ready, b"!")
    os.close(ready)
    await supervisor.run()


def main() -> None:
    waiting, ready = os.pipe()
    if os.fork() == 0:
        with LOG.open("a") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        asyncio.run(run(ready))
        return
    os.close(ready)
    if not os.read(waiting, 1):
        sys.exit(f"{LOG.read_text()}Chromium did not start")


if __name__ == "__main__":
    main()
