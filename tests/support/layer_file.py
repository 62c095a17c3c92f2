"""Reads and writes layer files as docs/formats.md describes them, without using Dayfly's code."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import xxhash

PAGE = 4096
DATA, ZERO = 1, 2
RUN = struct.Struct("<QII")
FOOTER = struct.Struct("<QQII8s")

Runs = list[tuple[int, ...]]


def read_runs(path: Path) -> Runs:
    """Returns the layer's runs, each as a tuple of first page, page count and kind."""
    with open(path, "rb") as layer:
        layer.seek(-FOOTER.size, os.SEEK_END)
        _, _, count, _, _ = FOOTER.unpack(layer.read())
        layer.seek(-FOOTER.size - count * RUN.size, os.SEEK_END)
        return list(RUN.iter_unpack(layer.read(count * RUN.size)))


def bytes_of(path: Path, kind: int) -> int:
    return PAGE * sum(count for _, count, its_kind in read_runs(path) if its_kind == kind)


def apply(path: Path, image: Path) -> None:
    """Writes the layer into a raw image."""
    with open(path, "rb") as layer, open(image, "r+b") as target:
        for first, count, kind in read_runs(path):
            size, offset = count * PAGE, first * PAGE
            data = os.pread(layer.fileno(), size, offset) if kind == DATA else bytes(size)
            os.pwrite(target.fileno(), data, offset)


def seal(layer: BinaryIO, size: int, runs: Runs) -> None:
    """Turns a file that already holds the pages into a layer, by adding the index and footer."""
    index = b"".join(RUN.pack(*run) for run in runs)
    checksum = xxhash.xxh3_64_intdigest(index, seed=size)
    layer.seek(size)
    layer.write(index + FOOTER.pack(size, checksum, len(runs), 1, b"DAYFLYLY"))


def receive(stream: BinaryIO, path: Path, size: int) -> Runs:
    """Writes a layer file from the stream that a VMM sends down a pipe, and returns its runs."""
    index = stream.read(RUN.size * int.from_bytes(stream.read(8), "little"))
    runs = list(RUN.iter_unpack(index))
    with open(path, "wb") as layer:
        for first, count, kind in runs:
            layer.seek(first * PAGE)
            layer.write(stream.read(count * PAGE) if kind == DATA else b"")
        seal(layer, size, runs)
    assert stream.read() == b""
    return runs
