"""Reads and writes a sandbox's files. A relative path starts at the sandbox's directory."""

from __future__ import annotations

import os
import secrets
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ._calls import Call, Request, Stream, many, nothing, one, query, text
from ._methods import IO, Resource, calls, streams
from ._transport import Async, Blocking
from .models import Entry

PIECE_BYTES = 256 * 1024


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def _inherit(file: BinaryIO, old: Path) -> None:
    """Gives a new, empty file the mode of the file that it will replace.

    It copies the owner too, if that is possible.
    """
    try:
        info = old.stat()
    except FileNotFoundError:
        return
    if hasattr(os, "fchown"):
        with suppress(OSError):
            os.fchown(file.fileno(), info.st_uid, info.st_gid)
    os.chmod(file.name, info.st_mode & 0o777)


@contextmanager
def _whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".dayfly-{secrets.token_hex(8)}")
    try:
        with unfinished.open("xb") as file:
            _inherit(file, target)
            yield file
        os.replace(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)


class _Filesystem(Resource[IO]):
    def __init__(self, transport: IO, sandbox_route: str) -> None:
        super().__init__(transport)
        self._route = f"{sandbox_route}/fs"

    def _get(self, path: str, route: str = "") -> Request:
        return Request("GET", self._route + route + query(path=path))

    def _put(
        self,
        path: str,
        data: bytes | Iterable[bytes] | AsyncIterable[bytes],
        mode: int | None,
        user: str | None,
    ) -> Call[None]:
        octal = None if mode is None else f"{mode:03o}"
        route = self._route + query(path=path, mode=octal, user=user)
        return Call(Request("PUT", route, content=data), nothing)

    @calls
    def read(self, path: str) -> Call[bytes]:
        return Call(self._get(path), bytes)

    @calls
    def read_text(self, path: str) -> Call[str]:
        """Reads a file as UTF-8 text. Invalid bytes are replaced with U+FFFD."""
        return Call(self._get(path), text)

    @streams
    def read_stream(self, path: str) -> Stream[bytes]:
        return Stream(self._get(path), lambda piece: [piece] if piece else [])

    @calls
    def write(
        self,
        path: str,
        data: str | bytes | Iterable[bytes] | AsyncIterable[bytes],
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> Call[None]:
        """Writes a file in the guest, atomically: it appears whole or not at all.

        It creates missing parent directories, and follows a symbolic link. An existing file keeps
        its mode and owner unless you pass `mode` or `user`. By default a new file belongs to the
        sandbox's user and has mode 0o644. `user` also owns the directories that are created.
        """
        if isinstance(data, bytearray | memoryview):
            data = bytes(data)
        return self._put(path, data.encode() if isinstance(data, str) else data, mode, user)

    @calls
    def upload(
        self,
        local: str | os.PathLike[str],
        path: str,
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> Call[None]:
        """Streams a local file into the guest, as `write` does."""
        return self._put(path, _pieces(Path(local).open("rb")), mode, user)

    @calls
    def stat(self, path: str) -> Call[Entry]:
        """Describes a file. For a symbolic link, it describes the link and not its target."""
        return Call(self._get(path, "/stat"), one(Entry))

    @calls
    def remove(self, path: str, *, recursive: bool = False) -> Call[None]:
        route = self._route + query(path=path, recursive="true" if recursive else None)
        return Call(Request("DELETE", route), nothing)

    @calls
    def listdir(self, path: str = ".") -> Call[list[Entry]]:
        """Lists a directory's entries, in no particular order."""
        return Call(self._get(path, "/dir"), many(Entry, "entries"))


class Filesystem(_Filesystem[Blocking]):
    def download(self, path: str, local: str | os.PathLike[str]) -> None:
        """Streams a file out of the guest. The local file appears whole or not at all."""
        with _whole_file(local) as file, closing(self.read_stream(path)) as pieces:
            file.writelines(pieces)


class AsyncFilesystem(_Filesystem[Async]):
    async def download(self, path: str, local: str | os.PathLike[str]) -> None:
        """Streams a file out of the guest. The local file appears whole or not at all."""
        with _whole_file(local) as file:
            async with aclosing(self.read_stream(path)) as pieces:
                async for piece in pieces:
                    file.write(piece)
