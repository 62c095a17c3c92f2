"""usage: best_of_n.py URL TEMPLATE CHECK ATTEMPT...

Clones a repository once, and runs each ATTEMPT in a fork that has no network. Prints the shortest
diff after which CHECK passes. TEMPLATE needs git, as "agent" has.
"""

import asyncio
import sys

from dayfly import AsyncSandbox


async def judge(fork: AsyncSandbox, attempt: str, check: str) -> str | None:
    async with fork:
        for command in (attempt, check, "git add --all && git diff --cached"):
            result = await fork.exec(command, cwd="repo", timeout_seconds=300)
            if result.exit_code != 0:
                return None
        return result.stdout


async def main(url: str, template: str, check: str, *attempts: str) -> None:
    async with await AsyncSandbox.create(template=template) as box:
        clone = await box.exec(["git", "clone", "--", url, "repo"], timeout_seconds=300)
        if clone.exit_code != 0:
            sys.exit(clone.stderr or "the clone was stopped")
        forks = await box.fork_tree(len(attempts), egress="none")
    runs = (judge(fork, attempt, check) for fork, attempt in zip(forks, attempts, strict=True))
    diffs = [diff for diff in await asyncio.gather(*runs) if diff is not None]
    if not diffs:
        sys.exit("no attempt passed")
    print(min(diffs, key=len), end="")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
