"""Prepares the disk image that keeps the rig's DAYFLY_HOME from one run to the next.

Templates are copied into it from outside the rig with debugfs, because a copy over 9p would read
every hole of a template's sparse root disk.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from errors import RigError, run_tool, say

DISK_BYTES = 64 << 30
MANIFEST = "template.json"
BAKES = ("bake", "bake.new")


def prepare(disk: Path, templates: Path) -> None:
    """Creates or checks the disk, and copies in each template that is new or has changed.

    The caller must hold the rig's lock.
    """
    if not disk.exists():
        _create(disk)
    try:
        # A rig that was killed leaves a journal to replay, which debugfs would not see.
        run_tool("e2fsck", "-p", disk, ok=(0, 1))
    except RigError as error:
        raise RigError(f"{error}\nhint: remove {disk} to start afresh") from error
    for manifest in sorted(templates.glob(f"[!.]*/{MANIFEST}")):
        if not _has(disk, manifest):
            _import(disk, manifest)


def _create(disk: Path) -> None:
    partial = disk.with_suffix(".part")
    with partial.open("wb") as file:
        file.truncate(DISK_BYTES)
    run_tool("mke2fs", "-q", "-t", "ext4", "-m", "0", "-E", "assume_storage_prezeroed=1", partial)
    _edit(partial, ["mkdir /templates"])
    partial.rename(disk)


def _has(disk: Path, manifest: Path) -> bool:
    copy = _query(disk, f'cat "/templates/{manifest.parent.name}/{MANIFEST}"')
    return copy == manifest.read_bytes()


def _import(disk: Path, manifest: Path) -> None:
    """Copies a template to the disk. The manifest goes last, so an interrupted copy is redone."""
    source = manifest.parent
    target = f"/templates/{source.name}"
    say(f'importing template "{source.name}"')
    paths = [path for path in source.iterdir() if path.name not in (MANIFEST, *BAKES)]
    copies = [command for path in [*paths, manifest] for command in _copy(path)]
    _edit(disk, [*_removal(disk, target), f'mkdir "{target}"', f'cd "{target}"', *copies])
    if not _has(disk, manifest):
        raise RigError(f"cannot copy {source} into {disk}\nhint: remove {disk} to start afresh")


def _copy(path: Path) -> Iterator[str]:
    """Yields the debugfs commands that copy a file, link or tree into the current directory."""
    name = _quote(path.name)
    if path.is_symlink():
        yield f"symlink {name} {_quote(path.readlink())}"
    elif path.is_dir():
        yield f"mkdir {name}"
        yield f"cd {name}"
        yield f"set_inode_field . mode 0{path.stat().st_mode:o}"
        for child in path.iterdir():
            yield from _copy(child)
        yield "cd .."
    else:
        yield f"write {_quote(path)} {name}"


def _quote(word: str | Path) -> str:
    return '"' + str(word).replace('"', '""') + '"'


def _removal(disk: Path, folder: str) -> Iterator[str]:
    """Yields the debugfs commands that remove a directory and its contents, if it exists."""
    listing = _query(disk, f"ls -p {_quote(folder)}").decode().strip().splitlines()
    for line in listing:
        _, inode, mode, _, _, name, *_ = line.split("/")
        if inode == "0" or name in (".", ".."):
            continue
        if mode.startswith("04"):
            yield from _removal(disk, f"{folder}/{name}")
        else:
            yield "rm " + _quote(f"{folder}/{name}")
    if listing:
        yield f"rmdir {_quote(folder)}"


def _query(disk: Path, command: str) -> bytes:
    return run_tool("debugfs", "-R", command, disk)


def _edit(disk: Path, commands: list[str]) -> None:
    with NamedTemporaryFile("w") as script:
        print(*commands, sep="\n", file=script, flush=True)
        run_tool("debugfs", "-w", "-f", script.name, disk)
