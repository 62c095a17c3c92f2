"""Egress policies by address. Denied traffic never arrives, and the same traffic arrives when it is
allowed."""

import socket

import pytest

from cli import dayfly, refusal, wait_until
from internet import (
    DATABASE,
    ECHO,
    HOST,
    HOST_SERVICE,
    HOST_V6,
    METADATA,
    OTHER,
    PRIVATE,
    PUBLIC_RESOLVER,
    RESOLVER,
    UPLINK,
    WEB,
    WEB_V6,
    Internet,
    namespace,
    tool,
)
from networked import ADDRESS, NOERROR, REFUSED, ROUTER, UNKNOWN_NAME, Guest, allowing
from servers import BANNER

# A quota that is never reached leaves the rules as they are, and has the gateway apply them.
PATHS = {"routed": [], "relayed": ["--egress-quota", "100G"]}
on_both_paths = pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)


def everything_at(address):
    return {("udp", address, ECHO), ("icmp", address, 0), ("tcp", address, ECHO)}


def test_a_plain_run_reaches_the_internet(internet):
    done = dayfly("run", "--", "curl", "-sS", "http://web.test/")
    assert done.stdout.decode().strip() == WEB
    assert {one.source for one in internet.wire.packets()} == {HOST}


def test_public_passes_tcp_udp_and_icmp(guest):
    assert guest.curl("https://web.test/", f"http://{OTHER}/") == [WEB, OTHER]
    assert guest.probe.greeting("web.test", ECHO) == BANNER
    assert guest.probe.udp(WEB, ECHO, "hello") == "hello"
    assert guest.probe.ping(WEB) == "ping"


@on_both_paths
def test_public_stops_at_private_shared_and_metadata_addresses(path, guest, internet):
    guest.set("--egress", "public", *path)
    assert [guest.probe.try_all(one, ECHO) for one in PRIVATE] == [REFUSED] * len(PRIVATE)
    assert guest.probe.http(METADATA) == REFUSED
    assert guest.probe.greeting(WEB, ECHO) == BANNER
    assert internet.arrivals() == {("tcp", WEB, ECHO)}

    guest.set(*allowing(*PRIVATE), "--egress-quota", "none")
    assert [guest.probe.try_all(one, ECHO) for one in PRIVATE] == [BANNER] * len(PRIVATE)
    assert all(everything_at(one) <= internet.arrivals() for one in PRIVATE)


def test_denied_udp_and_icmp_fail_at_once(internet):
    with Guest("--allow", WEB) as guest:
        assert guest.probe.udp(OTHER, ECHO, "hello") == REFUSED
        assert guest.probe.ping(OTHER) == REFUSED
        assert guest.probe.udp(WEB, ECHO, "hello") == "hello"
        assert internet.arrivals() == {("udp", WEB, ECHO)}


def test_a_redirect_to_a_private_host_gets_nowhere(guest, internet):
    targets = (METADATA, "metadata.test", "other.test")
    assert guest.curl("-L", *(f"http://web.test/to/{one}" for one in targets)) == [OTHER]
    assert [request.address for request in internet.web.requests] == [WEB, WEB, WEB, OTHER]
    assert internet.arrivals() == {("tcp", WEB, 80), ("tcp", OTHER, 80)}


def test_private_addresses_are_cut_from_answers(guest, internet):
    names = ["database.test", "metadata.test", "loopback.test"]
    assert [guest.probe.resolve(name) for name in names] == [UNKNOWN_NAME] * len(names)
    assert set(names) <= set(internet.resolver.queries)
    assert guest.probe.resolve("mixed.test") == [WEB]


