"""Reads and writes state files as docs/formats.md describes them, without using the VMM's code."""

import struct

import xxhash

HEADER = struct.Struct("<8sIIQ")
RECORD = struct.Struct("<4sI")


def parse(data):
    """Returns a list of (tag, bytearray)."""
    records = []
    position = HEADER.size
    while position < len(data):
        tag, size = RECORD.unpack_from(data, position)
        position += RECORD.size
        records.append((tag.decode(), bytearray(data[position : position + size])))
        position += size + -size % 8
    return records


def find(records, tag):
    return next(body for name, body in records if name == tag)


def build(records, version=3):
    body = b"".join(
        RECORD.pack(tag.encode(), len(data)) + data + bytes(-len(data) % 8) for tag, data in records
    )
    checksum = xxhash.xxh3_64_intdigest(body, seed=0 if version < 3 else version)
    return HEADER.pack(b"DAYFLYST", version, len(body), checksum) + body


def digest(data):
    """Returns the digest of a file's contents, as a stored snapshot's manifest records it."""
    pages = {at: data[at : at + 4096].ljust(4096, b"\0") for at in range(0, len(data), 4096)}
    sums = (xxhash.xxh3_64_intdigest(page, at) for at, page in pages.items() if any(page))
    return f"{(len(data) + sum(sums)) % (1 << 64):016x}"
