"""Reads an encrypted bundle, from docs/formats.md alone."""

import base64
import ctypes
import ctypes.util
import hmac
import json
import struct
import subprocess

TAG, NONCE, NAME = 16, 24, 32
SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))


def mac(key, data):
    return hmac.digest(key, data, "sha256")


def split_references(name, index):
    """The encrypted part of an index, and the names of its chunks."""
    (count,) = struct.unpack("<I", index[-NAME - 4 : -NAME])
    start = len(index) - NAME - 4 - count * NAME
    assert mac(name, index[start:-NAME]) == index[-NAME:]
    return index[:start], [index[start + i * NAME :][:NAME] for i in range(count)]


class Key:
    def __init__(self, digits):
        key = bytes.fromhex(digits)
        self.id = mac(key, b"dayfly bundle key id").hex()[:16]
        self.naming = mac(key, b"dayfly bundle names")
        self.content = mac(key, b"dayfly bundle contents")

    def name(self, digest):
        return mac(self.naming, digest)

    def decrypt(self, data, context):
        body, nonce, size = data[:-NONCE], data[-NONCE:], ctypes.c_ulonglong
        plain = ctypes.create_string_buffer(len(body) - TAG)
        failed = SODIUM.crypto_aead_xchacha20poly1305_ietf_decrypt(
            plain, None, None, body, size(len(body)), context, size(NAME), nonce, self.content
        )
        assert not failed
        return plain.raw

    def unpack(self, data, name):
        return subprocess.check_output(["zstd", "-d"], input=self.decrypt(data, name))

    def manifest(self, text):
        envelope = json.loads(text)
        assert (envelope["version"], envelope["key_id"]) == (2, self.id)
        return json.loads(self.decrypt(base64.b64decode(envelope["encrypted"]), bytes(NAME)))
