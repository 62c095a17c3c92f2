"""Runs in a guest, as root. Each line of input names a function below and its arguments, and each
line of output has the result, or the name of the error."""

import errno
import hashlib
import json
import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress

# This timeout only turns a hang into a failure.
socket.setdefaulttimeout(30)

ROUTER = "198.18.0.1"
held = []


def read_line(connection):
    line = b""
    while not line.endswith(b"\n"):
        if not (data := connection.recv(1)):
            raise EOFError
        line += data
    return line.decode().strip()


def read_body(connection):
    with connection.makefile("rb") as reader:
        if not (response := reader.read()):
            raise EOFError
    return response.partition(b"\r\n\r\n")[2].decode().strip()


def resolve(name):
    return sorted({one[4][0] for one in socket.getaddrinfo(name, None)})


def greeting(host, port, first_words=""):
    with socket.create_connection((host, port)) as connection:
        connection.sendall(first_words.encode())
        return read_line(connection)


def send_pieces(connection, pieces):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for number, piece in enumerate(pieces):
        time.sleep(0.05 if number else 0)
        connection.sendall(piece)


def http(host, *pieces):
    with socket.create_connection((host, 80)) as connection:
        pieces = pieces or [f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n"]
        send_pieces(connection, [piece.encode() for piece in pieces])
        return read_body(connection)


def https(host, name, cut=None):
    """Makes an HTTPS request. The ClientHello is sent whole, or `cut` splits it inside the server
    name into TCP "segments" or TLS "records"."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(os.environ["CURL_CA_BUNDLE"])
    context.check_hostname = name is not None
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_hostname=name)
    with suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    hello = outgoing.read()
    pieces = [hello]
    if cut:
        middle = hello.index(name.encode()) + len("web.test")
        pieces = [hello[:1], hello[1:7], hello[7:middle], hello[middle:]]
    if cut == "records":
        pieces = [hello[:3] + len(one).to_bytes(2) + one for one in (hello[5:7], *pieces[2:])]

    def finish(step):
        while True:
            with suppress(ssl.SSLWantReadError):
                return step()
            connection.sendall(outgoing.read())
            if not (data := connection.recv(1 << 16)):
                raise EOFError
            incoming.write(data)

    with socket.create_connection((host, 443)) as connection:
        send_pieces(connection, pieces)
        finish(tls.do_handshake)
        tls.write(f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
        finish(tls.read)
        return finish(tls.read).decode().strip()


def download(host, size):
    """Downloads until the connection ends for any reason. Returns the byte count and the digest."""
    digest, count = hashlib.sha256(), 0
    with socket.create_connection((host, 80)) as connection, suppress(ConnectionError):
        connection.sendall(f"GET /bytes/{size} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        while read_line(connection):
            pass
        while data := connection.recv(1 << 18):
            digest.update(data)
            count += len(data)
    return count, digest.hexdigest()


def upload(host, size):
    """Whether the server got what was sent."""
    body = (os.urandom(4099) * (size // 4099 + 1))[:size]
    head = f"POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: {size}\r\n\r\n"
    with socket.create_connection((host, 80)) as connection:
        connection.sendall(head.encode() + body)
        return read_body(connection) == hashlib.sha256(body).hexdigest()


def hold(host, port, kind="tcp", own_port=0):
    """Opens a connection for `say` and `hear`, and returns its number."""
    connection = socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM)
    connection.bind(("", own_port))
    connection.connect((host, port))
    if kind == "tcp":
        read_line(connection)
    held.append(connection)
    return len(held) - 1


def tell(number, text):
    held[number].send(text.encode())


def hear(number):
    if not (data := held[number].recv(1 << 16)):
        raise EOFError
    return data.decode()


def say(number, text):
    tell(number, text)
    return hear(number)


def hoard(host, port, count):
    """Opens that many connections, and returns how many were not refused."""
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    before = len(held)
    for _ in range(count):
        held.append(socket.socket())
        if (error := held[-1].connect_ex((host, port))) == errno.EWOULDBLOCK:
            raise TimeoutError
        if error:
            held.pop().close()
    return len(held) - before


def release():
    """Resets every connection that `hold` or `hoard` opened."""
    while held:
        with held.pop() as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def udp(host, port, text):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect((host, port))
        sender.send(text.encode())
        return sender.recv(1 << 16).decode()


def checksum(data):
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF or 0xFFFF).to_bytes(2)


def ping(host, waits=True):
    with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) as sender:
        sender.connect((host, 0))
        sender.send(b"\x08\0" + checksum(b"\x08\0\0\0\0\1\0\1ping") + b"\0\1\0\1ping")
        return sender.recv(100)[28:].decode() if waits else None


def try_all(host, port):
    """Sends UDP and ICMP without waiting, then tries TCP. Once TCP has an outcome, the earlier
    packets have been handled too."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"datagram", (host, port))
    ping(host, waits=False)
    return greeting(host, port)


def spray(host, port, count):
    """Sends a datagram to each of that many ports, from this one up."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in range(count):
            sender.sendto(b"spray", (host, port + number))
            time.sleep(0 if number % 50 else 0.01)


def stream(host, port, count):
    """Sends `count` datagrams from one socket, so that they form one flow."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(b"x", (host, port))


def frame(source, target, port, text):
    """Sends the router a raw datagram with any source address, bypassing the guest's IP stack."""
    family = socket.AF_INET6 if ":" in target else socket.AF_INET
    ends = socket.inet_pton(family, source) + socket.inet_pton(family, target)
    size = 8 + len(text)
    head = struct.pack("!3H", 40000, port, size)
    covered = ends + struct.pack("!HH", socket.IPPROTO_UDP, size) + head + text.encode()
    if family == socket.AF_INET6:
        kind, header = 0x86DD, struct.pack("!IHBB", 6 << 28, size, socket.IPPROTO_UDP, 64)
    else:
        kind, header = 0x0800, struct.pack("!HHIBB", 0x4500, 20 + size, 0, 64, socket.IPPROTO_UDP)
        header += checksum(header + ends)
    with open("/proc/net/arp") as neighbours:
        mac = next(line.split()[3] for line in neighbours if line.startswith(f"{ROUTER} "))
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sender:
        packet = header + ends + head + checksum(covered) + text.encode()
        sender.sendto(packet, ("eth0", kind, 0, 0, bytes.fromhex(mac.replace(":", ""))))


def ask(name, kind=1, server=ROUTER, over="udp", extra=""):
    """The response code of one DNS query. `extra` goes into an EDNS option."""
    labels = b"".join(bytes([len(one)]) + one.encode() for one in [*name.split("."), ""])
    query = (
        struct.pack("!6H", 7, 0x100, 1, 0, 0, bool(extra)) + labels + struct.pack("!HH", kind, 1)
    )
    if extra:
        query += struct.pack("!BHHIHHH", 0, 41, 1232, 0, 4 + len(extra), 65001, len(extra))
        query += extra.encode()
    prefix = len(query).to_bytes(2) if over == "tcp" else b""
    with socket.socket(type=socket.SOCK_STREAM if prefix else socket.SOCK_DGRAM) as client:
        client.connect((server, 53))
        client.send(prefix + query)
        if not (reply := client.recv(4096)):
            raise EOFError
        return reply[len(prefix) + 3] & 15


def ask_many(pattern, count):
    """Asks no faster than the 200 new connections a second that a sandbox may always open."""
    codes = set()
    for number in range(count):
        codes.add(ask(pattern.format(number)))
        time.sleep(1 / 200)
    return sorted(codes)


def serve(address, port):
    """Starts a server that greets, echoes, and says goodbye once the client has finished."""
    listener = socket.create_server((address, port))
    listener.settimeout(None)

    def talk(connection):
        with connection, suppress(OSError):
            connection.sendall(f"guest {port}\n".encode())
            while data := connection.recv(1 << 16):
                connection.sendall(data)
            connection.sendall(b"bye")

    def accept():
        while True:
            threading.Thread(target=talk, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


def counters():
    folder = "/sys/class/net/eth0/statistics"
    found = {}
    for name in ("rx_bytes", "rx_packets", "tx_bytes", "tx_packets"):
        with open(f"{folder}/{name}") as file:
            found[name] = int(file.read())
    return found


def outcome(function, *arguments):
    try:
        return globals()[function](*arguments)
    except socket.gaierror as error:
        return "unknown name" if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA) else "no DNS"
    except TimeoutError:
        return "timed out"
    except (ConnectionError, EOFError):
        return "refused"
    except OSError as error:
        unreachable = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EACCES)
        return "refused" if error.errno in unreachable else repr(error)


for request in sys.stdin:
    print(json.dumps(outcome(*json.loads(request))), flush=True)
