"""Takes the warm kernel through a first cell, so that the bake sees which memory that uses."""

import socket
import sys

from wire import HEADER, REQUEST, SOCKET, VERSION, Action, Frame, pack_strings


def main() -> None:
    ours, theirs = socket.socketpair()
    with socket.socket(socket.AF_UNIX) as program, theirs:
        program.connect(str(SOCKET))
        socket.send_fds(program, [b"\0"], [theirs.fileno()])
        for payload in b"", REQUEST.pack(0, Action.REHEARSE, 0) + pack_strings("", "1 + 1"):
            program.sendall(HEADER.pack(len(payload), 0, VERSION) + payload)
    with ours, ours.makefile("rb") as answer:
        while head := answer.read(HEADER.size):
            size, kind, _ = HEADER.unpack(head)
            payload = answer.read(size)
            if kind == Frame.FAILED:
                sys.exit(repr(payload))


if __name__ == "__main__":
    main()
