"""An independent writer of bundles for stores and streams, based only on docs/formats.md."""

import hashlib
import json
import struct

from homes import CHUNK_PAGES

from layer_file import DATA, RUN
from synthetic import read_pages

INDEX = struct.Struct("<8sIIQQ")
START = struct.Struct("<8sII")
LABEL = struct.Struct("<III")
LABEL_OF_INDEX = 2**32 - 1
# The start of a zstd frame that states no size, and the most that a block of it holds.
FRAME, BLOCK = bytes.fromhex("28b52ffd0058"), 128 << 10


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def block_header(size, repeats=False, last=False):
    return (size << 3 | repeats << 1 | last).to_bytes(3, "little")


def packed(data, zero_blocks=0):
    """Returns a frame that holds the data uncompressed, then `zero_blocks` blocks of zeros that
    take 4 bytes each."""
    pieces = [data[at : at + BLOCK] for at in range(0, len(data), BLOCK)]
    blocks = b"".join(block_header(len(piece)) + piece for piece in pieces)
    zeros = (block_header(BLOCK, repeats=True) + b"\0") * zero_blocks
    return FRAME + blocks + zeros + block_header(0, last=True)


class File:
    def __init__(self, name, path):
        pages = dict(read_pages(path))
        data = list(pages.values())
        self.name, self.size = name, path.stat().st_size
        self.runs = [(offset // len(page), 1, DATA) for offset, page in pages.items()]
        groups = [data[at : at + CHUNK_PAGES] for at in range(0, len(data), CHUNK_PAGES)]
        # Each is its digest, its count of pages, and its object.
        self.chunks = [(sha256(b"".join(one)), len(one), packed(b"".join(one))) for one in groups]
        self.version = 1
        self.index_zero_blocks = 0
        # What the manifest says of it, other than the truth.
        self.claims = {}

    @property
    def index(self):
        header = INDEX.pack(b"DAYFLYCX", self.version, len(self.runs), self.size, len(self.chunks))
        entries = [bytes.fromhex(name) + struct.pack("<I", pages) for name, pages, _ in self.chunks]
        return b"".join([header, *(RUN.pack(*run) for run in self.runs), *entries])

    @property
    def packed_index(self):
        return packed(self.index, self.index_zero_blocks)

    def describe(self):
        sizes = {"size": self.size, "pages": sum(count for _, count, _ in self.runs)}
        return {"name": self.name, **sizes, "index": sha256(self.index)} | self.claims


class Bundle:
    """A bundle made from a directory. A test may change any part of it before it is sent."""

    def __init__(self, kind, folder):
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        self.files = [File(str(path.relative_to(folder)), path) for path in paths]
        self.keys = {"version": 1, "kind": kind, "name": "bundle", "template": "mine"}

    def __getitem__(self, name):
        return next(file for file in self.files if file.name == name)

    @property
    def manifest(self):
        return json.dumps({"files": [file.describe() for file in self.files]} | self.keys).encode()

    def put_into(self, store):
        for file in self.files:
            for name, _, body in file.chunks:
                store.put(f".chunks/{name}", body)
            store.put(f".indexes/{sha256(file.index)}", file.packed_index)
        store.put("bundle.dayfly", self.manifest)
        return store.url + "bundle"

    def parts(self):
        """Returns the parts of the bundle's exported stream."""

        def part(file, chunk, body):
            return LABEL.pack(file, chunk, len(body)) + body

        parts = [START.pack(b"DAYFLYEX", 1, len(self.manifest)) + self.manifest]
        parts += [part(i, LABEL_OF_INDEX, file.packed_index) for i, file in enumerate(self.files)]
        for i, file in enumerate(self.files):
            parts += [part(i, number, chunk[2]) for number, chunk in enumerate(file.chunks)]
        return parts


def index_key(store, name, file):
    files = json.loads(store.get(f"{name}.dayfly"))["files"]
    return next(f".indexes/{one['index']}" for one in files if one["name"] == file)
