"""The services of the test internet. Each runs in threads of the tests' own process, in the network
namespace in which it was made, and keeps a record of what reached it."""

import base64
import hashlib
import random
import socket
import ssl
import struct
import threading
from collections import namedtuple
from contextlib import suppress

BANNER = "220 ready"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
PATTERN = random.Random(0).randbytes(1 << 16)

Request = namedtuple("Request", "address host path")
Tunnel = namedtuple("Tunnel", "host port login")
Packet = namedtuple("Packet", "source address protocol source_port port data")


def in_thread(function, *arguments):
    def run():
        with suppress(OSError, EOFError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def serve_tcp(address, port, handle):
    listener = socket.create_server((address, port))

    def talk(connection):
        with connection:
            handle(connection)

    def accept():
        while True:
            in_thread(talk, listener.accept()[0])

    in_thread(accept)


def serve_udp(address, port, answer):
    server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    server.bind((address, port))

    def receive():
        while True:
            data, peer = server.recvfrom(1 << 16)
            with suppress(OSError):
                server.sendto(answer(data), peer)

    in_thread(receive)
    return server


def read_exactly(connection, size):
    data = connection.recv(size, socket.MSG_WAITALL)
    if len(data) < size:
        raise EOFError
    return data


def read_head(reader):
    """The words of an HTTP request's first line, and its headers."""
    words = reader.readline().decode().split()
    if not words:
        raise EOFError
    headers = {}
    while line := reader.readline().decode().strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return words, headers


def copy(source, target):
    while data := source.recv(1 << 16):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)


def greet_and_echo(connection):
    """Sends a banner before the client speaks, as ssh and some databases do, then echoes."""
    connection.sendall(f"{BANNER}\n".encode())
    copy(connection, connection)