@pytest.mark.parametrize(
    "rules",
    [
        ["--egress", "public"],
        allowing("0.0.0.0/0", HOST, "198.18.0.0/15"),
        allowing("host.test", HOST, "198.18.0.0/15"),
        ["--egress", "public", *PATHS["relayed"]],
    ],
    ids=["public", "by-address", "by-name", "relayed"],
)
def test_no_rule_opens_the_host(rules, guest, internet):
    # The host gets its address on a slot only with the guest's first packet.
    assert guest.probe.ping(WEB) == "ping"
    guest.set(*rules)
    words = tool("ip", "-4", "-oneline", "address").split()
    own = [words[i + 1].partition("/")[0] for i, word in enumerate(words) if word == "inet"]
    targets = {ROUTER, *own} - {"127.0.0.1"}
    assert HOST in targets and len(targets) > 2

    assert {guest.probe.try_all(one, HOST_SERVICE) for one in targets} == {REFUSED}
    assert guest.probe.greeting("host.test", HOST_SERVICE) in (REFUSED, UNKNOWN_NAME)
    guest.probe.frame(ADDRESS, "127.0.0.1", HOST_SERVICE, "loopback")
    guest.probe.frame(ADDRESS, "255.255.255.255", HOST_SERVICE, "broadcast")
    assert guest.probe.greeting(HOST, HOST_SERVICE) == REFUSED

    with namespace(internet.fd), socket.socket(type=socket.SOCK_DGRAM) as outsider:
        outsider.sendto(b"control", (HOST, HOST_SERVICE))
        outsider.recv(100)
        with socket.create_connection((HOST, HOST_SERVICE)) as connection:
            connection.recv(100)
    assert internet.host_visits == ["udp", "tcp"]


def test_no_rule_opens_another_sandbox(guest):
    with Guest() as neighbour:
        neighbour.probe.serve("", 8000)
        with socket.create_connection(neighbour.forward(8000)) as connection:
            assert connection.recv(100) == b"guest 8000\n"
        address = neighbour.show()["address"]
        before = neighbour.probe.counters()["rx_packets"]

        named = allowing(address, "0.0.0.0/0")
        for rules in (["--egress", "public"], named, [*named, *PATHS["relayed"]]):
            guest.set(*rules)
            assert guest.probe.try_all(address, 8000) == REFUSED
        assert neighbour.probe.counters()["rx_packets"] == before
        assert neighbour.probe.ping(WEB) == "ping"
        assert neighbour.probe.counters()["rx_packets"] > before


def test_nothing_unasked_reaches_a_guest(guest, internet):
    address = guest.show()["address"]
    number = guest.probe.hold(WEB, ECHO, "udp", 7000)
    with namespace(internet.fd):
        tool("ip", "route", "add", address, "via", HOST)
        try:
            internet.echo[WEB].sendto(b"unasked", (address, 7000))
        finally:
            tool("ip", "route", "delete", address)
    assert guest.probe.say(number, "asked") == "asked"


def test_none_lets_nothing_out_not_even_a_lookup(internet):
    with Guest("--egress", "none") as guest:
        assert guest.show()["mode"] == "none"
        assert guest.probe.resolve("web.test") in (UNKNOWN_NAME, "no DNS")
        for server in (RESOLVER, PUBLIC_RESOLVER):
            assert guest.probe.ask("web.test", 1, server, "tcp") != NOERROR
        assert guest.probe.try_all(WEB, ECHO) == REFUSED
        assert guest.probe.http(WEB) == REFUSED
        assert internet.wire.packets() == []

        guest.set("--egress", "public")
        assert guest.probe.try_all("web.test", ECHO) == BANNER
        assert internet.arrivals() == everything_at(WEB)


@on_both_paths
def test_an_allowed_address_opens_only_itself_and_only_its_port(path, guest, internet):
    guest.set(*allowing(f"{WEB}:{ECHO}", "203.0.113.16/28:80"), *path)
    assert guest.probe.http(WEB) == REFUSED
    assert guest.probe.try_all(OTHER, ECHO) == REFUSED
    assert guest.probe.greeting(WEB, ECHO) == BANNER
    assert guest.probe.http(OTHER) == OTHER
    assert internet.arrivals() == {("tcp", WEB, ECHO), ("tcp", OTHER, 80)}


@on_both_paths
def test_only_a_rule_inside_a_private_range_opens_it(path, guest, internet):
    guest.set(*allowing("0.0.0.0/0", "8.0.0.0/6"), *path)
    assert guest.probe.try_all(DATABASE, ECHO) == REFUSED
    assert guest.probe.greeting(WEB, ECHO) == BANNER
    assert internet.arrivals() == {("tcp", WEB, ECHO)}

    guest.set("--allow", "10.0.0.0/8")
    assert guest.probe.greeting(DATABASE, ECHO) == BANNER
    assert guest.probe.try_all(METADATA, ECHO) == REFUSED
    assert internet.arrivals() == {("tcp", WEB, ECHO), ("tcp", DATABASE, ECHO)}


