"""Builds Git repositories that a plain web server can serve."""

import os
import subprocess


def bare_repository(folder, files):
    """Makes a bare repository in `folder`, and returns its path.

    Its only commit holds `files`, which maps each file's name to its text.
    """
    tree, bare = folder / "tree", folder / "bare.git"
    tree.mkdir()
    for name, text in files.items():
        (tree / name).write_text(text)
        (tree / name).chmod(0o755 if text.startswith("#!") else 0o644)
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": str(bare)}
    author = "-c user.name=Tests -c user.email=tests@web.test"
    for command in (
        "init --quiet --bare --template= --initial-branch=main",
        "--work-tree=. add --all",
        f"--work-tree=. {author} commit --quiet --message=Start",
        "repack -adq",
        "update-server-info",
    ):
        subprocess.run(["git", *command.split()], cwd=tree, env=env, check=True)
    return bare
