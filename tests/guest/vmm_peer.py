"""Runs inside a guest: `peer.py PORT` serves vsock streams in the background.

A stream's first byte picks the service. "e" echoes. "c" and a port number connects to that port
of the host and echoes there, after answering "y", or answers "n" if the host refuses.
"""

import os
import socket
import sys
from _thread import start_new_thread
from contextlib import suppress


def echo(stream):
    with stream, suppress(OSError):
        while data := stream.recv(1 << 16):
            stream.sendall(data)


def serve(stream):
    if stream.recv(1) == b"e":
        echo(stream)
        return
    outward = socket.socket(socket.AF_VSOCK)
    with stream:
        refused = outward.connect_ex((socket.VMADDR_CID_HOST, int(stream.recv(16))))
        stream.sendall(b"n" if refused else b"y")
    echo(outward)


if __name__ == "__main__":
    listener = socket.socket(socket.AF_VSOCK)
    listener.bind((socket.VMADDR_CID_ANY, int(sys.argv[1])))
    listener.listen(64)
    if os.fork() == 0:
        while True:
            start_new_thread(serve, (listener.accept()[0],))
