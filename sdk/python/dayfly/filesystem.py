"""Reads and writes a sandbox's files. A relative path starts at the sandbox's directory."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import aclosing, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from ._calls import Call, Request, Stream, many, nothing, one, parse, query, text
from ._events import Events
from ._methods import IO, Resource, calls, streams
from ._transport import Async, Blocking
from ._trees import PIECE_BYTES, copy_name, destination, pack, replacing, unpack
from .errors import ConflictError, InvalidRequestError
from .models import Change, Entry


def _as_they_come(piece: bytes) -> list[bytes]:
    return [piece] if piece else []


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def _file_destination(local: str | os.PathLike[str], path: str) -> Path:
    """A link that the caller has named is followed, but not one inside a directory."""
    target = destination(local, copy_name(path))
    return Path(os.path.realpath(target)) if target == Path(local) else target


def _tree_destination(local: str | os.PathLike[str], path: str) -> Path:
    """Refuses a link, since an earlier copy may have made it, and the guest has then aimed it."""
    if os.path.islink(local):
        raise OSError(errno.ELOOP, "it is a symbolic link; end it with a slash", os.fspath(local))
    return destination(local, copy_name(path))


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
        name: str | None = None,
    ) -> Call[None]:
        octal = None if mode is None else f"{mode:03o}"
        route = self._route + query(path=path, mode=octal, user=user, name=name)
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
        return Stream(self._get(path), _as_they_come)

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
        """Streams a local file or a tree into the guest, by the rules of "dayfly cp".

        A single file gets its mode as in `write`. The files of a tree keep theirs.
        """
        name = copy_name(os.fspath(local))
        if not os.path.isdir(local):
            return self._put(path, _pieces(Path(local).open("rb")), mode, user, name)
        if mode is not None:
            raise InvalidRequestError("the files of a tree have their own modes")
        route = f"{self._route}/tree" + query(path=path, name=name, user=user)
        return Call(Request("PUT", route, content=pack(os.fspath(local))), nothing)

    @calls
    def stat(self, path: str) -> Call[Entry]:
        """Describes a file. For a symbolic link, it describes the link and not its target."""
        return Call(self._get(path, "/stat"), one(Entry))

    @calls
    def remove(self, path: str, *, recursive: bool = False) -> Call[None]:
        route = self._route + query(path=path, recursive="true" if recursive else None)
        return Call(Request("DELETE", route), nothing)

    @calls
    def listdir(self, path: str = ".", *, recursive: bool = False) -> Call[list[Entry]]:
        """Lists a directory's entries, in no particular order.

        With `recursive`, it lists all that is below, and each name is a path from the directory.
        """
        route = f"{self._route}/dir" + query(path=path, recursive=recursive or None)
        return Call(Request("GET", route), many(Entry, "entries"))

    @calls
    def exists(self, path: str) -> Call[bool]:
        return Call(self._get(path, "/exists"), lambda body: bool(parse(body)["exists"]))

    @calls
    def mkdir(self, path: str, *, user: str | None = None) -> Call[None]:
        """Creates a directory and its missing parents. It is no error if the directory exists."""
        return Call(Request("PUT", f"{self._route}/dir" + query(path=path, user=user)), nothing)

    @calls
    def rename(self, path: str, to: str) -> Call[None]:
        """Gives a file or a directory the path `to`, and replaces any file that has that path."""
        return Call(Request("POST", f"{self._route}/rename" + query(path=path, to=to)), nothing)

    @streams
    def watch(self, path: str = ".", *, recursive: bool = False) -> Stream[Change]:
        """Yields the changes in a directory, until that is removed or moved.

        The watch begins when you ask for the first change, which has the kind "started".
        """
        route = f"{self._route}/watch" + query(path=path, recursive=recursive)
        events = Events({"item": Change.from_json}, needs_exit=False)
        return Stream(Request("GET", route), events.feed)

    @streams
    def _read_tree(self, path: str) -> Stream[bytes]:
        return Stream(self._get(path, "/tree"), _as_they_come)


class Filesystem(_Filesystem[Blocking]):
    def download(self, path: str, local: str | os.PathLike[str]) -> None:
        """Streams a file or a tree out of the guest, by the rules of "dayfly cp".

        Each local file appears whole or not at all.
        """
        with closing(self.read_stream(path)) as pieces:
            try:
                first = next(pieces, b"")
            except ConflictError:
                if not self.exists(f"{path}/."):
                    raise
                return self._download_tree(path, local)
            with replacing(_file_destination(local, path)) as file:
                file.write(first)
                file.writelines(pieces)

    def _download_tree(self, path: str, local: str | os.PathLike[str]) -> None:
        top = _tree_destination(local, path)
        with TemporaryFile(dir=top if top.is_dir() else top.parent) as file:
            with closing(self._read_tree(path)) as pieces:
                file.writelines(pieces)
            unpack(file, top)


class AsyncFilesystem(_Filesystem[Async]):
    async def download(self, path: str, local: str | os.PathLike[str]) -> None:
        """Streams a file or a tree out of the guest, by the rules of "dayfly cp".

        Each local file appears whole or not at all.
        """
        async with aclosing(self.read_stream(path)) as pieces:
            try:
                first = await anext(pieces, b"")
            except ConflictError:
                if not await self.exists(f"{path}/."):
                    raise
                return await self._download_tree(path, local)
            with replacing(_file_destination(local, path)) as file:
                file.write(first)
                async for piece in pieces:
                    file.write(piece)

    async def _download_tree(self, path: str, local: str | os.PathLike[str]) -> None:
        top = _tree_destination(local, path)
        with TemporaryFile(dir=top if top.is_dir() else top.parent) as file:
            async with aclosing(self._read_tree(path)) as pieces:
                async for piece in pieces:
                    file.write(piece)
            await asyncio.to_thread(unpack, file, top)
