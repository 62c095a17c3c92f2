"""Locates the bare-metal test guests, and sends commands to the one built from probe.S."""

import os
import struct
from pathlib import Path

from vmm_process import Vmm

GUESTS = Path(os.environ["DAYFLY_BUILD"]).resolve() / "tests/native"
PROBE = GUESTS / "probe.elf"
CHATTER = GUESTS / "chatter.elf"

MIB = 1 << 20
GIB = 1 << 30
# Neither the VMM nor a guest's code uses the memory at this guest address.
SPARE = 8 * MIB
PAGE_POINTERS = 0xA000


def command(letter, a=0, b=0):
    return struct.pack("<QQQ", ord(letter), a, b)


class Probe(Vmm):
    def boot(self, kernel=PROBE, **description):
        return super().boot(kernel, **description)

    def ask(self, letter, a=0, b=0):
        self.type(command(letter, a, b))
        return int.from_bytes(self.read(8), "little")

    def answers(self):
        return self.ask("e", b=0x0123456789ABCDEF) == 0x0123456789ABCDEF

    def peek(self, address):
        return self.ask("r", address)

    def poke(self, address, value):
        self.ask("w", address, value)

    def peek_bytes(self, address, size):
        words = [self.peek(address + offset) for offset in range(0, size, 8)]
        return struct.pack(f"<{len(words)}Q", *words)[:size]

    def map_fifth_gib(self):
        table = SPARE + 4096
        for entry in (0, 511):
            self.poke(table + 8 * entry, 4 * GIB + entry * 2 * MIB | 0x83)
        self.poke(PAGE_POINTERS + 8 * 4, table | 0x3)
