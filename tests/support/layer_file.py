"""Reads and writes layers from docs/formats.md alone."""

import os
import struct

import xxhash

PAGE = 4096
DATA, ZERO = 1, 2
RUN = struct.Struct("<QII")
FOOTER = struct.Struct("<QQII8s")


def read_runs(path):
    """A list of first page, count and kind."""
    with open(path, "rb") as layer:
        layer.seek(-FOOTER.size, os.SEEK_END)
        _, _, count, _, _ = FOOTER.unpack(layer.read())
        layer.seek(-FOOTER.size - count * RUN.size, os.SEEK_END)
        return list(RUN.iter_unpack(layer.read(count * RUN.size)))


def bytes_of(path, kind):
    return PAGE * sum(count for _, count, its_kind in read_runs(path) if its_kind == kind)


def apply(path, image):
    """Writes the layer into a raw image."""
    with open(path, "rb") as layer, open(image, "r+b") as target:
        for first, count, kind in read_runs(path):
            size, offset = count * PAGE, first * PAGE
            data = os.pread(layer.fileno(), size, offset) if kind == DATA else bytes(size)
            os.pwrite(target.fileno(), data, offset)


def receive(stream, path, size):
    """Makes a layer of what a VMM sends down a pipe, and returns its runs."""
    index = stream.read(RUN.size * int.from_bytes(stream.read(8), "little"))
    runs = list(RUN.iter_unpack(index))
    checksum = xxhash.xxh3_64_intdigest(index, seed=size)
    with open(path, "wb") as layer:
        for first, count, kind in runs:
            layer.seek(first * PAGE)
            layer.write(stream.read(count * PAGE) if kind == DATA else b"")
        layer.seek(size)
        layer.write(index + FOOTER.pack(size, checksum, len(runs), 1, b"DAYFLYLY"))
    assert stream.read() == b""
    return runs
