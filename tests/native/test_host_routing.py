"""What a sandbox's network does to its host. The host, its neighbours and the guest are each a new
network namespace, and nothing joins them to this machine's."""

import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from internet import ip, namespace, tool

TOOLS = ["ip", "nft", "iptables", "iptables-legacy", "sysctl"]
pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not os.path.exists("/dev/net/tun") or not all(map(shutil.which, TOOLS)),
    reason=f"it needs root, /dev/net/tun and {', '.join(TOOLS)}",
)

PORT = 7000
# Packets pass within the call that sends them, or through one relay.
SILENCE, TIMEOUT = 0.3, 30
ROUTING = "net.ipv4.ip_forward"


class Machine:
    def __init__(self, stack, path, address):
        self.stack, self.address = stack, address
        self.fd = os.open(path, os.O_RDONLY)
        stack.callback(os.close, self.fd)

    def ip(self, *commands):
        with namespace(self.fd):
            ip(*commands)

    def socket(self, kind=socket.SOCK_DGRAM):
        with namespace(self.fd):
            made = self.stack.enter_context(socket.socket(type=kind))
        made.settimeout(TIMEOUT)
        return made

    def listen(self):
        receiver = self.socket()
        receiver.bind(("", 0))
        return receiver, receiver.getsockname()[1]

    def gets_through(self, other, address=None, timeout=TIMEOUT):
        """Whether a datagram arrives there."""
        receiver, port = other.listen()
        receiver.settimeout(timeout)
        self.socket().sendto(b"hello", (address or other.address, port))
        try:
            return receiver.recv(100) == b"hello"
        except TimeoutError:
            return False

    def is_kept_from(self, other, address=None):
        return not self.gets_through(other, address, SILENCE)

    def talks_with(self, other, answer=b"answer"):
        (receiver, port), sender = other.listen(), self.socket()
        sender.sendto(b"hello", (other.address, port))
        receiver.sendto(answer, receiver.recvfrom(100)[1])
        return sender.recv(1 << 16) == answer


class Host(Machine):
    """The network namespace that plays the host. The test's own thread runs in it."""

    def neighbour(self, link, net, mtu=1500):
        with namespace():
            made = Machine(self.stack, "/proc/thread-self/ns/net", f"{net}.2")
        there = f"/proc/{os.getpid()}/fd/{made.fd}"
        ip(
            f"link add {link} up mtu {mtu} type veth peer name eth0 mtu {mtu} netns {there}",
            f"address add {net}.1/24 dev {link}",
        )
        made.ip(
            "link set eth0 up", f"address add {net}.2/24 dev eth0", f"route add 0/0 via {net}.1"
        )
        return made

    def guest(self):
        program = Path(os.environ["DAYFLY_BUILD"]) / "tests/tools/stand-in"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.stack.enter_context(subprocess.Popen([program], text=True, **pipes))
        slot = process.stdout.readline().strip()
        made = Machine(self.stack, f"/proc/{process.pid}/ns/net", slot)
        made.ip(
            "link set eth0 up", "address add 198.18.0.2/30 dev eth0", "route add 0/0 via 198.18.0.1"
        )
        return made


@pytest.fixture
def host():
    with namespace(), ExitStack() as stack:
        ip("link set lo up")
        tool("sysctl", f"{ROUTING}=0")
        yield Host(stack, "/proc/thread-self/ns/net", "192.0.2.1")


@pytest.fixture
def web(host):
    made = host.neighbour("wan", "192.0.2")
    ip(f"route add 0/0 via {made.address}")
    return made


@pytest.fixture
def lan(host):
    return host.neighbour("lan", "198.51.100")


def route(on):
    tool("sysctl", f"{ROUTING}={int(on)}")


on_both_hosts = pytest.mark.parametrize("routes", [False, True], ids=["plain", "router"])


def settings():
    lines = tool("sysctl", "net.ipv4.conf", ROUTING).splitlines()
    return [line for line in lines if ".dfly" not in line and ".lo.forwarding" not in line]


@on_both_hosts
def test_a_host_routes_for_its_neighbours_only_if_it_did_before(routes, host, web, lan):
    route(routes)
    before = settings()
    guest = host.guest()
    assert settings() == before
    later = host.neighbour("later", "203.0.113")
    assert all(guest.talks_with(one) for one in (web, lan, later))

    for _ in ("with the firewall", "without"):
        for one, other in ((lan, web), (web, lan), (later, lan)):
            assert one.gets_through(other) if routes else one.is_kept_from(other)
        tool("nft", "flush ruleset")


def test_software_that_turns_routing_on_later_gets_it_and_can_turn_it_off(host, web, lan):
    first = host.guest()
    route(True)
    assert lan.talks_with(web) and first.talks_with(web)
    second = host.guest()
    assert tool("nft", "list tables") == "table inet dayfly\n"
    assert first.talks_with(web) and second.talks_with(web)

    route(False)
    assert all(one.talks_with(web) for one in (host.guest(), first, second))
    assert lan.is_kept_from(web)


