"""Packs and unpacks directory trees, by the rules of "dayfly cp"."""

from __future__ import annotations

import errno
import os
import posixpath
import secrets
import shutil
import stat
import tarfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from .errors import GuestFailedError

PIECE_BYTES = 256 * 1024


def copy_name(path: str) -> str:
    """Returns the name that a copy gets inside a directory. "." means only its contents."""
    name = posixpath.basename(path.replace(os.sep, "/").rstrip("/"))
    return "." if name in ("", "..") else name


def destination(local: str | os.PathLike[str], name: str) -> Path:
    """Returns where a copy goes, and creates the missing directories above it."""
    text = os.fspath(local)
    is_inside = text.endswith(("/", os.sep)) or os.path.isdir(text)
    target = Path(os.path.realpath(text), name) if is_inside else Path(text)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _pack_file(path: str, member: tarfile.TarInfo) -> Iterator[bytes]:
    with open(path, "rb") as file:
        left = member.size = os.fstat(file.fileno()).st_size
        yield member.tobuf(tarfile.GNU_FORMAT)
        while left:
            if not (piece := file.read(min(left, PIECE_BYTES))):
                raise OSError(errno.EAGAIN, "the file shrank while it was read", path)
            left -= len(piece)
            yield piece
    yield bytes(-member.size % tarfile.BLOCKSIZE)


def _pack_entry(path: str, name: str, info: os.stat_result) -> Iterator[bytes]:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = info.st_mode & 0o777, max(int(info.st_mtime), 0)
    if stat.S_ISREG(info.st_mode):
        yield from _pack_file(path, member)
    elif stat.S_ISLNK(info.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        yield member.tobuf(tarfile.GNU_FORMAT)
    elif stat.S_ISDIR(info.st_mode):
        member.type = tarfile.DIRTYPE
        yield member.tobuf(tarfile.GNU_FORMAT)
        for child in os.listdir(path):
            inner = os.path.join(path, child)
            yield from _pack_entry(inner, f"{name}/{child}", os.lstat(inner))


def pack(folder: str) -> Iterator[bytes]:
    """Yields a tar archive of the directory's contents, as it reads them."""
    gathered = bytearray()
    for piece in _pack_entry(folder, ".", os.stat(folder)):
        gathered += piece
        if len(gathered) >= PIECE_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered) + bytes(2 * tarfile.BLOCKSIZE)


@contextmanager
def replacing(target: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Writes a file that takes the place of `target` once it is whole.

    It keeps the owner of a file that it replaces, if that is possible. Without `mode`, it keeps
    that file's mode too.
    """
    unfinished = target.with_name(f".dayfly-{secrets.token_hex(8)}")

    def create(path: str, flags: int) -> int:
        return os.open(path, flags, 0o666 if mode is None else mode & 0o777)

    try:
        with open(unfinished, "xb", opener=create) as file:
            if target.is_file() and not target.is_symlink():
                old = target.stat()
                with suppress(OSError, AttributeError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                if mode is None:
                    unfinished.chmod(old.st_mode & 0o777)
            yield file
        os.replace(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)


class _Unpacker:
    """The guest has made the archive, so nothing in it is trusted. Each entry must lie in a real
    directory that came before it, and links are made last, so none is ever followed."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.folders: set[Path] = set()
        self.new_folders: list[tuple[Path, float]] = []
        self.links: dict[Path, str] = {}

    def _place(self, name: str) -> Path:
        parts = [part for part in name.split("/") if part != "."]
        is_plain = all(part not in ("", "..") and Path(part).name == part for part in parts)
        path = self.top.joinpath(*parts)
        if not is_plain or (parts and path.parent not in self.folders):
            raise GuestFailedError(f"the guest's archive has the stray path {name!r}")
        return path

    def _make_folder(self, path: Path, member: tarfile.TarInfo) -> None:
        if path.is_symlink():
            raise OSError(errno.ELOOP, "a symbolic link is in the way of a directory", str(path))
        if not path.is_dir():
            path.mkdir(member.mode & 0o777 | stat.S_IRWXU)
            self.new_folders.append((path, member.mtime))
        self.folders.add(path)

    def add(self, member: tarfile.TarInfo, archive: tarfile.TarFile) -> None:
        path = self._place(member.name)
        if member.size < 0:
            raise tarfile.HeaderError("an entry has a negative size")
        if member.isdir():
            self._make_folder(path, member)
        elif member.issym() and path != self.top:
            self.links[path] = member.linkname
        elif member.type == tarfile.REGTYPE and not member.sparse and path != self.top:
            with replacing(path, member.mode) as file:
                shutil.copyfileobj(archive.extractfile(member) or file, file)
            os.utime(path, (member.mtime, member.mtime))
        else:
            raise GuestFailedError(f"the guest's archive has the odd entry {member.name!r}")

    def _climbs_out(self, link: Path, target: str) -> bool:
        """A ".." after a name could climb from wherever that name leads, so it counts too."""
        parts = [part for part in Path(target).parts if part != "."]
        climbs = parts.count("..")
        depth = len(link.relative_to(self.top).parts) - 1
        return bool(Path(target).anchor) or climbs > depth or ".." in parts[climbs:]

    def _leads_out(self, path: Path) -> bool:
        """A link can also lead out through one that was there before the copy."""
        return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.top))

    def finish(self) -> None:
        made = set()
        try:
            for link, target in self.links.items():
                if not self._climbs_out(link, target) and not self._leads_out(link.parent / target):
                    link.unlink(missing_ok=True)
                    link.symlink_to(target)
                    made.add(link)
        finally:
            # A later link may have changed where an earlier one leads.
            strays = set(filter(self._leads_out, made))
            for link in strays:
                link.unlink()
        for link in sorted(self.links.keys() - made | strays):
            message = f"left out a link that could lead out of the copy: {str(link)!r}"
            warnings.warn(message, stacklevel=4)
        for folder, mtime in self.new_folders:
            os.utime(folder, (mtime, mtime))


def unpack(file: IO[bytes], top: Path) -> None:
    """Unpacks a guest's archive of a directory as `top`, and writes nothing outside that."""
    unpacker = _Unpacker(top)
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                unpacker.add(member, archive)
            # The library takes a damaged header for the end.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.HeaderError("it has no proper end")
    except (tarfile.TarError, MemoryError, OverflowError, RecursionError, ValueError) as error:
        raise GuestFailedError(f"the guest's archive is damaged: {error}") from error
    unpacker.finish()
