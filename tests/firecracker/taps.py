"""Taps for guests, on a host that has no other network."""

import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from vmm_process import TIMEOUT

ETH_P_ALL = 3


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def is_sealed():
    if "DAYFLY_RIG" in os.environ:
        return True
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    return not routes and not os.path.samefile("/proc/self/ns/net", "/proc/1/ns/net")


@dataclass(frozen=True)
class Tap:
    number: int

    @property
    def name(self):
        return f"slim{self.number}"

    @property
    def host(self):
        return f"10.77.{self.number}.1"

    @property
    def guest(self):
        return f"10.77.{self.number}.2"

    def listen(self):
        listener = socket.create_server((self.host, 0))
        listener.settimeout(TIMEOUT)
        return listener

    def sniff(self):
        """A socket that gets each frame that crosses the tap from now on."""
        sniffer = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        sniffer.bind((self.name, ETH_P_ALL))
        sniffer.settimeout(TIMEOUT)
        return sniffer


class Taps:
    """Makes taps, and removes them when its `with` block ends."""

    def __init__(self):
        self.made = []

    def __call__(self, *, addressed=True, owner=0):
        tap = Tap(len(self.made))
        address = [f"address add {tap.host}/24 dev {tap.name}"] if addressed else []
        ip(f"tuntap add {tap.name} mode tap user {owner}", *address, f"link set {tap.name} up")
        self.made.append(tap)
        return tap

    def __enter__(self):
        return self

    def __exit__(self, *_):
        ip(*(f"link delete {tap.name}" for tap in self.made))