@on_both_paths
@pytest.mark.parametrize("allowed", [["--egress", "public"], allowing(WEB, OTHER)], ids=" ".join)
def test_deny_wins(allowed, path, guest, internet):
    guest.set(*allowed, "--deny", "203.0.113.16/28", "--deny", f"{WEB}:80", *path)
    assert guest.probe.try_all(OTHER, ECHO) == REFUSED
    assert guest.probe.http(WEB) == REFUSED
    assert guest.probe.greeting(WEB, ECHO) == BANNER
    assert internet.arrivals() == {("tcp", WEB, ECHO)}


def test_a_forged_source_gets_nowhere(guest, internet):
    guest.probe.ping(WEB)
    for source in ("198.18.0.3", ROUTER, "198.19.200.2", guest.show()["address"], HOST, OTHER):
        guest.probe.frame(source, WEB, ECHO, "forged")
    guest.probe.frame(ADDRESS, WEB, ECHO, "honest")
    wait_until(lambda: internet.has_seen("honest"))
    assert not internet.has_seen("forged")


def test_ipv6_gets_nowhere_even_on_a_host_that_routes_it(guest, internet):
    assert guest.probe.resolve("web.test") == [WEB]
    forwarding = "net.ipv6.conf.all.forwarding"
    tool("sysctl", f"{forwarding}=1")
    try:
        for target, port in ((WEB_V6, ECHO), (HOST_V6, HOST_SERVICE), ("ff02::1", HOST_SERVICE)):
            for source in ("2001:db8:2::2", "fe80::2"):
                guest.probe.frame(source, target, port, "from the guest")
        guest.probe.frame(ADDRESS, WEB, ECHO, "over IPv4")
        wait_until(lambda: internet.has_seen("over IPv4"))
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as host:
            for target in ((WEB_V6, ECHO), (HOST_V6, HOST_SERVICE)):
                host.sendto(b"from the host", target)
                host.recv(100)
    finally:
        tool("sysctl", f"{forwarding}=0")
    assert internet.has_seen("from the host") and not internet.has_seen("from the guest")
    assert internet.host_visits == ["udp"]


CLEAN = ["web.test", "*.other.test", "alias.test:2525", "10.1.0.0/16", f"{WEB}:80", "notweb.test"]
TYPED = (
    "\ufeffWEB.Test.\r\n"
    "\r\n"
    "# the mirrors\r\n"
    "  *.Other.TEST   # all of them\r\n"
    "\talias.test.:2525\r\n"
    "   \r\n"
    "10.1.0.0/16\r\n"
    f"{WEB}:80\n"
    "https://NotWeb.test/"
)


def test_a_list_as_people_type_it_gives_the_clean_lists_result(guest, internet, tmp_path):
    def outcome(text):
        (tmp_path / "rules").write_bytes(text.encode())
        guest.set("--allow-file", tmp_path / "rules")
        names = ("web.test", "a.other.test", "other.test", "notweb.test")
        reached = [guest.probe.https(name, name) for name in names]
        return guest.show()["allow"], reached, guest.probe.greeting("alias.test", ECHO)

    clean = outcome("\n".join(CLEAN) + "\n")
    assert clean == (CLEAN, [WEB, OTHER, UNKNOWN_NAME, OTHER], BANNER)
    assert outcome(TYPED) == clean


@pytest.mark.parametrize(
    "rule",
    [
        "web.test other.test",
        "https://web.test/only/this",
        "web.*.test",
        "*web.test",
        "10.1.0.5/16",
        "010.1.0.5",
        "10.1.5",
        "web.test:99999",
    ],
)
def test_an_ambiguous_rule_is_refused_with_its_line(rule, guest, tmp_path):
    (tmp_path / "rules").write_text(f"# mirrors\nweb.test\n{rule}\n")
    said = refusal("egress", "set", guest.id, "--allow-file", tmp_path / "rules")
    assert rule in said and ("line 3" in said or "rules:3" in said)
    assert guest.show()["mode"] == "public"


def test_an_empty_list_allows_nothing(guest, internet, tmp_path):
    (tmp_path / "rules").write_text("# nothing yet\n")
    guest.set("--allow-file", tmp_path / "rules")
    assert guest.probe.try_all(WEB, ECHO) == REFUSED
    assert internet.arrivals() == set()


def test_the_test_internet_refuses_a_host_with_a_way_out(internet, tmp_path):
    with pytest.raises(RuntimeError, match=f"has a way out, through {UPLINK}"):
        Internet(tmp_path)
