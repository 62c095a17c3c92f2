"""A small internet in a network namespace of its own, behind this host's default route.

It has private and metadata addresses too, so it starts only on a host that has no other way out.
"""

import ctypes
import json
import os
import socket
import subprocess
from contextlib import contextmanager

from servers import Proxy, Resolver, Web, Wire, greet_and_echo, serve_tcp, serve_udp

UPLINK, MTU = "uplink", 1460
HOST, HOST_V6 = "192.0.2.2", "2001:db8:1::2"
WEB, OTHER, WEB_V6 = "203.0.113.10", "203.0.113.20", "2001:db8:1::10"
PROXY, PUBLIC_RESOLVER = "198.51.100.80", "198.51.100.53"
RESOLVER, LOOPBACK_RESOLVER = "10.0.0.53", "127.0.0.53"
DATABASE, METADATA = "10.1.0.5", "169.254.169.254"
PRIVATE = [DATABASE, "172.31.255.5", "192.168.7.5", "100.127.0.5", "169.254.7.5", METADATA]

# Each host has all of these, and HTTP and HTTPS. The silent port never accepts.
ECHO, SILENT, HTTP_PROXY, SOCKS_PROXY, OTHER_TLS = 2525, 2526, 3128, 1080, 4443
# This one is on the host that runs the sandboxes, at all of its addresses.
HOST_SERVICE = 5432

ZONE = {
    "web.test": [WEB, WEB_V6],
    "other.test": [OTHER],
    "notweb.test": [OTHER],
    "alias.test": "web.test",
    "proxy.test": [PROXY],
    "database.test": [DATABASE],
    "metadata.test": [METADATA],
    "host.test": [HOST],
    "loopback.test": ["127.0.0.1"],
    "mixed.test": [DATABASE, WEB],
}
CLONE_NEWNET = 0x40000000


def tool(*command, input=None):
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


def ip(*commands):
    tool("ip", "-batch", "-", input="\n".join(commands))


def links():
    return {name for _, name in socket.if_nameindex()}


def ways_out():
    """The links that have a route and lead to something other than a sandbox."""
    routes = json.loads(tool("ip", "-json", "route", "show", "table", "all"))
    usable = [one for one in routes if one.get("type") not in ("unreachable", "blackhole")]
    names = {route.get("dev", "several links") for route in usable}
    return sorted(name for name in names if name != "lo" and not name.startswith("dfly"))


def call_libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)


@contextmanager
def namespace(fd=None):
    """Moves this thread into the network namespace `fd`, or a new one, until the block ends.
    Threads, processes and sockets created in the block stay in that namespace."""
    with open("/proc/thread-self/ns/net") as home:
        call_libc(*(("unshare",) if fd is None else ("setns", fd)), CLONE_NEWNET)
        try:
            yield
        finally:
            call_libc("setns", home.fileno(), CLONE_NEWNET)


def issue_certificate(folder):
    def issue(name, *options):
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
        tool(*request, "-subj", f"/CN={name}", *files, *options)

    names = ",".join(f"DNS:{name},DNS:*.{name}" for name in ZONE)
    issue("ca")
    signer = ["-CA", folder / "ca.pem", "-CAkey", folder / "ca.key"]
    issue("web", *signer, "-addext", f"subjectAltName={names}")
    return folder / "web.pem", folder / "web.key"


class Internet:
    def __init__(self, folder):
        if found := ways_out():
            raise RuntimeError(
                f"this network namespace has a way out, through {', '.join(found)}\n"
                "hint: run ./dev test guest, which seals it"
            )
        self.folder = folder
        self.web = Web(*issue_certificate(folder))
        self.authority = (folder / "ca.pem").read_text()
        self.resolver = Resolver(dict(ZONE))
        self.proxy = Proxy()
        self.host_visits = []
        with namespace():
            self.fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.lay_links()
        with namespace(self.fd):
            self.start_hosts()
        self.start_host_services()

    def lay_links(self):
        there = f"/proc/{os.getpid()}/fd/{self.fd}"
        ip(
            f"link add {UPLINK} mtu {MTU} type veth peer name eth0 mtu {MTU} netns {there}",
            f"address add {HOST}/30 dev {UPLINK}",
            f"address add {HOST_V6}/64 dev {UPLINK} nodad",
            f"link set {UPLINK} up",
            "route add default via 192.0.2.1",
        )
        hosts = [WEB, OTHER, PROXY, PUBLIC_RESOLVER, RESOLVER, *PRIVATE]
        with namespace(self.fd):
            ip(
                "link set lo up",
                "link set eth0 up",
                "address add 192.0.2.1/30 dev eth0",
                f"address add {WEB_V6}/64 dev eth0 nodad",
                *(f"address add {address}/32 dev lo" for address in hosts),
                # Servers far away know nothing of the narrow link, and ask for full segments.
                f"route add {HOST} dev eth0 advmss 1460",
            )

    def start_hosts(self):
        self.wire = Wire("eth0")
        self.silent = socket.create_server(("", SILENT), backlog=4096)
        serve_tcp("", 80, self.web.talk)
        serve_tcp("", 443, self.web.talk_tls)
        serve_tcp("", OTHER_TLS, self.web.talk_tls)
        serve_tcp("", ECHO, greet_and_echo)
        serve_tcp("", HTTP_PROXY, self.proxy.talk_http)
        serve_tcp("", SOCKS_PROXY, self.proxy.talk_socks)
        self.echo = {one: serve_udp(one, ECHO, bytes) for one in [WEB, OTHER, WEB_V6, *PRIVATE]}
        self.resolver.serve(RESOLVER)
        self.resolver.serve(PUBLIC_RESOLVER)

    def start_host_services(self):
        def talk(connection):
            self.host_visits.append("tcp")
            greet_and_echo(connection)

        def answer(data):
            self.host_visits.append("udp")
            return data

        serve_tcp("", HOST_SERVICE, talk)
        serve_udp("::", HOST_SERVICE, answer)
        self.resolver.serve(LOOPBACK_RESOLVER)

    def close(self):
        ip(f"link delete {UPLINK}")
        os.close(self.fd)

    def resolv_conf(self, *addresses):
        path = self.folder / "-".join(["resolv", *addresses])
        path.write_text("".join(f"nameserver {address}\n" for address in addresses))
        return str(path)

    def forget(self):
        """Clears all records of traffic."""
        self.wire.forget()
        self.web.uploaded = 0
        self.web.authorizations.clear()
        for log in (self.resolver.queries, self.web.requests, self.proxy.tunnels, self.host_visits):
            log.clear()

    def arrivals(self):
        """Returns the (protocol, address, port) of the packets that have arrived. It omits the
        gateway's DNS lookups, and packets that only end or acknowledge a connection."""
        syn = 0x02
        return {
            (one.protocol, one.address, one.port)
            for one in self.wire.packets()
            if (one.address, one.port) != (RESOLVER, 53)
            and (one.protocol != "tcp" or one.data[13] & syn or one.data[(one.data[12] >> 4) * 4 :])
        }

    def has_seen(self, text):
        """Returns whether the text appeared near the start of any captured packet."""
        return any(text.encode() in one.data for one in self.wire.packets())
