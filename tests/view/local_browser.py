"""Runs the browser template's viewer server on this machine, with its home in the given folder."""

import asyncio
import os
import pwd
import sys
from functools import partial
from types import SimpleNamespace

import chromium
import viewer
from view import View


async def main(home):
    pwd.getpwnam = lambda _: SimpleNamespace(pw_dir=home, pw_uid=os.getuid(), pw_gid=os.getgid())
    chromium.DOWNLOADS = f"{home}/Downloads"
    chromium.COMMAND += ["--no-sandbox", "--host-resolver-rules=MAP *.test 127.0.0.1"]
    viewer.UPLOADS = home
    supervisor = chromium.Supervisor(await chromium.Chromium.start())
    await asyncio.start_server(partial(viewer.serve, View(supervisor)), "127.0.0.1", viewer.PORT)
    print(flush=True)
    await supervisor.run()


asyncio.run(main(sys.argv[1]))
