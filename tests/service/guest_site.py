"""A site in a guest, for previews. It imports little, since imports are slow in the rig.

It listens on the first port at every address, and on the second only on the loopback.

/stream sends a line, and a second once /release is visited. /socket is a WebSocket that echoes one
short message. Any other path gives back the request, head and body.
"""

import binascii
import hashlib
import socket
import sys
import threading

WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
released = threading.Event()


def echo_message(connection, reader, key):
    accept = binascii.b2a_base64(hashlib.sha1(key + WEBSOCKET_GUID).digest(), newline=False)
    connection.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept
    )
    size, mask = reader.read(2)[1] & 0x7F, reader.read(4)
    message = bytes(byte ^ mask[at % 4] for at, byte in enumerate(reader.read(size)))
    connection.sendall(bytes([0x81, size]) + message)


def talk(connection):
    with connection, connection.makefile("rb") as reader:
        lines = []
        while line := reader.readline().strip():
            lines.append(line)
        pairs = (line.partition(b":") for line in lines[1:])
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        path = lines[0].split()[1]
        if path == b"/socket" and headers[b"upgrade"] == b"websocket":
            echo_message(connection, reader, headers[b"sec-websocket-key"])
        elif path == b"/stream":
            connection.sendall(OK + b"\r\nfirst\n")
            released.wait()
            connection.sendall(b"second\n")
        else:
            if path == b"/release":
                released.set()
            body = b"\n".join([*lines, b"", reader.read(int(headers.get(b"content-length", 0)))])
            connection.sendall(OK + b"Content-Length: %d\r\n\r\n%b" % (len(body), body))


def serve(listener):
    while True:
        threading.Thread(target=talk, args=[listener.accept()[0]]).start()


private = socket.create_server(("127.0.0.1", int(sys.argv[2])))
threading.Thread(target=serve, args=[private]).start()
serve(socket.create_server(("0.0.0.0", int(sys.argv[1]))))
