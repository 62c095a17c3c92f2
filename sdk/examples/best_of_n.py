"""usage: best_of_n.py URL TEMPLATE CHECK ATTEMPT...

Clones a repository once, and runs each ATTEMPT in a fork that has no network. Of those after which
CHECK passes, it keeps the one with the shortest patch. TEMPLATE needs git, as "agent" has.
"""

import asyncio
import sys

from dayfly import AsyncSandbox


async def judge(fork: AsyncSandbox, attempt: str, check: str) -> bytes | None:
    if (await fork.exec(attempt, cwd="repo", timeout_seconds=300)).exit_code != 0:
        return None
    # Going back to this point undoes whatever the check leaves behind.
    point = await fork.checkpoint()
    result = await fork.exec(check, cwd="repo", timeout_seconds=300)
    await fork.restore(point)
    return await fork.patch("repo") if result.exit_code == 0 else None


async def main(url: str, template: str, check: str, *attempts: str) -> None:
    async with await AsyncSandbox.create(template=template) as box:
        clone = await box.exec(["git", "clone", "--", url, "repo"], timeout_seconds=300)
        if clone.exit_code != 0:
            sys.exit(clone.stderr or "the clone was stopped")
        forks = await box.fork_tree(len(attempts), egress="none")
        try:
            runs = (judge(fork, one, check) for fork, one in zip(forks, attempts, strict=True))
            patches = zip(forks, await asyncio.gather(*runs), strict=True)
            passed = {fork: patch for fork, patch in patches if patch is not None}
            if not passed:
                sys.exit("no attempt passed")
            await box.merge(min(passed, key=lambda fork: len(passed[fork])), "repo")
        finally:
            await asyncio.gather(*(fork.kill() for fork in forks))
        # The sandbox has kept its id and its network, so the work can go on there.
        result = await box.exec("git add --all && git diff --cached", cwd="repo")
        print(result.stdout, end="")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