def digest_of(size):
    """Returns the SHA-256 of the body that /bytes/SIZE serves."""
    return hashlib.sha256((PATTERN * (size // len(PATTERN) + 1))[:size]).hexdigest()


def dns_name(name):
    return b"".join(bytes([len(one)]) + one.encode() for one in [*name.split("."), ""])


class Resolver:
    """Answers from a zone, which maps a name to its addresses, or to the name that it stands for.
    Beside the addresses may be other records, each as its type and its data. A name that is not
    listed has the records of its parent."""

    A, CNAME, AAAA = 1, 5, 28
    NXDOMAIN = 3

    def __init__(self, zone):
        self.zone = zone
        self.queries = []

    def serve(self, address):
        serve_tcp(address, 53, self.talk)
        serve_udp(address, 53, self.answer)

    def talk(self, connection):
        while True:
            (size,) = struct.unpack("!H", read_exactly(connection, 2))
            reply = self.answer(read_exactly(connection, size))
            connection.sendall(struct.pack("!H", len(reply)) + reply)

    def answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1").lower())
            at += 1 + size
        self.queries.append(".".join(labels))

        parents = (".".join(labels[i:]) for i in range(len(labels)))
        entry = next((self.zone[name] for name in parents if name in self.zone), None)
        records = list(self.records(b"\xc0\x0c", entry or [], int.from_bytes(query[at + 1 :][:2])))
        flags = 0x8180 if entry else 0x8180 | self.NXDOMAIN
        counts = struct.pack("!5H", flags, 1, len(records), 0, 0)
        return query[:2] + counts + query[12 : at + 5] + b"".join(records)

    def records(self, owner, entry, wanted):
        def record(kind, data):
            return owner + struct.pack("!HHIH", kind, 1, 60, len(data)) + data

        if isinstance(entry, str):
            target = dns_name(entry)
            yield record(self.CNAME, target)
            yield from self.records(target, self.zone[entry], wanted)
            return
        for kind, data in (self.address(one) if isinstance(one, str) else one for one in entry):
            if kind == wanted:
                yield record(kind, data)

    def address(self, text):
        kind, family = (self.AAAA, socket.AF_INET6) if ":" in text else (self.A, socket.AF_INET)
        return kind, socket.inet_pton(family, text)


class Web:
    """/bytes/N gives that many, /to/HOST and /to/URL redirect, /echo gives the request's headers,
    and any other path gives the address that was reached.
    A POST gives its body's digest. A top folder that has `files` serves only those,
    and only with `login` as the Authorization header if that is set."""

    def __init__(self, certificate, key):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.requests = []
        self.authorizations = []  # that header of each request, or None
        self.uploaded = 0
        self.files = {}
        self.login = None

    def talk_tls(self, connection):
        with self.tls.wrap_socket(connection, server_side=True) as secured:
            self.talk(secured)

    def talk(self, connection):
        def respond(status, size, *headers):
            lines = [f"HTTP/1.1 {status}", f"Content-Length: {size}", "Connection: close", *headers]
            connection.sendall("\r\n".join([*lines, "", ""]).encode())

        with connection.makefile("rb") as reader:
            (method, path, _), headers = read_head(reader)
            text = connection.getsockname()[0]
            self.requests.append(Request(text, headers.get("host"), path))
            self.authorizations.append(headers.get("authorization"))
            if path == "/echo":
                text = "\n".join(map(": ".join, headers.items()))
            if method == "POST":
                text = self.take(reader, int(headers["content-length"]))
        folder = "/".join(path.split("/")[:2])
        has_files = any(name.startswith(f"{folder}/") for name in self.files)
        if has_files and self.login not in (None, headers.get("authorization")):
            respond("401 Unauthorized", 0, 'WWW-Authenticate: Basic realm="test"')
        elif has_files:
            body = self.files.get(path.partition("?")[0])
            kinds = [f"Content-Type: {OCI_MANIFEST}"] if "/manifests/" in path else []
            respond("404 Not Found" if body is None else "200 OK", len(body or b""), *kinds)
            connection.sendall(body or b"")
        elif path.startswith("/to/"):
            place = path.removeprefix("/to/")
            respond("302 Found", 0, f"Location: {place if '://' in place else f'http://{place}/'}")
        elif path.startswith("/bytes/"):
            size = int(path.removeprefix("/bytes/"))
            respond("200 OK", size)
            for left in range(size, 0, -len(PATTERN)):
                connection.sendall(PATTERN[:left])
        else:
            respond("200 OK", len(text) + 1)
            connection.sendall(f"{text}\n".encode())

    def take(self, reader, size):
        digest = hashlib.sha256()
        while size and (data := reader.read1(min(size, 1 << 16))):
            digest.update(data)
            self.uploaded += len(data)
            size -= len(data)
        return digest.hexdigest()


class Proxy:
    """Speaks HTTP CONNECT and SOCKS5. It takes anyone but those with a wrong password."""

    LOGIN = "operator:hunter2"

    def __init__(self):
        self.tunnels = []

    def talk_http(self, connection):
        with connection.makefile("rb", buffering=0) as reader:
            (_, target, _), headers = read_head(reader)
        host, _, port = target.rpartition(":")
        login = base64.b64decode(headers.get("proxy-authorization", "").removeprefix("Basic "))
        if login.decode() not in ("", self.LOGIN):
            connection.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        self.join(connection, Tunnel(host, int(port), login.decode()), b"HTTP/1.1 200 OK\r\n\r\n")

    def talk_socks(self, connection):
        def counted():
            return read_exactly(connection, read_exactly(connection, 1)[0])

        login = ""
        read_exactly(connection, 1)
        with_password = 2 in counted()
        connection.sendall(b"\5\2" if with_password else b"\5\0")
        if with_password:
            read_exactly(connection, 1)
            login = f"{counted().decode()}:{counted().decode()}"
            connection.sendall(b"\1\0" if login == self.LOGIN else b"\1\1")
            if login != self.LOGIN:
                return
        is_name = read_exactly(connection, 4)[3] == 3
        host = counted().decode() if is_name else socket.inet_ntoa(read_exactly(connection, 4))
        port = int.from_bytes(read_exactly(connection, 2))
        self.join(connection, Tunnel(host, port, login), b"\5\0\0\1" + bytes(6))

    def join(self, connection, tunnel, success):
        self.tunnels.append(tunnel)
        with socket.socket() as target:
            target.connect((socket.inet_ntoa(socket.inet_aton(tunnel.host)), tunnel.port))
            connection.sendall(success)
            in_thread(copy, connection, target)
            copy(target, connection)


class Wire:
    """Captures every IP packet that arrives on a link, whether or not anything listens for it."""

    ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86DD
    SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 33, 263, 6, 23

    def __init__(self, link):
        self.tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.tap.setsockopt(socket.SOL_SOCKET, self.SO_RCVBUFFORCE, 256 << 20)
        self.tap.setsockopt(self.SOL_PACKET, self.PACKET_IGNORE_OUTGOING, 1)
        self.tap.bind((link, self.ETH_P_ALL))
        self.tap.setblocking(False)
        self.seen = []

    def forget(self):
        list(self.drain())
        self.count_lost()
        self.seen.clear()

    def packets(self):
        self.seen += filter(None, (self.parse(*one) for one in self.drain()))
        assert self.count_lost() == 0
        return self.seen

    def drain(self):
        with suppress(BlockingIOError):
            while True:
                data, (_, kind, *_) = self.tap.recvfrom(256)
                yield kind, data

    def count_lost(self):
        statistics = self.tap.getsockopt(self.SOL_PACKET, self.PACKET_STATISTICS, 8)
        return struct.unpack("II", statistics)[1]

    def parse(self, kind, data):
        if kind == self.ETH_P_IP:
            family, ends, number = socket.AF_INET, (data[12:16], data[16:20]), data[9]
            data = data[(data[0] & 15) * 4 :]
        elif kind == self.ETH_P_IPV6 and data[6] in (socket.IPPROTO_TCP, socket.IPPROTO_UDP):
            family, ends, number = socket.AF_INET6, (data[8:24], data[24:40]), data[6]
            data = data[40:]
        else:
            return None
        protocol = {1: "icmp", 6: "tcp", 17: "udp"}.get(number, number)
        ports = struct.unpack("!HH", data[:4].ljust(4)) if protocol in ("tcp", "udp") else (0, 0)
        return Packet(*(socket.inet_ntop(family, end) for end in ends), protocol, *ports, data)
