"""usage: coding_agent.py FOLDER [TEMPLATE]

A coding agent's tools, in a sandbox with a copy of FOLDER. Each line of stdin is a call, such as
{"tool": "bash", "command": "ls"}, and each line of stdout is its result.
"""

import json
import sys
from collections.abc import Callable

from dayfly import DayflyError, Sandbox

with Sandbox.create(template=(sys.argv[2:] or ["agent"])[0]) as box:
    files, shell = box.filesystem, box.shell()
    files.upload(f"{sys.argv[1]}/.", ".")

    def edit(path: str, old: str, new: str) -> str | None:
        parts = files.read(path).split(old.encode())
        return files.write(path, new.encode().join(parts)) if len(parts) == 2 else "no single match"

    tools: dict[str, Callable[..., object]] = {
        "bash": lambda command: shell.run(command, timeout_seconds=120),
        "read": files.read_text,
        "write": files.write,
        "edit": edit,
        "list": lambda path=".": [entry.name for entry in files.listdir(path, recursive=True)],
        "start": lambda command: box.start(command, tty=True).pid,
        "output": lambda pid: "".join(piece.text for piece in box.process(pid).output()),
        "type": lambda pid, text: box.process(pid).send_stdin(text),
        "stop": lambda pid: box.process(pid).signal("KILL"),
        "preview": lambda port: box.preview_url(box.wait_for_port(port)),
    }
    for call in map(json.loads, sys.stdin):
        try:
            print(json.dumps(str(tools[call.pop("tool")](**call))[-8000:]), flush=True)
        except DayflyError as error:
            print(json.dumps(f"error: {error}"), flush=True)