def test_a_new_sandbox_mends_the_links_that_a_spell_of_routing_has_closed(host, web):
    first = host.guest()
    route(True)
    route(False)
    assert host.guest().talks_with(web) and first.talks_with(web)


@on_both_hosts
@pytest.mark.parametrize("flush", ["flush ruleset", "flush table inet dayfly"])
def test_a_flushed_firewall_opens_no_address_of_the_host(flush, routes, host, web):
    route(routes)
    tool("sysctl", "net.ipv4.conf.all.accept_local=1", "net.ipv4.conf.all.rp_filter=0")
    guest = host.guest()
    assert guest.is_kept_from(host)
    tool("nft", flush)
    ip("address add 203.0.113.9/32 dev lo")
    for address in (host.address, "203.0.113.9", "192.0.2.255"):
        assert guest.is_kept_from(host, address)
    assert guest.is_kept_from(web)

    # The control: the same packets do arrive once they are unsealed and not judged.
    host.guest()
    assert guest.talks_with(web)
    tool("nft", "flush chain inet dayfly judge")
    for address in (host.address, "203.0.113.9", "192.0.2.255"):
        assert guest.gets_through(host, address)


def test_a_saved_firewall_can_be_loaded_again(host, web):
    guest = host.guest()
    tool("nft", "-f", "-", input="flush ruleset\n" + tool("nft", "list ruleset"))
    assert guest.talks_with(web)


def test_the_table_of_an_earlier_release_is_replaced(host, web):
    hook = "type filter hook prerouting priority mangle"
    tool("nft", "-f", "-", input=f"table inet dayfly {{ chain judge {{ {hook}; accept; }}; }}")
    guest = host.guest()
    assert guest.talks_with(web) and guest.is_kept_from(host)


@on_both_hosts
@pytest.mark.parametrize("mtu", [1280, 9000])
def test_large_traffic_passes_a_link_of_any_size(mtu, routes, host):
    route(routes)
    far, guest = host.neighbour("wan", "192.0.2", mtu), host.guest()
    far.ip("route replace 192.0.2.0/24 dev eth0 advmss 8960")
    assert guest.talks_with(far, os.urandom(20_000))
    # The first that crosses the link whole is too large for the guest, and its sender is told so.
    (receiver, port), sender = far.listen(), guest.socket()
    sender.sendto(b"hello", (far.address, port))
    back = receiver.recvfrom(100)[1]
    for datagram in (bytes(4000), b"small"):
        receiver.sendto(datagram, back)
    while sender.recv(1 << 16) != b"small":
        pass
    receiver.sendto(bytes(4000), back)
    assert sender.recv(1 << 16) == bytes(4000)

    server, client = far.socket(socket.SOCK_STREAM), guest.socket(socket.SOCK_STREAM)
    server.bind(("", PORT))
    server.listen()
    client.connect((far.address, PORT))
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) <= mtu - 40
    data = os.urandom(4 << 20)
    with server.accept()[0] as accepted:
        for sender, receiver in ((client, accepted), (accepted, client)):
            threading.Thread(target=sender.sendall, args=[data], daemon=True).start()
            with receiver.makefile("rb") as reader:
                assert reader.read(len(data)) == data


def test_an_error_from_far_away_reaches_the_guest(host, web):
    sender = host.guest().socket()
    sender.connect((web.address, PORT))
    sender.send(b"hello")
    with pytest.raises(ConnectionRefusedError):
        sender.recv(100)


def drop_output(kind):
    if kind.startswith("iptables"):
        tool(kind, "-P", "OUTPUT", "DROP")
    else:
        hook = "{ type filter hook output priority filter; policy drop; }"
        tool("nft", f"add table inet own; add chain inet own out {hook}")


def firewall_finding():
    findings = json.loads(
        subprocess.run(["dayfly", "doctor", "--json"], capture_output=True).stdout
    )
    return next(one for one in findings if one["check"] == "firewall")


@pytest.mark.parametrize("kind", ["nft", "iptables", "iptables-legacy"])
def test_doctors_fix_mends_a_firewall_that_drops_the_answers(
    kind, host, web, tmp_path, monkeypatch
):
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path))
    guest = host.guest()
    assert firewall_finding()["verdict"] == "ok"
    drop_output(kind)
    (receiver, port), sender = web.listen(), guest.socket()
    sender.sendto(b"hello", (web.address, port))
    back = receiver.recvfrom(100)[1]
    receiver.sendto(b"dropped", back)

    finding = firewall_finding()
    assert finding["verdict"] != "ok"
    tool("sh", "-ec", finding["hint"].partition("run: ")[2])
    receiver.sendto(b"passed", back)
    assert sender.recv(100) == b"passed"
    assert firewall_finding()["verdict"] == "ok"
