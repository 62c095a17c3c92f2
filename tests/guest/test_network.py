"""The plumbing: links, slots, the device, awkward hosts, and what is left behind."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from cli import TIMEOUT, Sandbox, dayfly, refusal, wait_until
from host import is_alive, status
from internet import ECHO, LOOPBACK_RESOLVER, MTU, RESOLVER, WEB, ip, links, namespace, tool
from networked import ADDRESS, NOERROR, REFUSED, ROUTER, Guest, allowing
from servers import BANNER, digest_of
from stored import tampering
from test_jail import (
    cannot_gain_privileges,
    has_an_empty_read_only_root,
    has_no_capabilities,
    is_no_user_of_the_host,
)

MIB = 1 << 20
FULL_FRAME = 1514


def with_pool(pool):
    return {"env": os.environ | {"DAYFLY_NETWORK": pool}}


def descriptors(pid):
    return [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]


def test_guests_look_alike_inside_and_have_their_own_slots_outside(guest, box):
    script = "ip -j address show eth0; ip -j route show default; grep nameserver /etc/resolv.conf"
    inside = guest.shell(script)
    (link,), (route,) = map(json.loads, inside.splitlines()[:2])
    assert [(one["local"], one["prefixlen"]) for one in link["addr_info"]] == [(ADDRESS, 30)]
    assert route["gateway"] == ROUTER and inside.endswith(f"\nnameserver {ROUTER}")
    assert box.shell(script) == inside

    shown = (json.loads(dayfly("egress", "show", "--json", one.id).stdout) for one in (guest, box))
    slots = {ipaddress.ip_interface(f"{one['address']}/30").network for one in shown}
    assert len(slots) == 2
    assert all(slot.subnet_of(ipaddress.ip_network("198.19.0.0/16")) for slot in slots)
    on_host = json.loads(tool("ip", "-json", "-details", "link"))
    assert {one["linkinfo"]["info_kind"] for one in on_host if "linkinfo" in one} == {"veth"}
    assert {line.split()[-1] for line in tool("nft", "list", "tables").splitlines()} == {"dayfly"}


def test_the_operator_chooses_the_pool(guest):
    with Guest(**with_pool("10.77.0.0/16")) as other:
        assert other.show()["address"].startswith("10.77.")
        assert other.curl("http://web.test/") == [WEB]
        guest.set("--allow", "10.77.0.0/16")
        assert guest.probe.greeting(other.show()["address"], 80) == REFUSED
    assert "DAYFLY_NETWORK" in refusal("create", **with_pool("10.77.0.0/33"))


def test_the_vmm_has_the_tap_and_no_network_of_its_own(guest):
    pid = guest.inspect()["vmm_pid"]
    assert guest.probe.resolve("web.test") == [WEB]
    assert descriptors(pid).count("/dev/net/tun") == 1
    lines = Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:]
    assert [line.split(":")[0].strip() for line in lines] == ["lo"]


def test_the_network_is_made_at_the_first_packet_with_the_policy_of_that_moment(internet):
    before = links()
    with Guest() as guest:
        guest.set(*allowing("web.test"))
        assert links() == before
        assert "/dev/net/tun" not in descriptors(guest.inspect()["vmm_pid"])

        assert guest.probe.greeting(WEB, ECHO) == REFUSED
        assert len(links() - before) == 1
        assert guest.curl("http://web.test/") == [WEB]


def test_a_network_that_cannot_be_made_passes_nothing_until_a_policy_is_set(internet):
    before = links()
    with Guest() as guest:
        with tampering(guest.inspect()["keeper_pid"], "listen", "error=ENOMEM"):
            guest.probe.ping(WEB, False)
            (notice,) = wait_until(lambda: guest.logged(event="notice"))
        assert "cannot make the network" in notice["reason"] and guest.show()["cut_off"]
        assert links() == before and internet.arrivals() == set()

        guest.set("--egress", "public")
        assert guest.curl("--retry", "5", "--retry-all-errors", "http://web.test/") == [WEB]


@pytest.mark.uninstrumented
def test_the_gateway_starts_with_the_first_packet_in_a_jail_and_ends_with_its_sandbox(internet):
    with Guest("--allow", "web.test") as guest:
        assert guest.show()["gateway_pid"] == 0
        assert guest.curl("http://web.test/") == [WEB]
        pid, vmm = guest.show()["gateway_pid"], guest.inspect()["vmm_pid"]

        assert has_an_empty_read_only_root(pid) and is_no_user_of_the_host(pid)
        assert has_no_capabilities(pid) and cannot_gain_privileges(pid)
        assert int(status(pid)["Seccomp_filters"]) > int(status("self")["Seccomp_filters"])
        assert status(pid)["Uid"] != status(vmm)["Uid"]
        for kind in ("mnt", "pid", "ipc", "uts"):
            assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
        assert guest.id[:18] in Path(f"/proc/{pid}/cgroup").read_text()
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""
        assert not any(fd.is_dir() for fd in Path(f"/proc/{pid}/fd").iterdir())
    assert not is_alive(pid)


@pytest.mark.long
def test_a_restored_guest_has_offloads_and_gets_through_a_narrow_link(guest):
    def mean_frame(direction):
        size, count = (after[name] - before[name] for name in after if name.startswith(direction))
        return size / count

    before = guest.probe.counters()
    assert guest.probe.download(WEB, 4 * MIB) == [4 * MIB, digest_of(4 * MIB)]
    after = guest.probe.counters()
    assert mean_frame("rx") > FULL_FRAME

    before = after
    assert guest.probe.upload(WEB, 4 * MIB) is True
    after = guest.probe.counters()
    assert mean_frame("tx") > FULL_FRAME

    assert guest.probe.udp(WEB, ECHO, "x" * 3 * MTU) == "x" * 3 * MTU


def test_a_guest_outlives_a_full_receive_ring(guest, internet):
    number = guest.probe.hold(WEB, ECHO, "udp")
    assert guest.probe.say(number, "hello") == "hello"
    (hello,) = (one for one in internet.wire.packets() if one.protocol == "udp")
    before = guest.probe.counters()["rx_packets"]

    def flood():
        for _ in range(1500):
            internet.echo[WEB].sendto(b"x" * 1400, (hello.source, hello.source_port))

    # Stopped, the VMM finds more waiting in the tap than the ring has room for.
    pid = guest.inspect()["vmm_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        flood()
    finally:
        os.kill(pid, signal.SIGCONT)
    flood()
    assert guest.probe.download(WEB, MIB) == [MIB, digest_of(MIB)]
    assert guest.probe.counters()["rx_packets"] - before > 500


@pytest.mark.parametrize("resolver", [LOOPBACK_RESOLVER, RESOLVER])
def test_the_hosts_own_resolver_serves_a_guest_that_cannot_reach_it(resolver, internet):
    environment = {key: value for key, value in os.environ.items() if key != "DAYFLY_RESOLV_CONF"}
    script = 'mount --bind "$0" /etc/resolv.conf && exec dayfly create'
    command = ["unshare", "--mount", "sh", "-c", script, internet.resolv_conf(resolver)]
    with Guest.adopt(subprocess.check_output(command, env=environment)) as guest:
        assert guest.probe.resolve("web.test") == [WEB]
        for over in ("udp", "tcp"):
            assert guest.probe.ask("direct.web.test", 1, resolver, over) == REFUSED
    assert set(internet.resolver.queries) == {"web.test"}


def test_a_resolver_that_is_down_gives_way_to_the_next(internet):
    resolvers = internet.resolv_conf("127.0.0.54", RESOLVER)
    with Guest(env=os.environ | {"DAYFLY_RESOLV_CONF": resolvers}) as guest:
        assert guest.probe.ask("web.test") == NOERROR


@contextmanager
def dropping_forwarded_packets(table, chain):
    hook = "{ type filter hook forward priority filter; policy drop; }"
    tool("nft", f"add table {table}; add chain {table} {chain} {hook}")
    try:
        yield
    finally:
        tool("nft", f"delete table {table}")


def firewall_finding():
    findings = json.loads(dayfly("doctor", "--json", status=None).stdout)
    return next(one for one in findings if one["check"] == "firewall")


@pytest.mark.parametrize(
    "chain", [("ip filter", "FORWARD"), ("inet own", "forward")], ids=["iptables", "nftables"]
)
def test_doctors_fix_mends_a_firewall_that_drops_forwarded_packets(chain, guest, internet):
    assert firewall_finding()["verdict"] == "ok"
    with dropping_forwarded_packets(*chain):
        guest.probe.ping(WEB, False)
        assert guest.probe.resolve("web.test") == [WEB]
        assert internet.arrivals() == set()

        finding = firewall_finding()
        assert finding["verdict"] != "ok"
        tool("sh", "-ec", finding["hint"].partition("run: ")[2])
        assert guest.probe.greeting(WEB, ECHO) == BANNER
        assert firewall_finding()["verdict"] == "ok"


@contextmanager
def earlier_user_of(address):
    """Opens a socket at a slot's address, behind a link that looks like a sandbox's to the host."""
    router = ipaddress.ip_address(address) - 1
    with namespace():
        there = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        sender = socket.socket(type=socket.SOCK_DGRAM)
    ip(
        f"link add dfly-earlier up type veth peer name eth0 netns /proc/{os.getpid()}/fd/{there}",
        f"address add {router}/30 dev dfly-earlier",
    )
    tool("sysctl", "net.ipv4.conf.dfly-earlier.forwarding=1")
    with namespace(there):
        ip("link set eth0 up", f"address add {address}/30 dev eth0", f"route add 0/0 via {router}")
    try:
        with sender:
            sender.settimeout(TIMEOUT)
            yield sender
    finally:
        ip("link delete dfly-earlier")
        os.close(there)


def test_clearing_a_slot_leaves_the_hosts_other_connections_alone(guest):
    def entries():
        table = Path("/proc/net/nf_conntrack").read_text().splitlines()
        return [line for line in table if f"src={address} " in line and "ESTABLISHED" in line]

    address = guest.show()["address"]
    guest.probe.hold(WEB, ECHO)
    wait_until(entries)
    with Guest() as other:
        assert other.curl("http://web.test/") == [WEB]
    assert entries()


def test_a_slots_next_user_gets_none_of_the_last_ones_traffic(internet):
    """Slots are taken at random, but join the host only with their first packet. Until then
    another can stand in for the last user, and leave a connection in the host's table."""

    def bytes_passed_in():
        (link,) = json.loads(tool("ip", "-json", "-stats", "link", "show", name))
        return link["stats64"]["tx"]["bytes"]

    stale = b"x" * 1000
    before = links()
    with Guest() as guest:
        address = guest.show()["address"]
        (name,) = links() - before
        with earlier_user_of(address) as earlier:
            earlier.sendto(b"hello", (WEB, ECHO))
            assert earlier.recv(2000) == b"hello"
            (hello,) = (one for one in internet.wire.packets() if one.protocol == "udp")
            internet.echo[WEB].sendto(stale, (hello.source, hello.source_port))
            assert earlier.recv(2000) == stale

        assert guest.probe.ping(WEB) == "ping"
        internet.echo[WEB].sendto(stale, (hello.source, hello.source_port))
        assert guest.probe.ping(WEB) == "ping"
        assert 0 < bytes_passed_in() < len(stale)


@pytest.mark.slow
def test_a_hundred_sandboxes_leave_the_hosts_links_and_rules_as_they_were(guest):
    def network():
        routes = tool("ip", "-4", "route", "show", "table", "all")
        return links(), routes, tool("nft", "--stateless", "list", "ruleset")

    def sending(flags):
        box = Sandbox(*flags)
        box.exec("bash", "-c", f"echo >/dev/udp/{WEB}/{ECHO}; true")
        return box

    policies = [[], ["--egress", "none"], ["--allow", "web.test"], ["--allow", WEB], []] * 2
    assert guest.probe.greeting("web.test", ECHO) == BANNER
    wait_until(lambda: len(links()) == 3)
    before = network()
    with ThreadPoolExecutor(len(policies)) as pool:
        for _ in range(10):
            boxes = list(pool.map(sending, policies))
            try:
                wait_until(lambda: len(links() - before[0]) >= len(policies) - 2)
                os.kill(boxes[0].inspect()["keeper_pid"], signal.SIGKILL)
            finally:
                dayfly("kill", *(box.id for box in boxes), status=None)
    wait_until(lambda: links() == before[0])
    assert network() == before
    assert guest.probe.greeting("web.test", ECHO) == BANNER
