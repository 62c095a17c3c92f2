"""Packs a directory as the context of a Dockerfile's build."""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from ._trees import PIECE_BYTES
from .errors import InvalidRequestError


def _pack(folder: Path) -> Iterator[bytes]:
    with TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(folder, ".")
        file.seek(0)
        while piece := file.read(PIECE_BYTES):
            yield piece


def pack(context: str | os.PathLike[str] | bytes | None) -> bytes | Iterator[bytes]:
    if context is None or isinstance(context, bytes):
        return context or b""
    if not Path(context).is_dir():
        raise InvalidRequestError(f'the context "{context}" is not a directory')
    return _pack(Path(context).resolve())
