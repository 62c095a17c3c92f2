"""usage: shell_tool.py URL [TEMPLATE]

A shell for an agent, which can reach only the host of URL. Each line of stdin is a tool call, such
as {"command": "ls"}, and each line of stdout is its result. Files last from one call to the next.
"""

import json
import sys
from urllib.parse import urlsplit

from dayfly import Sandbox

MAX_CHARACTERS = 4000


def shell(box: Sandbox, command: str, timeout_seconds: float = 60) -> dict[str, object]:
    result = box.exec(command, timeout_seconds=timeout_seconds)
    return {
        "stdout": result.stdout[-MAX_CHARACTERS:],
        "stderr": result.stderr[-MAX_CHARACTERS:],
        "exit_code": result.exit_code,
        "timed_out": result.timed_out,
    }


def main(url: str, template: str = "agent") -> None:
    host = urlsplit(url).hostname or sys.exit(f"{url} names no host")
    with Sandbox.create(template=template, allow=[host]) as box:
        for line in sys.stdin:
            print(json.dumps(shell(box, **json.loads(line))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
